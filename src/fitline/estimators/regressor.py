"""What the regressors share: the fitting pass, prediction, and the full statistics on demand."""

import operator
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import MISSING, fields, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from fitline.api.keywords import naming_keywords
from fitline.estimators.base import Estimator, load
from fitline.estimators.state import State
from fitline.estimators.targets import Group, Shared, Solved, Task, go_on, solve
from fitline.options import check_value
from fitline.passes.threads import Threads, cores
from fitline.solvers import linear
from fitline.solvers.equation import Equation
from fitline.solvers.solution import Solution, Solver
from fitline.summary.summarise import Batch
from fitline.support.devices import AnyArray, Array, as_mlx, beside, is_mlx, namespace
from fitline.support.errors import FitlineError, counted
from fitline.tables.opening import array_table, is_dask
from fitline.tables.sources.arrays import ArrayTable, numbered
from fitline.terms.dataset import Dataset
from fitline.terms.rows import all_finite
from fitline.terms.terms import Terms

# The parameters that mean the same in every regressor, each with the kind of value that it takes.
_CHECKED_AS = {
    **dict.fromkeys(
        ("fit_intercept", "positive", "copy_X", "warm_start", "store_cv_results", "alpha_per_target"), "flag"
    ),
    **{name: name for name in ("learning_rate", "epochs", "batch_size", "scale", "init", "tolerance", "selection")},
    "degree": "whole degree",
    "n_jobs": "jobs",
    "solver": "ridge solver",
    "eps": "tolerance",
    "max_iter": "epochs",
    "threshold": "tolerance",
    "tol": "alpha",
}


@cache
def _checked_defaults(kind: Any) -> list[tuple[str, Any]]:
    return [
        (each.name, each.default) for each in fields(kind) if each.name in _CHECKED_AS and each.default is not MISSING
    ]


class Regressor(Estimator):
    coef_: Array
    intercept_: Any
    fit_intercept: bool
    _state: State
    _flat_single_target = False  # whether a y of one column gives flat results, as with scikit-learn's penalties

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        for name, default in _checked_defaults(type(self)):
            value = getattr(self, name)
            if value is not default and not (name == "max_iter" and value is None):
                check_value(_CHECKED_AS[name], value, name)

    @abstractmethod
    def _groups(self, targets: int) -> list[Group]:
        """The solvers for so many targets."""

    def _terms(self, features: int) -> Terms:
        return Terms.complete(features, 1)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        """Set a subclass's own attributes. Here a solution still has its problem."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make the fitting pass. `y` may have a column for each of several targets."""
        return self._fit(X, y, sample_weight, accumulate=False)

    @naming_keywords
    def _fit(self, X: Any, y: Any, sample_weight: Any, *, accumulate: bool) -> Self:
        self._check_parameters()
        earlier = vars(self).get("_state") if accumulate else None
        table, names = self._table(X, y, sample_weight, reset=earlier is None)
        return self._fit_task(self._task(table, accumulate), names, earlier)

    def _task(self, table: ArrayTable, accumulate: bool = False) -> Task:
        if (jobs := vars(self).get("n_jobs")) and isinstance(table.runner, Threads) and table.runner.workers is None:
            table.runner = Threads(workers(jobs))
        labels, targets = (*table.features, "y", "sample_weight"), 1 if table.y.ndim == 1 else table.y.shape[1]
        if not targets:
            raise FitlineError("y has 0 targets. Give it a column for each.")
        terms = self._terms(table.X.shape[1])
        return Task(table, labels, terms, self.fit_intercept, targets, Batch if accumulate else Dataset)

    def _fit_task(
        self, task: Task, names: Array | None, earlier: State | None = None, shared: Shared | None = None
    ) -> Self:
        table, targets = task.table, task.targets
        if earlier and targets != earlier.estimates.shape[1]:
            raise FitlineError(f"y has {targets} targets, which is not as many as in the earlier batches.")
        groups = self._groups(targets)
        solved = list(_continued(task, groups, earlier)) if earlier else solve(task, groups, shared)
        places, solutions = [each[0] for each in solved], [each[1] for each in solved]
        read = sum(solved[0][2].counts.read)

        self._keep_extras(solutions)
        # A problem may hold the rows.
        solutions = [replace(each, problem=None) if each.problem else each for each in solutions]
        if earlier:
            self._state = State(solutions, places, earlier.labels, earlier.rows_read + read)
        else:
            self._state = State(solutions, places, task.labels, read)
            self._remember_features(task.terms.variables, names)
        joint, flat = self._state.estimates, table.y.ndim == 1 or (targets == 1 and self._flat_single_target)
        self.coef_ = joint[1:, 0].copy() if flat else joint[1:].T.copy()
        self.intercept_ = 0.0
        if self.fit_intercept:
            self.intercept_ = joint[0, 0] if table.y.ndim == 1 else joint[0].copy()
        return self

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
        compute = partial(_predictions, *self._equations(matrix.shape[1]), labels, flat)
        if is_dask(matrix):
            from fitline.tables.sources.distributed import lazily

            return lazily(compute, matrix, None if flat else len(self.coef_))
        return compute(matrix)

    def _equations(self, features: int) -> tuple[list[Equation], Array | None]:
        """As in scikit-learn, `coef_` and `intercept_` predict. Until they are changed, the fit has more digits.

        With several equations comes the order in which to take their targets.
        """
        state: State | None = vars(self).get("_state")
        terms = state.final[0].basis.terms if state else self._terms(features)
        if self.fit_intercept:
            self._require_fitted("intercept_")
        slopes, intercepts = np.atleast_2d(self.coef_).T, np.ravel(vars(self).get("intercept_", 0.0))
        if len(slopes) != len(terms) or len(intercepts) not in (1, slopes.shape[1]):
            raise FitlineError(
                f"coef_ has the shape {np.shape(self.coef_)} and intercept_ {intercepts.shape}, but X gives "
                f"{counted(len(terms), 'term')}. Assign a slope for each term and an intercept, for each target."
            )
        estimates = np.vstack([np.broadcast_to(intercepts, slopes.shape[1]), slopes], dtype=np.float64)
        if state and not state.raw and np.array_equal(estimates, state.estimates):
            return state.equations, state.order if len(state.groups) > 1 else None
        return [Equation.of_estimates(terms, estimates)], None

    @property
    def model_(self) -> Any:
        """The fit as a `fitline.Model`, with its statistics; a list of them for several targets."""
        self._require_fitted("_state")
        models = self._state.models
        return models[0] if len(models) == 1 else models


