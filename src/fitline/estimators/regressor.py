"""What the regressors share: the fitting pass, prediction, and the full statistics on demand."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.api.keywords import naming_keywords
from fitline.estimators.protocol import Estimator, load, refuse_zero_weights
from fitline.options import check_value
from fitline.passes.threads import Threads
from fitline.solvers import linear
from fitline.solvers.equation import Equation
from fitline.solvers.minimum_norm import minimum_norm
from fitline.solvers.solution import Solution, Solver
from fitline.summary.summarise import Batch
from fitline.support.devices import AnyArray, Array, as_mlx, is_mlx, namespace
from fitline.support.errors import FitlineError, counted
from fitline.tables.opening import array_table, is_dask
from fitline.tables.sources.arrays import ArrayTable, numbered
from fitline.terms.dataset import Counts, Dataset
from fitline.terms.rows import all_finite
from fitline.terms.terms import Terms

if TYPE_CHECKING:
    from fitline.api.model import Model

# A summary is a square matrix of the terms and the targets, so many targets are fitted a group at a time.
# A group is at least this large, and as large as the terms, whose own products each group sums again.
_GROUP = 128

# The parameters that mean the same in every regressor, each with the kind of value that it takes.
_CHECKED_AS = {
    **dict.fromkeys(("fit_intercept", "positive", "copy_X", "warm_start"), "flag"),
    **{name: name for name in ("learning_rate", "epochs", "scale", "init", "tolerance", "l1_ratio")},
    "degree": "whole degree",
    "n_jobs": "jobs",
    "threshold": "tolerance",
    "tol": "alpha",
}


@dataclass(frozen=True)
class _State:
    """What a fit leaves behind. It holds no rows."""

    solutions: list[Solution]  # one for each group of targets
    final: list[Solution]  # the same with scikit-learn's convention for dependent columns
    estimates: Array  # of those, in the data's own units: the intercepts, then a row for each term
    labels: tuple[str, ...]
    rows_read: int

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def equations(self) -> list[Equation]:
        return [Equation.of(each) for each in self.final]

    @cached_property
    def raw(self) -> bool:
        """Whether X @ coef_ + intercept_ keeps the digits."""
        return all(each.arithmetic == "raw" for each in self.equations)

    @cached_property
    def models(self) -> list["Model"]:
        from fitline.estimators.statistics import models

        pairs = zip(self.solutions, self.final, strict=True)
        return [model for pair in pairs for model in models(*pair, self.labels, self.rows_read)]


class Regressor(Estimator, ABC):
    coef_: Array
    intercept_: Any
    fit_intercept: bool
    _state: _State
    _flat_single_target = False  # whether a y of one column gives flat results, as with scikit-learn's penalties

    def _check_parameters(self) -> None:
        for name, default in self._defaults().items():
            if name in _CHECKED_AS and (value := getattr(self, name)) is not default:
                check_value(_CHECKED_AS[name], value, name)

    @abstractmethod
    def _solver(self, target: int, targets: int) -> Solver:
        """For the target at this place among so many."""

    def _solves_targets_together(self) -> bool:
        return False

    def _terms(self, features: int) -> Terms:
        return Terms.complete(features, 1)

    def _workers(self) -> int | None:
        return None

    def _keep_extras(self, solutions: list[Solution]) -> None:
        """Set a subclass's own attributes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make the fitting pass. `y` may have a column for each of several targets."""
        return self._fit(X, y, sample_weight, accumulate=False)

    @naming_keywords
    def _fit(self, X: Any, y: Any, sample_weight: Any, *, accumulate: bool) -> Self:
        self._check_parameters()
        earlier = vars(self).get("_state") if accumulate else None
        table, names = self._table(X, y, sample_weight, reset=earlier is None)
        if self._workers() and isinstance(table.runner, Threads) and table.runner.workers is None:
            table.runner = Threads(self._workers())
        labels, targets = (*table.features, "y", "sample_weight"), 1 if table.y.ndim == 1 else table.y.shape[1]
        if not targets or (earlier and targets != sum(each.summary.targets for each in earlier.solutions)):
            raise FitlineError(f"y has {targets} targets, which is none or not as many as in the earlier batches.")
        terms, solutions = self._terms(table.X.shape[1]), []
        group = max(_GROUP, len(terms)) if self._solves_targets_together() else 1
        firsts = range(0, targets, group)
        tables = [table] if targets <= group else [table.of_targets(slice(first, first + group)) for first in firsts]
        lasts = self._continued(earlier.solutions, len(tables), terms) if earlier else [None] * len(tables)
        for first, source, last in zip(firsts, tables, lasts, strict=True):
            data = _dataset(source, labels, accumulate, last)
            if earlier and not len(data.preview):  # every weight is 0, so the batch only adds to the rows read
                self._state = replace(earlier, rows_read=earlier.rows_read + sum(data.counts.read))
                return self
            solver = self._solver(first, targets)
            basis = last.basis if last else solver.basis(terms, data.preview, self.fit_intercept)
            solutions.append(solver.solve(data, basis))

        self._keep_extras(solutions)
        # A problem may hold the rows.
        solutions = [replace(each, problem=None) if each.problem else each for each in solutions]
        final, read = [minimum_norm(each) for each in solutions], sum(data.counts.read)
        joint = _concatenated([each.estimates() for each in final], axis=1)
        if earlier:
            self._state = _State(solutions, final, joint, earlier.labels, earlier.rows_read + read)
        else:
            self._state = _State(solutions, final, joint, labels, read)
            self._remember_features(table.X.shape[1], names)
        flat = table.y.ndim == 1 or (targets == 1 and self._flat_single_target)
        self.coef_ = joint[1:, 0].copy() if flat else joint[1:].T.copy()
        self.intercept_ = 0.0
        if self.fit_intercept:
            self.intercept_ = joint[0, 0] if table.y.ndim == 1 else joint[0].copy()
        return self

    def _continued(self, earlier: list[Solution], count: int, terms: Terms) -> Sequence[Solution | None]:
        last = earlier[0]
        same = (len(earlier), len(last.basis.terms), last.basis.intercept) == (count, len(terms), self.fit_intercept)
        if not (same and last.summarised):
            raise FitlineError(
                "partial_fit cannot go on from the last fit: its parameters have changed, or it had more columns "
                "than rows. Start a new estimator, and give every batch to partial_fit."
            )
        return earlier

    def predict(self, X: Any) -> Any:
        """Predictions in the kind of array that `X` is: lazy for Dask, and on its device for torch, CuPy and MLX."""
        known = self.__dict__
        if "_state" in known and "feature_names_in_" not in known and self._state.raw:
            predicted = linear.predictions(X, np.asarray(self.coef_).T, self.intercept_)
            if predicted is not None:
                return predicted
        self._require_fitted()
        predicted = self._predicted(self._features(X, reset=False))
        return as_mlx(predicted) if is_mlx(X) else predicted

    def _predicted(self, matrix: Any) -> Any:
        flat = np.ndim(self.coef_) == 1
        labels = self._state.labels if "_state" in vars(self) else numbered(matrix.shape[1])
        compute = partial(_predictions, self._equations(matrix.shape[1]), labels, flat)
        if is_dask(matrix):
            from fitline.tables.sources.distributed import lazily

            return lazily(compute, matrix, None if flat else len(self.coef_))
        return compute(matrix)

    def _equations(self, features: int) -> list[Equation]:
        """As in scikit-learn, `coef_` and `intercept_` predict. Until they are changed, the fit has more digits."""
        state: _State | None = vars(self).get("_state")
        terms = state.final[0].basis.terms if state else self._terms(features)
        slopes, intercepts = np.atleast_2d(self.coef_).T, np.ravel(self.intercept_)
        if len(slopes) != len(terms) or len(intercepts) not in (1, slopes.shape[1]):
            raise FitlineError(
                f"coef_ has the shape {np.shape(self.coef_)} and intercept_ {np.shape(self.intercept_)}, but X gives "
                f"{counted(len(terms), 'term')}. Assign a slope for each term and an intercept, for each target."
            )
        estimates = np.vstack([np.broadcast_to(intercepts, slopes.shape[1]), slopes], dtype=np.float64)
        if state and not state.raw and np.array_equal(estimates, state.estimates):
            return state.equations
        return [Equation.of_estimates(terms, estimates)]

    @property
    def model_(self) -> Any:
        """The fit as a `fitline.Model`, with its statistics; a list of them for several targets."""
        self._require_fitted("_state")
        models = self._state.models
        return models[0] if len(models) == 1 else models


