"""Cells that invite a wrong reading: across files, and in dates, money and markers."""

import datetime as dt
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from support import terms
from test_cells import column, days, sizes
from test_files import as_parquet, xlsx
from test_files_support import columns_of, read

import fitline
from fitline import FitlineError
from fitline.options import ReadOptions
from fitline.tables.sources.paths import open_files


def together(folder, *contents, **options):
    paths = [folder / f"file{at}" for at in range(len(contents))]
    for path, each in zip(paths, contents, strict=True):
        path.write_bytes(each.encode() if isinstance(each, str) else each)
    return columns_of(open_files(paths, ReadOptions(**options)))


def test_a_value_does_not_depend_on_other_files(tmp_path):
    files = [
        ("a,b\n1.500,1\n2.25,2\n", [1.5, 2.25]),
        ("a;b\n1,500;1\n2,250;2\n", [1.5, 2.25]),
        ('a,b\n"1,500",1\n"2,250",2\n', [1500, 2250]),
        ("a;b\n1.500;0,5\n2.250;2\n", [1500, 2250]),
        (as_parquet({"a": ["1,500", "2.5"], "b": [1, 2]}), [1500, 2.5]),
        (xlsx(data=[["a", "b"], [1.5, 1], ["2,25", 2]]), [1.5, 2.25]),
    ]
    for (one, values), (other, other_values) in permutations(files, 2):
        assert together(tmp_path, one, other)["a"] == values + other_values


def test_each_file_has_its_own_date_order(tmp_path):
    british, american, unclear = "a\n01/02/2024\n13/02/2024\n", "a\n01/02/2024\n02/13/2024\n", "a\n01/02/2024\n"
    expected = [days(2024, 2, 1), days(2024, 2, 13), days(2024, 1, 2), days(2024, 2, 13)]
    assert together(tmp_path, british, american)["a"] == expected
    with pytest.raises(FitlineError, match=r"row 1 of .*file1 .*--dates"):
        together(tmp_path, british, unclear)


@pytest.mark.usefixtures("small_parts")
def test_a_later_file_may_show_its_mark_late(tmp_path):
    late = "a\tb\n" + "1.500\t1\n" * 400 + "2\t0,5\n"
    assert together(tmp_path, "a\tb\n1.5\t1\n", late)["a"] == [1.5, *[1500] * 400, 2]


def series(start, frequency, count):
    return list(pd.date_range(start, periods=count, freq=frequency))


def scattered(start, span, count):
    return [pd.Timestamp(start) + dt.timedelta(int(day)) for day in np.random.default_rng(1).integers(0, span, count)]


RUNS = [
    series("2021-01-01", "D", 10),
    series("2021-01-01", "D", 365),
    series("2019-06-20", "B", 900),
    series("2013-01-01", "D", 4000),
    series("2023-03-06", "7D", 40),
    series("2015-01-01", "MS", 100),
    series("2021-07-01", "MS", 12),
    [each for each in series("2015-01-01", "MS", 100) if each.month != 8],
    series("2020-01-31", "ME", 30),
    series("2024-03-01", "6h", 40),
    scattered("2021-01-01", 1000, 30),
]


@pytest.mark.parametrize("moments", RUNS)
@pytest.mark.parametrize("form", ["%y/%m/%d %H:%M", "%y-%b-%d %H:%M"])
@pytest.mark.parametrize("step", [1, -1])
def test_year_first_dates_stop_until_named(moments, form, step):
    cells = [each.strftime(form) for each in moments[::step]]
    with pytest.raises(FitlineError, match="--dates ymd"):
        column(cells, size=700)
    expected = [days(*each.timetuple()[:5]) for each in moments[::step]]
    assert column(cells, dates="ymd") == column(cells, habits={"dates": "ymd"}) == expected


