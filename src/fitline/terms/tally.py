"""Counts and sums by keys that are not known beforehand, such as times. Memory grows with the keys, not the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.support.devices import Array, is_sparse

# Whole numbers that span at most this many times their count are coded by a table, which needs no sorting.
_SPAN = 4
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def coded(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and each key's place among them. No key is NaN."""
    if (keys[1:] > keys[:-1]).all():
        return keys, np.arange(len(keys))
    found = distinct(keys)
    return found, Lookup(found).places(keys)


def counts_of(places: Array, keys: int) -> Array:
    """The rows at each of so many keys, which all occur."""
    return np.ones(keys, np.int64) if keys == len(places) else np.bincount(places)


def distinct(keys: Array) -> Array:
    """In order. The keys are float64 or int64."""
    if not len(keys):
        return keys
    least, greatest = keys.min(), keys.max()
    if least >= 0 and greatest < _SPAN * len(keys):
        least = keys.dtype.type(0)  # which spares a subtraction
    if (span := greatest.item() - least.item()) < _SPAN * len(keys):
        distances = (keys - least if least else keys).astype(np.intp, copy=False)
        if keys.dtype.kind == "i" or (distances + least == keys).all():
            occurs = np.zeros(int(span) + 1, dtype=bool)
            occurs[distances] = True
            return np.asarray(np.flatnonzero(occurs) + least)
    ordered = np.sort(keys)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])


@dataclass(frozen=True, eq=False)
class Lookup:
    """Finds whole numbers in a short range by a table; others by a hash table, and by bisection where they collide."""

    keys: Array  # distinct, and in order

    def places(self, keys: Array) -> Array:
        """-1 for a key that is not among them. Both have the same type. The result may be `keys` itself."""
        if self._is_compact:
            if (
                keys.dtype.kind == "i"
                and self._is_run
                and len(keys)
                and self.keys[0] <= keys.min() <= keys.max() <= self.keys[-1]
            ):
                return np.asarray(keys - self.keys[0]) if self.keys[0] else keys
            before = self.keys[0] - 1
            with np.errstate(invalid="ignore"):
                slots = (keys - before).astype(np.intp, copy=False)
            if keys.dtype.kind == "f":
                slots[slots + before != keys] = 0
            return np.asarray(self._by_distance.take(slots, mode="clip", out=slots))
        places = self._by_hash.take(self._hashes(keys), mode="clip").astype(np.intp)
        missed = np.flatnonzero(self.keys.take(places) != keys)
        found = np.searchsorted(self.keys, keys[missed]).clip(max=len(self.keys) - 1)
        places[missed] = np.where(self.keys[found] == keys[missed], found, -1)
        return places

    @property
    def _bits(self) -> int:
        """With a slot in 32 filled few keys collide. A large table would miss the cache, so it is fuller."""
        return max(min(len(self.keys).bit_length() + 5, 18), len(self.keys).bit_length() + 2)

    @cached_property
    def _is_compact(self) -> bool:
        least, greatest = self.keys[0].item(), self.keys[-1].item()
        is_short = greatest - least < 2**self._bits and max(-least, greatest) < 2**52
        return is_short and (self.keys.dtype.kind == "i" or bool((self.keys == np.rint(self.keys)).all()))

    @property
    def _is_run(self) -> bool:
        return bool(self.keys[-1] - self.keys[0] == len(self.keys) - 1)

    @cached_property
    def _by_distance(self) -> Array:
        """With a further slot at each end, for the keys that lie beyond."""
        distances = (self.keys - self.keys[0]).astype(np.intp)
        table = np.full(distances[-1] + 3, -1)
        table[distances + 1] = np.arange(len(self.keys))
        return table

    def _hashes(self, keys: Array) -> Array:
        bits = np.ascontiguousarray(keys).view(np.uint64)
        return np.asarray(((bits ^ (bits >> 32)) * _MULTIPLIER) >> (64 - self._bits)).view(np.int64)

    @cached_property
    def _by_hash(self) -> Array:
        table = np.zeros(2**self._bits, dtype=np.int32)
        table[self._hashes(self.keys)] = np.arange(len(self.keys))
        return table


