"""What each column holds, in bounded memory: enough to tell a feature from an identifier or a constant."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from fitline.support import limits
from fitline.support.devices import Array, beside, namespace, to_host, where_true
from fitline.tables.table import Block, Reader, Table, Text
from fitline.terms.encoding import numbers
from fitline.terms.splits import scrambled

MOST_LEVELS = 1000
_SKETCH = 4096  # the smallest hashes of a column give its distinct values to within about 2%


@dataclass(frozen=True)
class Profile:
    rows: int
    weightless: int  # further rows, of weight 0
    present: dict[str, int]  # values that are not missing
    ranges: dict[str, tuple[float, float]]  # of numbers and dates
    labels: dict[str, set[str]]  # of text; a set stops growing once it is too large for a category
    sketches: dict[str, Array]  # of the numeric columns that may be identifiers

    def distinct(self, name: str) -> float:
        if name in self.labels:
            return len(self.labels[name])
        sketch = self.sketches[name]
        return len(sketch) if len(sketch) < _SKETCH else (_SKETCH - 1) * 2.0**64 / float(sketch[-1])

    def varies(self, name: str) -> bool:
        if name in self.labels:
            return len(self.labels[name]) > 1
        return name in self.ranges and self.ranges[name][0] < self.ranges[name][1]


@dataclass(frozen=True)
class Profiler:
    reader: Reader
    suspects: Collection[str]  # columns whose names suggest an identifier
    insisted: Collection[str]  # columns that are used however many levels they have
    weights: str | None = None  # rows in which this column is 0 are passed over

    def first_rows(self, table: Table) -> tuple[Profile, bool]:
        """The profile of a few rows, and whether they are the whole table."""
        first = list(islice(table.parts(), 2))
        if (preview := table.preview()) and not (outcome := table.runner([preview], self, self.merge)).failed:
            profile = outcome.unwrap()
            return profile, profile.rows + profile.weightless == table.resident_rows
        return table.runner(first[:1], self, self.merge).unwrap(), len(first) == 1

    def all_rows(self, table: Table) -> Profile:
        return table.scan(self, self.merge).unwrap()

    def _most(self, name: str) -> int:
        return (limits.SUMMARY_TERMS if name in self.insisted else MOST_LEVELS) + 2

    def __call__(self, _: int, payload: Any) -> tuple[int, Profile]:
        kinds = self.reader.kinds
        block = self.reader(payload, tuple(kinds))
        read = block.rows
        if self.weights and kinds[self.weights] == "number":
            block = _without_zero_weights(block, tuple(kinds), self.weights)
        profile = Profile(block.rows, read - block.rows, dict.fromkeys(kinds, 0), {}, {}, {})
        for name in (name for name, kind in kinds.items() if kind == "text"):
            text: Text = block.column(name)
            counts = np.bincount(text.codes + 1, minlength=1)[1:]
            profile.present[name] = int(counts.sum())
            profile.labels[name] = {text.labels[code] for code in np.flatnonzero(counts)[: self._most(name)]}
        numeric = tuple(name for name, kind in kinds.items() if kind in ("number", "date"))
        # An array's features are one matrix already, and its target and weights come last.
        cuts = range(len(numeric), max(len(numeric) - 3, 0), -1)
        cut = next((cut for cut in cuts if block.matrix(numeric[:cut]) is not None), 0)
        for names in filter(None, (numeric[:cut], numeric[cut:]) if block.rows else ()):
            matrix = numbers(block, names)
            xp = namespace(matrix)
            missing = xp.isnan(matrix)
            low = to_host(xp.min(xp.where(missing, xp.inf, matrix), axis=0)).tolist()
            high = to_host(xp.max(xp.where(missing, -xp.inf, matrix), axis=0)).tolist()
            profile.present.update(zip(names, (block.rows - to_host(xp.sum(missing, axis=0))).tolist(), strict=True))
            profile.ranges.update(zip(names, zip(low, high, strict=True), strict=True))
        for name in set(self.suspects).intersection(numeric):
            values = to_host(block.column(name))
            values = (
                values if values.dtype.kind in "iu" else values[values == values].astype(np.float64).view(np.uint64)
            )
            profile.sketches[name] = _smallest(scrambled(values, 0))
        return read, profile

    def merge(self, left: Profile, right: Profile) -> Profile:
        ranges = dict(left.ranges)
        for name, (low, high) in right.ranges.items():
            known = ranges.get(name, (low, high))
            ranges[name] = (min(low, known[0]), max(high, known[1]))
        return Profile(
            left.rows + right.rows,
            left.weightless + right.weightless,
            {name: count + right.present[name] for name, count in left.present.items()},
            ranges,
            {
                name: seen if len(seen) >= self._most(name) else seen | right.labels[name]
                for name, seen in left.labels.items()
            },
            {name: _smallest(np.concatenate([sketch, right.sketches[name]])) for name, sketch in left.sketches.items()},
        )


def _without_zero_weights(block: Block, names: tuple[str, ...], weights: str) -> Block:
    kept = where_true(block.column(weights) != 0)

    def taken(column: Any) -> Any:
        return Text(column.codes[kept], column.labels) if isinstance(column, Text) else column[beside(column, kept)]

    return block if len(kept) == block.rows else Block(len(kept), {name: taken(block.column(name)) for name in names})


def _smallest(hashes: Array) -> Array:
    hashes = np.sort(hashes)
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])[:_SKETCH]
