"""Gradient descent. On all the rows at once it runs on the summary: the same iterates, at terms² work an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.solvers.batches import Batches, Schedule, refuse_dask
from fitline.solvers.conjugate import conjugate_steps
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.scaled import Space
from fitline.solvers.solution import Solution, Solver, candidates, raw_basis
from fitline.summary.summarise import Batch, summarise
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS, VALIDATION
from fitline.terms.terms import Terms

CONVERGED = 1e-7  # the shortfall within which a run has reached the optimum
MOST_EPOCHS = 2_000_000  # of a run on the summary that is left to converge
# The shortfalls at which a run stops by default. Conjugate gradients get the last digits almost for nothing, and the
# noise of batches makes each further digit cost many times the last.
_CONJUGATE_GOAL, _TEXTBOOK_GOAL, BATCH_GOAL = 1e-13, 1e-10, 1e-3
# A run in batches that is left to converge visits about so many rows, within these bounds on its epochs.
_BATCH_ROWS, _BATCH_EPOCHS = 50_000_000, (20, 5000)
_PATIENCE = 20  # epochs that come no nearer, after which batches at a fixed rate are only wandering
_DIVERGED = 1e6  # times the first shortfall, or the target's SD


@dataclass(frozen=True)
class _Course:
    """A method, ready to run."""

    name: str
    settings: str
    runs: Iterator[Array]  # of points, one a column
    most_epochs: int
    # A run stalls once so many of `runs` in a row fail to bring the least shortfall under this share of itself.
    patience: float = 1
    progress: float = 1.0


@dataclass(frozen=True, slots=True)
class Descent(Solver):
    least_squares: LeastSquares  # its solution only measures how far there is to go
    learning_rate: float | None = None  # None takes conjugate-gradient steps, or with batches a rate that decays
    epochs: int | None = None
    scale: str = "standard"
    init: str = "zeros"
    tolerance: float | None = None  # on the shortfall
    seed: int = 0
    batch_size: int | None = None  # None is all the rows
    every_term: bool = False  # step on dependent terms too

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        return (raw_basis if self.learning_rate or self.batch_size else Basis.choose)(terms, preview, intercept)

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        if isinstance(data, Batch) and self.scale == "minmax":
            raise FitlineError('partial_fit keeps no ranges, so it cannot use scale="minmax". Use scale="standard".')
        if self.batch_size:
            refuse_dask(data.table)
        optimum = self.least_squares.solve(data, basis, summary)
        active = candidates(basis) if self.every_term else optimum.kept
        reached = self._descend(optimum, data, active) if active.any() else optimum
        if reached.shortfall <= CONVERGED:
            return reached
        best = float(optimum.rss[0])
        excess = f", and its MSE is {reached.rss[0] / best - 1:.3%} above the least possible" if best else ""
        advice = "raise --epochs, or leave it and --tolerance out"
        if self.batch_size:
            advice = "for those, leave --batch-size out"
        caveat = (
            f"Descent stopped short of the optimum: its predictions are {reached.shortfall:.2g} SDs of the target "
            f"away{excess}. Standard errors hold only at the optimum: {advice}."
        )
        return replace(reached, inference="none", caveat=caveat, surrogate=optimum)

    @property
    def _goal(self) -> float | None:
        """The shortfall at which to stop. With None, every epoch is run."""
        if self.tolerance:
            return self.tolerance
        if self.learning_rate is None and self.batch_size is None:
            return _CONJUGATE_GOAL
        if self.epochs:
            return None
        return BATCH_GOAL if self.batch_size else _TEXTBOOK_GOAL

    def _shift(self, optimum: Solution) -> float:
        """The textbook starts from a bias of 0. With no rate, descent starts near the target, to keep digits."""
        if self.learning_rate:
            return float(optimum.basis.target_shifts[0])
        return -float(optimum.summary.means[-1]) if self.batch_size and optimum.basis.intercept else 0.0

    def _course(self, data: Dataset, space: Space, start: Array) -> _Course:
        rate, epochs = self.learning_rate, self.epochs or MOST_EPOCHS
        if rate:
            _check_rate(space, start, rate, None if self.epochs or self.batch_size else max(self._goal or 0, CONVERGED))
        if self.batch_size:
            batches = Batches(data, space, self.batch_size)
            epochs = self.epochs or int(np.clip(_BATCH_ROWS // batches.rows, *_BATCH_EPOCHS))
            schedule = Schedule(rate) if rate else batches.automatic(epochs)
            name, settings = "stochastic gradient descent", f"learning rate {schedule}"
            if self.batch_size > 1:
                name, settings = "mini-batch gradient descent", f"batches of {batches.size:,}, {settings}"
            patience = _PATIENCE if rate and not self.epochs else np.inf
            return _Course(name, settings, batches.epochs(start, schedule, self.seed), epochs, patience)
        if rate:
            runs = _textbook_steps(space, start, rate)
            return _Course("gradient descent", f"learning rate {rate:g}", runs, epochs, np.inf if self.epochs else 1)
        # A run of conjugate steps would end at the optimum but for rounding, so one that barely gains has stalled.
        runs = conjugate_steps(space.curvature, space.downhill, start)
        return _Course("gradient descent", "conjugate gradients", runs, epochs, progress=0.999)

    def _descend(self, optimum: Solution, data: Dataset, active: Array) -> Solution:
        """Step on the `active` coefficients."""
        goal, space = self._goal, Space.of(optimum, data, self.scale, active, self._shift(optimum))
        point = np.zeros(len(space.slope))
        if self.init == "random":
            point = np.random.default_rng(self.seed).standard_normal(len(point))
        course, parts = self._course(data, space, point), [optimum.summary, *_validation_part(data, optimum)]
        history: list[list[Array]] = []
        limit = _DIVERGED * max(space.shortfalls(point[:, None])[0], 1.0)
        left, shortfall, least, idle = course.most_epochs, np.inf, np.inf, 0
        for run in course.runs:
            points = np.column_stack([point, run[:, :left]])
            with np.errstate(all="ignore"):
                shortfalls = space.shortfalls(points[:, 1:] if goal else points[:, -1:])
            if goal and len(arrivals := np.flatnonzero(shortfalls <= goal)):
                left = arrivals[0] + 1
                points, shortfalls = points[:, : left + 1], shortfalls[:left]
            history.append([each.squared_errors(space.working(points[:, :-1])) / (2 * each.weight) for each in parts])
            point, left, shortfall = points[:, -1], left - points.shape[1] + 1, float(shortfalls[-1])
            if self.batch_size and not shortfall < limit:
                raise FitlineError(
                    f"The learning rate diverges with --batch-size {self.batch_size} on this data, in epoch "
                    f"{len(history):,}. Lower it, or use --learning-rate auto."
                )
            least, idle = (shortfall, 0) if shortfall < course.progress * least else (least, idle + 1)
            if idle >= course.patience or not left:
                break
        self._check_arrival(shortfall)
        costs, coefficients = np.hstack(history), space.working(point[:, None])
        return replace(
            optimum,
            coefficients=coefficients,
            rss=optimum.rss + optimum.summary.quadratic(coefficients - optimum.coefficients),
            zero=None,
            method=f"{course.name} ({course.settings}, {counted(costs.shape[1], 'epoch')})",
            history=costs[0],
            validation_history=costs[1] if len(parts) > 1 else None,
            iterations=costs.shape[1],
            shortfall=shortfall,
        )

    def _check_arrival(self, shortfall: float) -> None:
        """A run that is left to converge must. Batches never quite do, so only a given tolerance binds them."""
        if self.epochs or shortfall <= max(self._goal or 0.0, CONVERGED):
            return
        if not self.batch_size:
            raise FitlineError(
                f"Gradient descent stalls {shortfall:.2g} SDs of the target from the optimum, as the terms are too "
                "nearly dependent, or the scales too unequal. Leave out --scale and --learning-rate, or use --solver "
                "exact."
            )
        if self.tolerance:
            raise FitlineError(
                f"Descent in batches stalls {shortfall:.2g} SDs of the target from the optimum, which misses the "
                "tolerance. Raise --tolerance, give --epochs, or leave --batch-size out."
            )


def _validation_part(data: Dataset, optimum: Solution) -> list[Summary]:
    """Its summary, if the rows have such a part."""
    if not (data.split and data.split.sizes[VALIDATION]):
        return []
    return list(summarise(data, optimum.basis, optimum.summary.precision, by=_in_validation).values())


def _in_validation(rows: Rows) -> Array:
    return np.where(np.asarray(rows.groups) // FOLDS == VALIDATION, 0, -1)


def _textbook_steps(space: Space, point: Array, rate: float) -> Iterator[Array]:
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


def _check_rate(space: Space, start: Array, rate: float, goal: float | None) -> None:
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
