"""Ridge and minimum-norm least squares for sparse rows too wide for a summary: conjugate gradients on the rows."""

import numpy as np

from fitline.solvers.problem import RowsProblem
from fitline.support.devices import Array
from fitline.support.errors import FitlineError

MOST_STEPS = 20_000


def solve(problem: RowsProblem, l2: float, most_steps: int | None) -> tuple[Array, int]:
    """A row of slopes for each of the problem's targets, and the most steps that one took."""
    found = [_of_target(problem, target, l2, most_steps) for target in np.atleast_2d(problem.target)]
    return np.array([slopes for slopes, _ in found]), max(steps for _, steps in found)


def _of_target(problem: RowsProblem, target: Array, l2: float, most_steps: int | None) -> tuple[Array, int]:
    """This is CGLS (Hestenes and Stiefel, 1952)."""
    steps = most_steps or MOST_STEPS
    norms = np.sqrt(np.where(problem.diagonal > 0, problem.diagonal, 1.0) + l2)
    # Scaling the steps would move the answer off the minimum norm, unless a penalty makes it unique.
    scaling = norms**-2 if l2 else 1.0
    slopes, residuals = np.zeros(len(norms)), target
    direction, last, target_norm = np.zeros(len(norms)), np.inf, np.linalg.norm(target)
    for step in range(steps + 1):
        downhill = problem.correlate(residuals) - l2 * slopes
        # Each term is judged on its own scale, so one in small units is not forgotten.
        if np.abs(downhill / norms).max() <= 1e-14 * (target_norm + np.linalg.norm(slopes * norms)):
            return slopes, max(step, 1)
        size = float(downhill @ (scaling * downhill))
        direction, last = scaling * downhill + size / last * direction, size
        image = problem.fitted(direction)
        length = size / (image @ image + l2 * (direction @ direction))
        slopes, residuals = slopes + length * direction, residuals - length * image
    raise FitlineError(
        f"The sparse fit did not converge in {steps:,} steps. Bring the columns to similar scales, or use a "
        "ridge penalty."
    )
