"""Choosing how to read each column: by its own cells, then the options, its file's other columns and its habits."""

from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, LevelError, quoted
from fitline.tables.cells.evidence import Cell, Clues
from fitline.tables.cells.numerals import retyped
from fitline.tables.cells.values import MISSING, WAYS, WORDS
from fitline.tables.cells.years import fits_far_better
from fitline.tables.table import Kind

_OPTION: dict[Kind, str] = {"number": "decimal", "date": "dates"}
_HOLDS = {"number": "is numeric", "date": "holds dates"}
_CHOICES = {
    "number": "its mark may be a decimal mark or separate thousands. Pass --decimal . or --decimal , to name the "
    "decimal mark.",
    "date": "its day, month and year may come in several orders. Pass --dates dmy, --dates mdy or --dates ymd.",
}
_WAY = {".": "a decimal point", ",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
_ENOUGH_DAYS = 30  # distinct dates that show at which end their year is


@dataclass(frozen=True)
class Conventions:
    """What a source's format says about its cells."""

    # From the mark in a cell such as 1.234 to the decimal mark that the format itself suggests.
    presumed: Mapping[str, str] = field(default_factory=dict)
    has_nulls: bool = True  # it can store a missing value without a marker


@dataclass(frozen=True)
class Reading:
    kind: Kind
    # One of the kind's `WAYS` or "ymd"; or "" where nothing has shown which: every cell must then read alike in both.
    way: str = ""
    earliest_year: int | None = None  # that two digits mean; with None, no date may lie in either century
    problem: FitlineError | None = None
    needs_all_rows: bool = False  # too few of the column's cells have been seen
    needs_all_columns: bool = False  # its cells have two readings, and no other cell has told them apart
    units: Set[str] = frozenset()  # the sign beside its numbers, if any
    words: Set[str] = frozenset()  # markers that are levels here
    doubted: Set[str] = frozenset()  # markers that have not occurred, and might be levels if they did

    @property
    def is_doubtful(self) -> bool:
        return self.needs_all_rows or self.needs_all_columns or self.problem is not None


@dataclass(frozen=True)
class Judge:
    """Everything that bears on the readings in one file. Other files bear on a column's kind, never on a value."""

    seen: Mapping[str, Clues]
    options: ReadOptions
    conventions: Conventions
    known_levels: Mapping[str, Collection[str]]
    place: Callable[[Cell], str]

    @cached_property
    def demanded(self) -> dict[Kind, set[str]]:
        """The ways of reading that whole columns demand."""
        found: dict[Kind, set[str]] = {kind: set() for kind in WAYS}
        for clues in self.seen.values():
            if clues.kind in WAYS and len(ways := clues.ways(clues.kind)) == 1:
                found[clues.kind].update(ways)
        return found

    @cached_property
    def _markers_of_values(self) -> set[str]:
        return {marker for clues in self.seen.values() if clues.kind in WAYS for marker in clues.markers}

    def reading(self, name: str, forced: Kind | None, in_all_files: Clues) -> Reading:
        kind = forced or in_all_files.kind
        if kind not in WAYS:
            return self._text(name, in_all_files) if kind == "text" else Reading(kind, needs_all_rows=True)
        reading = self._values(name, kind, forced, in_all_files)
        return self._with_century(name, reading) if reading.kind == "date" else reading

    def _values(self, name: str, kind: Kind, forced: Kind | None, in_all_files: Clues) -> Reading:
        first = self.seen[name].first
        habit = self.options.habits.get("dates") if "short year" in first else None
        if kind == "date" and (self.options.dates or habit) == "ymd":
            if unfit := first.get("not ymd"):
                return self._refused(name, kind, unfit, ", which does not fit --dates ymd. Fix the cell or the option.")
            return Reading(kind, "ymd")
        if word := first.get(f"not {kind}"):
            advice = f". Fix the cell, or pass --na {quoted(word.text)}."
            if kind == "date" and "short year" in first and "not ymd" not in first:
                advice += " If the year comes first, pass --dates ymd."
            elif not forced:
                advice += f" For a feature, --exclude {quoted(name)} or --categorical {quoted(name)} works too."
            return self._refused(name, kind, word, advice)
        if kind == "number":
            return self._amounts(name, in_all_files.units)
        if "short year" in first and not (self.options.dates or habit):
            return self._short_years(name)
        return self._way(name, kind)

    def plain_marks(self, readings: Mapping[str, Reading]) -> dict[str, str]:
        """The decimal mark of each column that a CSV parser can read unaided."""
        numeric = {name: each.way for name, each in readings.items() if each.kind == "number"}
        return {name: mark for name, mark in numeric.items() if self.seen[name].parses_with(mark)}

    def _text(self, name: str, in_all_files: Clues) -> Reading:
        words, missing = set(self.options.not_na), set(self.options.na)
        if name in self.known_levels:
            return Reading("text", words=words.union(set(MISSING).intersection(self.known_levels[name])) - missing)
        if self.conventions.has_nulls and in_all_files.kind not in WAYS:
            return Reading("text", words=(words | WORDS) - missing)
        if not in_all_files.is_coded:
            return Reading("text", words=words)
        doubted = {"NA", "NAN"} - words - missing - self._markers_of_values
        if not (met := [cell for marker, cell in self.seen[name].markers.items() if marker in doubted]):
            return Reading("text", words=words, doubted=doubted)
        cell = min(met)
        problem = LevelError(
            f"Column {quoted(name)} holds short codes, so {quoted(cell.text)} in {self.place(cell)} may be one of them "
            f"or a missing value. Pass --not-na {cell.text} if it is a level, or --na {cell.text} if it is missing."
        )
        return Reading("text", problem=problem, needs_all_columns=True, words=words | doubted)

    def _amounts(self, name: str, units: Mapping[str, Cell]) -> Reading:
        if len(units) < 2:
            return replace(self._way(name, "number"), units=set(units))
        early, late = sorted(units, key=units.__getitem__)[:2]
        other = f"{self.place(units[early])} holds {quoted(units[early].text)}, in {early}"
        return self._refused(name, "number", units[late], f", in {late}, while {other}. Convert them to one unit.")

    def _with_century(self, name: str, reading: Reading) -> Reading:
        if year := self.options.earliest_year or self.options.habits.get("earliest_year"):
            return replace(reading, earliest_year=int(year))
        if cell := self.seen[name].first.get("either century"):
            advice = (
                ", whose year may lie in either century. Pass --earliest-year with the first year that two digits "
                "can mean, such as 1930."
            )
            return self._refused(name, "date", cell, advice)
        return reading

    def _short_years(self, name: str) -> Reading:
        seen = self.seen[name]
        year_first, rivals = seen.days["ymd"], [seen.days[way] for way in seen.ways("date") or WAYS["date"]]
        if all(fits_far_better(year_first, rival) for rival in rivals):
            advice = ", and its dates fit far better with the year first. Pass --dates ymd, or else dmy or mdy."
            return self._refused(name, "date", seen.first["short year"], advice)
        is_clear = any(len(rival) >= _ENOUGH_DAYS or fits_far_better(rival, year_first) for rival in rivals)
        return replace(self._way(name, "date"), needs_all_rows=not is_clear)

    def _way(self, name: str, kind: Kind) -> Reading:
        first, own = self.seen[name].first, self.seen[name].ways(kind)
        option: str | None = getattr(self.options, _OPTION[kind])
        if len(own) == 2:
            early, late = sorted(own, key=first.__getitem__)
            other = f"{self.place(first[early])} holds {quoted(first[early].text)}, with {_WAY[early]}"
            advice = f", with {_WAY[late]}, while {other}. Write them all in one way."
            return self._refused(name, kind, first[late], advice)
        if kind == "date" and own and option not in (None, own[0]):
            # One mistyped date must not turn every other date round.
            advice = f", which does not fit --dates {option}. Fix the cell or the option."
            return self._refused(name, kind, first[own[0]], advice)
        agreed = next(iter(self.demanded[kind])) if len(self.demanded[kind]) == 1 else ""
        way = own[0] if own else option or agreed
        either = first.get(f"either {kind}")
        if way or not either:
            return Reading(kind, way)
        way = self._last_resort(kind, either.text)
        reading = Reading(kind, way) if way in WAYS[kind] else self._refused(name, kind, either, f": {_CHOICES[kind]}")
        return replace(reading, needs_all_columns=True)

    def _last_resort(self, kind: Kind, cell: str) -> str:
        habit = self.options.habits.get(_OPTION[kind], "")
        if kind == "date" or self.demanded[kind]:
            return habit
        mark = "." if "." in retyped(cell) else ","
        presumed = self.conventions.presumed.get(mark, "")
        return presumed if presumed == mark else habit or presumed

    def _refused(self, name: str, kind: Kind, cell: Cell, advice: str) -> Reading:
        message = f"Column {quoted(name)} {_HOLDS[kind]}, but {self.place(cell)} holds {quoted(cell.text)}{advice}"
        return Reading("text", problem=FitlineError(message))


def readings_by_file(judges: Mapping[str, Judge], wanted: Mapping[str, Kind | None]) -> dict[str, dict[str, Reading]]:
    """A column has one kind in all files, and a problem in one of them is a problem in all."""
    readings: dict[str, dict[str, Reading]] = {file: {} for file in judges}
    for name, forced in wanted.items():
        in_all_files = reduce(add, (judge.seen[name] for judge in judges.values()))
        each = {file: judge.reading(name, forced, in_all_files) for file, judge in judges.items()}
        refused = next((reading for reading in each.values() if reading.problem), None)
        for file in judges:
            readings[file][name] = refused or each[file]
    return readings


def habits(judges: Mapping[str, Judge], readings: Mapping[str, Mapping[str, Reading]]) -> dict[str, str]:
    """The way in which each kind was read, where all files and columns agree on it."""
    found = {}
    for kind, option in _OPTION.items():
        ways = {each.way for file in readings.values() for each in file.values() if each.kind == kind and each.way}
        if "ymd" not in ways:
            ways.update(*(judge.demanded[kind] for judge in judges.values()))
        if len(ways) == 1:
            found[option] = ways.pop()
    if year := next((judge.options.earliest_year for judge in judges.values()), None):
        found["earliest_year"] = str(year)
    return found
