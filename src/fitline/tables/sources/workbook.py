"""Workbooks: .xlsx, .xls and .ods. The library holds a whole sheet in memory, so their size is limited."""

import datetime
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, counted, listed, quoted
from fitline.tables.cells.buffers import from_strings
from fitline.tables.sources.contents import Contents, Loading
from fitline.tables.sources.shape import SAMPLE_ROWS, Clues, find_shape
from fitline.tables.sources.spool import Input

LARGEST_BYTES = 200 << 20  # once unpacked
MOST_CELLS = 10_000_000
PART_CELLS = 200_000
_FARTHEST_CELL = re.compile(rb'dimension ref="[A-Z0-9]+:([A-Z]+)([0-9]+)"')

Rows = list[list[Any]]


@dataclass(frozen=True)
class SheetPiece:
    rows: Rows
    columns: tuple[str, ...]

    def load(self, names: Sequence[str], loading: Loading) -> Mapping[str, Any]:
        places = {name: at for at, name in enumerate(self.columns)}
        return {name: _column([row[places[name]] for row in self.rows], loading.verbatim) for name in names}


def _column(cells: list[Any], verbatim: bool) -> Any:
    if verbatim:
        return from_strings([_shown(cell) for cell in cells])
    cells = [cell / datetime.timedelta(days=1) if isinstance(cell, datetime.timedelta) else cell for cell in cells]
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
    return from_strings(
        [_without_mark(cell) if type(cell) is float and cell % 1 > 0 else _shown(cell) for cell in cells]
    )


def _without_mark(number: float) -> str:
    """1.234 as 1234e-3, which means the same whichever decimal mark the text cells around it use."""
    sign, digits, exponent = Decimal(repr(number)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell)


def open_workbook(file: Input, options: ReadOptions, clues: Clues) -> Contents:
    try:
        name, rows = _read_sheet(file, options.sheet, clues)
    except (FitlineError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # The library's panics on damaged input derive from nothing narrower.
        raise FitlineError(
            f"{file.shown} is damaged, locked by a password, or an archive that is no workbook. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from None
    head = _as_text(rows[:SAMPLE_ROWS])
    shape = find_shape(head, clues, file.shown)
    ends = [*head[shape.start :], *_as_text(rows[SAMPLE_ROWS:][-SAMPLE_ROWS:])]
    body, step = rows[shape.start :], max(1, PART_CELLS // len(shape.names))
    runs = [body[at : at + step] for at in range(0, len(body), step)] or [[]]
    pieces = [(SheetPiece(run, shape.names), 1 / len(runs)) for run in runs]
    skipped = shape.start - shape.has_header
    details = [f"sheet {quoted(name)}", f"{counted(skipped, 'title row')} skipped" if skipped else ""]
    return Contents(shape, lambda: pieces, details, ends=ends)


def _as_text(rows: Rows) -> list[list[str]]:
    return [[_shown(cell).strip() for cell in row] for row in rows]


def _read_sheet(file: Input, asked: str | None, clues: Clues) -> tuple[str, Rows]:
    _refuse_large(file)
    with file.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets if asked is not None or sheet.visible == SheetVisibleEnum.Visible]
        if asked is not None:
            alike = [name for name in names if name.strip().casefold() == asked.strip().casefold()]
            if len(alike) != 1 and asked not in names:
                choices = listed(map(quoted, names))
                raise FitlineError(f"{file.shown} has no sheet {quoted(asked)}. Pass --sheet with one of {choices}.")
            names = [asked] if asked in names else alike
        filled = {name: rows for name in names if (rows := _rows(book, name, file))}
    if not filled:
        where = file.shown if asked is None else f"Sheet {quoted(asked)} of {file.shown}"
        raise FitlineError(f"{where} is empty. Check the file, or name another --sheet.")
    tables = [name for name, rows in filled.items() if _is_table(_as_text(rows[:SAMPLE_ROWS]), clues)] or list(filled)
    if len(tables) > 1:
        raise FitlineError(f"{file.shown} has the sheets {listed(map(quoted, tables))}. Choose one with --sheet.")
    return tables[0], filled[tables[0]]


def _is_table(rows: Sequence[Sequence[str]], clues: Clues) -> bool:
    """A sheet of notes has no expected name in its first row, and next to no rows with values side by side."""
    return (
        bool(clues.matches(rows[0]) > 1) or sum(sum(map(bool, row)) > 1 and clues.has_values(row) for row in rows) > 1
    )


def _rows(book: CalamineWorkbook, name: str, file: Input) -> Rows:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    _refuse_past(file, cells=sheet.height * sheet.width)
    return [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(preserve_errors=True)
        if any(not isinstance(cell, str) or cell.strip() for cell in row)
    ]


def _refuse_large(file: Input) -> None:
    """The library sets memory aside for every cell up to the farthest, so the stated sizes are checked first."""
    _refuse_past(file, size=file.size)
    if file.read(0, 2) != b"PK":
        return
    with file.open() as packed, zipfile.ZipFile(packed) as archive:
        _refuse_past(file, size=sum(member.file_size for member in archive.infolist()))
        for member in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(member) as stream:
                if corner := _FARTHEST_CELL.search(stream.read(4096)):
                    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                    _refuse_past(file, cells=width * int(corner[2]))


def _refuse_past(file: Input, *, size: int = 0, cells: int = 0) -> None:
    if size > LARGEST_BYTES or cells > MOST_CELLS:
        raise FitlineError(
            f"{file.shown} is past the limit for a workbook: {LARGEST_BYTES >> 20} MB unpacked, and {MOST_CELLS:,} "
            "cells in a sheet, empty ones included. Save it as CSV, which has no limit."
        )
