"""Where terms cross two categories, a fit says nothing about a mix of their levels that it has no row of."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.dataset import Key
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Rows
from fitline.validation.scheme import ASIDE, Scheme

Mix = tuple[int, ...]  # a segment, and then a level of each crossed category


def crosses_levels(basis: Basis) -> Array:
    """A mask of the terms that multiply levels of several categories."""
    if basis.layout is None:
        return np.zeros(len(basis.terms), dtype=bool)
    return np.asarray(np.append(basis.layout.codes >= 0, False)[basis.terms.factors].sum(axis=1) > 1)


def without_empty_cells(scheme: Scheme, basis: Basis) -> Scheme:
    """The scheme with the rows set aside that a round tests in a cell on which it does not train.

    A level that the round lacks altogether is scored as the average one. This takes a pass for each set of categories
    that is crossed, and one more if any cell is empty.
    """
    empty: dict[tuple[int, ...], set[Mix]] = {}  # by the columns that are crossed
    for columns in _crossed_columns(basis):
        seen = scheme.data.reduce(partial(_distinct_cells, scheme.segments, columns), operator.or_)
        if cells := {cell for each in scheme.rounds for cell in _untrained(seen, each.train, each.test)}:
            empty[columns] = cells
    if not empty:
        return scheme
    segments = partial(_set_aside, scheme.segments, empty)
    present = sorted(scheme.data.reduce(len, operator.add, by=segments))
    rounds = [replace(each, train=tuple(key for key in present if key % ASIDE in each.train)) for each in scheme.rounds]
    return replace(scheme, segments=segments, rounds=tuple(rounds))


def _set_aside(segments: Key, empty: dict[tuple[int, ...], set[Mix]], rows: Rows) -> Array:
    is_aside = np.zeros(len(rows), dtype=bool)
    for columns, cells in empty.items():
        is_aside |= np.fromiter((cell in cells for cell in _cells(segments, columns, rows)), dtype=bool)
    return np.asarray(segments(rows) + ASIDE * is_aside)


def _crossed_columns(basis: Basis) -> set[tuple[int, ...]]:
    if (layout := basis.layout) is None:
        return set()
    products = (basis.terms.products[place] for place in np.flatnonzero(crosses_levels(basis)))
    return {tuple(int(layout.sources[each]) for each in product if layout.codes[each] >= 0) for product in products}


def _cells(segments: Key, columns: tuple[int, ...], rows: Rows) -> list[Mix]:
    return list(zip(segments(rows).tolist(), *(rows.values.codes(each).tolist() for each in columns), strict=True))


def _distinct_cells(segments: Key, columns: tuple[int, ...], rows: Rows) -> set[Mix]:
    return set(_cells(segments, columns, rows))


def _untrained(seen: set[Mix], train: tuple[int, ...], test: tuple[int, ...]) -> list[Mix]:
    mixes = {cell[1:] for cell in seen if cell[0] in train}
    levels = {(at, code) for mix in mixes for at, code in enumerate(mix) if code != AVERAGE}
    return [cell for cell in seen if cell[0] in test and cell[1:] not in mixes and levels >= set(enumerate(cell[1:]))]
