"""The summary of a sparse matrix."""

from typing import Any

import numpy as np

from fitline.summary.compiled.machinery import index, run, strict
from fitline.support.devices import Array
from fitline.support.extended import two_sum


def _sparse(
    starts: Array, columns: Array, values: Array, target: Array, weights: Array, out: Array, recent: Array
) -> None:
    """Add each row of a CSR matrix so that `out` plus its transpose gives the sums. Entries may be in any order.

    A row of sums collects in `recent` and moves to `out` every so often, since one long sum of repeated values
    would round the same way each time.
    """
    end, visits = len(out) - target.shape[1], np.zeros(len(out), np.uint16)
    for row in range(len(target)):
        weight, stop = weights[row] if len(weights) else 1.0, index(starts[row + 1])
        recent[0, 0] += weight / 2
        for k in range(target.shape[1]):
            recent[end + k, 0] += weight * target[row, k]
            for m in range(target.shape[1]):
                recent[end + k, end + m] += weight * target[row, k] * target[row, m] / 2
        if row % 256 == 255:
            for term in range(end - 1, len(out)):
                _flush(recent[term if term >= end else 0], out[term if term >= end else 0])
        for i in range(index(starts[row]), stop):
            column, value = index(columns[i] + 1), weight * values[i]
            recent[column, 0] += value
            recent[column, column] += value * values[i] / 2
            for j in range(i + index(1), stop):
                recent[column, index(columns[j] + 1)] += value * values[j]
            for k in range(target.shape[1]):
                recent[column, index(end + k)] += value * target[row, k]
            visits[column] += 1
            if not visits[column] % 1024:
                _flush(recent[column], out[column])
    for term in range(len(out)):
        _flush(recent[term], out[term])


@strict
def _flush(recent: Array, total: Array) -> None:
    """What the addition rounds away stays behind for the next one."""
    for place in range(len(total)):
        total[place], recent[place] = two_sum(total[place], recent[place])


def sparse_products(matrix: Any, target: Array, weights: Array | None) -> Array:
    size = 1 + matrix.shape[1] + target.shape[1]
    out = np.zeros((size, size))
    inputs = (matrix.indptr, matrix.indices, matrix.data, target, np.empty(0) if weights is None else weights)
    run(_sparse, inputs, (out, np.zeros_like(out)))
    return np.asarray(out + out.T)
