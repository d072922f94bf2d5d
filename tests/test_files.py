"""Formats, shapes and faults of files, and writing their rows out again."""

import datetime as dt
import gc
import gzip
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet as pq
from test_files_support import columns_of, opened, read

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError
from fitline.tables.output import write_csv
from fitline.tables.sources import delimited, parquet, records
from fitline.tables.sources import sheets as sheet_limits
from fitline.tables.sources.paths import open_files
from fitline.tables.table import Table

PLAIN = {"a": [1.5, 3], "b": [2, 4]}


@pytest.fixture(params=[8, delimited.PART_BYTES], ids=["small parts", "one part"])
def any_parts(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(delimited, "PART_BYTES", request.param)


def xlsx(**sheets: list[list[Any]]) -> bytes:
    book, stream = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def as_parquet(columns: dict[str, Any], **options: Any) -> bytes:
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **options)
    return stream.getvalue()


@pytest.mark.usefixtures("any_parts")
@pytest.mark.parametrize(
    "contents",
    [
        "a,b\n1.5,2\n3,4",
        "\ufeffa;b\r\n1,5;2\r\n3;4\r\n",
        "a\tb\r1.5\t2\r3\t4\r",
        " a | b \n 1.5 | 2 \n 3 | 4 \n",
        "  a   b\n 1,5 \t2 \n\n3  4\n",
        '"a" , "b"\n "1.5" , "2"\n3,4\n',
        "Sales, by region, in full\n\na,b\n1.5,2\n3,4\n",
        "Sales,\nExported:,2024-01-31\n,\na,b\n1.5,2\n3,4\n",
        "sep=;\na;b\n1,5;2\n3;4\n",
        '\n\na,b\n,\n1.5,2\n  \n"",""\n,,,\n3,4\n,',
        "a,b,\n1.5,2\n3,4\n",
        "# a b\n1.5 2\n3 4\n",
        gzip.compress(b"a,b\n1.5,2\n3,4\n", mtime=0),
        "a\tb\n1.5\t2\n3\t4\n".encode("utf-16"),
    ],
)
def test_every_form_gives_the_same_table(tmp_path: Path, contents: str | bytes) -> None:
    assert read(tmp_path, contents) == PLAIN


@pytest.mark.parametrize(
    ("contents", "expected", "names", "unnamed", "rows"),
    [
        ("1,2\n3,4\n", (), "x1 x2", None, 2),
        ("0,1,2\n3,4,5\n", (), "x1 x2 x3", None, 2),
        ("A title\nnorth,1,2\nsouth,3,4\n", (), "x1 x2 x3", None, 2),
        ("north,NA\nsouth,3\n", (), "x1 x2", None, 2),
        ("north\nsouth\n", ("x1",), "x1", None, 2),
        (",a,x1\n0,1,2\n1,3,4\n", (), "x1_ a x1", "x1_", 2),
        ("a,b\n1,2,\n3,4,\n", (), "a b x3", "x3", 2),
        ('"a" "b"\n"7" 1 2\n"3" 3 4\n', (), "x1 a b", "x1", 2),
        ("year,2019,2020\n1,5,6\n2,7,8\n", (), "year 2019 2020", "", 2),
        ("land,2019,2020\nPeru,5,6\nChad,7,8\n", (), "land 2019 2020", "", 2),
        ("land,7\nPeru,5\nChad,7\n", ("7",), "land 7", "", 2),
        ("0,1,2\n0.5,1.5,2.5\n", (), "0 1 2", "", 1),
        ("city\nNew York\nSan Diego\n", (), "city", "", 2),
        ("size\n1,5\n2,5\n", (), "size", "", 2),
        ("Sales\nday,sales\n1,2\n", ("sales",), "day sales", "", 1),
        ("a,b\n", (), "a b", "", 0),
        ("a,b\nNA,NA\n,\n1,2\n", (), "a b", "", 2),
    ],
)
def test_shape(tmp_path: Path, contents: str, expected: Any, names: str, unnamed: str | None, rows: int) -> None:
    table = opened(tmp_path, contents, expected)
    assert table.names == tuple(names.split())
    assert (table.has_header, table.unnamed) == (unnamed is not None, set((unnamed or "").split()))
    assert len(columns_of(table)[table.names[0]]) == rows


