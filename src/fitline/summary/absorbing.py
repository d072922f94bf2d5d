"""Absorbing categories: one pass gives sums by level, and from those the summary within the levels.

No row is kept and none is demeaned, so this streams and merges like any other summary.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from fitline.summary.keyed import KeyedSums, block_length, pair_weights
from fitline.summary.partial_sums import PartialSums
from fitline.summary.summarise import Summariser, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.extended import Extended
from fitline.terms.absorbed import Absorbed, LevelSets, LevelVariances
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, Key
from fitline.terms.rows import Rows, weights_of
from fitline.terms.slots import scaled
from fitline.terms.splits import TRAIN

# Where the levels leave less than this share of a column's squares, their sums have cancelled too many digits.
_LEAST_WITHIN = 1e-6
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class _LevelSums:
    sums: list[KeyedSums]  # of the constant, the terms and the target, for each category
    pairs: list[Any]  # for each two of them
    squares: Array  # of the terms and the target over all rows

    @staticmethod
    def of(expand: Callable[[Rows], Array], width: int, rows: Rows) -> "_LevelSums":
        layout = rows.values.layout
        sizes = {column: len(layout.shares[column]) for column in layout.absorbed}

        def of_block(block: Rows) -> list[Any]:
            expanded = expand(block)
            weighted = scaled(expanded, block.weights)
            sums = (KeyedSums.of(block.values.codes(column), weighted, size) for column, size in sizes.items())
            return [np.vecdot(weighted[1:], expanded[1:]), *sums]

        length = min(block_length(max(sizes.values())), max(_BLOCK_CELLS // width, 1024))
        squares, *sums = reduce(_added, map(of_block, rows.blocks(length)))
        pairs = [
            pair_weights(rows.values.codes(a), rows.values.codes(b), weights_of(rows), (sizes[a], sizes[b]))
            for a, b in combinations(sizes, 2)
        ]
        return _LevelSums(sums, pairs, squares)

    def __add__(self, later: "_LevelSums") -> "_LevelSums":
        return _LevelSums(_added(self.sums, later.sums), _added(self.pairs, later.pairs), self.squares + later.squares)


@dataclass(frozen=True)
class _LevelTables:
    """The same once all rows are in. A sum leaves its addends as they are."""

    tables: list[Array]
    pairs: list[Any]
    squares: Array

    @staticmethod
    def of(sums: _LevelSums) -> "_LevelTables":
        return _LevelTables([each.sums() for each in sums.sums], [each.matrix() for each in sums.pairs], sums.squares)

    def __add__(self, other: "_LevelTables") -> "_LevelTables":
        tables, pairs = _added(self.tables, other.tables), _added(self.pairs, other.pairs)
        return _LevelTables(tables, pairs, self.squares + other.squares)

    def of_levels(self, levels: list[Array]) -> "_LevelTables":
        tables = [table[own] for table, own in zip(self.tables, levels, strict=True)]
        pairs = [each[a][:, b] for each, (a, b) in zip(self.pairs, combinations(levels, 2), strict=True)]
        return _LevelTables(tables, pairs, self.squares)


def _added(left: list[Any], right: list[Any]) -> list[Any]:
    return list(map(operator.add, left, right))


def absorb(data: Dataset, basis: Basis) -> tuple[Basis, Summary | None]:
    """The basis less what its absorbed categories explain, and the training rows' summary on that.

    A basis that has none, or has lost their effects already, stays as it is.
    """
    if basis.layout is None or not basis.layout.absorbed or basis.absorbed:
        return basis, None
    limits.check_absorbed(sum(len(basis.layout.shares[column]) for column in basis.layout.absorbed), len(basis.terms))
    summariser = Summariser.of(data, basis, Precision.DOUBLE)
    by_level = partial(_LevelSums.of, lambda rows: basis.expand(rows.values, rows.target), len(basis.terms) + 2)

    def step(rows: Rows) -> list[Any]:
        training = rows.part(TRAIN)
        return [summariser(training), by_level(training)]

    sums, level_sums = data.reduce(step, _added)
    gross = summariser.finished(sums)
    absorbed, explained = _fitted(_LevelTables.of(level_sums), basis.layout.absorbed)
    within = replace(gross, sums=gross.gram - np.pad(explained, (1, 0)), gross_norms=absorbed.norms)
    absorbing = replace(basis, absorbed=absorbed)
    if (within.centred_squares() < _LEAST_WITHIN * gross.norms**2)[1:].any():
        absorbing = sharpened(data, absorbing)
        within = summarise(data, absorbing, Precision.EXTENDED)
    return absorbing, within


def absorbed_within(
    data: Dataset, basis: Basis, by: Key, sets: Iterable[tuple[int, ...]]
) -> Iterator[tuple[Absorbed, Summary]]:
    """For each set of segments, the effects that its rows alone give, and their summary without those. One pass.

    A level that has no row in the set has no effect, and so stands for the average level.
    """
    assert basis.layout is not None
    summariser = Summariser.of(data, basis, Precision.DOUBLE)
    by_level = partial(_LevelSums.of, lambda rows: basis.expand(rows.values, rows.target), len(basis.terms) + 2)
    segments = data.reduce(lambda rows: [summariser(rows), by_level(rows)], _added, by=by)
    summaries = PartialSums({key: summariser.finished(each[0]) for key, each in segments.items()})
    tables = PartialSums({key: _LevelTables.of(each[1]) for key, each in segments.items()})
    for keys in sets:
        gross, own = summaries.of(keys), tables.of(keys)
        levels = [np.flatnonzero(table[:, 0]) for table in own.tables]
        absorbed, explained = _fitted(own.of_levels(levels), basis.layout.absorbed)
        effects = [np.zeros((len(table) + 1, table.shape[1] - 1)) for table in own.tables]
        for every, present, fitted in zip(effects, levels, absorbed.effects, strict=True):
            every[present] = fitted[:-1]
        within = replace(gross, sums=gross.gram - np.pad(explained, (1, 0)), gross_norms=absorbed.norms)
        yield replace(absorbed, effects=effects, weights=[table[:, 0] for table in own.tables]), within


def sharpened(data: Dataset, basis: Basis) -> Basis:
    """The basis with its effects to extended precision: a second pass finds what the first one's rounding left."""
    absorbed = basis.absorbed
    if absorbed is None or isinstance(absorbed.effects[0], Extended):
        return basis
    means = np.append(0.0, absorbed.means)[:, None]

    def expand(rows: Rows) -> Array:
        return np.asarray((basis.expand(rows.values, rows.target, extended=True) - means).high)

    level_sums = data.reduce(lambda rows: _LevelSums.of(expand, len(means), rows.part(TRAIN)), operator.add)
    rest, _ = _fitted(_LevelTables.of(level_sums), absorbed.columns)
    effects = [Extended.of(first) + second for first, second in zip(absorbed.effects, rest.effects, strict=True)]
    return replace(basis, absorbed=replace(absorbed, effects=effects))