@dataclass(frozen=True, eq=False)
class Tally:
    keys: Array  # distinct, and in order
    counts: Array  # of the rows
    sums: Any  # a row for each key: dense, or a SciPy sparse matrix

    @staticmethod
    def of(keys: Array, values: Sequence[Array] = ()) -> "Tally":
        """Each of `values` has a number for each key. A row whose key is NaN is passed over."""
        if np.isnan(keys.sum()):
            keys, values = keys[keys == keys], [each[keys == keys] for each in values]
        found, places = coded(keys)
        sums = np.reshape([np.bincount(places, each) for each in values], (len(values), len(found)))
        return Tally(found, counts_of(places, len(found)), sums.T)

    def __len__(self) -> int:
        return len(self.keys)

    def first(self, count: int) -> "Tally":
        return Tally(self.keys[:count], self.counts[:count], self.sums[:count])


@dataclass(frozen=True)
class Tallies:
    """Tallies that add up to one. They are merged once they have doubled, so a key is copied only a few times."""

    pieces: tuple[Tally, ...]

    def __add__(self, later: "Tallies") -> "Tallies":
        together = Tallies(self.pieces + later.pieces)
        is_in_order = len(self.pieces[-1]) and (later.pieces[0].keys[:1] >= self.pieces[-1].keys[-1]).all()
        if is_in_order and len(self.pieces[-1]) > 1:  # merging would save no memory
            return together
        has_doubled = sum(map(len, together.pieces)) >= 2 * len(self.pieces[0])
        return Tallies((together.total(),)) if has_doubled else together

    def total(self) -> Tally:
        return self._total

    def counted(self) -> Tally:
        """The total without its sums."""
        return Tallies(tuple(replace(each, sums=np.empty((len(each), 0))) for each in self.runs)).total()

    @cached_property
    def runs(self) -> tuple[Tally, ...]:
        """The total in consecutive pieces. Where the keys came in order, their sums are never copied together."""
        pieces = [each for each in self.pieces if len(each)]
        is_in_order = all(early.keys[-1] < late.keys[0] for early, late in pairwise(pieces))
        return tuple(pieces) if pieces and is_in_order and not is_sparse(pieces[0].sums) else (self.total(),)

    def sums_at(self, places: slice) -> Any:
        """Those of the total, at a run of its keys."""
        found, start = [], 0
        for each in self.runs:
            if places.start < start + len(each) and start < places.stop:
                found.append(each.sums[max(places.start - start, 0) : places.stop - start])
            start += len(each)
        return found[0] if len(found) == 1 else np.concatenate(found)

    @cached_property
    def _total(self) -> Tally:
        first, *others = self.pieces
        if not others:
            return first
        if all(np.array_equal(each.keys, first.keys) for each in others):
            counts = sum((each.counts for each in others), first.counts)
            return Tally(first.keys, counts, sum((each.sums for each in others), first.sums))
        keys, counts = (np.concatenate([getattr(each, name) for each in self.pieces]) for name in ("keys", "counts"))
        if (keys[1:] > keys[:-1]).all() and not is_sparse(first.sums):
            return Tally(keys, counts, np.concatenate([each.sums for each in self.pieces]))
        found, places = coded(keys)
        if is_sparse(first.sums):
            from scipy.sparse import csr_array, vstack

            gathering = csr_array((np.ones(len(keys)), (places, np.arange(len(keys)))))
            sums = gathering @ vstack([each.sums for each in self.pieces], format="csr")
        else:
            sums = np.zeros((len(found), first.sums.shape[1]))
            ends = np.cumsum([len(each) for each in self.pieces])
            for each, own in zip(self.pieces, np.split(places, ends[:-1]), strict=True):
                sums[own] += each.sums
        return Tally(found, np.bincount(places, counts).astype(np.int64), sums)