@pytest.mark.usefixtures("any_parts")
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("a,b\n1,2\n\n3,4\n5\n6,7\n", "2 columns, but row 3 of .*data has 1 cell"),
        ("a,b\n1,2,3\n4,5\n6,7\n", "row 1 of .* has 3 cells"),
        ("a,b\n170,65,5\n180,70,2\n", "row 1 of .* has 3 cells"),
        ("a,b,c\n1,2\n3,4\n", "row 1 of .* has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', 'quote opens in column "b" at row 2 of'),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w"\n', 'quote opens in column "b" at row 2 of'),
        ("a,b\n1,2\n3,4\n5,6\n7,x\n", 'Column "b" is numeric, but row 4 of .* holds "x"'),
        ("a;b\n1;2\n3;4\n5;6\n7;1.234\n", "row 4 of .*--decimal"),
        ("a;b\n1;2,5\n3;4,5\n5;6,5\n7;1.5\n", "row 4 of .* with a decimal point"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "row of totals"),
        ("a,b,a\n1,2,3\n", 'column 1 and column 3 "a"'),
        ("", "is empty"),
        (" \n\n", "is empty"),
        (bytes(range(32)) * 9, "is not text"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], "truncated"),
        (b"PK\x03\x04 and no more", "damaged"),
        (as_parquet(PLAIN)[:-9], "as Parquet"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_a_fault_is_named(tmp_path: Path, contents: str | bytes, message: str) -> None:
    with pytest.raises(FitlineError, match=message):
        read(tmp_path, contents)


@pytest.mark.parametrize(
    "options", [{"sheet": "a"}, {"separator": "ab"}, {"decimal": ";"}, {"dates": "ydm"}, {"encoding": "hex"}]
)
def test_an_option_that_cannot_apply_is_refused(tmp_path: Path, options: dict[str, str]) -> None:
    with pytest.raises(FitlineError, match=f"--{next(iter(options))}"):
        read(tmp_path, "a,b\n1,2\n", **options)


def test_what_is_no_file_is_refused(tmp_path: Path) -> None:
    for path, message in [(tmp_path, "folder"), (tmp_path / "absent", "No such file")]:
        with pytest.raises(FitlineError, match=message):
            open_files([path], ReadOptions())


def test_limits(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    line = "x" * (records.LONGEST_ROW + 1)
    for contents in (line, "a,b\n" + "1,2\n" * 20 + line + ",3\n"):
        with pytest.raises(FitlineError, match="limit of 16 MB"):
            read(tmp_path, contents)
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(stream)
    with pytest.raises(FitlineError, match="limit for a workbook"):
        read(tmp_path, stream.getvalue())
    monkeypatch.setattr(sheet_limits, "LARGEST_BYTES", 100)
    with pytest.raises(FitlineError, match="limit for a workbook"):
        read(tmp_path, xlsx(data=[["a"], [1]]))


@pytest.mark.usefixtures("any_parts")
def test_the_separator_is_a_sign_of_the_decimal_mark(tmp_path: Path) -> None:
    assert read(tmp_path, 'a,b\n1.234,"1,234"\n') == {"a": [1.234], "b": [1234]}
    assert read(tmp_path, "a;b\n1,234;5\n")["a"] == [1.234]
    assert read(tmp_path, "a;b\n1.234;5\n2;6\n3;6,5\n")["a"] == [1234, 2, 3]


@pytest.mark.usefixtures("any_parts")
def test_quotes_within_cells(tmp_path: Path) -> None:
    text = 'a,b\n1,5" pipe\n2,"x\n""y"",\nz"\n3,"Big" Joe\n'
    assert read(tmp_path, text)["b"] == ['5" pipe', 'x\n"y",\nz', '"Big" Joe']


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Besançon, Müller et Gómez"), ("cp949", "서울특별시 강남구 역삼동"), ("cp874", "กรุงเทพมหานคร เชียงใหม่")],
)
def test_an_encoding_shown_only_by_the_last_row(tmp_path: Path, encoding: str, name: str) -> None:
    contents = ("a;b\n" + "1;plain\n" * 10_000 + f"2;{name}\n").encode(encoding)
    assert read(tmp_path, contents)["b"][-1] == read(tmp_path, contents, encoding=encoding)["b"][-1] == name


def test_several_files_match_by_name(tmp_path: Path) -> None:
    files = {"1": b"a,b\n1,2\n", "2": b"b;a\n4;3\n", "3": as_parquet({"b": [6], "a": [5]}), "4": b"a,b\n7,x\n"}
    for name, contents in (files | {"5": b"a,c\n1,2\n"}).items():
        (tmp_path / name).write_bytes(contents)

    def together(names: str) -> Any:
        return columns_of(open_files([tmp_path / name for name in names], ReadOptions()))

    assert together("123") == {"a": [1, 3, 5], "b": [2, 4, 6]}
    with pytest.raises(FitlineError, match=r"row 1 of .*4 holds"):
        together("1234")
    with pytest.raises(FitlineError, match=r'columns differ: .*1 has "b"'):
        together("15")


def test_standard_input_leaves_no_file_behind(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n1.5,2\n3,4\n", mtime=0))))
    assert columns_of(open_files(["-"], ReadOptions())) == PLAIN
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="the system gives pipes no path")
def test_a_pipe() -> None:
    out, into = os.pipe()
    with open(out, "rb"):
        with open(into, "wb") as stream:
            stream.write(b"a,b\n1.5,2\n3,4\n")
        assert columns_of(open_files([f"/dev/fd/{out}"], ReadOptions())) == PLAIN


def test_workbook_cells(tmp_path: Path) -> None:
    rows = [["Title"], [], ["a", "day", "ok"], [1.234, dt.date(1970, 1, 3), True], [], ["2,5", "1970-01-04", "FALSE"]]
    contents = xlsx(notes=[["About this file"], ["Made in", 2024]], data=rows, spare=[])
    assert read(tmp_path, contents) == {"a": [1.234, 2.5], "day": [2, 3], "ok": ["True", "False"]}
    with pytest.raises(FitlineError, match=r'row 3 of .* holds "#DIV/0!"'):
        read(tmp_path, xlsx(data=[["a"], [1], [2], ["#DIV/0!"]]))


def test_the_choice_of_sheet(tmp_path: Path) -> None:
    contents = xlsx(one=[["a", "b"], [0, 0], [0, 0]], Two=[["a", "b"], [1.5, 2], [3, 4]])
    assert read(tmp_path, contents, sheet=" two") == PLAIN
    for options in ({}, {"sheet": "three"}):
        with pytest.raises(FitlineError, match='"one" and "Two"'):
            read(tmp_path, contents, **options)
    with pytest.raises(FitlineError, match="--separator applies to text"):
        read(tmp_path, contents, sheet="one", separator=",")


@pytest.mark.parametrize("suffix", ["ods", "xlsx"])
def test_a_frame_saved_as_a_workbook(tmp_path: Path, suffix: str) -> None:
    path = tmp_path / f"book.{suffix}"
    pytest.importorskip("pandas").DataFrame(PLAIN).to_excel(path, index=False)
    assert columns_of(open_files([path], ReadOptions())) == PLAIN


@pytest.mark.parametrize("group", [100, 1024, 2500, 10_000])
def test_parquet_parts_are_bounded(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, group: int) -> None:
    monkeypatch.setattr(parquet, "PART_CELLS", 1)
    columns = {"a": list(range(9000)), "b": [f"level {at // 7}" for at in range(9000)]}
    stored = {"a": columns["a"], "b": pa.array(columns["b"]).dictionary_encode()}
    table = opened(tmp_path, as_parquet(stored, row_group_size=group, dictionary_pagesize_limit=512))
    assert columns_of(table) == columns
    reader, parts = table.reader({"a": None}, survey=False), list(table.parts())
    assert sum(part.share for part in parts) == pytest.approx(1)
    backwards = [reader(part.payload, ["a"]).column("a").tolist() for part in reversed(parts)]
    assert max(map(len, backwards)) <= 1024
    assert [value for block in reversed(backwards) for value in block] == columns["a"]


def written(table: Table) -> str:
    stream = io.BytesIO()
    reader = table.reader({"a": "number"}, survey=True)
    write_csv(table, reader, ["a"], lambda _, block: [np.asarray(block.column("a")) / 3], ["prediction"], stream)
    return stream.getvalue().decode()


@pytest.mark.usefixtures("any_parts")
def test_output_keeps_rows_and_cells_and_defuses_formulas(tmp_path: Path) -> None:
    text = 'a;=b;prediction\n1,0;=1+1;007\n;;\nNA;"x ""y""\nz";-1,5\n-3;@cmd;-2+3\n'
    assert written(opened(tmp_path, text)) == (
        "a,'=b,prediction_input,prediction\n"
        '"1,0",\'=1+1,007,0.3333333333333333\n'
        'NA,"x ""y""\nz","-1,5",\n'
        "-3,'@cmd,'-2+3,-1\n"
    )
    assert written(opened(tmp_path, "a,b\n")) == "a,b,prediction\n"


def test_output_of_typed_cells(tmp_path: Path) -> None:
    day = dt.date(2024, 1, 31)
    for contents in (xlsx(data=[["a", "b"], [1.5, day], [3, None]]), as_parquet({"a": [1.5, 3], "b": [day, None]})):
        assert written(opened(tmp_path, contents)) == "a,b,prediction\n1.5,2024-01-31,0.5\n3,,1\n"
    assert written(opened(tmp_path, as_parquet({"a": pa.array([], pa.float64())}))) == "a,prediction\n"


def test_a_small_file_needs_no_heavy_import(tmp_path: Path) -> None:
    (tmp_path / "data").write_text("a;b;c;d\n1,5;é;31.01.2024;\n$2;x;;\n", encoding="utf-8")
    script = """
import io, sys
from fitline.tables.output import write_csv
from fitline.tables.sources.paths import open_files
from fitline.options import ReadOptions
table = open_files(["data"], ReadOptions())
reader = table.reader(dict.fromkeys(table.names), survey=False)
write_csv(table, reader, ["a"], lambda _, block: [block.column("a")], ["copy"], io.BytesIO())
assert not {"pandas", "rs_chardet", "python_calamine", "pyarrow.parquet"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("name", "shape", "cell"),
    [
        ("headbrain.csv", (237, 4), ("Head Size(cm^3)", 4512)),
        ("BostonHousing.csv", (506, 14), ("chas", 0)),
        ("housing.data", (506, 14), ("x14", 24)),
        ("winequality-red.csv", (1599, 12), ("density", 0.9978)),
        ("auto-mpg.csv", (398, 9), ("horsepower", 130)),
        ("penguins.csv", (344, 8), ("sex", "male")),
        ("day.csv", (731, 16), ("dteday", 14975)),
        ("ENB2012_data.csv", (768, 12), ("X2", 514.5)),
        ("SeoulBikeData.csv", (8760, 14), ("Date", 17501)),
        ("SeoulBikeData.csv", (8760, 14), ("Temperature(°C)", -5.2)),
        ("Concrete_Data.xls", (1030, 9), ("Age (day)", 28)),
        ("Real estate valuation data set.xlsx", (414, 8), ("X2 house age", 32)),
    ],
)
def test_real_files(name: str, shape: tuple[int, int], cell: tuple[str, Any]) -> None:
    if "FITLINE_TEST_DATA" not in os.environ:
        pytest.skip("FITLINE_TEST_DATA does not name the folder of public data")
    columns = columns_of(open_files([Path(os.environ["FITLINE_TEST_DATA"], "real", name)], ReadOptions()))
    assert (len(columns[cell[0]]), len(columns)) == shape
    assert columns[cell[0]][0] == cell[1]
