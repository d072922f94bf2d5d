"""What the errors by time and by group do for each row."""

import numpy as np

from fitline.summary.compiled.machinery import index, run
from fitline.support.devices import Array, written_zeros

_TILE = 512


def _scatter_scores(keys: Array, values: Array, shifts: Array, factors: Array, table: Array) -> None:
    for row in range(len(keys)):
        key, factor = index(keys[row]), factors[row]
        table[key, 0] += factor
        for place in range(len(shifts)):
            table[key, index(place + 1)] += (values[index(row), index(place)] - shifts[place]) * factor


def scores_by_key(keys: Array, values: Array, shifts: Array, factors: Array, size: int) -> Array:
    """For each key, the sum of its rows' constant and shifted values, each row times its factor."""
    table = written_zeros((size, len(shifts) + 1))
    run(_scatter_scores, (keys.astype(np.intp, copy=False), values, shifts, factors), (table,))
    return table


def _own_residuals(keys: Array, values: Array, shifts: Array, coefficients: Array, residuals: Array) -> None:
    for start in range(0, len(keys), _TILE):
        rows = range(index(start), index(min(start + _TILE, len(keys))))
        for row in rows:
            residuals[row] -= coefficients[0, index(keys[row])]
        for place in range(len(shifts)):
            for row in rows:
                residuals[row] -= (values[row, place] - shifts[place]) * coefficients[place + 1, index(keys[row])]


def own_residuals(keys: Array, values: Array, shifts: Array, coefficients: Array, target: Array) -> Array:
    """Of each row, under the column of working coefficients that its key names. `target` is shifted, and is reused."""
    run(_own_residuals, (keys.astype(np.intp, copy=False), values, shifts, coefficients), (target,))
    return target


def _move(scores: Array, sums: Array) -> None:
    window = len(scores) - len(sums) + 1
    for row in range(1, len(sums)):
        for place in range(sums.shape[1]):
            change = scores[index(row - 1 + window), place] - scores[index(row - 1), place]
            sums[index(row), place] = sums[index(row - 1), place] + change


def move_window(scores: Array, sums: Array) -> None:
    """From the first window's sums, fill in those of each later one."""
    run(_move, (), (np.ascontiguousarray(scores), sums))
