"""The summary of a sparse matrix."""

from typing import Any

import numpy as np

from fitline.summary.compiled.machinery import index, reordered, run, strict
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
    recent_pairs, recent, is_upper = pairs[1], edges[1], True
    for top in range(0, len(target), _ROWS):
        bottom = min(top + _ROWS, len(target))
        _add_corner(target[top:bottom], weights[top:bottom], recent[end:])
        for term in range(end, len(recent)):
            _flush(recent[term], edges[0, term])
        for row in range(index(top), index(bottom)):
            start, stop = index(starts[row]), index(starts[row + index(1)])
            weight, first, last = weights[row] if len(weights) else 1.0, target[row, 0] if targets else 0.0, index(0)
            for i in range(start, stop):
                column, value = index(columns[i]), weight * values[i]
                is_upper, last = is_upper & bool(column >= last), column
                recent[column, 0] += value * values[i]
                recent[column, 1] += value
                recent[column, 2] += value * first
                for k in range(index(1), index(targets)):
                    recent[column, index(2) + k] += value * target[row, k]
                visits[column] += 1
                if not visits[column] % _VISITS:
                    # While each row's entries are in order, the lower triangle holds nothing.
                    used = column if is_upper else index(0)
                    _flush(recent_pairs[column, used:], pairs[0, column, used:])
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


@reordered
def _add_corner(target: Array, weights: Array, corner: Array) -> None:
    """The products of the constant and the targets with each other, laid out as in `edges`."""
    for k in range(target.shape[1] + 1):
        for m in range(k + 1):
            total = 0.0
            for row in range(len(target)):
                value = (weights[row] if len(weights) else 1.0) * (target[row, k - 1] if k else 1.0)
                total += value * (target[row, m - 1] if m else 1.0)
            corner[k, 1 + m] += total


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
