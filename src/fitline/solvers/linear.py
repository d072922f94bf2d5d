"""The shortest way from a float64 matrix to predictions, for an equation that is safe to evaluate as it stands."""

import math
from typing import Any

import numpy as np

from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.summary import compiled
from fitline.support.devices import Array
from fitline.tables.sources.arrays import row_ranges

_COMPILED_CELLS = 10_000_000


def suits(X: Any, slopes: Array) -> bool:
    return type(X) is np.ndarray and X.dtype == np.float64 and X.shape[1:] == slopes.shape[:1] and len(X) > 0


def is_worth_compiling(X: Array, slopes: Array) -> bool:
    is_large = X.size >= _COMPILED_CELLS and slopes.ndim == 1
    return is_large and X.flags.c_contiguous and X.flags.aligned and compiled.available()


def predictions(X: Any, slopes: Array, intercept: Any) -> Array | None:
    """None unless X is such a matrix, of the right width and finite. NaN reaches the result, so X is never scanned."""
    if not suits(X, slopes):
        return None
    if is_worth_compiling(X, slopes):
        return _compiled(X, slopes, float(intercept))
    with np.errstate(all="ignore"):
        found: Array = X.dot(slopes) if X.flags.forc else X @ slopes
        found += intercept
    probe = found.item() if found.size == 1 else np.vdot(found, found)
    return found if math.isfinite(probe) else None


def _compiled(X: Array, slopes: Array, intercept: float) -> Array | None:
    from fitline.summary.compiled.predicting import combine

    found, coefficients = np.empty(len(X)), np.append(slopes, intercept)

    def step(_: int, rows: slice) -> tuple[int, bool]:
        return 0, combine(X[rows], coefficients, found[rows])

    return found if Threads()(map(Part, row_ranges(*X.shape)), step, min).unwrap() else None
