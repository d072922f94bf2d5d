"""The groups that the keys of --by make, in sorted order, and each row's group. Keys are compared exactly."""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fitline.support.devices import Array, to_host
from fitline.support.errors import FitlineError, RowError, SurpriseError, quoted
from fitline.tables.table import Block, Kind, Reader, Source, Text
from fitline.terms.keys import EXACT, is_beyond_floats
from fitline.terms.levels import LabelCounts, LevelCodes, spelling_fault
from fitline.terms.tally import Lookup, Tallies, Tally, distinct

_MICROSECONDS = 86_400_000_000  # in a day


@dataclass(frozen=True, eq=False)
class KeyLevels:
    """The distinct values of one key, in order."""

    name: str
    kind: Kind
    values: Any  # a tuple of labels, or an array of float64 or int64
    spellings: Sequence[Sequence[str]] = ()  # the sets of labels that were merged

    def codes(self, column: Any) -> Array:
        """Each row's place among the values; negative for any other value, and for a missing one."""
        if isinstance(column, Text):
            return np.append(self._levels.of_labels(column.labels, loosely=True), -1).take(column.codes)
        numbers = _numbers(column)
        if numbers.dtype == self.values.dtype:
            return self._lookup.places(numbers)
        with np.errstate(invalid="ignore"):
            cast = numbers.astype(self.values.dtype)
        return np.where(cast == numbers, self._lookup.places(cast), -1)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.values if self.kind == "text" else tuple(map(str, self.values.tolist()))

    @property
    def kind_to_read(self) -> Kind:
        """In new rows, where long whole numbers would lose digits if they came as floats."""
        return (
            "text"
            if self.kind == "number" and self.values.dtype.kind == "i" and is_beyond_floats(self.values)
            else self.kind
        )

    @cached_property
    def _levels(self) -> LevelCodes:
        return LevelCodes(self.labels)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.values)


@dataclass(frozen=True, eq=False)
class Groups:
    keys: tuple[KeyLevels, ...]
    rows: int  # of the table in which they were found
    # For each key after the first, the pairs that occur: (group of the keys before it) × its levels + its code.
    pairs: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.pairs[-1] if self.pairs else self.keys[0].values)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.keys)

    def places(self, block: Block) -> Array:
        """Each row's group; negative where its keys are missing, or are those of no group."""
        places = self.keys[0].codes(block.column(self.keys[0].name))
        for key, lookup in zip(self.keys[1:], self._lookups, strict=True):
            places = lookup.places(_paired(places, key, block))
        return places

    @cached_property
    def _lookups(self) -> list[Lookup]:
        return list(map(Lookup, self.pairs))

    def columns(self) -> dict[str, Array]:
        """The keys of each group, as a user is given them."""
        places, found = np.arange(len(self)), {}
        for key, pairs in zip(self.keys[:0:-1], self.pairs[::-1], strict=True):
            places, codes = np.divmod(pairs[places], len(key.values))
            found[key.name] = as_given(key.kind, key.values)[codes]
        found[self.keys[0].name] = as_given(self.keys[0].kind, self.keys[0].values)[places]
        return {name: found[name] for name in self.names}


def as_given(kind: Kind, values: Any) -> Array:
    """Labels as objects or booleans, whole numbers as integers, and dates by the day unless one has a time."""
    if kind == "text":
        labels = np.array(values, dtype=object)
        return np.asarray(labels == "True") if set(values[:3]) <= {"False", "True"} else labels
    if values.dtype.kind in "iu":
        return np.asarray(values)
    is_whole = not is_beyond_floats(values) and (values == np.rint(values)).all()
    if kind == "date":
        return np.asarray(values.astype("datetime64[D]") if is_whole else microseconds(values).view("datetime64[us]"))
    return np.asarray(values.astype(np.int64) if is_whole else values)


def microseconds(days: Array) -> Array:
    """Whole numbers, so that no rounding decides whether a row lies within a span."""
    whole = np.floor(days)
    within = np.rint((days - whole) * _MICROSECONDS)
    return np.asarray(whole.astype(np.int64) * _MICROSECONDS + within.astype(np.int64))


