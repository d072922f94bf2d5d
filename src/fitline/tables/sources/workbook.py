"""Workbooks: .xlsx, .xls and .ods. The library holds a whole sheet in memory, so their size is limited."""

import datetime
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, counted, listed, quoted
from fitline.tables.cells.buffers import from_strings
from fitline.tables.sources import sheets
from fitline.tables.sources.contents import Contents, Loading
from fitline.tables.sources.shape import SAMPLE_ROWS, Hints, find_shape
from fitline.tables.sources.sheets import MergedRange
from fitline.tables.sources.spool import Input

PART_CELLS = 200_000

SheetRows = list[list[Any]]


@dataclass(frozen=True)
class SheetPiece:
    rows: SheetRows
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
    return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell)


class _Sheet:
    """The rows that are not blank. A merged range holds its value in each of them."""

    def __init__(self, grid: SheetRows, merges: Sequence[MergedRange]) -> None:
        self.places = [at for at, row in enumerate(grid) if row.count("") < len(row) and any(map(_is_filled, row))]
        self.rows = [[cell.value if isinstance(cell, CellError) else cell for cell in grid[at]] for at in self.places]
        self.grid = dict(zip(self.places, self.rows, strict=True))
        self.merges = [
            ((top, left), end) for (top, left), end in merges if top in self.grid and 0 <= left < len(grid[0])
        ]
        for (top, left), (bottom, _) in self.merges:
            for row in self.rows[bisect_left(self.places, top) : bisect_right(self.places, bottom)]:
                row[left] = self.grid[top][left]

    def body(self, start: int) -> SheetRows:
        """Only here do values spread sideways, so that a title, a note or a wide column does not turn into several."""
        used = [at for at in range(len(self.rows[0])) if any(_is_filled(row[at]) for row in self.rows)]
        for (top, left), (bottom, right) in self.merges:
            covered = used[bisect_right(used, left) : bisect_right(used, right)]
            for row in self.rows[max(start, bisect_left(self.places, top)) : bisect_right(self.places, bottom)]:
                if any(map(_is_filled, row[:left] + row[right + 1 :])):
                    for at in covered:
                        row[at] = row[left]
        return self.rows[start:]


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def open_workbook(file: Input, options: ReadOptions, hints: Hints) -> Contents:
    try:
        name, sheet = _read_sheet(file, options.sheet, hints)
    except (FitlineError, KeyboardInterrupt, MemoryError, SystemExit):
        raise
    except BaseException:  # The library's panics on damaged input derive from nothing narrower.
        raise FitlineError(
            f"{file.shown} is damaged, locked by a password, or an archive that is no workbook. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from None
    shape = find_shape(_as_text(sheet.rows[:SAMPLE_ROWS]), hints, file.shown)
    body, step = sheet.body(shape.start), max(1, PART_CELLS // len(shape.names))
    ends = _as_text(body[:SAMPLE_ROWS] + body[SAMPLE_ROWS:][-SAMPLE_ROWS:])
    runs = [body[at : at + step] for at in range(0, len(body), step)] or [[]]
    pieces = [(SheetPiece(run, shape.names), 1 / len(runs)) for run in runs]
    skipped = shape.start - shape.has_header
    details = [f"sheet {quoted(name)}", f"{counted(skipped, 'title row')} skipped" if skipped else ""]
    return Contents(shape, lambda: pieces, details, ends=ends)


def _as_text(rows: SheetRows) -> list[list[str]]:
    return [[_shown(cell).strip() for cell in row] for row in rows]


def _read_sheet(file: Input, asked: str | None, hints: Hints) -> tuple[str, _Sheet]:
    with file.open() as stream:
        if file.size > sheets.LARGEST_BYTES or (outline := sheets.outline(stream)) is None:
            raise _past_the_limit(file.shown)
        outline.stream.seek(0)
        with CalamineWorkbook.from_filelike(outline.stream) as book:
            loaded = {name: _load(book, name, outline) for name in _candidates(book, asked, file)}
    filled = {name: sheet for name, sheet in loaded.items() if sheet and sheet.rows}
    if large := [name for name, sheet in loaded.items() if sheet is None]:
        raise _past_the_limit(f"Sheet {quoted(large[0])} of {file.shown}", filled)
    if not filled:
        where = file.shown if asked is None else f"Sheet {quoted(asked)} of {file.shown}"
        raise FitlineError(f"{where} is empty. Check the file, or name another --sheet.")
    tables = [name for name, sheet in filled.items() if _is_table(_as_text(sheet.rows[:SAMPLE_ROWS]), hints)]
    tables = tables or list(filled)
    if len(tables) > 1:
        raise FitlineError(f"{file.shown} has the sheets {listed(map(quoted, tables))}. Choose one with --sheet.")
    return tables[0], filled[tables[0]]


def _candidates(book: CalamineWorkbook, asked: str | None, file: Input) -> list[str]:
    worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if asked is None:
        return [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in worksheets]
    if asked in names:
        return [asked]
    alike = [name for name in names if name.strip().casefold() == asked.strip().casefold()]
    if len(alike) != 1:
        choices = listed(map(quoted, names))
        raise FitlineError(f"{file.shown} has no sheet {quoted(asked)}. Pass --sheet with one of {choices}.")
    return alike


def _is_table(rows: Sequence[Sequence[str]], hints: Hints) -> bool:
    """A sheet of notes has no expected name in its first row, and next to no rows with values side by side."""
    if hints.matches(rows[0]) > 1:
        return True
    wide = [row for row in rows if sum(map(bool, row)) > 1]
    return sum(map(hints.has_values, wide)) > 1


def _load(book: CalamineWorkbook, name: str, outline: sheets.Outline) -> _Sheet | None:
    """None for a sheet that is too large."""
    if outline.is_too_large(name):
        return None
    sheet = book.get_sheet_by_name(name, load_merged_cells=outline.merges is None)
    if sheet.height * sheet.width > sheets.MOST_CELLS:
        return None
    merges = sheet.merged_cell_ranges if outline.merges is None else outline.merges.get(name, [])
    row, column = sheet.start or (0, 0)
    moved = [((top - row, left - column), (bottom - row, right - column)) for (top, left), (bottom, right) in merges]
    return _Sheet(sheet.to_python(preserve_errors=True), moved)


def _past_the_limit(subject: str, other_sheets: Iterable[str] = ()) -> FitlineError:
    others = listed(map(quoted, other_sheets))
    return FitlineError(
        f"{subject} is past the limit for a workbook: {sheets.LARGEST_BYTES >> 20} MB unpacked, and "
        f"{sheets.MOST_CELLS:,} cells in a sheet, empty ones included. Save it as CSV, which has no limit"
        + (f", or pass --sheet with one of {others}." if others else ".")
    )
