"""Tables whose parts load as Arrow columns. Files and data frames share their cell rules through this class."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from fitline.options import ReadOptions
from fitline.passes.outcome import Outcome, Part, T
from fitline.passes.threads import Threads
from fitline.support.errors import FitlineError, RowError, SurpriseError, quoted, row_of
from fitline.tables.cells.buffers import matching, to_strings
from fitline.tables.cells.evidence import Cell, Clues, examine
from fitline.tables.cells.numerals import units
from fitline.tables.cells.readings import Conventions, Judge, Reading, habits, readings_by_file
from fitline.tables.cells.values import WAYS, Markers, Strings, Values, as_text, cells_of
from fitline.tables.table import PADDED, Block, Kind, Reader, Table

LoadColumns = Callable[[Any, Sequence[str]], Mapping[str, Any]]
Seen = dict[str, dict[str, Clues]]  # by file, then by column
Readings = Mapping[str, Mapping[str, Reading]]  # likewise


@dataclass(frozen=True)
class _CellLoader:
    """Gives a part's number of rows and the cells of its columns."""

    load: LoadColumns
    file_of: Callable[[Any], str]
    markers: Markers
    any_name: Sequence[str]  # a column to count the rows by, where none is asked for
    held: dict[str, Values | Strings] | None = None  # for a table with one part, which loads each column once

    def __call__(self, payload: Any, names: Sequence[str]) -> tuple[int, dict[str, Values | Strings]]:
        asked, cells = names or self.any_name, {} if self.held is None else self.held
        if fresh := [name for name in asked if name not in cells]:
            columns = self.load(payload, fresh)
            cells.update({name: cells_of(columns[name], self.markers) for name in fresh})
        return len(cells[asked[0]].source) if asked else 0, {name: cells[name] for name in names}


class CellReader(Reader):
    def __init__(self, loader: _CellLoader, readings: Readings, guessed: Set[str]) -> None:
        self.loader = loader
        self.readings = readings
        self.guessed = guessed  # columns whose reading rests on the first parts
        in_any_file = next(iter(readings.values()))
        self.kinds = {name: reading.kind for name, reading in in_any_file.items()}
        self.problems = {name: reading.problem for name, reading in in_any_file.items() if reading.problem}
        self.kept: Block | None = None  # the only part of a small table

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "kept": None}

    def __call__(self, payload: Any, names: Sequence[str]) -> Block:
        if self.kept:
            return self.kept.only(names)
        return self.block(self.loader, payload, names)

    def block(self, loader: _CellLoader, payload: Any, names: Sequence[str]) -> Block:
        rows, cells = loader(payload, names)
        readings = self.readings[loader.file_of(payload)]
        columns = {name: self._column(name, readings[name], each) for name, each in cells.items()}
        dates = {name: each for name, each in cells.items() if readings[name].kind == "date"}
        zoned = {name: each for name, each in dates.items() if isinstance(each, Strings) or _time_zone(each.source)}
        return Block(rows, columns, {name: cache(each.utc_offsets) for name, each in zoned.items()})

    def _column(self, name: str, reading: Reading, cells: Values | Strings) -> Any:
        kind, markers = reading.kind, self.loader.markers
        if kind == "empty":
            return np.full(len(cells.source), np.nan)
        if kind == "text":
            # If no part is mostly numbers or dates, neither is the whole column.
            if name in self.guessed and examine(cells, 0).kind in WAYS:
                raise SurpriseError(name)
            if isinstance(cells, Strings) and not reading.doubted.isdisjoint(cells.marked):
                raise SurpriseError(name)
            return as_text(cells, markers, reading.words)
        if isinstance(cells, Values):
            if cells.kind == kind or np.isnan(cells.values).all():
                return cells.values
        else:
            ways = [reading.way] if reading.way else WAYS[kind]
            results = [cells.read(way, reading.earliest_year) for way in ways]
            values, fitting = results[0]
            is_alike = all(fits.all() and np.array_equal(each, values, equal_nan=True) for each, fits in results)
            if is_alike and kind == "date" and (reading.earliest_year or not cells.in_either_century(ways[0]).any()):
                return cells.by_row(values)
            if kind == "date" and reading.earliest_year and (leap := cells.first(~fitting & cells.read(ways[0])[1])):
                after = f" holds {quoted(leap[1])}, and that year had no such day. Fix the cell, or --earliest-year."
                raise RowError(f"Column {quoted(name)} holds dates, but ", leap[0], after)
            if is_alike and kind == "number" and units(cells.retyped, fitting).keys() <= reading.units:
                return cells.by_row(markers.blanked(values))
        if name in self.guessed:
            raise SurpriseError(name)
        raise FitlineError(f"Column {quoted(name)} changed while it was being read. Try again once it is at rest.")