def _fitted(level_sums: _LevelTables, columns: tuple[int, ...]) -> tuple[Absorbed, Array]:
    """The effects, and the cross-products of the terms and the target that they explain."""
    tables = level_sums.tables
    weights = [np.ascontiguousarray(each[:, 0]) for each in tables]
    total = weights[0].sum()
    means = tables[0][:, 1:].sum(axis=0) / total
    sums = [table[:, 1:] - own[:, None] * means for table, own in zip(tables, weights, strict=True)]
    sets: tuple[LevelSets, ...] = ()
    if len(sums) == 1:
        effects, rank = [sums[0] / weights[0][:, None]], len(weights[0])
        explained = sums[0].T @ effects[0]
        variances = LevelVariances(0, np.append(1 / weights[0] - 1 / total, 0.0), [], [], [], [])
    else:
        from fitline.summary.level_equations import LevelEquations

        pairs = dict(zip(combinations(range(len(sums)), 2), level_sums.pairs, strict=True))
        equations = LevelEquations(weights, pairs)
        effects, explained = equations.effects(sums, level_sums.squares)
        rank, variances, sets = equations.rank, equations.variances(), equations.sets()
    centred = []
    for each, own in zip(effects, weights, strict=True):
        centred.append(np.zeros((len(own) + 1, each.shape[1])))
        np.subtract(each, own @ each / total, out=centred[-1][:-1])
    norms = np.sqrt(np.append(total, level_sums.squares))
    return Absorbed(columns, centred, weights, rank - 1, variances, means, norms, sets), (explained + explained.T) / 2
