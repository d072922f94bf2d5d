"""Ridge and minimum-norm least squares for held rows with more terms than rows, through the rows' own products."""

import numpy as np

from fitline.solvers.problem import RowsProblem
from fitline.support.devices import Array


def solve(problem: RowsProblem, l2: float) -> Array:
    transposed = problem.transposed * problem.factors[:, None]
    products = transposed.T @ transposed + l2 * np.eye(problem.rows)
    try:
        duals = np.linalg.solve(products, problem.target)
        slopes = transposed @ duals
        # One step of refinement, with the residual taken from the rows, both improves the answer and tests it.
        correction = transposed @ np.linalg.solve(products, problem.target - slopes @ transposed - l2 * duals)
        if np.linalg.norm(correction) <= 1e-8 * np.linalg.norm(slopes):
            return np.asarray(slopes + correction)
    except np.linalg.LinAlgError:
        pass
    return _by_reflections(transposed, problem.target, l2)


def _by_reflections(transposed: Array, target: Array, l2: float) -> Array:
    """For terms in very different units, or dependent rows.

    Householder's QR with its rows sorted and its columns pivoted is accurate for each row on that row's own scale
    (Cox and Higham, 1998).
    """
    from scipy.linalg import qr, solve_triangular

    # Which combinations of rows are real is judged with the units taken out.
    sizes = np.linalg.norm(transposed, axis=1)
    _, values, real = np.linalg.svd(transposed / np.where(sizes > 0, sizes, 1.0)[:, None], full_matrices=False)
    real = real[values > 1e-14 * values[0]]
    if not len(real):
        return np.zeros(len(transposed))
    # Ridge is the minimum-norm solution once each row has a term of its own.
    stacked = np.vstack([transposed @ real.T, np.sqrt(l2) * np.eye(len(real))])
    order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
    q, r, pivots = qr(stacked[order], mode="economic", pivoting=True)
    solution = np.empty(len(stacked))
    solution[order] = q @ solve_triangular(r, (real @ target)[pivots], trans="T")
    return solution[: len(transposed)]
