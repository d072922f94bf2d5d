"""Merged cells, and sheets past the limit, in each format of workbook."""

import io
import re
import time
import zipfile

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text
from test_files_support import read

from fitline import FitlineError
from fitline.tables.sources import sheets as sheet_limits

# A sheet is its cells by (row, column) from 0, and its merged ranges as (top, left, bottom, right).


def cells_of(rows, top=0, left=0):
    cells = {(top + down, left + across): cell for down, row in enumerate(rows) for across, cell in enumerate(row)}
    return {place: cell for place, cell in cells.items() if cell is not None}


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, (cells, merges) in sheets.items():
        sheet = book.create_sheet(name)
        for (row, column), cell in cells.items():
            sheet.cell(row + 1, column + 1, cell)
        for top, left, bottom, right in merges:
            sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    return saved(book.save)


def rewritten(contents, pattern, replacement):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(contents)) as old, zipfile.ZipFile(stream, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)))
    return stream.getvalue()


def xlsx_with_no_dimension(**sheets):
    return rewritten(xlsx(**sheets), rb"<dimension [^>]*>", b"")


def xls(**sheets):
    book = xlwt.Workbook()
    for name, (cells, merges) in sheets.items():
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        for top, left, bottom, right in merges:
            sheet.merge(top, bottom, left, right)
        for (row, column), cell in cells.items():
            sheet.write(row, column, cell)
    return saved(book.save)


def ods(**sheets):
    book = opendocument.OpenDocumentSpreadsheet()
    for name, (cells, merges) in sheets.items():
        spans = {(top, left): (bottom - top + 1, right - left + 1) for top, left, bottom, right in merges}
        book.spreadsheet.addElement(sheet := table.Table(name=name))
        last_row = last_column = -1
        for (row, column), value in sorted(cells.items()):
            if row > last_row + 1:
                sheet.addElement(gap := table.TableRow(numberrowsrepeated=row - last_row - 1))
                gap.addElement(table.TableCell())
            if row > last_row:
                sheet.addElement(line := table.TableRow())
                last_column = -1
            if column > last_column + 1:
                line.addElement(table.CoveredTableCell(numbercolumnsrepeated=column - last_column - 1))
            typed = {"valuetype": "string"} if isinstance(value, str) else {"valuetype": "float", "value": value}
            down, across = spans.get((row, column), (1, 1))
            line.addElement(cell := table.TableCell(numberrowsspanned=down, numbercolumnsspanned=across, **typed))
            cell.addElement(text.P(text=str(value)))
            last_row, last_column = row, column
    return saved(book.write)


_ = None
MERGED = {
    "down and across": (
        [["site", "a", "b"], ["n", 1, 2], [_, 3, _], [_, _, _], ["s", 5, 6], [_, _, 7]],
        [(1, 0, 3, 0), (2, 1, 2, 2), (4, 0, 5, 0), (4, 1, 5, 1)],
        {"site": ["n", "n", "s", "s"], "a": [1, 3, 5, 5], "b": [2, 3, 6, 7]},
    ),
    "a title and a note": (
        [["Sales"], [_], ["site", "a", "b"], ["n", 1, 2], ["s", 3, 5], ["Source: us"]],
        [(0, 0, 1, 2), (5, 0, 5, 2)],
        {"site": ["n", "s", "Source: us"], "a": [1, 3, _], "b": [2, 5, _]},
    ),
    "a header of two rows": (
        [["site", "size", _, "y"], [_, "a", "b", _], ["n", 1, 2, 9], ["s", 3, 5, 4], ["s", 3, 6, 4]],
        [(0, 0, 1, 0), (0, 1, 0, 2), (0, 3, 1, 3)],
        {"site": ["n", "s", "s"], "a": [1, 3, 3], "b": [2, 5, 6], "y": [9, 4, 4]},
    ),
    "a tall header": (
        [["a", "b"], [_, _], [1, 2], [3, 5]],
        [(0, 0, 1, 0), (0, 1, 1, 1)],
        {"a": [1, 3], "b": [2, 5]},
    ),
    "a wide column": (
        [["a", _, "b", _], [1, _, 2, _], [3, _, 5, _]],
        [(row, left, row, left + 1) for row in range(3) for left in (0, 2)],
        {"a": [1, 3], "x2": [_, _], "b": [2, 5]},
    ),
}


@pytest.mark.parametrize("write", [xlsx, xls, ods])
@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
@pytest.mark.parametrize("layout", MERGED)
def test_merged_cells_hold_their_value(tmp_path, write, corner, layout):
    rows, merges, expected = MERGED[layout]
    moved = [tuple(at + by for at, by in zip(merge, corner * 2, strict=True)) for merge in merges]
    assert read(tmp_path, write(data=(cells_of(rows, *corner), moved))) == expected


SMALL = cells_of([["a", "b"], [1, 2], [3, 5]])


@pytest.mark.parametrize("write", [xlsx, xlsx_with_no_dimension, ods])
@pytest.mark.parametrize("far", [[(1_048_575, 16_383)], [(999_999, 60)], [(0, 9_000), (9_000, 0)]])
def test_a_sparse_sheet_is_refused_at_once_and_its_neighbour_is_read(tmp_path, write, far):
    contents = write(**{"R&D": (SMALL | dict.fromkeys(far, 1), []), "small": (SMALL, [])})
    start = time.process_time()
    for options, advice in (({}, '--sheet with one of "small"'), ({"sheet": "R&D"}, "CSV")):
        with pytest.raises(FitlineError, match=f'"R&D".*limit for a workbook.*{advice}'):
            read(tmp_path, contents, **options)
    assert read(tmp_path, contents, sheet="small") == {"a": [1, 3], "b": [2, 5]}
    assert time.process_time() - start < 1


def test_a_sparse_sheet_whose_cells_do_not_say_where_they_are(tmp_path):
    contents = xlsx(data=(cells_of([range(200)]) | {(999_999, 0): 1}, []))
    with pytest.raises(FitlineError, match="limit for a workbook"):
        read(tmp_path, rewritten(contents, rb'<c r="[A-Z0-9]+"', b"<c"))


def test_a_sheet_beside_one_of_too_many_bytes(tmp_path, monkeypatch):
    contents = xlsx(large=(cells_of([[row, row] for row in range(2000)]), []), small=(SMALL, []))
    monkeypatch.setattr(sheet_limits, "LARGEST_BYTES", 100_000)
    assert read(tmp_path, contents, sheet="small") == {"a": [1, 3], "b": [2, 5]}
    with pytest.raises(FitlineError, match="limit for a workbook"):
        read(tmp_path, contents, sheet="large")


def test_a_small_sheet_that_states_a_huge_size(tmp_path):
    contents = rewritten(xlsx(data=(SMALL, [])), b'"A1:B3"', b'"A1:XFD1048576"')
    assert read(tmp_path, contents) == {"a": [1, 3], "b": [2, 5]}
