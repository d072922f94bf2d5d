"""Ridge, with the alpha whose held-out score is best."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from fitline.api.keywords import naming_keywords
from fitline.estimators.penalised import Ridge, ridge_groups
from fitline.estimators.regressor import Regressor
from fitline.estimators.searching import basis_of, checked_alphas, held, rounds_of, routed
from fitline.estimators.targets import Group, shared_pass
from fitline.options import check_value
from fitline.search.alpha import path, problem_of
from fitline.solvers.problem import Penalty, RowsProblem
from fitline.support.devices import Array, is_sparse
from fitline.support.errors import FitlineError, FitlineWarning
from fitline.tables.sources.arrays import ArrayTable
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, weights_of
from fitline.validation.given import used_places
from fitline.validation.ridge_one_out import Deleted, by_rows, by_terms

_RIDGE = Penalty(0.0, standardise=False)
_SPARSE_SVD = (
    "The 'svd' mode is not supported for sparse X, and scikit-learn will refuse it from version 1.11. Leave gcv_mode "
    "out, which gives the same result."
)


@dataclass(eq=False, repr=False)
class RidgeCV(Regressor):
    """`Ridge` with the best of `alphas`: by leave-one-out error, or with `cv` by the mean of the folds' scores."""

    _flat_single_target = True
    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None  # each aims at the same errors
    store_cv_results: bool = False
    alpha_per_target: bool = False
    alpha_: Any = field(init=False)
    best_score_: Any = field(init=False)
    cv_results_: Array = field(init=False)

    def get_metadata_routing(self) -> Any:
        scorer = self._scorer() or get_scorer("r2").set_score_request(sample_weight=True)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _scorer(self) -> Any:
        return None if self.scoring is None else check_scoring(self, self.scoring)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.gcv_mode is not None:
            check_value("gcv_mode", self.gcv_mode, "gcv_mode")
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise FitlineError(f"cv!=None and {name}=True are incompatible: that needs leave-one-out.")

    @naming_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose, then fit all the rows. `params` go to the splitter and the scorer by metadata routing."""
        self._check_parameters()
        alphas = checked_alphas(self.alphas, may_be_zero=self.cv is not None)
        scorer, metadata = self._scorer(), routed(self, sample_weight, params)
        table, names = self._table(X, y, sample_weight, reset=True)
        if self.cv is None and self.gcv_mode == "svd" and is_sparse(table.X):
            warnings.warn(_SPARSE_SVD, FutureWarning, stacklevel=3)
        rows, task, shared = held(table), self._task(table), None
        basis, for_scorer = basis_of(rows, self.fit_intercept), metadata.scorer.score if metadata else {}
        if not metadata and scorer and rows.weights is not None:
            for_scorer = _weights_for(scorer, rows.weights)
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            used = len(rows) if rows.weights is None else np.count_nonzero(rows.weights)
            if used < 2:
                raise FitlineError("Leave-one-out needs at least two rows, but X has 1 sample.")
            if used > len(basis.terms) + self.fit_intercept:
                shared = shared_pass(task, task.data(), basis)
                deleted = by_terms(rows, basis, shared.summary, alphas)
            else:
                problem = RowsProblem(rows, basis, standardise=False)
                deleted, task.held = by_rows(problem, alphas), problem if used == len(rows) else None
            scores = self._one_out_scores(rows, deleted, alphas, table.y.shape[1:], scorer, for_scorer)
        else:
            splits = check_cv(self.cv).split(X, y, **(metadata.splitter.split if metadata else {}))
            scores = self._fold_scores(rows, basis, alphas, table, list(splits), scorer, for_scorer)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        self.alpha_ = alphas[best]
        self.best_score_ = scores[best] if scores.ndim == 1 else scores[best, np.arange(len(best))]
        return self._fit_task(task, names, shared=shared)

    def _groups(self, targets: int) -> list[Group]:
        return ridge_groups(self.alpha_, targets)

    @np.errstate(divide="ignore", invalid="ignore")
    def _one_out_scores(
        self, rows: Rows, deleted: Deleted, alphas: Array, shape: tuple[int, ...], scorer: Any, metadata: dict[str, Any]
    ) -> Array:
        """For each alpha, or each alpha and target. `shape` is that of a row of y."""
        count, all_roots = rows.target.shape[1], np.sqrt(weights_of(rows)) if scorer else np.empty(0)
        squares, kept = np.zeros((len(alphas), count)), []
        for places, errors in deleted:
            if scorer:
                roots = all_roots[places, None, None]
                kept.append(rows.target[places, None, :] - np.where(roots > 0, errors / roots, 0.0))
                continue
            squares += np.einsum("ijk,ijk->jk", errors, errors)
            if self.store_cv_results:
                kept.append(errors**2)
        is_apart = self.alpha_per_target and count > 1
        # Rows, then targets if y has columns, then alphas: the predictions for a scorer, and else the squared errors.
        results = np.concatenate(kept).transpose(0, 2, 1).reshape(len(rows), *shape, len(alphas)) if kept else None
        if self.store_cv_results and results is not None:
            self.cv_results_ = results
        if not scorer or results is None:
            return np.asarray(-(squares if is_apart else squares.mean(axis=1)) / len(rows))

        def scored(predicted: Array, target: Array) -> Any:
            return scorer(_Predicted(), predicted, target, **metadata)

        y, each_alpha = rows.target.reshape(len(rows), *shape), np.moveaxis(results, -1, 0)
        return np.array([list(map(scored, each.T, y.T)) if is_apart else scored(each, y) for each in each_alpha])

    def _fold_scores(
        self,
        rows: Rows,
        basis: Basis,
        alphas: Array,
        table: ArrayTable,
        given: list[Any],
        scorer: Any,
        metadata: dict[str, Any],
    ) -> Array:
        """For each alpha. With no scorer it is R², as in scikit-learn's grid search."""
        splits = used_places(rows, given)
        scores: list[Any] = []
        for (train, _), (_, places) in zip(rounds_of(rows, basis, table, splits)[1], splits, strict=True):
            coefficients, test = path(problem_of(train, basis, _RIDGE), _RIDGE, alphas), rows.take(places)
            by_alpha = coefficients.reshape(len(coefficients), len(alphas), -1).transpose(1, 0, 2)
            if not scorer:
                scores.append(_r2(basis, test, by_alpha))
                continue
            own = {name: _taken(value, places, len(rows)) for name, value in metadata.items()}
            y, models = test.target.reshape(len(test), *table.y.shape[1:]), map(basis.estimates, by_alpha)
            scores.append(
                [scorer(self._ridge(*each), test.values, y, **own) for each in zip(alphas, models, strict=True)]
            )
        means = np.mean(scores, axis=0)
        if np.isnan(means).all():
            message = "No alpha has a score, as R² has none for a fold of one row, so the first is used. Set scoring."
            warnings.warn(message, FitlineWarning, stacklevel=4)
        return np.asarray(means)

    def _ridge(self, alpha: float, estimates: Array) -> Ridge:
        ridge = Ridge(alpha, fit_intercept=self.fit_intercept)
        own = estimates[:, 0] if estimates.shape[1] == 1 else estimates
        ridge.intercept_, ridge.coef_ = own[0], own[1:].T
        return ridge


