"""Gradient descent on the summary: the same iterates as on the rows, at terms² work an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.solvers.conjugate import conjugate_steps
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.solution import Solution, Solver, candidates, raw_basis
from fitline.summary.products import block_rows
from fitline.summary.summarise import Batch
from fitline.summary.summary import Summary
from fitline.support.devices import Array, namespace, to_host
from fitline.support.errors import FitlineError, counted
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN
from fitline.terms.terms import Terms

CONVERGED = 1e-7  # the shortfall within which a run has reached the optimum
MOST_EPOCHS = 2_000_000  # of a run that is left to converge
# The shortfalls at which a run stops by default. Conjugate gradients get the last digits almost for nothing.
_CONJUGATE_GOAL, _TEXTBOOK_GOAL = 1e-13, 1e-10


@dataclass(frozen=True, slots=True)
class Descent(Solver):
    least_squares: LeastSquares  # its solution only measures how far there is to go
    learning_rate: float | None = None  # None takes conjugate-gradient steps, which need none
    epochs: int | None = None
    scale: str = "standard"
    init: str = "zeros"
    tolerance: float | None = None  # on the shortfall
    seed: int = 0
    every_term: bool = False  # step on dependent terms too

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        return (raw_basis if self.learning_rate else Basis.choose)(terms, preview, intercept)

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        if isinstance(data, Batch) and self.scale == "minmax":
            raise FitlineError('partial_fit keeps no ranges, so it cannot use scale="minmax". Use scale="standard".')
        optimum = self.least_squares.solve(data, basis, summary)
        active = candidates(basis) if self.every_term else optimum.kept
        reached = self._descend(optimum, data, active) if active.any() else optimum
        steps = f"learning rate {self.learning_rate:g}" if self.learning_rate else "conjugate gradients"
        method = f"gradient descent ({steps}, {counted(reached.iterations, 'epoch')})"
        if reached.shortfall <= CONVERGED:
            return replace(reached, method=method)
        best = float(optimum.rss[0])
        excess = f", and its MSE is {reached.rss[0] / best - 1:.3%} above the least possible" if best else ""
        caveat = (
            f"Descent stopped short of the optimum: its predictions are {reached.shortfall:.2g} SDs of the target "
            f"away{excess}. Standard errors hold only at the optimum: raise --epochs, or leave it and --tolerance out."
        )
        return replace(reached, method=method, inference="none", caveat=caveat, surrogate=optimum)

    @property
    def _goal(self) -> float | None:
        """The shortfall at which to stop. With None, every epoch is run."""
        if self.tolerance:
            return self.tolerance
        if self.learning_rate is None:
            return _CONJUGATE_GOAL
        return None if self.epochs else _TEXTBOOK_GOAL

    def _descend(self, optimum: Solution, data: Dataset, active: Array) -> Solution:
        """Step on the `active` coefficients."""
        rate, goal, summary = self.learning_rate, self._goal, optimum.summary
        acceptable = max(goal or 0.0, CONVERGED)
        # The textbook starts from a bias of 0. With no rate, descent starts from the target's shift, to keep digits.
        space = _Space.of(optimum, data, self.scale, active, float(optimum.basis.target_shifts[0]) if rate else 0.0)
        point = np.zeros(len(space.slope))
        if self.init == "random":
            point = np.random.default_rng(self.seed).standard_normal(len(point))
        if rate:
            _check_rate(space, point, rate, None if self.epochs else acceptable)
        runs = _textbook_steps(space, point, rate) if rate else conjugate_steps(space.curvature, space.downhill, point)

        # A run of conjugate steps would end at the optimum but for rounding, so one that barely gains has stalled.
        progress = 1.0 if rate else 0.999
        history: list[Array] = []
        left, shortfall = self.epochs or MOST_EPOCHS, np.inf
        for run in runs:
            points = np.column_stack([point, run[:, :left]])
            if goal and len(arrivals := np.flatnonzero(space.shortfalls(points[:, 1:]) <= goal)):
                points = points[:, : arrivals[0] + 2]
                left = points.shape[1] - 1
            history.append(summary.squared_errors(space.working(points[:, :-1])) / (2 * summary.weight))
            previous, shortfall = shortfall, float(space.shortfalls(points[:, -1:])[0])
            point, left = points[:, -1], left - points.shape[1] + 1
            stalled = not shortfall < progress * previous and not (self.epochs and rate)
            if stalled or not left:
                break
        if not self.epochs and not shortfall <= acceptable:
            raise FitlineError(
                f"Gradient descent stalls {shortfall:.2g} SDs of the target from the optimum, as the terms are too "
                "nearly dependent, or the scales too unequal. Leave out --scale and --learning-rate, or use --solver "
                "exact."
            )
        costs, coefficients = np.concatenate(history), space.working(point[:, None])
        rss = optimum.rss + summary.quadratic(coefficients - optimum.coefficients)
        reached = replace(optimum, coefficients=coefficients, rss=rss, zero=None)
        return replace(reached, history=costs, iterations=len(costs), shortfall=shortfall)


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


def _check_rate(space: "_Space", start: Array, rate: float, goal: float | None) -> None:
    """Refuse a rate that diverges, or that would not reach the `goal` in any reasonable time."""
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

    solution: Solution  # the optimum
    active: Array
    shift: float  # what is added back to the shifted target
    centres: Array  # with `scales`, for the constant and each working term
    scales: Array
    curvature: Array
    slope: Array
    spread: float  # the target's SD

    @staticmethod
    def of(solution: Solution, data: Dataset, scale: str, active: Array, shift: float) -> "_Space":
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
        return _Space(
            solution, active, shift, centres, scales, curvature[np.ix_(active, active)], slope[active], float(spread)
        )

    def working(self, points: Array) -> Array:
        coefficients = np.zeros((len(self.active), points.shape[1]))
        coefficients[self.active] = points / self.scales[self.active, None]
        coefficients[0] -= self.shift + self.centres @ coefficients
        return coefficients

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
