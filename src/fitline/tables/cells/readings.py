"""Choosing how to read each column: by its own cells, then the options, the other columns and the file's habits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, quoted
from fitline.tables.cells.evidence import Cell, Evidence
from fitline.tables.cells.values import WAYS
from fitline.tables.table import Kind

OPTION: dict[Kind, str] = {"number": "decimal", "date": "dates"}
_HOLDS = {"number": "is numeric", "date": "holds dates"}
_CHOICES = {
    "number": "its mark may be a decimal mark or separate thousands. Pass --decimal . or --decimal , to name the "
    "decimal mark.",
    "date": "either the day or the month may come first. Pass --dates dmy or --dates mdy.",
}
_WAY = {".": "a decimal point", ",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}


@dataclass(frozen=True)
class Reading:
    kind: Kind
    # One of the kind's `WAYS`, or "" where nothing has shown which: every cell must then read the same in both.
    way: str = ""
    problem: FitlineError | None = None
    # True where the cells have two readings and no other cell has told them apart.
    is_open: bool = False


@dataclass(frozen=True)
class Judge:
    """Everything that bears on a column's reading."""

    seen: Mapping[str, Evidence]
    options: ReadOptions
    # From the mark in a cell such as 1.234 to the decimal mark that the format itself suggests.
    presumed: Mapping[str, str]
    place: Callable[[Cell], str]

    def signs(self) -> dict[Kind, set[str]]:
        """The ways of reading that whole columns demand."""
        found: dict[Kind, set[str]] = {kind: set() for kind in WAYS}
        for evidence in self.seen.values():
            if evidence.kind in WAYS and len(ways := evidence.ways(evidence.kind)) == 1:
                found[evidence.kind].update(ways)
        return found

    def readings(self, wanted: Mapping[str, Kind | None]) -> dict[str, Reading]:
        signs = self.signs()
        return {name: self._reading(name, forced, signs) for name, forced in wanted.items()}

    def _reading(self, name: str, forced: Kind | None, signs: Mapping[Kind, set[str]]) -> Reading:
        kind = forced or self.seen[name].kind
        if kind not in WAYS:
            return Reading(kind)
        first, own = self.seen[name].first, self.seen[name].ways(kind)
        option: str | None = getattr(self.options, OPTION[kind])

        def refused(cell: Cell, advice: str, *, is_open: bool = False) -> Reading:
            message = f"Column {quoted(name)} {_HOLDS[kind]}, but {self.place(cell)} holds {quoted(cell.text)}{advice}"
            return Reading("text", problem=FitlineError(message), is_open=is_open)

        if word := first.get(f"not {kind}"):
            others = (
                "" if forced else f" For a feature, --exclude {quoted(name)} or --categorical {quoted(name)} works too."
            )
            return refused(word, f". Fix the cell, or pass --na {quoted(word.text)}.{others}")
        if len(own) == 2:
            early, late = sorted(own, key=first.__getitem__)
            other = f"{self.place(first[early])} holds {quoted(first[early].text)}, with {_WAY[early]}"
            return refused(first[late], f", with {_WAY[late]}, while {other}. Write them all in one way.")
        if kind == "date" and own and option not in (None, own[0]):
            # One mistyped date must not turn every other date round.
            return refused(first[own[0]], f", which does not fit --dates {option}. Fix the cell or the option.")
        agreed = next(iter(signs[kind])) if len(signs[kind]) == 1 else ""
        way = own[0] if own else option or agreed
        either = first.get(f"either {kind}")
        if way or not either:
            return Reading(kind, way)
        way = self._last_resort(kind, either.text) if not signs[kind] else self.options.habits.get(OPTION[kind], "")
        return Reading(kind, way, is_open=True) if way else refused(either, f": {_CHOICES[kind]}", is_open=True)

    def _last_resort(self, kind: Kind, cell: str) -> str:
        habit = self.options.habits.get(OPTION[kind], "")
        if kind == "date":
            return habit
        mark = "." if "." in cell else ","
        presumed = self.presumed.get(mark, "")
        return presumed if presumed == mark else habit or presumed
