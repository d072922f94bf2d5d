"""Ridge and minimum-norm least squares for held rows with more terms than rows, through the rows' own products."""

import numpy as np

from fitline.devices import Array
from fitline.solvers.problem import RowsProblem


def solve(problem: RowsProblem, l2: float) -> Array:
    lines = problem.lines * problem.factors[:, None]
    products = lines.T @ lines + l2 * np.eye(problem.rows)
    try:
        duals = np.linalg.solve(products, problem.target)
        slopes = lines @ duals
        # One step of refinement, with the residual taken from the rows, both improves the answer and tests it.
        correction = lines @ np.linalg.solve(products, problem.target - slopes @ lines - l2 * duals)
        if np.linalg.norm(correction) <= 1e-8 * np.linalg.norm(slopes):
            return np.asarray(slopes + correction)
    except np.linalg.LinAlgError:
        pass
    left, values, right = np.linalg.svd(lines, full_matrices=False)
    real = values > 1e-15 * np.sqrt(len(lines)) * values[0]
    return np.asarray(left[:, real] @ (values[real] / (values[real] ** 2 + l2) * (right[real] @ problem.target)))
