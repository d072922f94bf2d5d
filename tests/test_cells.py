"""What cells mean, through a table of Arrow columns."""

import datetime as dt
import math
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pytest
from test_files_support import columns_of

from fitline.options import ReadOptions
from fitline.passes.outcome import Part
from fitline.support.errors import FitlineError
from fitline.tables.arrow import ArrowTable, LoadColumns


def _load(payload: dict[str, Any], names: Any) -> dict[str, Any]:
    return payload


class Held(ArrowTable):
    def __init__(self, columns: dict[str, Any], size: int = 1000, **options: Any) -> None:
        self.columns = {name: pa.array(each) if isinstance(each, list) else each for name, each in columns.items()}
        self.names, self.size, self.options = tuple(columns), size, ReadOptions(**options)

    def parts(self) -> list[Part]:
        starts = range(0, len(self.columns[self.names[0]]), self.size)
        return [Part({name: each[at : at + self.size] for name, each in self.columns.items()}) for at in starts]

    def loader(self) -> LoadColumns:
        return _load


def days(*moment: int) -> float:
    return (dt.datetime(*moment) - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)  # type: ignore[arg-type]


def column(cells: Any, kind: Any = None, size: int = 1000, **options: Any) -> list[Any]:
    return columns_of(Held({"a": cells}, size, **options), {"a": kind})["a"]


sizes = pytest.mark.parametrize("size", [1, 1000])


@sizes
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2.5 ", "-3e2", "+.5", "5."], [1, 2.5, -300, 0.5, 5]),
        (["1", "1,234", "2,5"], [1, 1.234, 2.5]),
        (["1,234", "1,234,567.5", "12,34,567"], [1234, 1234567.5, 1234567]),
        (["1.234", "1.234.567,5"], [1234, 1234567.5]),
        (["1 234,5", "1\u00a0234", "1\u202f234", "1'234"], [1234.5, 1234, 1234, 1234]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$ 6", "−7"], [1200.5, -3, -4, -5, 6, -7]),
        (["3,50 €", "€4"], [3.5, 4]),
        (["12%", "0.7 %", "-1.1%"], [0.12, 0.007, -0.011]),
        (["", "NA", "N/A", "NaN", "null", "?", "#N/A", None, "1"], [None] * 8 + [1]),
        (["inf", "-Infinity", "$1"], [math.inf, -math.inf, 1]),
        (["0.1", "9007199254740993", "2.2250738585072011e-308"], [0.1, 9007199254740992, 2.2250738585072011e-308]),
        (["TRUE", "false", " True"], ["True", "False", "True"]),
        (["None", " a ", "N/A", "1", "b", "12:30"], ["None", "a", None, "1", "b", "12:30"]),
        (["e\u0301", "é", "a\u00a0b", "Ａ"], ["é", "é", "a b", "A"]),
    ],
)
def test_strings(cells: list[Any], values: list[Any], size: int) -> None:
    assert column(cells, size=size) == values


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *[
            (cell, (2024, 1, 31))
            for cell in [
                *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.24", "31 Jan 2024", "31-JAN-24"),
                *("January 31st, 2024", "Wed, 31 Jan 2024", "2024-W05-3", "2024年1月31日"),
            ]
        ],
        *[
            (cell, (2024, 1, 31, 13, 30))
            for cell in [
                *("2024-01-31T13:30", "2024-01-31 13:30:00Z", "2024-01-31T15:30:00+02:00", "20240131T133000Z"),
                *("1/31/2024 1:30 PM", "31/01/2024 08:00 -0530", "2024-01-31 13:30:00 UTC"),
            ]
        ],
        ("1/31/2024 12:05 am", (2024, 1, 31, 0, 5)),
        ("31.01.2024 00:00:01,25", (2024, 1, 31, 0, 0, 1, 250_000)),
        ("31/12/69", (1969, 12, 31)),
        ("2020-W53-7", (2021, 1, 3)),
        ("2024-02", (2024, 2, 1)),
        ("Feb 2024", (2024, 2, 1)),
    ],
)
def test_dates(cell: str, moment: tuple[int, ...]) -> None:
    assert column([cell]) == pytest.approx([days(*moment)], abs=1e-10)
    assert column([cell, "1 Jan 1970"]) == pytest.approx([days(*moment), 0], abs=1e-10)


