"""The regressors without a penalty."""

import warnings
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fitline.estimators import singular
from fitline.estimators.regressor import Incremental, Regressor, apart, together
from fitline.estimators.state import factorised
from fitline.estimators.targets import Group
from fitline.options import check_value
from fitline.solvers import huber
from fitline.solvers.batches import refuse_dask
from fitline.solvers.descent import BATCH_GOAL, Descent
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.minimum_norm import AnyWidth
from fitline.solvers.penalised import Penalised
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solution
from fitline.support.devices import Array, is_sparse
from fitline.support.errors import FitlineError, FitlineWarning, counted
from fitline.tables.sources.arrays import ArrayTable
from fitline.terms.terms import Terms, Variable

LEAST_SQUARES = AnyWidth(LeastSquares())
_NOT_NEGATIVE = Penalised(Penalty(0.0, standardise=False, positive=True))
_TOL = 1e-6


@dataclass(eq=False, repr=False)
class LinearRegression(Incremental):
    """Ordinary least squares, with the parameters of scikit-learn's class of this name."""

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True  # X is never written to, whichever it is
    tol: float = _TOL
    n_jobs: int | None = None
    positive: bool = False
    rank_: int = field(init=False)

    def _groups(self, targets: int) -> list[Group]:
        return apart([_NOT_NEGATIVE] * targets) if self.positive else together(targets, LEAST_SQUARES)

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, accumulate: bool) -> Self:
        super()._fit(X, y, sample_weight, accumulate=accumulate)
        if self.tol > _TOL and not (self.positive or is_sparse(X)) and "rank_" in vars(self):
            self._warn_of_cuts()
        return self

    def _warn_of_cuts(self) -> None:
        """For dense input, scikit-learn drops the directions whose singular values are under `tol` of the largest."""
        values = self.singular_[: self.rank_]
        if cut := np.count_nonzero(values < self.tol * values.max(initial=0.0)):
            message = (
                f"tol={self.tol:g} would drop {counted(int(cut), 'direction')} in which X varies. fitline keeps them, "
                "and gives the least-squares optimum. To shrink weak directions, use Ridge."
            )
            warnings.warn(message, FitlineWarning, stacklevel=4)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        known, first = self.__dict__, solutions[0]
        known.pop("rank_", None)
        known.pop("_singular", None)
        if first.inference == "classical":
            self.rank_ = first.rank - int(self.fit_intercept)
        elif not self.positive and (values := singular.of_held_rows(first.problem)) is not None:
            self._singular, self.rank_ = values, int(np.count_nonzero(values))

    @property
    def singular_(self) -> Array:
        """The singular values of X, largest first: centred if there is an intercept, and weighted."""
        self._require_fitted("_state")
        if "rank_" not in vars(self):
            raise AttributeError("There is no singular_ with positive=True, or for sparse input this wide.")
        if "_singular" in vars(self):
            return self._singular
        return singular.of_summary(factorised(self._state.solutions[0]))


@dataclass(eq=False, repr=False)
class PolynomialRegression(Incremental):
    """Least squares on every power and product up to `degree`.

    `coef_` is in the order of scikit-learn's `PolynomialFeatures(include_bias=False)`; `terms_` names its entries.
    """

    degree: int = 2
    _: KW_ONLY
    fit_intercept: bool = True

    def _terms(self, features: int) -> Terms:
        return Terms.complete(features, int(self.degree))

    def _groups(self, targets: int) -> list[Group]:
        return together(targets, LEAST_SQUARES)

    @property
    def terms_(self) -> list[str]:
        self._require_fitted("_state")
        return self._state.final[0].basis.terms.names([Variable(name) for name in self._state.labels])


@dataclass(eq=False, repr=False)
class GradientDescentRegressor(Incremental):
    """Least squares by gradient descent. The parameters are those of `fitline fit --solver gd`.

    `history_` holds the cost, MSE / 2, at the start of each epoch; for several targets it is a list of those.
    `shortfall_` is how far the predictions ended from the optimum's, in SDs of the target.
    """

    learning_rate: float | str = "auto"
    epochs: int | None = None
    scale: str = "standard"
    _: KW_ONLY
    batch_size: int | None = None
    init: str = "zeros"
    tolerance: float | None = None
    fit_intercept: bool = True
    random_state: int | None = None
    history_: Any = field(init=False)
    n_iter_: int = field(init=False)
    shortfall_: float = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.random_state is not None:
            check_value("seed", self.random_state, "random_state")

    def _table(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> tuple[ArrayTable, Array | None]:
        table, names = super()._table(X, y, sample_weight, reset=reset)
        if self.batch_size:
            refuse_dask(table)
        return table, names

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch, as the other regressors do. With `batch_size` that is refused."""
        if self.batch_size is not None:
            raise FitlineError(
                "partial_fit keeps no rows, so it cannot shuffle them into batches. Leave batch_size out, or call fit."
            )
        return super().partial_fit(X, y, sample_weight)

    def _groups(self, targets: int) -> list[Group]:
        rate = None if self.learning_rate == "auto" else float(self.learning_rate)
        settings = (rate, self.epochs, self.scale, self.init, self.tolerance, self.random_state or 0, self.batch_size)
        # The textbook method steps on every column, dependent or not.
        return apart([Descent(LeastSquares(), *settings, every_term=bool(rate or self.batch_size))] * targets)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        histories = [np.asarray(each.history) for each in solutions]
        self.history_ = histories[0] if len(histories) == 1 else histories
        self.n_iter_ = max(map(len, histories))
        self.shortfall_ = max(each.shortfall for each in solutions)
        if self.batch_size and not (self.epochs or self.tolerance) and self.shortfall_ > BATCH_GOAL:
            message = f"Descent in batches ended {self.shortfall_:.2g} SDs of the target from the optimum."
            warnings.warn(message, ConvergenceWarning, stacklevel=6)


@dataclass(eq=False, repr=False)
class RobustRegression(Regressor):
    """Huber's M-estimate with a MAD scale, as statsmodels' `RLM` has by default. It holds the rows while it fits."""

    threshold: float = huber.THRESHOLD
    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = huber.MOST_ROUNDS
    n_iter_: int = field(init=False)

    def _groups(self, targets: int) -> list[Group]:
        return apart(
            [AnyWidth(huber.Huber(LeastSquares(), self.threshold, self.max_iter or huber.MOST_ROUNDS))] * targets
        )

    def _keep_extras(self, solutions: list[Solution]) -> None:
        self.n_iter_ = max(each.iterations for each in solutions)
