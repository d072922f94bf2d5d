"""The penalised regressors. Their objectives and parameters are scikit-learn's, so they do not standardise."""

from dataclasses import KW_ONLY, dataclass, field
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


@dataclass(eq=False, repr=False)
class _Penalised(Incremental):
    """Every fit is taken to the optimum, which meets any `tol`. Nothing is random, and X is never written to."""

    _flat_single_target = True
    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    positive: bool = False
    random_state: Any = None
    n_iter_: Any = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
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


@dataclass(eq=False, repr=False)
class Ridge(_Penalised):
    """Minimises ||y - Xw||² + alpha ||w||². `alpha` may have a value for each target."""

    _: KW_ONLY
    solver: str = "auto"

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


@dataclass(eq=False, repr=False)
class ElasticNet(_Penalised):
    """Minimises ||y - Xw||² / (2 n) + alpha l1_ratio ||w||₁ + alpha (1 - l1_ratio) ||w||² / 2."""

    _: KW_ONLY
    l1_ratio: float = 0.5
    precompute: Any = False
    max_iter: int | None = 1000
    warm_start: bool = False
    selection: str = "cyclic"
    dual_gap_: Any = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_value("alpha", self.alpha, "alpha")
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


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Minimises ||y - Xw||² / (2 n) + alpha ||w||₁."""

    l1_ratio: float = field(default=1.0, init=False)
