"""The penalised regressors. Their objectives and parameters are scikit-learn's, so they do not standardise."""

from typing import Any

import numpy as np

from fitline.estimators.least_squares import LEAST_SQUARES
from fitline.estimators.protocol import cannot_honour
from fitline.estimators.regressor import Incremental
from fitline.options import check_value
from fitline.solvers.active_set import duality_gap
from fitline.solvers.penalised import Penalised
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solution, Solver
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded


class _Penalised(Incremental):
    """Every fit is taken to the optimum, which meets any `tol`. Nothing is random, and X is never written to."""

    _flat_single_target = True
    copy_X: bool
    max_iter: int | None
    tol: float
    positive: bool
    n_iter_: Any

    def _check_parameters(self) -> None:
        check_value("flag", self.positive, "positive")
        check_value("flag", self.copy_X, "copy_X")
        check_value("alpha", self.tol, "tol")
        if self.max_iter is not None:
            check_value("epochs", self.max_iter, "max_iter")

    def _penalised(self, alpha: float, l1_ratio: float | None, start: Array | None = None) -> Solver:
        if not alpha and not self.positive:
            return LEAST_SQUARES
        penalty = Penalty(float(alpha), l1_ratio, standardise=False, positive=self.positive)
        return Penalised(penalty, start, self.max_iter)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        counts = [each.iterations for each in solutions]
        self.n_iter_ = counts[0] if len(counts) == 1 else counts


class Ridge(_Penalised):
    """Minimises ||y - Xw||² + alpha ||w||². `alpha` may have a value for each target."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for alpha in np.ravel(self.alpha).tolist() or [None]:
            check_value("alpha", alpha, "alpha")
        if self.solver not in ("auto", "cholesky"):
            cannot_honour("solver", self.solver, "it chooses among its own solvers, which reach the exact optimum")

    def _solves_targets_together(self) -> bool:
        return not self.positive and np.size(self.alpha) == 1

    def _solver(self, target: int, targets: int) -> Solver:
        alphas = np.ravel(self.alpha)
        if len(alphas) not in (1, targets):
            raise FitlineError(f"alpha has {len(alphas)} values for {targets} targets. Give one, or one for each.")
        return self._penalised(alphas[target % len(alphas)], None)


class ElasticNet(_Penalised):
    """Minimises ||y - Xw||² / (2 n) + alpha l1_ratio ||w||₁ + alpha (1 - l1_ratio) ||w||² / 2."""

    dual_gap_: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_value("alpha", self.alpha, "alpha")
        check_value("l1_ratio", self.l1_ratio, "l1_ratio")
        check_value("flag", self.warm_start, "warm_start")
        if not isinstance(self.precompute, bool | np.bool_):
            cannot_honour("precompute", type(self.precompute).__name__, "it computes its own cross-products")
        if self.selection != "cyclic":
            cannot_honour("selection", self.selection, "its solver does not visit the features one at a time")

    def _solver(self, target: int, targets: int) -> Solver:
        start = None
        if self.warm_start and self.__sklearn_is_fitted__():
            last = np.atleast_2d(self.coef_)
            if len(last) == targets:
                start = last[target].clip(min=0 if self.positive else -np.inf)
        return self._penalised(self.alpha, float(self.l1_ratio), start)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        super()._keep_extras(solutions)
        gaps = [
            duality_gap(each.problem, each.penalty, rounded(each.coefficients)[1:, 0])
            if each.problem and each.penalty
            else 0.0
            for each in solutions
        ]
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else np.array(gaps)

    @property
    def sparse_coef_(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimises ||y - Xw||² / (2 n) + alpha ||w||₁."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