def missing_key(option: str, names: Sequence[str], block: Block, row: int) -> RowError:
    def is_missing(column: Any) -> bool:
        return bool(column.codes[row] < 0 if isinstance(column, Text) else not np.isfinite(to_host(column)[row]))

    name = next((name for name in names if is_missing(block.column(name))), names[0])
    return RowError(
        f"{option} needs a value of {quoted(name)} in every row, but it is missing in ",
        row,
        ". Fill it in, or remove the row.",
    )


def find_groups(
    table: Source,
    reader: Reader,
    names: Sequence[str],
    apart: Collection[str],
    vet: Callable[[int], None],
    surveyed: bool,
) -> Groups:
    """Reads the keys alone, once for each. Labels that are typed alike are one, unless their column is in `apart`.

    `vet` is told a number that the groups are known to reach, and raises if that is too many.
    """

    def merge(early: list[Any], later: list[Any]) -> list[Any]:
        merged = list(map(operator.add, early, later))
        vet(max(each.distinct for each in merged))
        return merged

    outcome = table.scan(partial(_values_seen, reader, names), merge)
    seen = outcome.unwrap()
    for name, each in zip(names, seen, strict=True):
        if isinstance(each, _Numbers) and each.has_floats and is_beyond_floats(each.values):
            if not surveyed:
                raise SurpriseError  # a survey has the column read as text
            raise FitlineError(f"The numbers in {quoted(name)} are too long to tell apart. Use it only in --by.")
    keys = [_levels(name, reader.kinds[name], each, name in apart) for name, each in zip(names, seen, strict=True)]
    groups = Groups((keys[0],), sum(outcome.rows))
    for key in keys[1:]:
        pairs = table.scan(partial(_pairs_seen, reader, groups, key), merge).unwrap()[0].values
        if not len(pairs):
            raise FitlineError("No row has a value in all the columns of --by. Fill them in, or name others.")
        groups = Groups((*groups.keys, key), groups.rows, (*groups.pairs, pairs))
    vet(len(groups))
    return groups


@dataclass(frozen=True)
class _Numbers:
    """The distinct values of a key, so far."""

    seen: Tallies
    has_floats: bool

    @staticmethod
    def of(numbers: Array) -> "_Numbers":
        has_floats = numbers.dtype.kind == "f"
        found = distinct(numbers[np.isfinite(numbers)] if has_floats else numbers)
        return _Numbers(Tallies((Tally(found, np.ones(len(found), np.int64), np.empty((len(found), 0))),)), has_floats)

    def __add__(self, later: "_Numbers") -> "_Numbers":
        return _Numbers(self.seen + later.seen, self.has_floats or later.has_floats)

    @property
    def distinct(self) -> int:
        """At least."""
        return len(self.seen.pieces[0])

    @property
    def values(self) -> Array:
        return self.seen.total().keys


def _values_seen(reader: Reader, names: Sequence[str], _: int, payload: Any) -> tuple[int, list[Any]]:
    block = reader(payload, names)
    columns = map(block.column, names)
    return block.rows, [
        LabelCounts.of(each) if isinstance(each, Text) else _Numbers.of(_numbers(each)) for each in columns
    ]


def _pairs_seen(reader: Reader, groups: Groups, key: KeyLevels, _: int, payload: Any) -> tuple[int, list[Any]]:
    block = reader(payload, (*groups.names, key.name))
    pairs = _paired(groups.places(block), key, block)
    return block.rows, [_Numbers.of(pairs[pairs >= 0])]


def _paired(places: Array, key: KeyLevels, block: Block) -> Array:
    codes = key.codes(block.column(key.name))
    return np.where((places | codes) < 0, -1, places * len(key.values) + codes)


def _numbers(column: Any) -> Array:
    values = to_host(column)
    is_whole = values.dtype.kind in "ib" or (values.dtype.kind == "u" and values.max(initial=0) < EXACT)
    return values.astype(np.int64 if is_whole else np.float64, copy=False)


def _levels(name: str, kind: Kind, seen: LabelCounts | _Numbers, is_apart: bool) -> KeyLevels:
    values: Any
    spellings = []
    if isinstance(seen, _Numbers):
        values = seen.values
    else:
        spellings = [] if is_apart else seen.spellings()
        if fault := spelling_fault(name, spellings):
            raise fault
        values = seen.levels(without={other for alike in spellings for other in alike[1:]})
    if not len(values):
        raise FitlineError(f"Column {quoted(name)} is empty, so it makes no groups. Name another in --by.")
    return KeyLevels(name, kind, values, spellings)
