"""What the regressors share: the fitting pass, prediction, and the full statistics on demand."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.estimators.protocol import Estimator, load, refuse_zero_weights
from fitline.options import check_value
from fitline.passes.threads import Threads
from fitline.solvers import linear
from fitline.solvers.equation import Equation
from fitline.solvers.exact import minimum_norm
from fitline.solvers.solution import Fit
from fitline.solvers.solved import Solved
from fitline.summary.summarise import Batch
from fitline.support.devices import AnyArray, Array, as_mlx, is_mlx, namespace
from fitline.support.errors import FitlineError
from fitline.tables.opening import array_table, is_dask
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows, all_finite
from fitline.terms.terms import Terms

if TYPE_CHECKING:
    from fitline.api.model import Model


@dataclass(frozen=True, slots=True)
class Job:
    """The rows of one call, for all targets or for one."""

    data: Dataset
    basis: Basis
    glimpse: Rows
    target: int = 0  # the first one's place among all the targets
    targets: int = 1  # the number of all


@dataclass(frozen=True)
class _State:
    """What a fit leaves behind. It holds no rows."""

    solved: list[Solved]  # one for all targets, or one for each
    final: list[Fit]  # the same with scikit-learn's convention for dependent columns
    labels: tuple[str, ...]
    rows_read: int

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def equations(self) -> list[Equation]:
        return [Equation.of(fit) for fit in self.final]

    @cached_property
    def raw(self) -> bool:
        """Whether X @ coef_ + intercept_ keeps the digits."""
        return all(each.arithmetic == "raw" for each in self.equations)

    @cached_property
    def models(self) -> list["Model"]:
        from fitline.estimators.statistics import models

        return [model for solved in self.solved for model in models(solved, self.labels, self.rows_read)]


class Regressor(Estimator, ABC):
    coef_: Array
    intercept_: Any
    fit_intercept: bool
    _state: _State
    _flat_single_target = False  # whether a y of one column gives flat results, as with scikit-learn's penalties

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _solve(self, job: Job) -> Solved: ...

    def _solves_targets_together(self) -> bool:
        return False

    def _terms(self, features: int) -> Terms:
        return Terms.complete(features, 1)

    def _workers(self) -> int | None:
        return None

    def _finish(self, solved: Solved) -> Fit:
        return minimum_norm(solved.fit)

    def _keep_extras(self, solved: list[Solved]) -> None:
        """Set a subclass's own attributes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make the fitting pass. `y` may have a column for each of several targets."""
        return self._fit(X, y, sample_weight, accumulate=False)

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, accumulate: bool) -> Self:
        check_value("intercept", self.fit_intercept, "fit_intercept")
        self._check_parameters()
        earlier = self._state if accumulate and self.__sklearn_is_fitted__() else None
        table, names = self._table(X, y, sample_weight, reset=earlier is None)
        if self._workers() and isinstance(table.runner, Threads) and table.runner.workers is None:
            table.runner = Threads(self._workers())
        labels, targets = (*table.features, "y", "sample_weight"), 1 if table.y.ndim == 1 else table.y.shape[1]
        if not targets or (earlier and targets != sum(each.fit.summary.targets for each in earlier.solved)):
            raise FitlineError(f"y has {targets} targets, which is none or not as many as in the earlier batches.")
        terms, solved, read = self._terms(table.X.shape[1]), [], 0
        together = targets == 1 or self._solves_targets_together()
        for target in range(1 if together else targets):
            source = table if together else table.of_target(target)
            data = Dataset(
                source, partial(load, labels), labels, vet=(lambda *_: None) if earlier else refuse_zero_weights
            )
            job = self._job(data, terms, (target, targets), earlier, accumulate)
            if not len(job.glimpse):  # every weight of a later batch is 0, so it only adds to the rows read
                self._state = replace(self._state, rows_read=self._state.rows_read + sum(data.counts.read))
                return self
            solved.append(self._solve(job))
            read = sum(data.counts.read)

        self._keep_extras(solved)
        final = [self._finish(each) for each in solved]
        kept = [each.without_rows() for each in solved]
        self._state = _State(
            kept, final, earlier.labels if earlier else labels, read + (earlier.rows_read if earlier else 0)
        )
        estimates = [fit.estimates() for fit in final]
        joint = estimates[0] if len(estimates) == 1 else np.hstack(estimates)
        flat = table.y.ndim == 1 or (targets == 1 and self._flat_single_target)
        self.coef_ = joint[1:, 0].copy() if flat else joint[1:].T.copy()
        self.intercept_ = 0.0 if not self.fit_intercept else joint[0, 0] if table.y.ndim == 1 else joint[0].copy()
        if earlier is None:
            self._remember_features(table.X.shape[1], names)
        return self

    def _job(
        self, data: Dataset, terms: Terms, targets: tuple[int, int], earlier: _State | None, accumulate: bool
    ) -> Job:
        # A glimpse need not be screened: NaN in it reaches the summary, whose pass then names the row.
        preview = data.table.preview() if type(getattr(data.table, "X", None)) is np.ndarray else None
        glimpse = data.load(preview.payload, False)[1] if preview and preview.payload[2] is None else data.glimpse()
        last = earlier.solved[min(targets[0], len(earlier.solved) - 1)].fit if earlier else None
        basis = last.basis if last else Basis.choose(terms, glimpse, self.fit_intercept)
        if not accumulate:
            return Job(data, basis, glimpse, *targets)
        if last:
            same = len(basis.terms) == len(terms) and basis.intercept == self.fit_intercept
            if not (last.summarised and same and last.summary.targets == glimpse.target.shape[1]):
                raise FitlineError(
                    "partial_fit cannot go on from the last fit: its parameters have changed, or it had more columns "
                    "than rows. Start a new estimator, and give every batch to partial_fit."
                )
        batch = Batch(
            data.table, data.load, data.labels, data.counts, vet=data.vet, earlier=last.summary if last else None
        )
        return Job(batch, basis, glimpse, *targets)

    def predict(self, X: Any) -> Any:
        """Predictions in the kind of array that `X` is: lazy for Dask, and on its device for torch, CuPy and MLX."""
        known = self.__dict__
        if "_state" in known and "feature_names_in_" not in known and self._state.raw:
            predicted = linear.predictions(X, self.coef_.T, self.intercept_)
            if predicted is not None:
                return predicted
        self._require_fitted()
        matrix = self._features(X, reset=False)
        if is_dask(matrix):
            from fitline.tables.sources.distributed import lazily

            return lazily(self._predict_checked, matrix, None if self.coef_.ndim == 1 else len(self.coef_))
        predicted = self._predict_checked(matrix)
        return as_mlx(predicted) if is_mlx(X) else predicted

    def _predict_checked(self, matrix: Any) -> AnyArray:
        state, equations = self._state, self._state.equations
        if state.raw:
            # As in scikit-learn, what the user may have assigned to coef_ and intercept_ is what predicts.
            slopes = np.atleast_2d(self.coef_).T
            estimates = np.vstack([np.broadcast_to(self.intercept_, slopes.shape[1]), slopes])
            equations = [equations[0].with_estimates(estimates)]

        def step(_: int, payload: Any) -> tuple[int, list[AnyArray]]:
            count, rows = load(state.labels, payload, False)
            with np.errstate(all="ignore"):
                columns = [equation.predict(rows) for equation in equations]
            predicted = columns[0] if len(columns) == 1 else namespace(columns[0]).concat(columns, axis=1)
            if not all_finite(predicted):
                load(state.labels, payload, True)
            return count, [predicted]

        pieces = array_table(matrix).scan(step, lambda left, right: left + right).unwrap()
        joint = pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concat(pieces)
        return joint[:, 0] if self.coef_.ndim == 1 else joint

    @property
    def model_(self) -> Any:
        """The fit as a `fitline.Model`, with its statistics; a list of them for several targets."""
        self._require_fitted()
        models = self._state.models
        return models[0] if len(models) == 1 else models


class Incremental(Regressor):
    """A regressor whose solver needs only the summary."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch. The result is that of one fit to all the batches so far, and no row is kept."""
        return self._fit(X, y, sample_weight, accumulate=True)
