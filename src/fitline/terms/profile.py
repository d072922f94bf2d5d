"""What each column holds, in bounded memory: enough to tell a feature from an identifier or a constant."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, namespace, to_host, where_true
from fitline.support.errors import FitlineError, quoted
from fitline.tables.table import Block, Reader, Table, Text
from fitline.terms.encoding import numbers
from fitline.terms.keys import EXACT
from fitline.terms.levels import LabelCounts
from fitline.terms.splits import scrambled

MOST_LEVELS = 1000  # of a column that no option names
_SKETCH = 4096  # the smallest hashes of a column give its distinct values to within about 2%
_LONG_COLUMN = 4096  # rows from which a column is cheaper to look at alone than to copy beside the others


@dataclass(frozen=True)
class Profile:
    rows: int
    weightless: int  # further rows, of weight 0
    present: dict[str, int]  # values that are not missing
    ranges: dict[str, tuple[float, float]]  # of numbers and dates
    labels: dict[str, LabelCounts]  # of text; they stop growing once they are too many for a category
    sketches: dict[str, Array]  # of text from then on, and of the numeric columns that may be identifiers
    fractional: frozenset[str]  # those of the latter that hold more than whole numbers
    inexact: frozenset[str]  # the keys that came in some part as other than signed integers

    @property
    def overlong(self) -> frozenset[str]:
        """The keys that may have lost their last digits."""
        return frozenset(
            name for name in self.inexact if self.ranges[name][0] <= -EXACT or self.ranges[name][1] >= EXACT
        )

    def distinct(self, name: str) -> float:
        if name not in self.sketches:
            return self.labels[name].distinct
        sketch = self.sketches[name]
        return len(sketch) if len(sketch) < _SKETCH else (_SKETCH - 1) * 2.0**64 / float(sketch[-1])

    def varies(self, name: str) -> bool:
        if name in self.labels:
            return self.labels[name].distinct > 1
        return name in self.varying_numbers

    @cached_property
    def varying_numbers(self) -> frozenset[str]:
        return frozenset(name for name, (low, high) in self.ranges.items() if low < high)

    def sketch(self, name: str) -> Array:
        if name in self.sketches:
            return self.sketches[name]
        hashes = [zlib.crc32(label.encode(errors="replace")) for label in self.labels[name].occurring()]
        return _smallest(scrambled(np.array(hashes, dtype=np.uint64), 0))


@dataclass(frozen=True)
class Profiler:
    reader: Reader
    suspects: Collection[str]  # columns whose names suggest an identifier
    most_levels: Mapping[str, int]  # of the columns that options name; more are refused
    weights: str | None = None  # rows in which this column is 0 are passed over
    most_unnamed: int = MOST_LEVELS  # the labels that are kept of any other column
    keys: Collection[str] = ()  # columns whose values name groups

    def first_rows(self, table: Table) -> tuple[Profile, bool]:
        """The profile of a few rows, and whether they are the whole table."""
        first = list(islice(table.parts(), 2))
        if (preview := table.preview()) and not (outcome := table.runner([preview], self, self.merge)).failed:
            profile = outcome.unwrap()
            return profile, profile.rows + profile.weightless == table.resident_rows
        return table.runner(first[:1], self, self.merge).unwrap(), len(first) == 1

    def all_rows(self, table: Table) -> Profile:
        return table.scan(self, self.merge).unwrap()

    def __call__(self, _: int, payload: Any) -> tuple[int, Profile]:
        kinds = self.reader.kinds
        block = self.reader(payload, tuple(kinds))
        read = block.rows
        if self.weights and kinds[self.weights] == "number":
            block = _without_zero_weights(block, tuple(kinds), self.weights)
        labels = {
            name: self._bounded(name, LabelCounts.of(block.column(name))) for name in kinds if kinds[name] == "text"
        }
        present = dict.fromkeys(kinds, 0) | {name: int(each.counts.sum()) for name, each in labels.items()}

        numeric = tuple(name for name, kind in kinds.items() if kind in ("number", "date"))
        ranges: dict[str, tuple[float, float]] = {}
        for names in _side_by_side(block, numeric):
            counts, low, high = _extremes(block.column(names[0])[:, None] if len(names) == 1 else numbers(block, names))
            present.update(zip(names, counts, strict=True))
            ranges.update(zip(names, zip(low, high, strict=True), strict=True))

        suspects = {name: to_host(block.column(name)) for name in self.suspects if name in ranges}
        suspects = {name: values[values == values] for name, values in suspects.items()}
        fractional = frozenset(name for name, values in suspects.items() if (values != values.round()).any())
        sketches = {name: _smallest(scrambled(_bits(values), 0)) for name, values in suspects.items()}
        inexact = frozenset(
            name for name in self.keys if name in ranges and to_host(block.column(name)).dtype.kind != "i"
        )
        return read, Profile(block.rows, read - block.rows, present, ranges, labels, sketches, fractional, inexact)

    def merge(self, left: Profile, right: Profile) -> Profile:
        ranges = dict(left.ranges)
        for name, (low, high) in right.ranges.items():
            known = ranges.get(name, (low, high))
            ranges[name] = (min(low, known[0]), max(high, known[1]))
        crowded = [
            name
            for name, seen in left.labels.items()
            if name not in self.most_levels
            and seen.distinct > self.most_unnamed
            and seen.labels is not right.labels[name].labels
        ]
        sketched = {*crowded, *left.sketches, *right.sketches}
        return Profile(
            left.rows + right.rows,
            left.weightless + right.weightless,
            {name: count + right.present[name] for name, count in left.present.items()},
            ranges,
            {
                name: seen if name in sketched else self._bounded(name, seen + right.labels[name])
                for name, seen in left.labels.items()
            },
            {name: _smallest(np.concatenate([_sketch(left, name), _sketch(right, name)])) for name in sketched},
            left.fractional | right.fractional,
            left.inexact | right.inexact,
        )

    def _bounded(self, name: str, seen: LabelCounts) -> LabelCounts:
        if name in self.most_levels and seen.distinct > self.most_levels[name]:
            raise FitlineError(
                f"Column {quoted(name)} has over {self.most_levels[name]:,} levels, which is the limit. Merge its "
                "values, or leave it out. A category in --absorb may have far more levels than one that is listed."
            )
        return seen


def _sketch(profile: Profile, name: str) -> Array:
    """A part with no rows has no sketch of a number."""
    return profile.sketch(name) if name in profile.labels or name in profile.sketches else np.empty(0, np.uint64)


def _side_by_side(block: Block, names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The columns in sets to look at together. An array's features are a matrix already, and its target comes last."""
    cuts = range(len(names), max(len(names) - 3, 0), -1)
    cut = next((cut for cut in cuts if block.matrix(names[:cut]) is not None), 0)
    rest = [(name,) for name in names[cut:]] if block.rows >= _LONG_COLUMN else [names[cut:]]
    return filter(None, [names[:cut], *rest] if block.rows else [])


