"""The lasso and the elastic net, with the alpha whose held-out error is least."""

from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from fitline.api.keywords import naming_keywords
from fitline.estimators.base import single_target
from fitline.estimators.penalised import check_gram, check_precompute, rounds_and_gaps, solver_of
from fitline.estimators.regressor import Regressor, together, workers
from fitline.estimators.searching import basis_of, checked_alphas, held, rounds_of, routed
from fitline.estimators.targets import Group
from fitline.options import check_value
from fitline.passes.threads import limited
from fitline.search.alpha import problem_of, score_alphas
from fitline.solvers.problem import Penalty, Problem
from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.validation.given import used_places

_LEAST_ALPHA = 1e-15  # scikit-learn's grid where no term is correlated with the target


@dataclass(eq=False, repr=False)
class _PathCV(Regressor):
    _: KW_ONLY
    l1_ratio: Any = field(default=1.0, init=False)
    eps: float = 1e-3
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    copy_X: bool = True
    cv: Any = None
    verbose: Any = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"
    alpha_: Any = field(init=False)
    alphas_: Array = field(init=False)
    mse_path_: Array = field(init=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def get_metadata_routing(self) -> Any:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_precompute(self.precompute)
        ratios = np.ravel(self.l1_ratio).tolist() or [None]
        for ratio in ratios:
            check_value("l1_ratio", ratio, "l1_ratio")
        if np.ndim(self.alphas):
            checked_alphas(self.alphas)
            return
        check_value("epochs", self.alphas, "alphas")
        if 0 in ratios:
            raise FitlineError(
                "With l1_ratio=0 no alpha sets every slope to 0, so a grid has no start. List the alphas."
            )

    @naming_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose, then fit all the rows. `params` go to the splitter by scikit-learn's metadata routing."""
        self._check_parameters()
        metadata = routed(self, sample_weight, params)
        table, names = self._table(X, y, sample_weight, reset=True)
        table.y = single_target(table.y)
        rows, ratios = held(table), np.ravel(self.l1_ratio).tolist()
        given = check_cv(self.cv).split(X, rows.target[:, 0], **(metadata.splitter.split if metadata else {}))
        splits, basis = used_places(rows, list(given)), basis_of(rows, self.fit_intercept)
        penalty = Penalty(0.0, standardise=False, positive=self.positive)
        with limited(self.n_jobs and workers(self.n_jobs)):
            whole, rounds = rounds_of(rows, basis, table, splits)
            grids, errors = self._grids(problem_of(whole, basis, penalty), ratios), []
            for ratio, alphas in zip(ratios, grids, strict=True):
                scores = score_alphas(basis, rounds, replace(penalty, l1_ratio=ratio), alphas)
                errors.append(scores.squared.T / scores.weights)
        # Each fold counts the same, whatever its size. Of equal errors, the first ratio and the largest alpha win.
        best = np.unravel_index(np.mean(errors, axis=2).argmin(), grids.shape)
        self.alpha_, self._ratio, self.mse_path_ = grids[best], ratios[best[0]], np.squeeze(errors)
        self.alphas_ = grids if isinstance(self.alphas, Integral) and len(ratios) > 1 else grids[0]
        return self._fit_task(self._task(table), names)

    def _grids(self, problem: Problem, ratios: list[float]) -> Array:
        """A row for each ratio, from the alpha at which every slope is 0 down to `eps` of that."""
        if np.ndim(self.alphas):
            return np.tile(np.sort(checked_alphas(self.alphas))[::-1], (len(ratios), 1))
        pulls = problem.correlations if self.positive else np.abs(problem.correlations)
        largest = pulls.max() / problem.weight / np.array(ratios)[:, None]
        return np.where(largest > _LEAST_ALPHA, largest * np.geomspace(1, self.eps, self.alphas), _LEAST_ALPHA)

    def _groups(self, targets: int) -> list[Group]:
        return together(1, solver_of(self.alpha_, self._ratio, self.positive, self.max_iter))

    def _keep_extras(self, solutions: list[Solution]) -> None:
        check_gram(self.precompute, solutions[0])
        self.n_iter_, self.dual_gap_ = rounds_and_gaps(solutions)


@dataclass(eq=False, repr=False)
class LassoCV(_PathCV):
    """`Lasso` with the alpha that cross-validation chooses. The parameters are scikit-learn's."""


@dataclass(eq=False, repr=False)
class ElasticNetCV(_PathCV):
    """`ElasticNet` with the alpha, and the `l1_ratio` of several, that cross-validation chooses."""

    _: KW_ONLY
    l1_ratio: Any = 0.5
    verbose: Any = 0
    l1_ratio_: float = field(init=False)

    def _keep_extras(self, solutions: list[Solution]) -> None:
        super()._keep_extras(solutions)
        self.l1_ratio_ = self._ratio
