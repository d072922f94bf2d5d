"""A matrix times a vector, with the rows fetched ahead."""

from typing import Any

import numpy as np

from fitline.summary.compiled.machinery import dot, prefetch, reordered, run
from fitline.support.devices import Array

_RUN_CELLS = 256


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


@reordered
def _combine_and_screen(
    values: Array, coefficients: Array, low: Array, high: Array, directions: Array, out: Array, is_outside: Array
) -> Any:
    """A few rows at a time, so that the screens find them in the nearest cache."""
    columns, total = len(coefficients) - 1, 0.0
    rows = len(low) // columns
    for first in range(0, len(out), rows):
        last = min(first + rows, len(out))
        cells = values[first * columns : last * columns]
        total += _combine_rows(cells, coefficients, out[first:last])
        passed = 0
        for cell in range(len(cells)):
            passed += (cells[cell] < low[cell]) | (cells[cell] > high[cell])
        if passed:
            for cell in range(len(cells)):
                if cells[cell] < low[cell] or cells[cell] > high[cell]:
                    is_outside[first + cell // columns] = True
        for row in range(first, last if len(directions) else first):
            squares = 0.0
            for start in range(0, len(directions), columns + 1):
                along = directions[start + columns] + dot(values[row * columns :], directions[start:], columns)
                squares += along * along
            is_outside[row] |= squares > 1
    return total


def _combine_within(
    values: Array,
    coefficients: Array,
    low: Array,
    high: Array,
    directions: Array,
    out: Array,
    is_outside: Array,
    total: Array,
) -> None:
    total[0] = _combine_and_screen(values, coefficients, low, high, directions, out, is_outside)


def combine_within(
    values: Array, coefficients: Array, low: Array, high: Array, directions: Array, out: Array
) -> Array | None:
    """As `combine`. Gives the rows that pass a column's limits, or whose norm along `directions` is over 1.

    Each direction is laid out as the coefficients are. None if a result is not finite.
    """
    total, is_outside, rows = np.empty(1), np.zeros(len(out), dtype=bool), max(_RUN_CELLS // len(low), 1)
    inputs = (values.ravel(), coefficients, np.tile(low, rows), np.tile(high, rows), directions.ravel())
    run(_combine_within, inputs, (out, is_outside, total))
    return np.flatnonzero(is_outside) if np.isfinite(total[0]) else None