@pytest.mark.parametrize(
    "moments",
    [
        *RUNS,
        series("2001-01-15", "30D", 300),
        series("2001-01-31", "QE", 104),
        series("2005-01-31", "BME", 240),
        [each + dt.timedelta(14) for each in series("2001-01-01", "MS", 312)],
        series("2015-01-01", "SMS", 200),
        scattered("2001-01-01", 9000, 500),
        scattered("1990-01-01", 12000, 50),
        scattered("2024-01-01", 366, 5),
    ],
)
@pytest.mark.parametrize("form", ["%d/%m/%y %H:%M", "%m/%d/%y %H:%M", "%d-%b-%y %H:%M"])
def test_year_last_dates_stay(moments, form):
    moments = [*moments, moments[-1].replace(day=28)] if max(each.day for each in moments) < 13 else moments
    cells = [each.strftime(form) for each in moments]
    assert column(cells) == [days(*each.timetuple()[:5]) for each in moments]


@sizes
def test_more_on_years(size):
    run = [f"21/01/{day:02}" for day in range(1, 13)]
    assert column(run, size=size, dates="dmy")[1] == column(run, habits={"dates": "dmy"})[1] == days(2002, 1, 21)
    assert column(["98/12/31", "99/1/5"], size=size, dates="ymd") == [days(1998, 12, 31), days(1999, 1, 5)]
    for cells, options in [
        (run, {}),
        (["98/12/31", "99/01/05"], {}),
        ([*run, "21/02/30"], {"habits": {"dates": "ymd"}}),
        ([*run, "01/02/2021"], {"dates": "ymd"}),
    ]:
        with pytest.raises(FitlineError, match="--dates ymd"):
            column(cells, size=size, **options)


@sizes
@pytest.mark.parametrize(("form", "order"), [("%d-%b-%y", None), ("%m/%d/%y", None), ("%y/%m/%d", "ymd")])
def test_a_year_in_either_century_stops_until_named(form, order, size):
    moments = pd.date_range("1966-01-31", periods=40, freq="ME")[::-1].union(pd.date_range("2001-01-31", periods=40))
    cells = [each.strftime(form) for each in moments[::-1]]
    with pytest.raises(FitlineError, match="--earliest-year"):
        column(cells, size=size * 35, dates=order)
    expected = [days(*each.timetuple()[:3]) for each in moments[::-1]]
    assert column(cells, size=size * 35, dates=order, earliest_year=1930) == expected
    assert column(["31/01/2055", "31/01/49"]) == [days(2055, 1, 31), days(2049, 1, 31)]


def test_a_saved_model_keeps_the_century(tmp_path):
    table = {"born": [f"Jan-{year % 100:02}" for year in range(1940, 2010)], "y": list(range(1940, 2010))}
    fitline.fit(table, earliest_year=1920).save(tmp_path / "model.json")
    assert fitline.load(tmp_path / "model.json").predict({"born": ["Jan-45"]}) == pytest.approx([1945], abs=0.01)


def test_a_saved_model_keeps_the_year_first(tmp_path):
    table = {"day": [f"21/01/{day:02}" for day in range(1, 29)], "y": [3 * day for day in range(1, 29)]}
    fitline.fit(table, dates="ymd").save(tmp_path / "model.json")
    assert fitline.load(tmp_path / "model.json").predict({"day": ["21/02/01"]}) == pytest.approx([96])


@sizes
@pytest.mark.parametrize(
    ("one", "other"), [("$1", "¥150"), ("1 €", "(£2.00)"), ("A$1", "$2"), ("5%", "$2"), ("€1", "Ł2")]
)
def test_two_units_are_an_error(one, other, size):
    with pytest.raises(FitlineError, match=r"row 4 holds .* while row 1 holds") as caught:
        column([one, one, "3", other], size=size)
    assert one in str(caught.value) and other in str(caught.value)


def test_currencies_across_files(tmp_path):
    pounds = "a,b\n" + "£1.50,2\n" * 30
    assert together(tmp_path, pounds, pounds.encode("cp1252"))["a"] == [1.5] * 60
    with pytest.raises(FitlineError, match=r"file1 .* in €, while .*file0 .* in £"):
        together(tmp_path, pounds, pounds.replace("£", "€"))


