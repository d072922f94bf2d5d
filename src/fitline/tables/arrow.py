"""Tables whose parts load as Arrow columns. Files and data frames share their cell rules through this class."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from fitline.options import ReadOptions
from fitline.passes.outcome import Outcome
from fitline.passes.threads import Threads
from fitline.support.errors import FitlineError, SurpriseError, printable, quoted
from fitline.tables.cells.evidence import Cell, Evidence, examine
from fitline.tables.cells.readings import OPTION, Judge, Reading
from fitline.tables.cells.values import WAYS, Markers, Strings, Values, as_strings, cells_of
from fitline.tables.table import Block, Kind, Reader, Table

Load = Callable[[Any, Sequence[str]], Mapping[str, Any]]
Seen = dict[str, Evidence]


@dataclass(frozen=True)
class _Source:
    """Gives a part's number of rows and the cells of its columns."""

    load: Load
    markers: Markers
    any_name: Sequence[str]  # a column to count the rows by, where none is asked for

    def __call__(self, payload: Any, names: Sequence[str]) -> tuple[int, dict[str, Values | Strings]]:
        asked = names or self.any_name
        columns = self.load(payload, asked)
        return len(columns[asked[0]]) if asked else 0, {name: cells_of(columns[name], self.markers) for name in names}


class CellReader(Reader):
    def __init__(self, source: _Source, readings: Mapping[str, Reading], guessed: Iterable[str]) -> None:
        self.source = source
        self.readings = readings
        self.guessed = frozenset(guessed)  # columns whose reading rests on the first part
        self.kinds = {name: reading.kind for name, reading in readings.items()}
        self.problems = {name: reading.problem for name, reading in readings.items() if reading.problem}
        self.kept: Block | None = None  # the only part of a small table

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "kept": None}

    def __call__(self, payload: Any, names: Sequence[str]) -> Block:
        if self.kept:
            return Block(self.kept.rows, {name: self.kept.columns[name] for name in names})
        return self.block(*self.source(payload, names))

    def block(self, rows: int, cells: Mapping[str, Values | Strings]) -> Block:
        return Block(rows, {name: self._column(name, each, rows) for name, each in cells.items()})

    def _column(self, name: str, cells: Values | Strings, rows: int) -> Any:
        kind, way = self.readings[name].kind, self.readings[name].way
        if kind == "empty":
            return np.full(rows, np.nan)
        if kind == "text":
            # If no part is mostly numbers or dates, neither is the whole column.
            if name in self.guessed and examine(cells, 0).kind in WAYS:
                raise SurpriseError(name)
            return as_strings(cells, self.source.markers).text()
        if isinstance(cells, Values):
            if cells.kind == kind or np.isnan(cells.values).all():
                return cells.values
        else:
            readings = [cells.read(each) for each in ([way] if way else WAYS[kind])]
            values = readings[0][0]
            if all(fits.all() and np.array_equal(each, values, equal_nan=True) for each, fits in readings):
                return cells.spread(self.source.markers.blanked(values) if kind == "number" else values)
        if name in self.guessed:
            raise SurpriseError(name)
        raise FitlineError(f"Column {quoted(name)} changed while it was being read. Try again once it is at rest.")


class ArrowTable(Table):
    """A subclass supplies `names`, `options`, `parts` and `loader`."""

    options: ReadOptions
    # From the mark in a cell such as 1.234 to the decimal mark that the format itself suggests.
    presumed: Mapping[str, str] = {}

    @abstractmethod
    def loader(self) -> Load:
        """A function that can be pickled, from a payload and at least one name to those columns.

        A column is an Arrow array, chunked or not, or a 1-D NumPy array of numbers, which passes through uncopied.
        The function is called only inside `runner`, and from several threads at once.
        """

    def number_loader(self, marks: Mapping[str, str]) -> Load:
        """A loader that may parse the columns in `marks` as plain numbers with that decimal mark ("" for none)."""
        return self.loader()

    def reader(self, wanted: Mapping[str, Kind | None], *, survey: bool) -> Reader:
        source = _Source(self.loader(), Markers.including(self.options.na), self.names[:1])
        opening = list(islice(self.parts(), 2))
        is_single = len(opening) == 1
        held = _Held(source) if is_single and isinstance(self.runner, Threads) else None
        places: list[tuple[str, int]] = []
        seen: Seen = {}
        judge = Judge(seen, self.options, self.presumed, partial(_place, places))
        final: set[str] = set()

        def look(names: Iterable[str], *, everywhere: bool) -> dict[str, Reading]:
            if fresh := [name for name in names if name not in final]:
                parts = self.parts() if everywhere else opening[:1]
                outcome: Outcome[Seen] = self.runner(parts, partial(_examine, held or source, fresh), _merge)
                seen.update(outcome.unwrap())
                places[:] = zip(outcome.sources, outcome.rows, strict=True)
                final.update(fresh if everywhere else ())
            return judge.readings(wanted)

        undecided = [name for name, kind in wanted.items() if kind != "text"]
        # Each look is wider than the last: the first part, all rows of doubtful columns, then the rest of the file.
        readings = look(undecided, everywhere=survey or is_single)
        doubtful = [name for name, each in readings.items() if each.problem or each.is_open or each.kind == "empty"]
        if doubtful:
            readings = look(doubtful, everywhere=True)
        if any(each.is_open for each in readings.values()):
            readings = look(self.names, everywhere=True)

        marks = {name: each.way for name, each in readings.items() if each.kind == "number"}
        marks = {name: mark for name, mark in marks.items() if seen[name].parses_with(mark)}
        reader = CellReader(replace(source, load=self.number_loader(marks)), readings, set(undecided) - final)
        reader.habits = {OPTION[kind]: way for kind, way in _habits(judge, readings).items()}
        if held:
            step = partial(_whole_block, held, reader, list(wanted))
            reader.kept = self.runner(opening, step, lambda first, _: first).unwrap()
        return reader


class _Held:
    """The source of a table with one part, which loads each column once."""

    def __init__(self, source: _Source) -> None:
        self.source = source
        self.rows = 0
        self.cells: dict[str, Values | Strings] = {}

    def __call__(self, payload: Any, names: Sequence[str]) -> tuple[int, dict[str, Values | Strings]]:
        fresh = [name for name in names if name not in self.cells]
        if fresh or not self.cells:
            self.rows, cells = self.source(payload, fresh)
            self.cells.update(cells)
        return self.rows, {name: self.cells[name] for name in names}


def _whole_block(held: _Held, reader: CellReader, names: Sequence[str], _: int, payload: Any) -> tuple[int, Block]:
    block = reader.block(*held(payload, names))
    return block.rows, block


def _examine(source: _Source | _Held, names: Sequence[str], index: int, payload: Any) -> tuple[int, Seen]:
    rows, cells = source(payload, names)
    return rows, {name: examine(each, index) for name, each in cells.items()}


def _merge(early: Seen, late: Seen) -> Seen:
    return {name: evidence + late[name] for name, evidence in early.items()}


def _place(parts: Sequence[tuple[str, int]], cell: Cell) -> str:
    source = parts[cell.part][0]
    row = sum(rows for each, rows in parts[: cell.part] if each == source) + cell.row + 1
    return f"row {row} of {printable(source)}" if source else f"row {row}"


def _habits(judge: Judge, readings: Mapping[str, Reading]) -> dict[Kind, str]:
    """The way in which each kind was read, where the columns agree on it."""
    ways = judge.signs()
    for reading in readings.values():
        if reading.way:
            ways[reading.kind].add(reading.way)
    return {kind: found.pop() for kind, found in ways.items() if len(found) == 1}
