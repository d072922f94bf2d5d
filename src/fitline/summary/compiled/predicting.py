"""A matrix times a vector, with the rows fetched ahead."""

from typing import Any

import numpy as np

from fitline.summary.compiled.machinery import dot, prefetch, reordered, run
from fitline.support.devices import Array


@reordered
def _combine_rows(values: Array, coefficients: Array, out: Array) -> Any:
    columns, total = len(coefficients) - 1, 0.0
    for row in range(len(out)):
        for step in range(0, 8 * columns, 64):
            prefetch(np.intp(values.ctypes.data) + 8 * row * columns + step + 8192)
        out[row] = coefficients[columns] + dot(values[row * columns :], coefficients, columns)
        total += out[row]
    return total


def _combine(values: Array, coefficients: Array, out: Array, total: Array) -> None:
    total[0] = _combine_rows(values, coefficients, out)


def combine(values: Array, coefficients: Array, out: Array) -> bool:
    """Fill `out` from contiguous rows, slopes and then the intercept. Returns whether all of it is finite."""
    total = np.empty(1)
    run(_combine, (values.ravel(), coefficients), (out, total))
    return bool(np.isfinite(total[0]))
