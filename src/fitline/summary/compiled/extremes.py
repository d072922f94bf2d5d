"""The least and the greatest of each column, in one reading of the rows."""

import numpy as np

from fitline.summary.compiled.machinery import run
from fitline.support.devices import Array


def _widen(values: Array, low: Array, high: Array) -> None:
    for start in range(0, len(values), len(low)):
        row = values[start : start + len(low)]
        for cell in range(len(row)):
            value = row[cell]
            low[cell] = value if value < low[cell] else low[cell]
            high[cell] = value if value > high[cell] else high[cell]


def column_extremes(matrix: Array) -> tuple[Array, Array]:
    """Of contiguous rows."""
    low, high = np.full(matrix.shape[1], np.inf), np.full(matrix.shape[1], -np.inf)
    run(_widen, (matrix.ravel(),), (low, high))
    return low, high