def _predictions(equations: list[Equation], labels: tuple[str, ...], flat: bool, matrix: Any) -> AnyArray:
    def step(_: int, payload: Any) -> tuple[int, list[AnyArray]]:
        count, rows = load(labels, payload, False)
        with np.errstate(all="ignore"):
            predicted = _concatenated([equation.predict(rows) for equation in equations], axis=1)
        if not all_finite(predicted):
            load(labels, payload, True)
        return count, [predicted]

    joint = _concatenated(array_table(matrix).scan(step, operator.add).unwrap(), axis=0)
    return joint[:, 0] if flat else joint


def _concatenated(pieces: list[AnyArray], axis: int) -> AnyArray:
    return pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concat(pieces, axis=axis)


def _dataset(table: ArrayTable, labels: tuple[str, ...], accumulate: bool, last: Solution | None) -> Dataset:
    read, complete = partial(load, labels), type(table.X) is np.ndarray and table.weights is None
    if last:
        return Batch(table, read, labels, complete=complete, earlier=last.summary)
    return (Batch if accumulate else Dataset)(table, read, labels, vet=_vet, complete=complete)


def _vet(counts: Counts) -> None:
    refuse_zero_weights(sum(counts.used))


class Incremental(Regressor):
    """A regressor whose solver needs only the summary."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch. The result is that of one fit to all the batches so far, and no row is kept."""
        return self._fit(X, y, sample_weight, accumulate=True)