@pytest.mark.parametrize("sign", "£€¥")
@pytest.mark.parametrize("written", ["cp1252", "utf-8"])
@pytest.mark.parametrize(
    "decoded", ["cp1250", "cp1251", "cp1257", "latin1", "iso8859-2", "cp437", "cp850", "mac-roman"]
)
def test_an_amount_does_not_depend_on_the_encoding(sign, written, decoded):
    cells = [f"{sign}12.50", f"-{sign}3", f"1,200.5 {sign}"]
    assert column([cell.encode(written).decode(decoded, "replace") for cell in cells]) == [12.5, -3, 1200.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["1. Single", "2. Married"],
        ["1 Single", "2 Married"],
        ["1楼", "2楼"],
        ["Б1", "Б2"],
        ["≥5.00", "≥7.50"],
        ["10.1.2", "11.0.3"],
    ],
)
def test_labels_with_digits_are_text(cells):
    assert column(cells) == cells


def test_full_width_cells(tmp_path):
    assert read(tmp_path, "１．５,－２,￥１２０\n3,４,¥5\n") == {"x1": [1.5, 3], "x2": [-2, 4], "x3": [120, 5]}
    assert column(["２０２４／０１／３１"]) == [days(2024, 1, 31)]


@sizes
def test_words_are_levels_where_the_source_has_nulls(size):
    cells = ["NA", "na", "NAN", "EU", None, "", "nan"]
    assert column(cells, size=size) == [*cells[:4], None, None, None]
    assert column(cells, size=size, na=("NA",))[:2] == [None, "na"]
    assert column(["NA", "1.5"], size=size) == [None, 1.5]
    assert column(["NA", "1970-01-02"], size=size) == [None, 1]


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("before", [1, 900])
def test_na_among_codes_in_a_file(tmp_path, before):
    rows = [["region", "y"], *[["EU", 1]] * before, ["NA", 2], ["APAC", 3]]
    text = "".join(f"{region},{y}\n" for region, y in rows)
    for contents in (text, xlsx(data=rows)):
        with pytest.raises(FitlineError, match=rf'"region".* row {before + 1} .*--not-na NA.*--na NA'):
            read(tmp_path, contents)
        assert read(tmp_path, contents, not_na=("NA",))["region"][before] == "NA"
        assert read(tmp_path, contents, na=("NA",))["region"][before] is None
    assert read(tmp_path, text + "EU,NA\n")["region"][before] is None
    assert read(tmp_path, text + "Other,4\n")["region"][before] is None
    both = read(tmp_path, text + "EU,NA\n", not_na=("NA",))
    assert (both["region"][before], both["y"][-1]) == ("NA", None)
    assert read(tmp_path, as_parquet({"region": ["EU", "NA"]}))["region"] == ["EU", "NA"]


@pytest.mark.parametrize("levels", [("M", "F"), ("TRUE", "FALSE"), ("male", "female")])
def test_na_among_other_levels_is_missing(tmp_path, levels):
    assert read(tmp_path, "a,y\n{},1\n{},2\nNA,3\n".format(*levels))["a"][2] is None


def test_predict_treats_na_as_the_fit_did(tmp_path):
    frame, path = pd.DataFrame({"region": ["NA", "EU", "US"] * 9, "y": [1, 2, 4] * 9}), tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    with pytest.raises(FitlineError, match="not_na="):
        fitline.fit(path, categorical="region")
    for model, first in [
        (fitline.fit(frame), 1),
        (fitline.fit(path, not_na="NA"), 1),
        (fitline.fit(path, na="NA"), np.nan),
    ]:
        model.save(tmp_path / "model.json")
        for rows in (path, frame):
            assert fitline.load(tmp_path / "model.json").predict(rows)[:2] == pytest.approx([first, 2], nan_ok=True)


def test_na_in_an_identifier_stops_nothing(tmp_path):
    codes = [f"N{letter}" for letter in "ABCDEFGHIJ"]
    pd.DataFrame({"land": codes, "x": range(10), "y": [1, 3] * 5}).to_csv(tmp_path / "rows.csv", index=False)
    assert terms(fitline.fit(tmp_path / "rows.csv")) == ["(intercept)", "x"]


def test_a_leap_day_that_the_chosen_century_lacks_is_named():
    with pytest.raises(FitlineError, match=r'row 2 holds "29/02/00", and that year had no such day'):
        column(["28/02/00", "29/02/00", "13/03/00"], dates="dmy", earliest_year=1900)