def _extremes(matrix: AnyArray) -> tuple[list[int], list[float], list[float]]:
    """For each column, the number of its values, the least and the greatest."""
    xp, rows = namespace(matrix), matrix.shape[0]
    low = xp.min(matrix, axis=0)
    if not xp.any(xp.isnan(low)):
        return [rows] * matrix.shape[1], to_host(low).tolist(), to_host(xp.max(matrix, axis=0)).tolist()
    missing = xp.isnan(matrix)
    low, high = xp.min(xp.where(missing, xp.inf, matrix), axis=0), xp.max(xp.where(missing, -xp.inf, matrix), axis=0)
    return (rows - to_host(xp.sum(missing, axis=0))).tolist(), to_host(low).tolist(), to_host(high).tolist()


def _without_zero_weights(block: Block, names: tuple[str, ...], weights: str) -> Block:
    kept = where_true(block.column(weights) != 0)

    def taken(column: Any) -> Any:
        return column[kept] if isinstance(column, Text) else column[beside(column, kept)]

    return block if len(kept) == block.rows else Block(len(kept), {name: taken(block.column(name)) for name in names})


def _bits(values: Array) -> Array:
    return values if values.dtype.kind in "iu" else values.astype(np.float64).view(np.uint64)


def _smallest(hashes: Array) -> Array:
    hashes = np.sort(hashes)
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])[:_SKETCH]
