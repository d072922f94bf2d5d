"""The scaled terms on which descent steps."""

from dataclasses import dataclass

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary.products import block_rows
from fitline.support.devices import Array, namespace, to_host
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN


@dataclass(frozen=True)
class Space:
    """The scaled terms, in which cost = point' curvature point / 2 - slope' point + a constant."""

    solution: Solution  # the optimum
    active: Array
    shift: float  # what is added back to the shifted target
    centres: Array  # with `scales`, for the constant and each working term
    scales: Array
    curvature: Array
    slope: Array
    spread: float  # the target's SD

    @staticmethod
    def of(solution: Solution, data: Dataset, scale: str, active: Array, shift: float) -> "Space":
        summary, basis, size = solution.summary, solution.basis, solution.summary.size
        covariance = summary.centred(slice(None)) / summary.weight
        means = np.append(1.0, summary.means)
        means[size] += shift
        if scale == "minmax":
            low, high = _ranges(data, basis)
            centres, scales = low, high - low
        elif scale == "standard":
            centres, scales = means[:size].copy(), np.sqrt(summary.centred_squares()[:size] / summary.weight)
        else:
            centres, scales = np.append(0.0, -basis.centres), np.ones(size)
        centres[: 1 if basis.intercept else size] = 0.0
        scales[0] = 0.0
        scales = np.where(scales > 0, scales, 1.0)
        positions = (means[:size] - centres) / scales
        curvature = covariance[:size, :size] / np.outer(scales, scales) + np.outer(positions, positions)
        slope = covariance[:size, size] / scales + positions * means[size]
        spread = np.sqrt(summary.total_squares() / summary.weight) or abs(basis.target_shifts[0]) or 1.0
        return Space(
            solution, active, shift, centres, scales, curvature[np.ix_(active, active)], slope[active], float(spread)
        )

    def working(self, points: Array) -> Array:
        coefficients = np.zeros((len(self.active), points.shape[1]))
        coefficients[self.active] = points / self.scales[self.active, None]
        coefficients[0] -= self.shift + self.centres @ coefficients
        return coefficients

    def of_rows(self, rows: Rows) -> Array:
        """Each row's active scaled terms and its target, times the root of its weight over the mean weight."""
        summary, expanded = self.solution.summary, self.solution.basis.expand(rows.values, rows.target)
        expanded -= np.append(self.centres, -self.shift)[:, None]
        expanded /= np.append(self.scales, 1.0)[:, None]
        if rows.weights is not None:
            expanded *= np.sqrt(rows.weights * (summary.rows / summary.weight))
        return np.asarray((expanded if self.active.all() else expanded[np.append(self.active, True)]).T)

    def optimum(self) -> Array:
        coefficients = rounded(self.solution.coefficients)[:, 0].copy()
        coefficients[0] += self.shift + self.centres @ coefficients
        return np.asarray((coefficients * self.scales)[self.active])

    def downhill(self, point: Array) -> Array:
        """Minus the gradient, at the summary's full precision."""
        summary = self.solution.summary
        vector = np.append(-self.working(point[:, None]), 1.0)[:, None]
        sums = rounded(summary.times(vector))[:-1, 0] / summary.weight
        return np.asarray(((sums - self.centres * sums[0]) / self.scales)[self.active])

    def shortfalls(self, points: Array) -> Array:
        """The root mean square gap between each point's predictions and the optimum's, in SDs of the target."""
        gaps = self.solution.summary.quadratic(self.working(points) - self.solution.coefficients)
        return np.asarray(np.sqrt(gaps / self.solution.summary.weight) / self.spread)


def _ranges(data: Dataset, basis: Basis) -> tuple[Array, Array]:
    """Each working term's least and greatest training value. A summary does not hold them, so this is a pass."""
    size = len(basis.terms) + 1

    def extremes(rows: Rows) -> Array:
        found, xp = np.full((2, size), np.inf), namespace(rows.target)
        for block in filter(len, rows.part(TRAIN).blocks(block_rows(rows, size))):
            expanded = basis.expand(block.values)
            found = np.minimum(found, [to_host(xp.min(expanded, axis=1)), -to_host(xp.max(expanded, axis=1))])
        return found

    low, negated_high = data.reduce(extremes, lambda left, right: np.minimum(left, right))
    return low, -negated_high
