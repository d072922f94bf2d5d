"""What the sandwiches by time and by group do for each row."""

import numpy as np

from fitline.summary.compiled.machinery import index, run
from fitline.support.devices import Array


def _scatter_scores(keys: Array, values: Array, shifts: Array, factors: Array, table: Array) -> None:
    for row in range(len(keys)):
        key, factor = index(keys[row]), factors[row]
        table[key, 0] += factor
        for place in range(len(shifts)):
            table[key, index(place + 1)] += (values[index(row), index(place)] - shifts[place]) * factor


def scores_by_key(keys: Array, values: Array, shifts: Array, factors: Array, size: int) -> Array:
    """For each key, the sum of its rows' constant and shifted values, each row times its factor."""
    table = np.zeros((size, len(shifts) + 1))
    run(_scatter_scores, (keys.astype(np.intp, copy=False), values, shifts, factors), (table,))
    return table


def _accumulate(table: Array) -> None:
    for row in range(1, len(table)):
        for place in range(table.shape[1]):
            table[index(row), index(place)] += table[index(row - 1), index(place)]


def accumulate(table: Array) -> None:
    """Add to each row all those before it."""
    run(_accumulate, (), (table,))