@sizes
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "call us"], 'Column "a" is numeric, but row 3 holds "call us"'),
        (["call us", "1", "2"], 'row 1 holds "call us"'),
        (["12 kg", "3.5kg"], 'row 1 holds "12 kg"'),
        (["2024-01-31", "2024-02-30"], 'holds dates, but row 2 holds "2024-02-30"'),
        (["1.5", "2,5"], 'row 2 holds "2,5", with a decimal comma, while row 1'),
        (["13/01/2024", "01/13/2024"], "row 2 .* month first, while row 1"),
        (["1", "1.234"], 'row 2 holds "1.234".*--decimal'),
        (["01/01/2024", "01/02/2024"], 'row 2 holds "01/02/2024".*--dates'),
    ],
)
def test_a_problem_names_its_cell_and_spares_other_columns(cells: list[str], message: str, size: int) -> None:
    table = Held({"a": cells, "b": list(range(len(cells)))}, size)
    with pytest.raises(FitlineError, match=message):
        columns_of(table)
    reader = table.reader({"a": None, "b": None}, survey=True)
    assert (reader.kinds, list(reader.problems)) == ({"a": "text", "b": "number"}, ["a"])


@sizes
def test_ambiguity_is_settled_by_the_option_then_other_columns_then_habits(size: int) -> None:
    def first(others: dict[str, list[str]], **options: Any) -> float:
        return columns_of(Held({"a": ["1.234", "2"], **others}, size, **options), {"a": None})["a"][0]

    comma, point = {"b": ["1", "1,5"]}, {"c": ["1", "1.5"]}
    assert first(comma) == 1234
    assert first(point, habits={"decimal": ","}) == 1.234
    assert first(comma, decimal=".") == 1.234
    assert first({}, habits={"decimal": ","}) == 1234
    with pytest.raises(FitlineError, match="--decimal"):
        first(comma | point)
    dates = Held({"a": ["01/02/2024"] * 2, "b": ["01/02/2024", "01/13/2024"]}, size)
    assert columns_of(dates)["a"] == [days(2024, 1, 2)] * 2
    assert dates.reader({"a": None}, survey=False).habits == {"dates": "mdy"}
    assert column(["01/02/2024"], dates="dmy") == [days(2024, 2, 1)]
    with pytest.raises(FitlineError, match="does not fit --dates dmy"):
        column(["01/02/2024", "01/13/2024"], size=size, dates="dmy")


def test_a_numeric_marker_matches_by_value() -> None:
    assert column(["-999,0", "-999", "1,5", "gone"], na=("-999.00", "gone")) == [None, None, 1.5, None]
    assert column(np.array([-999, 2]), na=("-999",)) == [None, 2]
    assert column(np.array([-99.9, 2], np.float32), na=("-99.9",)) == [None, 2]
    assert column(["-999.0", "a", "b"], na=("-999",)) == [None, "a", "b"]


@pytest.mark.parametrize(
    "cells",
    [["1.0", "25e-1"], ["1,0", "2,5"], [1.0, 2.5], np.array([1, 2.5], np.float32), [Decimal("1.0"), Decimal("2.5")]],
)
def test_a_number_has_one_label(cells: Any) -> None:
    assert column(cells, "text") == ["1", "2.5"]


def test_a_label_does_not_depend_on_other_cells() -> None:
    cells = ["007", "7", "1.000", "1", "a", "12345678901234567891", "true", "2024-01-31"]
    assert column(cells, "text") == column(cells, "text", size=1) == [*cells[:6], "True", "2024-01-31"]
    assert column([dt.datetime(2024, 1, 31)], "text") == ["2024-01-31"]


@sizes
def test_typed_columns(size: int) -> None:
    noon = dt.datetime(2024, 1, 31, 14, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    cases = [
        ([None, 3], [None, 3]),
        ([None, Decimal("0.30")], [None, 0.3]),
        ([True, None], ["True", None]),
        ([dt.date(1969, 12, 31), None], [-1, None]),
        ([noon, None], [days(2024, 1, 31, 12), None]),
        ([dt.timedelta(hours=36), None], [1.5, None]),
        (pa.array([2, None, 1]).dictionary_encode(), ["2", None, "1"]),
        (pa.chunked_array([["1"], ["2"]], pa.string_view()), [1, 2]),
        (pa.nulls(2), [None, None]),
        ([[1], [2]], ["[1]", "[2]"]),
    ]
    for cells, values in cases:
        assert column(cells, size=size) == values


def test_numbers_keep_their_type_and_memory() -> None:
    values = np.arange(3, dtype=np.float32)
    table = Held({"a": values, "b": [1, 2, 3]})
    block = table.reader({"a": None, "b": None}, survey=False)(table.parts()[0].payload, ["a", "b"])
    assert np.shares_memory(block.column("a"), values)
    assert (block.column("a").dtype, block.column("b").dtype) == (np.float32, np.int64)


@sizes
def test_a_forced_kind(size: int) -> None:
    assert column(["", "NA"], "number", size) == column(["", "?"], "text", size) == [None, None]
    assert column(pa.array(["1", "2"]).dictionary_encode(), "number", size) == [1, 2]
    with pytest.raises(FitlineError, match='is numeric, but row 2 holds "a"'):
        column(["1", "a", "b"], "number", size)
    with pytest.raises(FitlineError, match='holds dates, but row 2 holds "5"'):
        column([None, 5], "date", size)
