"""The regressors without a penalty."""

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


class LinearRegression(Incremental):
    """Ordinary least squares, with the parameters of scikit-learn's class of this name."""

    rank_: int

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X  # X is never written to, whichever it is
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _check_parameters(self) -> None:
        check_value("flag", self.positive, "positive")
        check_value("flag", self.copy_X, "copy_X")
        if self.n_jobs is not None:
            check_value("jobs", self.n_jobs, "n_jobs")
        if self.tol != 1e-6:
            check_value("alpha", self.tol, "tol")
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


class PolynomialRegression(Incremental):
    """Least squares on every power and product up to `degree`.

    `coef_` is in the order of scikit-learn's `PolynomialFeatures(include_bias=False)`; `terms_` names its entries.
    """

    def __init__(self, degree: int = 2, *, fit_intercept: bool = True) -> None:
        self.degree = degree
        self.fit_intercept = fit_intercept

    def _check_parameters(self) -> None:
        check_value("whole degree", self.degree, "degree")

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


class GradientDescentRegressor(Incremental):
    """Least squares by gradient descent. The parameters are those of `fitline fit --solver gd`.

    `history_` holds the cost, MSE / 2, at the start of each epoch; for several targets it is a list of those.
    `shortfall_` is how far the predictions ended from the optimum's, in SDs of the target.
    """

    history_: Any
    n_iter_: int
    shortfall_: float

    def __init__(
        self,
        learning_rate: float | str = "auto",
        epochs: int | None = None,
        scale: str = "standard",
        *,
        init: str = "zeros",
        tolerance: float | None = None,
        fit_intercept: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.scale = scale
        self.init = init
        self.tolerance = tolerance
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_value("scale", self.scale, "scale")
        check_value("init", self.init, "init")
        if self.learning_rate != "auto":
            check_value("learning_rate", self.learning_rate, "learning_rate")
        for name, kind in (("epochs", "epochs"), ("tolerance", "tolerance"), ("random_state", "seed")):
            if getattr(self, name) is not None:
                check_value(kind, getattr(self, name), name)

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


class RobustRegression(Regressor):
    """Huber's M-estimate with a MAD scale, as statsmodels' `RLM` has by default. It holds the rows while it fits."""

    n_iter_: int

    def __init__(
        self, threshold: float = huber.THRESHOLD, *, fit_intercept: bool = True, max_iter: int = huber.MOST_ROUNDS
    ) -> None:
        self.threshold = threshold
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter

    def _check_parameters(self) -> None:
        check_value("tolerance", self.threshold, "threshold")
        check_value("epochs", self.max_iter, "max_iter")

    def _solver(self, target: int, targets: int) -> Solver:
        return AnyWidth(huber.Huber(LeastSquares(), self.threshold, self.max_iter))

    def _keep_extras(self, solutions: list[Solution]) -> None:
        self.n_iter_ = max(each.iterations for each in solutions)