def _predictions(
    equations: list[Equation], order: Array | None, labels: tuple[str, ...], flat: bool, matrix: Any
) -> AnyArray:
    def step(_: int, payload: Any) -> tuple[int, list[AnyArray]]:
        count, rows = load(labels, payload, False)
        with np.errstate(all="ignore"):
            predicted = _concatenated([equation.predict(rows) for equation in equations], axis=1)
        if not all_finite(predicted):
            load(labels, payload, True)
        return count, [predicted if order is None else predicted[:, beside(predicted, order)]]

    joint = _concatenated(array_table(matrix).scan(step, operator.add).unwrap(), axis=0)
    return joint[:, 0] if flat else joint


def _concatenated(pieces: list[AnyArray], axis: int) -> AnyArray:
    return pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concat(pieces, axis=axis)


def workers(jobs: int) -> int:
    """As in joblib, -1 is every core."""
    return jobs if jobs > 0 else max(cores() + 1 + jobs, 1)


def together(targets: int, solver: Solver) -> list[Group]:
    return [Group(np.arange(targets), solver)]


def apart(solvers: list[Solver]) -> list[Group]:
    """One for each target."""
    return [Group(np.array([target]), solver) for target, solver in enumerate(solvers)]


def _continued(task: Task, groups: list[Group], earlier: State) -> Iterator[Solved]:
    group_of = np.empty(task.targets, dtype=np.intp)
    for place, group in enumerate(groups):
        group_of[group.targets] = place
    for targets, last in zip(earlier.groups, earlier.solutions, strict=True):
        same = (len(last.basis.terms), last.basis.intercept) == (len(task.terms), task.intercept)
        if not (same and last.summarised and (group_of[targets] == group_of[targets[0]]).all()):
            raise FitlineError(
                "partial_fit cannot go on from the last fit: its parameters have changed, or it had more columns "
                "than rows. Start a new estimator, and give every batch to partial_fit."
            )
        yield from go_on(task, targets, groups[group_of[targets[0]]].solver, last)


class Incremental(Regressor):
    """A regressor whose solver needs only the summary."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch. The result is that of one fit to all the batches so far, and no row is kept."""
        return self._fit(X, y, sample_weight, accumulate=True)
