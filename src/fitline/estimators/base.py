"""What every estimator adds to scikit-learn's base classes: quick checks of its input, in scikit-learn's wording."""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, RegressorMixin

from fitline.support.devices import AnyArray, Array, beside, is_a, is_sparse, namespace, to_host
from fitline.support.errors import FitlineError, RowError, quoted
from fitline.tables.opening import array_table, is_dask
from fitline.tables.sources.arrays import ArrayTable, Columns, numeric, realised
from fitline.terms.rows import Rows, all_finite, checked_weights, first_cell, weights_of


class NotFittedError(FitlineError, exceptions.NotFittedError):  # type: ignore[misc]
    pass


class Estimator(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A subclass is a dataclass of its parameters, and checks them only in `fit`."""

    n_features_in_: int
    feature_names_in_: Array

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    @abstractmethod
    def predict(self, X: Any) -> Any: ...

    @abstractmethod
    def _predicted(self, matrix: Any) -> Any:
        """For features that have been checked."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. For a constant target it is 1 if the predictions are exact, and else 0."""
        predicted = self.predict(X)
        if is_dask(X):
            # Predictions that stay a frame keep their pairing with y through a shuffle.
            predicted = self._predicted(X)
        table = array_table(predicted, y if is_dask(y) else _matrix(y, "y"), sample_weight)
        if table.y.shape[1:] not in (table.X.shape[1:], () if table.X.shape[1] == 1 else None):
            raise FitlineError(f"y has the shape {table.y.shape}, but the predictions have {table.X.shape}.")

        def sums(_: int, payload: Any) -> tuple[int, list[Array]]:
            count, rows = load(("prediction",) * table.X.shape[1], payload, True)
            return count, [_score_sums(rows)] if len(rows) else []

        outcome = table.scan(sums, lambda left, right: left + right)
        parts = outcome.unwrap()
        refuse_zero_weights(len(parts))
        if sum(outcome.rows) < 2:
            message = "R^2 score is not well-defined with less than two samples."
            warnings.warn(message, exceptions.UndefinedMetricWarning, stacklevel=2)
            return np.nan
        weights, means, totals, errors = np.array(parts).transpose(1, 0, 2)
        totals = (totals + weights * (means - means[0] - np.average(means - means[0], 0, weights)) ** 2).sum(axis=0)
        errors = errors.sum(axis=0)
        return float(np.mean(np.where(totals > 0, 1 - errors / np.where(totals > 0, totals, 1), errors == 0)))

    def _require_fitted(self, attribute: str = "coef_") -> None:
        if attribute not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _table(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> tuple[ArrayTable, Array | None]:
        """The checked input of `fit`, and its feature names. Without `reset` it must match what was fitted."""
        if y is None:
            raise FitlineError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        names, matrix = feature_names(X), self._features(X, reset=reset)
        if sample_weight is not None and isinstance(sample_weight, Real):
            sample_weight = _repeated(float(sample_weight), X if is_dask(X) else matrix)
        # Dask's frames go as they are: arrays made of each would be shuffled apart.
        matrix, y = X if is_dask(X) else matrix, y if is_dask(y) else _matrix(y, "y")
        table = array_table(matrix, y, sample_weight, None if names is None else names.tolist())
        table.mlx = is_a(X, "mlx.core", "array")
        return table, names

    def _remember_features(self, count: int, names: Array | None) -> None:
        self.n_features_in_ = count
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names

    def _features(self, X: Any, *, reset: bool) -> Any:
        if not reset:
            self._check_names(feature_names(X))
        matrix = _matrix(X, "X")
        if matrix.ndim != 2:
            raise FitlineError(
                f"Expected 2D array, got {matrix.ndim}D array instead. Reshape your data with X.reshape(-1, 1) if it "
                "has a single feature, or X.reshape(1, -1) if it is a single row."
            )
        for size, noun in zip(matrix.shape, ("sample", "feature"), strict=True):
            if not size:
                raise FitlineError(
                    f"Found array with 0 {noun}(s) (shape={tuple(matrix.shape)}) while a minimum of 1 is required."
                )
        if not reset and matrix.shape[1] != vars(self).get("n_features_in_", matrix.shape[1]):
            raise FitlineError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return matrix

    def _check_names(self, names: Array | None) -> None:
        fitted, own = vars(self).get("feature_names_in_"), type(self).__name__
        if fitted is None or names is None:
            if names is not None:
                warnings.warn(f"X has feature names, but {own} was fitted without feature names", stacklevel=4)
            elif fitted is not None:
                message = f"X does not have valid feature names, but {own} was fitted with feature names"
                warnings.warn(message, stacklevel=4)
        elif fitted.tolist() != names.tolist():
            groups = {
                "unseen at fit time": set(names) - set(fitted),
                "seen at fit time, yet now missing": set(fitted) - set(names),
            }
            details = [
                f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in sorted(group)[:5])
                for title, group in groups.items()
                if group
            ]
            raise FitlineError(
                "The feature names should match those that were passed during fit.\n"
                + ("".join(details) or "Feature names must be in the same order as they were in fit.\n")
            )


def feature_names(X: Any) -> Array | None:
    if type(X) is np.ndarray or isinstance(X, Columns):
        return None
    labels = list(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))
    return np.array(labels, dtype=object) if labels and all(isinstance(each, str) for each in labels) else None


