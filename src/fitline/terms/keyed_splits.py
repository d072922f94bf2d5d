"""Splits and folds that keep the rows of a key together: the last times are held out, or whole groups."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fitline.support.devices import Array
from fitline.terms.keys import Role
from fitline.terms.splits import FOLDS, Split, scrambled
from fitline.terms.tally import Lookup, Tally


@dataclass(frozen=True, eq=False)
class Assignment:
    """A small whole number for each key of a column, and -1 for any other."""

    column: str
    lookup: Lookup
    numbers: Array
    is_by_range: bool  # whether the lookup holds only the first key of each run, as it may for times

    @staticmethod
    def of(column: str, role: Role, keys: Array, numbers: Array) -> "Assignment":
        if role == "time":
            starts = np.flatnonzero(np.diff(numbers, prepend=-1))
            keys, numbers = keys[starts], numbers[starts]
        return Assignment(column, Lookup(keys), np.append(numbers, -1).astype(np.int8), role == "time")

    def __call__(self, keys: Mapping[str, Array]) -> Array:
        own = keys[self.column]
        if not self.is_by_range:
            return self.numbers.take(self.lookup.places(own))
        starts = self.lookup.keys
        # Rows that are near each other mostly lie in a few runs. NaN, which is in none, compares with every start.
        least, greatest = own.min(initial=np.inf), own.max(initial=-np.inf)
        places = np.full(len(own), np.count_nonzero(starts <= least) - 1, dtype=np.int8)
        for start in starts[~((starts <= least) | (starts > greatest))]:
            places += own >= start
        return self.numbers.take(places)


def folds_of(role: Role, keys: Array, counts: Array, seed: int) -> Array:
    """For each key its fold, from 0 with none skipped. Times make stretches of about as many rows each."""
    if role == "group":
        return np.asarray(np.argsort(_shuffled(keys, seed)) % FOLDS)
    starts = stretch_starts(counts)
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=len(keys)))


def stretch_starts(counts: Array) -> Array:
    """The place of each stretch's first time. A time belongs to the tenth of the rows that holds its middle row."""
    if len(counts) <= FOLDS:
        return np.arange(len(counts))
    ends = np.cumsum(counts)
    cuts = np.arange(FOLDS) * int(ends[-1])
    places = np.searchsorted(ends, -(-cuts // FOLDS))
    places += (2 * ends[places] - counts[places]) * FOLDS < 2 * cuts
    return np.unique(places[places < len(counts)])


def _shuffled(keys: Array, seed: int) -> Array:
    """An order of the keys that does not depend on that of the rows."""
    return np.argsort(scrambled((keys + 0.0).view(np.uint64), seed))


@dataclass(frozen=True, eq=False)
class KeyedSplit(Split):
    assignment: Assignment

    @staticmethod
    def by(column: str, role: Role, seen: Tally, shares: tuple[float, ...], seed: int) -> "KeyedSplit":
        """Each part is as near its share of the rows as whole keys allow, and has at least one."""
        rows = int(seen.counts.sum())
        wanted = Split.sizes_of(rows, shares)
        order = np.arange(len(seen)) if role == "time" else _shuffled(seen.keys, seed)
        ends, parts = np.cumsum(seen.counts[order]), [part for part, size in enumerate(wanted) if size]
        numbers, sizes, start = np.zeros(len(seen), dtype=np.int8), [0, 0, 0], 0
        for done, part in enumerate(parts, 1):
            nearest = 1 + int(np.abs(ends - sum(wanted[: part + 1])).argmin())
            end = min(max(nearest, start + 1), len(seen) - (len(parts) - done))
            own = order[start:end]
            numbers[own] = part * FOLDS + folds_of(role, seen.keys[own], seen.counts[own], seed)
            sizes[part], start = int(seen.counts[own].sum()), end
        assignment = Assignment.of(column, role, seen.keys, numbers)
        return KeyedSplit(rows, (sizes[0], sizes[1], sizes[2]), seed, None, assignment)

    def groups(self, start: int, count: int, keys: Mapping[str, Array] | None = None) -> Array:
        assert keys is not None
        return self.assignment(keys)
