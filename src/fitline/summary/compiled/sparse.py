"""The summary of a sparse matrix."""

from typing import Any

import numpy as np

from fitline.summary.compiled.machinery import index, run, strict
from fitline.support.devices import Array
from fitline.support.extended import two_sum

_ROWS, _VISITS = 256, 1024  # after which sums move to their totals: those of every row, and those of one column


def _sparse(
    starts: Array, columns: Array, values: Array, target: Array, weights: Array, pairs: Array, edges: Array
) -> None:
    """Add up the rows of a CSR matrix, whose entries may be in any order.

    `pairs` gets each product of two entries once. `edges` has a row for each column, then for the constant and each
    target: its products with itself, the constant and each target. Those are small, so they stay in the cache.
    Both collect in [1] and move to [0] every so often, since one long sum of repeated values would round the same
    way each time.
    """
    end, targets, visits = pairs.shape[1], target.shape[1], np.zeros(pairs.shape[1], np.uint16)
    recent_pairs, recent = pairs[1], edges[1]
    for row in range(len(target)):
        weight, start, stop = weights[row] if len(weights) else 1.0, index(starts[row]), index(starts[row + 1])
        first = target[row, 0] if targets else 0.0
        recent[end, 1] += weight
        for k in range(targets):
            place, value = index(end + 1 + k), weight * target[row, k]
            recent[place, 1] += value
            for m in range(k + 1):
                recent[place, index(2 + m)] += value * target[row, m]
        if row % _ROWS == _ROWS - 1:
            for term in range(end, len(recent)):
                _flush(recent[term], edges[0, term])
        for i in range(start, stop):
            column, value = index(columns[i]), weight * values[i]
            recent[column, 0] += value * values[i]
            recent[column, 1] += value
            recent[column, 2] += value * first
            for k in range(1, targets):
                recent[column, index(2 + k)] += value * target[row, k]
            visits[column] += 1
            if not visits[column] % _VISITS:
                _flush(recent_pairs[column], pairs[0, column])
                _flush(recent[column], edges[0, column])
        # Two entries at a time, which halves the short inner loops and their mispredicted ends.
        for i in range(start + index(1), stop, index(2)):
            left, left_value = index(columns[i - index(1)]), weight * values[i - index(1)]
            right, right_value = index(columns[i]), weight * values[i]
            recent_pairs[left, right] += left_value * values[i]
            for j in range(i + index(1), stop):
                column, value = index(columns[j]), values[j]
                recent_pairs[left, column] += left_value * value
                recent_pairs[right, column] += right_value * value


@strict
def _flush(recent: Array, total: Array) -> None:
    """What the addition rounds away stays behind for the next one."""
    for place in range(len(total)):
        total[place], recent[place] = two_sum(total[place], recent[place])


def sparse_products(matrix: Any, target: Array, weights: Array | None) -> Array:
    terms, others = matrix.shape[1], 1 + target.shape[1]
    pairs, edges = np.zeros((2, terms, terms)), np.zeros((2, terms + others, 1 + max(others, 2)))
    inputs = (matrix.indptr, matrix.indices, matrix.data, target, np.empty(0) if weights is None else weights)
    run(_sparse, inputs, (pairs, edges))
    half, edge = np.add(pairs[0], pairs[1], out=pairs[0]), edges.sum(axis=0)[:, : 1 + others]
    sums, inner = np.empty((terms + others, terms + others)), np.arange(1, terms + 1)
    np.add(half, half.T, out=sums[1 : terms + 1, 1 : terms + 1])
    sums[inner, inner] += edge[:terms, 0]
    outer, corner = np.append(0, np.arange(terms + 1, len(sums))), edge[terms:, 1:]
    sums[1 : terms + 1, outer], sums[outer, 1 : terms + 1] = edge[:terms, 1:], edge[:terms, 1:].T
    sums[np.ix_(outer, outer)] = corner + np.tril(corner, -1).T
    return sums
