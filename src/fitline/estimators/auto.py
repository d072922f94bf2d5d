"""`--auto` as a regressor."""

import warnings
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.estimators.base import Estimator, feature_names, refuse_not_finite, single_target
from fitline.options import check_value
from fitline.support.devices import Array, is_sparse, to_host
from fitline.support.errors import FitlineError, FitlineWarning, counted
from fitline.tables.opening import is_dask
from fitline.tables.sources.arrays import TARGET, numbered, numeric, realised
from fitline.terms.splits import FOLDS

if TYPE_CHECKING:
    from fitline.api.model import Model


@dataclass(eq=False, repr=False)
class AutoRegression(Estimator):
    """Curves, steps, categories and pairs, chosen as `fitline.fit(..., auto=True)` chooses them.

    A frame may hold text, dates and missing values. `model_` is the `fitline.Model`, and `coef_` is in the order of
    `terms_`, on the scale that was fitted.
    """

    _: KW_ONLY
    random_state: int | None = 0  # None is 0 too, so that a fit can always be repeated
    coef_: Array = field(init=False)
    model_: "Model" = field(init=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """It takes no `sample_weight`, which counts copies of a row: copies would pass for evidence."""
        from fitline.api.functions import fit

        seed = 0 if self.random_state is None else self.random_state
        check_value("seed", seed, "random_state")
        if y is None:
            raise FitlineError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        names = feature_names(X)
        rows = X if names is not None else self._array(X, reset=True)
        if not is_dask(y):
            y = _target(y)
            if len(y) < FOLDS:
                raise FitlineError(
                    f"AutoRegression needs at least {FOLDS} samples, but y has {counted(len(y), 'sample')}."
                )
        self.model_ = fit(*_unclashed(rows, y, names), auto=True, checks=False, seed=seed)
        self._remember_features(rows.shape[1] if names is None else len(names), names)
        intercept, *slopes = self.model_.result.coefficients
        self.intercept_, self.coef_ = intercept.estimate, np.array([each.estimate for each in slopes])
        self.terms_ = [each.term for each in slopes]
        return self

    def predict(self, X: Any) -> Any:
        """A missing number takes its mean, and a new level is scored as the average one."""
        self._require_fitted()
        names, fitted = feature_names(X), vars(self).get("feature_names_in_")
        if names is not None and fitted is not None:
            self._check_names(names)
            return self._predicted(X)
        matrix = self._array(X, reset=False)
        return self._predicted(matrix if fitted is None else dict(zip(fitted, matrix.T, strict=True)))

    def _predicted(self, matrix: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitlineWarning)
            return self.model_.predict(matrix)

    def _array(self, X: Any, *, reset: bool) -> Any:
        if is_sparse(X):
            raise FitlineError("AutoRegression does not support sparse input. Use X.toarray(), or Ridge or Lasso.")
        matrix = self._features(X, reset=reset)
        if is_dask(matrix):
            return matrix
        matrix = realised(matrix)
        if np.isinf(on_host := to_host(matrix)).any():
            refuse_not_finite(np.where(np.isnan(on_host), 0.0, on_host), numbered(matrix.shape[1]))
        return matrix


def _unclashed(rows: Any, y: Any, names: Array | None) -> tuple[Any, Any]:
    """An array beside a frame is named y, so where the frame has such a column, the target joins it by another name."""
    if names is None or TARGET not in names or is_dask(rows):
        return rows, y
    from fitline.tables.sources.frames import frame_columns

    name = "target"
    while name in names:
        name += "_"
    return {**(frame_columns(rows) or {}), name: y}, name


def _target(y: Any) -> Array:
    target: Array = single_target(to_host(realised(numeric(np.asarray(y) if hasattr(y, "columns") else y, "y"))))
    refuse_not_finite(target[:, None], ("y",))
    return target