class ArrowTable(Table):
    """A subclass supplies `names`, `options`, `parts` and `loader`. One that is not made of files is the file ""."""

    options: ReadOptions
    conventions: Mapping[str, Conventions] = {"": Conventions()}  # by file

    @abstractmethod
    def loader(self) -> LoadColumns:
        """A function that can be pickled, from a payload and at least one name to those columns.

        A column is an Arrow array, chunked or not, or a 1-D NumPy array of numbers, which passes through uncopied.
        The function is called only inside `runner`, and from several threads at once.
        """

    def number_loader(self, marks: Mapping[str, Mapping[str, str]]) -> LoadColumns:
        """A loader that may parse each file's columns in `marks` as plain numbers with that decimal mark, if any."""
        return self.loader()

    @staticmethod
    def file_of(payload: Any) -> str:
        return ""

    def first_parts(self) -> Iterable[Part]:
        """The rows to guess from: the first part, and perhaps a few rows of each further file."""
        return islice(self.parts(), 1)

    def is_label(self, name: str) -> bool:
        return self._of_first_part(name, partial(_is_label, all(each.has_nulls for each in self.conventions.values())))

    def time_zone(self, name: str) -> str | None:
        return self._of_first_part(name, _time_zone)

    def _of_first_part(self, name: str, look: Callable[[Any], T]) -> T:
        step = partial(_looked_at, self.loader(), name, look)
        return self.runner(islice(self.parts(), 1), step, lambda first, _: first).unwrap()

    def reader(self, wanted: Mapping[str, Kind | None], *, survey: bool) -> Reader:
        is_single = len(list(islice(self.parts(), 2))) == 1
        held: dict[str, Any] | None = {} if is_single and isinstance(self.runner, Threads) else None
        loader = _CellLoader(self.loader(), self.file_of, Markers.including(self.options.na), self.names[:1], held)
        places: list[tuple[str, int]] = []
        seen: Seen = {file: dict.fromkeys(wanted, Clues()) for file in self.conventions}
        final: set[str] = set()

        def look(names: Iterable[str], *, everywhere: bool) -> tuple[dict[str, Judge], Readings]:
            if fresh := [name for name in names if name not in final]:
                parts = self.parts() if everywhere else self.first_parts()
                outcome: Outcome[Seen] = self.runner(parts, partial(_examine, loader, fresh), _merge)
                for file, columns in outcome.unwrap().items():
                    seen[file].update(columns)
                places[:] = zip(outcome.sources, outcome.rows, strict=True)
                final.update(fresh if everywhere else ())
            place = partial(_place, places)
            judges = {
                file: Judge(seen[file], self.options, conventions, self.known_levels, place)
                for file, conventions in self.conventions.items()
            }
            return judges, readings_by_file(judges, wanted)

        unknown = [name for name in wanted if name not in self.known_levels]
        # Each look is wider than the last: the first parts, all rows of doubtful columns, then all the other columns.
        judges, readings = look(unknown, everywhere=survey or is_single)
        if doubtful := [name for name in wanted if any(each[name].is_doubtful for each in readings.values())]:
            judges, readings = look(doubtful, everywhere=True)
        if any(reading.needs_all_columns for each in readings.values() for reading in each.values()):
            judges, readings = look(self.names, everywhere=True)

        marks = {file: judges[file].plain_marks(each) for file, each in readings.items()}
        guessed = {name for name, kind in wanted.items() if kind != "text"} - final
        reader = CellReader(replace(loader, load=self.number_loader(marks), held=None), readings, guessed)
        reader.habits = habits(judges, readings)
        if held is not None:
            reader.kept = self.scan(
                lambda _, payload: (0, reader.block(loader, payload, list(wanted))), lambda first, _: first
            ).unwrap()
        return reader


def _looked_at(load: LoadColumns, name: str, look: Callable[[Any], T], _: int, payload: Any) -> tuple[int, T]:
    return 0, look(load(payload, [name])[name])


def _is_label(has_types: bool, column: Any) -> bool:
    """Strings are, where their source could have held numbers. Elsewhere it takes zeros that no number needs."""
    if isinstance(column, np.ndarray) or "string" not in str(column.type):
        return False
    return has_types or bool(matching(to_strings(column).drop_null(), rf"\s*(0[0-9]+|{PADDED.pattern})\s*").any())


def _time_zone(column: Any) -> str | None:
    return getattr(getattr(column, "type", None), "tz", None)


def _examine(loader: _CellLoader, names: Sequence[str], index: int, payload: Any) -> tuple[int, Seen]:
    rows, cells = loader(payload, names)
    return rows, {loader.file_of(payload): {name: examine(each, index) for name, each in cells.items()}}


def _merge(early: Seen, late: Seen) -> Seen:
    shared = late.keys() & early.keys()
    return early | late | {file: {name: early[file][name] + late[file][name] for name in late[file]} for file in shared}


def _place(parts: Sequence[tuple[str, int]], cell: Cell) -> str:
    source = parts[cell.part][0]
    return row_of(source, sum(rows for each, rows in parts[: cell.part] if each == source) + cell.row)
