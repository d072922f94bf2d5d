"""The summaries of many fits."""

from collections.abc import Sequence

import numpy as np

from fitline.summary.compiled.machinery import index, prefetch, reordered, run, strict
from fitline.support.devices import Array

_TILE = 128
_BLOCK_CELLS, _SHORT_BLOCK = 2**16, 264  # a length of 16k + 8 puts a block's rows in different cache sets
_AHEAD = 32  # rows by which the fetching of a group's sums runs ahead
_SHORTEST_RUN, _LONGEST_RUN = 16, 512  # of one group's rows: that repays dot products, and that stays in the cache
_NARROW = 4  # so few products are added sooner than their rows are sorted


@strict
def _multiply(working: Array, start: int, count: int, products: Array) -> None:
    """Of every pair of rows, for so many columns."""
    place = 0
    for i in range(len(working)):
        for j in range(i, len(working)):
            for column in range(count):
                products[place, column] = working[i, index(start + column)] * working[j, index(start + column)]
            place += 1


@strict
def _add_singly(groups: Array, working: Array, sums: Array, rows: Array) -> None:
    width, length = sums.shape[1], sums.strides[0]
    products = np.empty((width, _TILE + 8))
    for start in range(0, len(groups), _TILE):
        count = min(_TILE, len(groups) - start)
        _multiply(working, start, count, products)
        for column in range(count):
            coming = groups[index(min(start + column + _AHEAD, len(groups) - 1))]
            for step in range(0, min(length, 256), 64):
                prefetch(np.intp(sums.ctypes.data) + coming * length + step)
            prefetch(np.intp(sums.ctypes.data) + coming * length + length - 1)
            prefetch(np.intp(rows.ctypes.data) + coming * rows.itemsize)
            group = index(groups[index(start + column)])
            rows[group] += 1
            for place in range(width):
                sums[group, place] += products[place, column]


@reordered
def _add_run(working: Array, start: int, end: int, sums: Array, group: int) -> None:
    """Three rows by three at a time, so that each load serves three products. The last row stands in for any beyond."""
    width = len(working)
    for i in range(0, width, 3):
        i1, i2 = min(i + 1, width - 1), min(i + 2, width - 1)
        for j in range(i, width, 3):
            j1, j2 = min(j + 1, width - 1), min(j + 2, width - 1)
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for column in range(index(start), index(end)):
                x0, x1, x2 = working[i, column], working[i1, column], working[i2, column]
                y0, y1, y2 = working[j, column], working[j1, column], working[j2, column]
                s00, s01, s02 = s00 + x0 * y0, s01 + x0 * y1, s02 + x0 * y2
                s10, s11, s12 = s10 + x1 * y0, s11 + x1 * y1, s12 + x1 * y2
                s20, s21, s22 = s20 + x2 * y0, s21 + x2 * y1, s22 + x2 * y2
            found = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
            for each in range(9):
                row, other = i + each // 3, j + each % 3
                if row <= other < width:
                    sums[index(group), index(row * (2 * width - row - 1) // 2 + other)] += found[each]


@strict
def _add_runs(groups: Array, working: Array, sums: Array, rows: Array) -> None:
    start = 0
    while start < len(groups):
        group, end, limit = groups[start], start + 1, min(start + _LONGEST_RUN, len(groups))
        while end < limit and groups[index(end)] == group:
            end += 1
        _add_run(working, start, end, sums, group)
        rows[group] += end - start
        start = end


@strict
def _add_sorted(groups: Array, working: Array, sums: Array, rows: Array) -> None:
    """By a counting sort, which suits few groups."""
    ends = np.zeros(len(rows) + 1, np.intp)
    for group in groups:
        ends[index(group + 1)] += 1
    ends = np.cumsum(ends)
    order = np.empty(len(groups), np.uint32)
    for column in range(len(groups)):
        order[index(ends[index(groups[column])])] = column
        ends[index(groups[column])] += 1
    tile, start = np.empty((len(working), _TILE + 8)), 0
    for group in range(len(rows)):
        rows[group] += ends[group] - start
        while start < ends[group]:
            count = min(_TILE, ends[group] - start)
            for term in range(len(working)):
                for column in range(count):
                    tile[term, column] = working[term, order[index(start + column)]]
            _add_run(tile, 0, count, sums, group)
            start += count


@strict
def _add_by_group(groups: Array, working: Array, sums: Array, rows: Array) -> None:
    runs = 1
    for column in range(1, len(groups)):
        runs += groups[index(column)] != groups[index(column - 1)]
    if runs * _SHORTEST_RUN <= len(groups):
        _add_runs(groups, working, sums, rows)
    elif len(rows) * _SHORTEST_RUN <= len(groups) and len(working) > _NARROW:
        _add_sorted(groups, working, sums, rows)
    else:
        _add_singly(groups, working, sums, rows)


def _by_group(groups: Array, working: Array, sums: Array, rows: Array) -> None:
    _add_by_group(groups, working, sums, rows)


def add_by_group(groups: Array, working: Array, sums: Array, rows: Array) -> None:
    """Add each column's products to the summary of its group, and count it."""
    run(_by_group, (groups,), (working, sums, rows))


def _columns_by_group(columns: tuple[Array, ...], groups: Array, origin: Array, sums: Array, rows: Array) -> None:
    # Short blocks let the next one be fetched meanwhile. Sorting needs longer ones, to find runs in them.
    is_sorted = len(groups) > 0 and groups[0] == groups[min(len(groups) - 1, _SHORTEST_RUN)]
    length = _SHORT_BLOCK if is_sorted else max(_BLOCK_CELLS // (len(origin) + 1), 1024) // 16 * 16 + 8
    working = np.ones((len(origin) + 1, length))
    for start in range(0, len(groups), length):
        own = groups[start : start + length]
        for place in range(len(origin)):
            column, shift = columns[place], origin[place]
            for step in range(0, 8 * length if is_sorted else 0, 64):
                prefetch(np.intp(column.ctypes.data) + (start + length) * column.strides[0] + step)
            for row in range(len(own)):
                working[place + 1, row] = column[index(start + row)] - shift
        _add_by_group(own, working, sums, rows)


def add_columns_by_group(groups: Array, columns: Sequence[Array], origin: Array, sums: Array, rows: Array) -> None:
    """Likewise for plain terms and a target that share an origin. It is one call, so no thread waits on Python."""
    run(_columns_by_group, (groups, origin), (sums, rows), columns)


def _running(lengths: Array, restarts: Array, working: Array, sums: Array) -> None:
    width, columns = sums.shape[1], working.shape[1]
    products, column = np.empty((width, _TILE + 8)), 0
    for fit in range(len(lengths)):
        if not restarts[fit]:
            for place in range(width):
                sums[fit, place] += sums[index(fit - 1), place]
        for _ in range(lengths[fit]):
            within = index(column % _TILE)
            if not within:
                _multiply(working, column, min(_TILE, columns - column), products)
            for place in range(width):
                sums[fit, place] += products[place, within]
            column += 1


def add_running(working: Array, lengths: Array, restarts: Array, sums: Array) -> None:
    run(_running, (lengths, restarts), (working, sums))
