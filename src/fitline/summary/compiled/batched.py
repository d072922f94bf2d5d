"""The summaries of many fits."""

import numpy as np

from fitline.summary.compiled.machinery import index, prefetch, run, strict
from fitline.support.devices import Array

_TILE = 128
_AHEAD = 16  # rows by which the fetching of a group's sums runs ahead


@strict
def _multiply(working: Array, start: int, count: int, products: Array) -> None:
    """Of every pair of rows, for so many columns."""
    place = 0
    for i in range(len(working)):
        for j in range(i, len(working)):
            for column in range(count):
                products[place, column] = working[i, index(start + column)] * working[j, index(start + column)]
            place += 1


def _scatter(places: Array, first: Array, working: Array, sums: Array, rows: Array) -> None:
    width, length = sums.shape[1], sums.strides[0]
    products, table = np.empty((width, _TILE + 8)), np.intp(sums.ctypes.data) - first[0] * length
    for start in range(0, len(places), _TILE):
        count = min(_TILE, len(places) - start)
        _multiply(working, start, count, products)
        for column in range(count):
            coming = table + places[index(min(start + column + _AHEAD, len(places) - 1))] * length
            for step in range(0, min(length, 256), 64):
                prefetch(coming + step)
            prefetch(coming + length - 1)
            group = index(places[index(start + column)] - first[0])
            rows[group] += 1
            for place in range(width):
                sums[group, place] += products[place, column]


def add_by_group(places: Array, first: int, working: Array, sums: Array, rows: Array) -> None:
    """Add each column's products to the summary of its group, and count it. The first summary is that of `first`."""
    run(_scatter, (places, np.array([first])), (working, sums, rows))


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
