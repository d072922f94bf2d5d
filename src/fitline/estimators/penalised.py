"""The penalised regressors. Their objectives and parameters are scikit-learn's, so they do not standardise."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from fitline.estimators.least_squares import LEAST_SQUARES
from fitline.estimators.regressor import Incremental, apart
from fitline.estimators.targets import Group
from fitline.options import check_value
from fitline.solvers.active_set import duality_gap
from fitline.solvers.penalised import Penalised
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solution, Solver
from fitline.support.devices import Array, is_sparse
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded

_GRAM_TOLERANCE = 1e-4  # of a given cross-product, beside the norms of its factors; it may have been summed in float32


def solver_of(
    alpha: float, l1_ratio: float | None, positive: bool, most_rounds: int | None, start: Array | None = None
) -> Solver:
    if not alpha and not positive:
        return LEAST_SQUARES
    return Penalised(Penalty(float(alpha), l1_ratio, standardise=False, positive=positive), start, most_rounds)


def ridge_groups(alpha: Any, targets: int, positive: bool = False, most_rounds: int | None = None) -> list[Group]:
    """Targets that have the same alpha share a factorisation."""
    alphas = np.ravel(alpha)
    if len(alphas) not in (1, targets):
        raise FitlineError(f"alpha has {len(alphas)} values for {targets} targets. Give one, or one for each.")
    distinct, alphas = dict.fromkeys(alphas.tolist()), np.resize(alphas, targets)
    if positive:
        return apart([solver_of(each, None, True, most_rounds) for each in alphas])
    return [Group(np.flatnonzero(alphas == each), solver_of(each, None, False, most_rounds)) for each in distinct]


def rounds_and_gaps(solutions: list[Solution]) -> tuple[Any, Any]:
    """`n_iter_` and `dual_gap_`, from a solution for each target."""
    rounds = [each.iterations for each in solutions]
    gaps = [
        duality_gap(each.problem, each.penalty, rounded(each.coefficients)[1:, 0])
        if each.problem and each.penalty
        else 0.0
        for each in solutions
    ]
    return (rounds[0], gaps[0]) if len(solutions) == 1 else (rounds, np.array(gaps))


def check_precompute(precompute: Any) -> None:
    is_choice = isinstance(precompute, bool | np.bool_) or (isinstance(precompute, str) and precompute == "auto")
    if not is_choice and np.ndim(precompute) != 2:
        raise FitlineError(f'precompute must be True, False, "auto" or a Gram matrix, but it is {precompute!r}.')


def check_gram(precompute: Any, solution: Solution) -> None:
    """A given Gram matrix is never used, so one that describes other rows must not pass unnoticed."""
    problem = solution.problem
    if problem is None or np.ndim(precompute) != 2:
        return
    given, size = np.asarray(precompute), len(problem.diagonal)
    if given.shape == (size, size):
        # scikit-learn scales the weights to a mean of 1, and sets the matrix aside if X has yet to be centred.
        own, means = problem.block(np.arange(size)), problem.centres + solution.basis.centres
        if (np.abs(means) > _GRAM_TOLERANCE * np.sqrt(problem.variances.clip(min=0))).any():
            return
        given = given * (own.trace() / (given.trace() or 1.0) if problem.weight != problem.rows else 1.0)
        if (np.abs(given - own) <= _GRAM_TOLERANCE * np.sqrt(np.outer(own.diagonal(), own.diagonal()))).all():
            return
    raise FitlineError(
        "The Gram matrix in precompute did not pass validation: it is not X.T @ X of these rows. Leave precompute "
        "out, since fitline takes its own cross-products."
    )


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


@dataclass(eq=False, repr=False)
class Ridge(_Penalised):
    """Minimises ||y - Xw||² + alpha ||w||². `alpha` may have a value for each target.

    Every `solver` aims at the same optimum, so each gives the same result. `solver_` is the name that was asked for,
    or that "auto" stands for in scikit-learn.
    """

    _: KW_ONLY
    solver: str = "auto"
    solver_: str = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for alpha in dict.fromkeys(np.ravel(self.alpha).tolist() or [None]):
            check_value("alpha", alpha, "alpha")

    def _groups(self, targets: int) -> list[Group]:
        return ridge_groups(self.alpha, targets, self.positive, self.max_iter)

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, accumulate: bool) -> Self:
        super()._fit(X, y, sample_weight, accumulate=accumulate)
        self.solver_ = self.solver
        if self.solver == "auto":
            self.solver_ = "lbfgs" if self.positive else "sparse_cg" if is_sparse(X) else "cholesky"
        return self

    def _keep_extras(self, solutions: list[Solution]) -> None:
        counts = [each.iterations for each in solutions]
        self.n_iter_ = counts[0] if len(counts) == 1 else counts


@dataclass(eq=False, repr=False)
class ElasticNet(_Penalised):
    """Minimises ||y - Xw||² / (2 n) + alpha l1_ratio ||w||₁ + alpha (1 - l1_ratio) ||w||² / 2."""

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": UNUSED}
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
        check_value("l1_ratio", self.l1_ratio, "l1_ratio")
        check_precompute(self.precompute)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Make the fitting pass. The input is checked whatever `check_input` is, since that costs no pass."""
        return super().fit(X, y, sample_weight)

    def _groups(self, targets: int) -> list[Group]:
        starts: Any = [None] * targets
        if self.warm_start and self.__sklearn_is_fitted__() and len(last := np.atleast_2d(self.coef_)) == targets:
            starts = last.astype(np.float64).clip(min=0 if self.positive else -np.inf)
        return apart(
            [solver_of(self.alpha, float(self.l1_ratio), self.positive, self.max_iter, each) for each in starts]
        )

    def _keep_extras(self, solutions: list[Solution]) -> None:
        check_gram(self.precompute, solutions[0])
        self.n_iter_, self.dual_gap_ = rounds_and_gaps(solutions)

    @property
    def sparse_coef_(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix(self.coef_)


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Minimises ||y - Xw||² / (2 n) + alpha ||w||₁."""

    l1_ratio: float = field(default=1.0, init=False)
