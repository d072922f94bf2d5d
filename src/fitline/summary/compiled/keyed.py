"""Sums by key."""

import numpy as np

from fitline.summary.compiled.machinery import index, prefetch, run
from fitline.support.devices import Array

_AHEAD = 8  # rows by which the fetching of a key's sums runs ahead


def _scatter(keys: Array, values: Array, table: Array) -> None:
    start, length = np.intp(table.ctypes.data), table.strides[0]
    for row in range(len(keys)):
        coming = start + keys[min(row + _AHEAD, len(keys) - 1)] * length
        prefetch(coming)
        prefetch(coming + length - 1)
        key = index(keys[row])
        for place in range(len(values)):
            table[key, index(place)] += values[index(place), index(row)]


def add_by_key(keys: Array, values: Array, table: Array) -> None:
    """Add each column of `values` to its key's row of `table`."""
    run(_scatter, (keys.astype(np.intp, copy=False), values), (table,))