def _matrix(value: Any, name: str) -> Any:
    """Numbers from an array or a frame. A large frame stays as its columns, so that it is never copied whole."""
    if type(value) is np.ndarray or not hasattr(value, "columns") or isinstance(value, Columns):
        return numeric(value.to_dask_array() if hasattr(value, "to_dask_array") else value, name)
    if is_dask(value):
        return value.to_dask_array()
    fits_numpy = not (is_a(value, "polars", "DataFrame") and "Int128" in str(value.dtypes))
    if fits_numpy and (name != "X" or np.prod(getattr(value, "shape", 0)) < 500_000):
        with suppress(ValueError):  # pandas 3.0 has no common type for sparse booleans and floats
            array = np.asarray(value)
            # Beside floats, integers past 2^53 have lost digits on the way.
            if array.dtype.kind in "iub" or (array.dtype.kind == "f" and float(np.abs(array).max(initial=0)) < 2**53):
                return array
    elif is_a(value, "pandas", "DataFrame") and all(getattr(each, "fill_value", 1) == 0 for each in value.dtypes):
        return numeric(value.sparse.to_coo(), name)
    from fitline.tables.sources.frames import numeric_columns

    columns = Columns(numeric_columns(value))
    return columns if name == "X" else realised(columns)


def _repeated(value: float, rows: Any) -> Any:
    if not is_dask(rows):
        return np.full(rows.shape[0], value)
    from fitline.tables.sources.distributed import lazily

    return lazily(partial(_repeated, value), rows, None)


def load(labels: tuple[str, ...], payload: Any, screen: bool) -> tuple[int, Rows]:
    """A part of an array table as rows. Here, as in scikit-learn, NaN is an error."""
    X, y, weights = payload
    values = realised(X)
    count = values.shape[0]
    target = beside(values, np.empty((count, 0))) if y is None else realised(y if y.ndim == 2 else y[:, None])
    if len(target) != count or (weights is not None and len(weights) != count):
        raise FitlineError("X, y and the weights are not partitioned alike. Call compute_chunk_sizes() on each.")
    if screen:
        for array, names in ((values, labels), (target, ("y",) * target.shape[1])):
            if not all_finite(array):
                refuse_not_finite(array, names)
    weights = None if weights is None else checked_weights(weights, "sample_weight")
    return count, Rows(values, target, weights, range(count), screened=screen).weighed()


def refuse_not_finite(array: AnyArray, names: tuple[str, ...]) -> None:
    if is_sparse(array):
        entries = array.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))
        cell = (int(entries.row[bad[0]]), int(entries.col[bad[0]])) if len(bad) else None
    else:
        cell = first_cell(~namespace(array).isfinite(array))
    if cell:
        held = "NaN" if np.isnan(float(array[cell])) else "infinity"
        raise RowError(
            f"Input contains {held}: see {quoted(names[cell[1]])} in ",
            cell[0],
            ". Fix or drop that row; fitline.fit drops or fills missing values for you.",
        )


def refuse_zero_weights(used: int) -> None:
    if not used:
        raise FitlineError("The weights in sample_weight are all zero. Give some row a weight above zero.")


def _score_sums(rows: Rows) -> Array:
    """For each target: the weight, the mean, the squares about the mean, and the squared errors."""
    xp = namespace(rows.target)
    target = xp.asarray(rows.target, dtype=xp.float64)
    weights = weights_of(rows)
    moved = target - target[0]
    mean = weights @ moved / xp.sum(weights)
    sums = [
        xp.sum(weights) * xp.ones_like(mean),
        mean + target[0],
        weights @ (moved - mean) ** 2,
        weights @ (target - rows.values) ** 2,
    ]
    return to_host(xp.stack(sums))


def single_target(y: Any) -> Any:
    """For an estimator that takes one. A matrix of one column will do."""
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, exceptions.DataConversionWarning, stacklevel=4)
        return y[:, 0]
    if y.ndim != 1:
        raise FitlineError(f"y should be a 1d array, but it has the shape {y.shape}. Fit one target at a time.")
    return y
