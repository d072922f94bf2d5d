"""The regressors without a penalty."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from fitline.estimators.protocol import cannot_honour
from fitline.estimators.regressor import Incremental, Regressor
from fitline.options import check_value
from fitline.passes.threads import cores
from fitline.solvers import huber
from fitline.solvers.descent import Descent
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.minimum_norm import AnyWidth
from fitline.solvers.penalised import Penalised
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solution, Solver
from fitline.terms.terms import Terms, Variable

LEAST_SQUARES = AnyWidth(LeastSquares())


@dataclass(eq=False, repr=False)
class LinearRegression(Incremental):
    """Ordinary least squares, with the parameters of scikit-learn's class of this name."""

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True  # X is never written to, whichever it is
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False
    rank_: int = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.tol > 1e-6:
            cannot_honour("tol", self.tol, "it solves exactly, and never cuts real terms")

    def _workers(self) -> int | None:
        return self.n_jobs if self.n_jobs is None or self.n_jobs > 0 else max(cores() + 1 + self.n_jobs, 1)

    def _solves_targets_together(self) -> bool:
        return not self.positive

    def _solver(self, target: int, targets: int) -> Solver:
        return Penalised(Penalty(0.0, standardise=False, positive=True)) if self.positive else LEAST_SQUARES

    def _keep_extras(self, solutions: list[Solution]) -> None:
        vars(self).pop("rank_", None)
        if solutions[0].inference == "classical":
            self.rank_ = solutions[0].rank - int(self.fit_intercept)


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

    def _solves_targets_together(self) -> bool:
        return True

    def _solver(self, target: int, targets: int) -> Solver:
        return LEAST_SQUARES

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

    def _solver(self, target: int, targets: int) -> Solver:
        rate = None if self.learning_rate == "auto" else float(self.learning_rate)
        settings = (rate, self.epochs, self.scale, self.init, self.tolerance, self.random_state or 0)
        # The textbook method steps on every column, dependent or not.
        return Descent(LeastSquares(), *settings, every_term=rate is not None)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        histories = [np.asarray(each.history) for each in solutions]
        self.history_ = histories[0] if len(histories) == 1 else histories
        self.n_iter_ = max(map(len, histories))
        self.shortfall_ = max(each.shortfall for each in solutions)


@dataclass(eq=False, repr=False)
class RobustRegression(Regressor):
    """Huber's M-estimate with a MAD scale, as statsmodels' `RLM` has by default. It holds the rows while it fits."""

    threshold: float = huber.THRESHOLD
    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = huber.MOST_ROUNDS
    n_iter_: int = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_value("epochs", self.max_iter, "max_iter")

    def _solver(self, target: int, targets: int) -> Solver:
        return AnyWidth(huber.Huber(LeastSquares(), self.threshold, self.max_iter))

    def _keep_extras(self, solutions: list[Solution]) -> None:
        self.n_iter_ = max(each.iterations for each in solutions)
