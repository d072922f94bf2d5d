"""Gradient descent on the summary: the same iterates as on the rows, at terms² work an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.solvers.conjugate import conjugate_steps
from fitline.solvers.solution import Fit
from fitline.summary.products import block_rows
from fitline.support.devices import Array, namespace, to_host
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN

CONVERGED = 1e-7  # the shortfall within which a run has reached the optimum
MOST_EPOCHS = 2_000_000  # of a run that is left to converge


@dataclass(frozen=True)
class Descent:
    learning_rate: float | None = None  # None takes conjugate-gradient steps, which need none
    epochs: int | None = None
    scale: str = "standard"
    init: str = "zeros"
    tolerance: float | None = None  # on the shortfall
    seed: int = 0


def descend(optimum: Fit, data: Dataset, options: Descent, active: Array) -> Fit:
    """Descend on the `active` rows of the coefficients. The exact solution only measures how far there is to go."""
    if not active.any():
        return optimum
    # The textbook starts from a bias of 0. With no rate, descent starts from the target's level, which keeps digits.
    level = float(optimum.basis.target_shifts[0]) if options.learning_rate else 0.0
    space = _Space.of(optimum, data, options.scale, active, level)
    point = np.zeros(len(space.slope))
    if options.init == "random":
        point = np.random.default_rng(options.seed).standard_normal(len(point))
    if options.learning_rate is None:
        goal = options.tolerance or 1e-13
        runs = conjugate_steps(space.curvature, space.downhill, point)
    else:
        goal = options.tolerance or (-1.0 if options.epochs else 1e-10)
        _check_rate(space, point, options.learning_rate, 0 if options.epochs else max(goal, CONVERGED))
        runs = _textbook_steps(space, point, options.learning_rate)

    history: list[Array] = []
    left, shortfall = options.epochs or MOST_EPOCHS, np.inf
    for run in runs:
        points = np.column_stack([point, run[:, :left]])
        shortfalls = space.shortfalls(points if goal > 0 else points[:, -1:])
        arrived = np.flatnonzero(shortfalls[1:] <= goal)
        points = points[:, : arrived[0] + 2] if len(arrived) else points
        history.append(optimum.summary.squared_errors(space.working(points[:, :-1])) / (2 * optimum.summary.weight))
        previous, shortfall = shortfall, shortfalls[arrived[0] + 1 if len(arrived) else -1]
        point, left = points[:, -1], left - points.shape[1] + 1
        exactly_epochs = options.epochs and options.learning_rate
        if len(arrived) or not left or (shortfall >= previous and not exactly_epochs):
            break
    if not options.epochs and shortfall > max(goal, CONVERGED):
        raise FitlineError(
            f"Gradient descent stalls {shortfall:.2g} SDs of the target from the optimum, as the terms are too nearly "
            "dependent, or the scales too unequal. Leave out --scale and --learning-rate, or use --solver exact."
        )
    costs = np.concatenate(history)
    coefficients = space.working(point[:, None])
    rss = optimum.solution.rss + optimum.summary.quadratic(coefficients - optimum.solution.coefficients)
    reached = replace(optimum.solution, coefficients=coefficients, rss=rss, zero=None)
    return replace(optimum, solution=replace(reached, history=costs, iterations=len(costs), shortfall=float(shortfall)))


def _textbook_steps(space: "_Space", point: Array, rate: float) -> Iterator[Array]:
    """`point -= rate * gradient`, as one product of a matrix with (point, 1)."""
    size = len(point)
    update = np.eye(size + 1)
    update[:size] -= rate * np.column_stack([space.curvature, -space.slope])
    last = np.append(point, 1.0)
    while True:
        run = np.empty((512, size + 1))
        for following in run:
            last = update.dot(last, out=following)
        yield run[:, :size].T


def _check_rate(space: "_Space", start: Array, rate: float, goal: float) -> None:
    """Refuse a rate that diverges, or that would not reach a `goal` above 0 in any reasonable time."""
    curvatures, directions = np.linalg.eigh(space.curvature)
    if rate * curvatures[-1] >= 2:
        unit = 10.0 ** (np.floor(np.log10(2 / curvatures[-1])) - 2)
        raise FitlineError(
            f"The learning rate {rate:g} diverges on this data; the largest stable rate is "
            f"{(np.ceil(2 / curvatures[-1] / unit) - 1) * unit:.3g}. Use --learning-rate auto."
        )
    if goal:
        curvatures = curvatures.clip(min=0)
        gaps = directions.T @ (start - space.optimum())
        remaining = np.sqrt(curvatures @ (gaps * np.abs(1 - rate * curvatures) ** MOST_EPOCHS) ** 2) / space.spread
        if remaining > goal:
            raise FitlineError(
                f"At the learning rate {rate:g}, descent would still be {remaining:.2g} SDs of the target from the "
                f"optimum after {MOST_EPOCHS:,} epochs. Use --learning-rate auto, or stop it with --epochs."
            )


@dataclass(frozen=True)
class _Space:
    """The scaled terms, in which cost = point' curvature point / 2 - slope' point + a constant."""

    fit: Fit
    active: Array
    level: float  # what is added back to the shifted target
    centres: Array  # with `scales`, for the constant and each working term
    scales: Array
    curvature: Array
    slope: Array
    spread: float  # the target's SD

    @staticmethod
    def of(fit: Fit, data: Dataset, scale: str, active: Array, level: float) -> "_Space":
        summary, basis, size = fit.summary, fit.basis, fit.summary.size
        covariance = summary.centred(slice(None)) / summary.weight
        means = np.append(1.0, summary.means)
        means[size] += level
        if scale == "minmax":
            low, high = _ranges(data, basis)
            centres, scales = low, high - low
        elif scale == "standard":
            centres, scales = means[:size].copy(), np.sqrt(summary.centred_squares()[:size] / summary.weight)
        else:
            centres, scales = np.append(0.0, -basis.levels), np.ones(size)
        centres[: 1 if basis.intercept else size] = 0.0
        scales[0] = 0.0
        scales = np.where(scales > 0, scales, 1.0)
        levels = (means[:size] - centres) / scales
        curvature = covariance[:size, :size] / np.outer(scales, scales) + np.outer(levels, levels)
        slope = covariance[:size, size] / scales + levels * means[size]
        spread = np.sqrt(summary.total_squares() / summary.weight) or abs(basis.target_shifts[0]) or 1.0
        return _Space(
            fit, active, level, centres, scales, curvature[np.ix_(active, active)], slope[active], float(spread)
        )

    def working(self, points: Array) -> Array:
        coefficients = np.zeros((len(self.active), points.shape[1]))
        coefficients[self.active] = points / self.scales[self.active, None]
        coefficients[0] -= self.level + self.centres @ coefficients
        return coefficients

    def optimum(self) -> Array:
        coefficients = rounded(self.fit.solution.coefficients)[:, 0].copy()
        coefficients[0] += self.level + self.centres @ coefficients
        return np.asarray((coefficients * self.scales)[self.active])

    def downhill(self, point: Array) -> Array:
        """Minus the gradient, at the summary's full precision."""
        summary = self.fit.summary
        scales = summary.scales()[:, None]
        vector = np.append(-self.working(point[:, None]), 1.0)[:, None]
        sums = (rounded((summary.gram * (scales * scales.T)) @ (vector / scales)) / scales)[:-1, 0] / summary.weight
        return np.asarray(((sums - self.centres * sums[0]) / self.scales)[self.active])

    def shortfalls(self, points: Array) -> Array:
        """The root mean square gap between each point's predictions and the optimum's, in SDs of the target."""
        gaps = self.fit.summary.quadratic(self.working(points) - self.fit.solution.coefficients)
        return np.asarray(np.sqrt(gaps / self.fit.summary.weight) / self.spread)


def _ranges(data: Dataset, basis: Basis) -> tuple[Array, Array]:
    """Each working term's least and greatest training value. A summary does not hold them, so this is a pass."""
    size = len(basis.terms) + 1

    def extremes(rows: Rows) -> Array:
        found, xp = np.full((2, size), np.inf), namespace(rows.target)
        for block in filter(len, rows.part(TRAIN).blocks(block_rows(rows, size))):
            lines = basis.expand(block.values)
            found = np.minimum(found, [to_host(xp.min(lines, axis=1)), -to_host(xp.max(lines, axis=1))])
        return found

    low, negated_high = data.reduce(extremes, lambda left, right: np.minimum(left, right))
    return low, -negated_high
