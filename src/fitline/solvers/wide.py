"""Ridge and minimum-norm least squares for held rows with more terms than rows, through the rows' own products."""

from contextlib import suppress

import numpy as np

from fitline.solvers.cholesky import whitener_of
from fitline.solvers.problem import RowsProblem
from fitline.support.devices import Array


def solve(problem: RowsProblem, l2: float) -> Array:
    """A column of slopes for each of the problem's targets."""
    transposed, targets = problem.scaled, np.atleast_2d(problem.target).T
    products = problem.kernel + l2 * np.eye(problem.rows)
    if problem.basis.intercept:
        # Centred terms and targets hold nothing of the constant, so any value in its direction gives the same slopes.
        products += products.trace() / problem.rows / problem.weight * np.outer(problem.roots, problem.roots)
    with suppress(np.linalg.LinAlgError):
        whitener = whitener_of(products)
        duals = whitener @ (whitener.T @ targets)
        slopes = transposed @ duals
        # One step of refinement, with the residual taken from the rows, both improves the answer and tests it.
        correction = transposed @ (whitener @ (whitener.T @ (targets - transposed.T @ slopes - l2 * duals)))
        if (np.linalg.norm(correction, axis=0) <= 1e-8 * np.linalg.norm(slopes, axis=0)).all():
            return np.asarray(slopes + correction)
    return _by_reflections(transposed, targets, l2)


def _by_reflections(transposed: Array, targets: Array, l2: float) -> Array:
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
        return np.zeros((len(transposed), targets.shape[1]))
    # Ridge is the minimum-norm solution once each row has a term of its own.
    stacked = np.vstack([transposed @ real.T, np.sqrt(l2) * np.eye(len(real))])
    order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
    q, r, pivots = qr(stacked[order], mode="economic", pivoting=True)
    solution = np.empty((len(stacked), targets.shape[1]))
    solution[order] = q @ solve_triangular(r, (real @ targets)[pivots], trans="T")
    return solution[: len(transposed)]