class _Predicted(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """For a scorer, which asks an estimator for predictions: this one is handed them as X."""

    def predict(self, X: Array) -> Array:
        return X


def _weights_for(scorer: Callable[..., Any], weights: Array) -> dict[str, Any]:
    """Without metadata routing, a scorer gets the weights if the function behind it takes them."""
    taken = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    if any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in taken):
        return {"sample_weight": weights}
    warnings.warn("The scorer takes no sample_weight, so its scores are not weighted.", FitlineWarning, stacklevel=4)
    return {}


def _taken(value: Any, places: Array, rows: int) -> Any:
    return np.asarray(value)[places] if np.shape(value)[:1] == (rows,) else value


def _r2(basis: Basis, test: Rows, by_alpha: Array) -> Array:
    """The mean over the targets, for each alpha. For a constant target it is 1 if the fit is exact, and else 0."""
    if len(test) < 2:
        return np.full(len(by_alpha), np.nan)
    weights, targets = weights_of(test), test.target - basis.target_shifts
    terms = test.values if basis.terms.stay_sparse(test.values) else test.values - basis.shifts
    totals = weights @ (targets - weights @ targets / weights.sum()) ** 2
    errors = np.array([weights @ (terms @ each[1:] + each[0] - targets) ** 2 for each in by_alpha])
    return np.asarray(np.where(totals > 0, 1 - errors / np.where(totals > 0, totals, 1), errors == 0).mean(axis=1))
