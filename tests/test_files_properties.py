"""Random tables in random dialects read back as they were written; damaged bytes never crash."""

import datetime as dt
import gzip
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from test_files import as_parquet, xlsx
from test_files_support import columns_of, opened, read

from fitline.support.errors import FitlineError
from fitline.tables.output import write_csv
from fitline.tables.sources import delimited

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=[*HealthCheck])
part_sizes = st.sampled_from([24, 200, 1 << 20])
words = st.text('xyzé서 ,;|\t"\n', max_size=6).map(lambda middle: f"w{middle}w")
dates = st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1))


@st.composite
def columns(draw: Callable[..., Any], rows: int, mark: str, form: str, kinds: list[str]) -> list[tuple[str, Any]]:
    """Cells with their values. Only the last may show the decimal mark or the order of a date."""
    kind = draw(st.sampled_from(kinds))
    if kind == "text":
        return [(word, word) for word in draw(st.lists(words, min_size=rows, max_size=rows))]
    if kind == "date":
        days = [*draw(st.lists(dates, min_size=rows - 1, max_size=rows - 1)), dt.date(2024, 1, 31)]
        return [(day.strftime(form), (day - dt.date(1970, 1, 1)).days) for day in days]
    numbers = st.none() | st.integers(-(10**7), 10**7) | st.integers(-(10**7), 10**7).map(lambda each: each / 1000)
    values = [draw(st.integers(0, 9)), *draw(st.lists(numbers, min_size=rows - 2, max_size=rows - 2)), 0.5]
    marks = str.maketrans(".,", ".," if mark == "." else ",.")
    spelling = draw(st.sampled_from(["{}", "{:,}", "€{}"]))
    return [("NA" if value is None else spelling.format(value).translate(marks), value) for value in values]


@st.composite
def files(draw: Callable[..., Any]) -> tuple[bytes, dict[str, list[Any]]]:
    def one_of(*choices: Any) -> Any:
        return draw(st.sampled_from(choices))

    rows, mark, form = draw(st.integers(2, 10)), one_of(".", ","), one_of("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y")
    table = [
        draw(columns(rows, mark, form, ["number"])),
        *draw(st.lists(columns(rows, mark, form, ["number", "date", "text"]), min_size=1, max_size=3)),
    ]
    separator, pad, end = one_of(",", ";", "\t", "|", "  "), one_of("", "", " "), one_of("\n", "\r\n", "\r")
    quotes_all = draw(st.booleans())

    def line(cells: list[str]) -> str:
        special = {*separator, '"', "\n", "\t"}
        cells = ['"' + cell.replace('"', '""') + '"' if quotes_all or special & {*cell} else cell for cell in cells]
        return separator.join(pad + cell + pad for cell in cells)

    names = [f"name{at}" for at in range(len(table))]
    lines = [line([column[row][0] for column in table]) for row in range(rows)]
    lines.insert(draw(st.integers(0, rows)), one_of("", "  ", separator * (len(table) - 1)))
    text = end.join([*one_of([], ["Title", ""]), line(names), *lines]) + one_of("", end)
    contents = text.encode(one_of("utf-8", "utf-8-sig", "utf-16"))
    values = {name: [value for _, value in column] for name, column in zip(names, table, strict=True)}
    return one_of(contents, gzip.compress(contents, mtime=0)), values


@seeded
@given(files(), part_sizes)
def test_a_table_reads_back(tmp_path_factory: pytest.TempPathFactory, file: Any, size: int) -> None:
    contents, values = file
    with mock.patch.object(delimited, "PART_BYTES", size):
        assert read(tmp_path_factory.mktemp("table"), contents) == values


_ROWS = [["a", "b", "c"], *([at / 4, f'x "{at}"', dt.date(2024, 1, 13 + at)] for at in range(9))]
_TEXT = ("a;b;c\n" + '1.234,5;"é\n""y""";31.01.2024 12:30\n-2%;z;NA\n' * 4).encode()
_WHOLE = [
    _TEXT,
    _TEXT.replace(b";", b"  "),
    _TEXT.decode().encode("utf-16"),
    gzip.compress(_TEXT, mtime=0),
    xlsx(data=_ROWS),
    as_parquet({name: cells for name, *cells in zip(*_ROWS, strict=True)}, compression="none"),
]
damage = st.tuples(
    st.floats(0, 1), st.sampled_from([0, 1, 1, 5, 10**6]), st.binary(max_size=2) | st.sampled_from([b'"', b"\n", b";"])
)


@seeded
@given(st.integers(0, len(_WHOLE) - 1), st.lists(damage, min_size=1, max_size=3), part_sizes)
def test_damage_gives_an_error_or_a_result(
    tmp_path_factory: pytest.TempPathFactory, which: int, damages: Any, size: int
) -> None:
    contents = bytearray(_WHOLE[which])
    for place, length, replacement in damages:
        at = int(place * len(contents))
        contents[at : at + length] = replacement
    with suppress(FitlineError), mock.patch.object(delimited, "PART_BYTES", size):
        table = opened(tmp_path_factory.mktemp("damaged"), bytes(contents))
        write_csv(table, table.reader({}, survey=True), [], lambda *_: [], [], io.BytesIO())
        columns_of(table)
