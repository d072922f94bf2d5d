"""Frames and Parquet files, whose columns have types of their own."""

import datetime as dt
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet as pq
from pytest import approx

import fitline
from fitline import FitlineError, LinearRegression
from fitline.tables.sources import parquet
from fitline.tables.sources.contents import Loading
from fitline.tables.sources.series import cells

ROWS = 60
needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is float64 here")


def estimates(data, target=None, **options):
    return {each.term: each.estimate for each in fitline.fit(data, target, checks=False, **options).result.coefficients}


@pytest.fixture
def frame(random):
    x = random.normal(size=ROWS)
    return pd.DataFrame({"x": x, "y": 2 * x + random.normal(0, 0.1, ROWS)})


@pytest.fixture
def stored(tmp_path):
    def store(frame, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        if isinstance(frame, pa.Table):
            pq.write_table(frame, path, **options)
        else:
            (frame.to_parquet if isinstance(frame, pd.DataFrame) else frame.write_parquet)(path, **options)
        return path

    return store


INDEXES = {
    "filtered": pd.Index(np.arange(ROWS) ** 2),
    "named": pd.date_range("2020-01-01", periods=ROWS, name="day"),
    "several levels": pd.MultiIndex.from_arrays([np.arange(ROWS) % 5, ["a", "b"] * 30], names=["shop", None]),
    "named like a column": pd.Index(np.arange(ROWS) % 7, name="x"),
}


@pytest.mark.parametrize("index", INDEXES)
def test_a_pandas_index_is_not_data(frame, stored, index):
    slope, intercept = np.polyfit(frame.x, frame.y, 1)
    frame.index = INDEXES[index]
    for data in (stored(frame), pa.Table.from_pandas(frame)):
        assert estimates(data) == approx({"(intercept)": intercept, "x": slope})


TYPED = {
    "integer category": pd.Categorical([10, 2, None, 3] * 15),
    "float category": pd.Categorical([0.5, 1.5] * 30),
    "boolean category": pd.Categorical([True, False, False] * 20),
    "date category": pd.Categorical(list(pd.date_range("2020", periods=3)) * 20),
    "declared order": pd.Categorical(["low", "high", "mid"] * 20, ["none", "mid", "low", "high"]),
    "months": pd.period_range("2020-01", periods=ROWS, freq="M"),
    "fiscal quarters": pd.PeriodIndex([None, *pd.period_range("2001Q1", periods=ROWS - 1, freq="Q-MAR")]),
    "weeks": pd.period_range("2020-01-01", periods=ROWS, freq="W"),
    "intervals": pd.IntervalIndex.from_tuples([(0, 5), (5, 10), None, (10, 20)] * 15, closed="left"),
    "zoned times": pd.date_range("2020", periods=ROWS, freq="7h", tz="Asia/Tokyo"),
    "durations": pd.to_timedelta(np.arange(ROWS) % 11, "h"),
}


@pytest.mark.parametrize("kind", TYPED)
def test_parquet_and_arrow_give_what_the_frame_gives(frame, stored, kind):
    frame.insert(0, "typed", TYPED[kind])
    right = fitline.fit(frame, checks=False)
    for data in (stored(frame, row_group_size=7), pa.Table.from_pandas(frame)):
        assert estimates(data) == approx(estimates(frame))
        assert right.predict(data) == approx(right.predict(frame), nan_ok=True)


def test_periods_without_pandas_name_the_column(frame, stored, monkeypatch):
    path = stored(frame.assign(month=TYPED["months"]))
    monkeypatch.setitem(sys.modules, "pandas.api.types", None)
    with pytest.raises(FitlineError, match=r'"month".*Install pandas'):
        estimates(path, "y")
    assert list(estimates(path, "y", exclude="month")) == ["(intercept)", "x"]


def test_a_declared_order_reaches_every_part(stored, monkeypatch):
    from fitline.options import ReadOptions
    from fitline.tables.sources.paths import open_files

    monkeypatch.setattr(parquet, "PART_CELLS", 1)
    values, order = ["a"] * 2000 + ["b"] * 1000, ["z", "b", "a"]
    declared = pd.Series(pd.Categorical(values, order)), pl.Series(values, dtype=pl.Enum(order))
    for series in declared:
        files = [stored(series.to_frame("g"), row_group_size=size) for size in (500, 3000)]
        parts = [part.payload.load(["g"], Loading())["g"] for part in open_files(files, ReadOptions()).parts()]
        for array in (cells(series), *(part.combine_chunks() for part in parts)):
            assert (array.type.ordered, array.dictionary.to_pylist()) == (True, order)
    assert cells(pd.Series(pd.Categorical([1, 3], [3, 1]))).dictionary.to_pylist() == [3, 1]
    assert not cells(pl.Series(values, dtype=pl.Categorical)).type.ordered
    assert not cells(pa.array(values).dictionary_encode()).type.ordered


def test_a_category_of_periods_has_their_first_days_as_levels(frame):
    frame.insert(0, "month", pd.Categorical(list(TYPED["months"][:2]) * 30))
    assert "month=2020-02-01" in estimates(frame)


def test_int96_dates_outside_the_range_of_nanoseconds(stored):
    days = [dt.datetime(1, 1, 1), *(dt.datetime(2020, 1, day) for day in range(1, 9)), dt.datetime(9999, 12, 31)]
    table = pa.table({"day": days, "y": [each.toordinal() for each in days]})
    assert estimates(stored(table, use_deprecated_int96_timestamps=True))["day"] == approx(1)


@pytest.mark.parametrize("stray", [43836, 43836.5, np.int64(0), True])
@pytest.mark.parametrize("kind", [dt.date, dt.datetime, pd.Timestamp])
@pytest.mark.parametrize("row", [0, 5])
def test_a_number_among_dates_is_named(stray, kind, row):
    days = [kind(2020, 1, day) for day in range(1, 29)]
    days[row] = stray
    for column in (days, pd.Series(days, dtype=object)):
        with pytest.raises(FitlineError, match=f'"day".*row {row + 1}'):
            estimates({"day": column, "y": range(28)})


def test_times_among_plain_dates_keep_their_hours():
    days = [dt.date(1970, 1, 1), dt.datetime(1970, 1, 1, 12), np.nan, dt.date(1970, 1, 3), dt.datetime(1970, 1, 4, 6)]
    assert estimates({"day": days, "y": [0, 0.5, 9, 2, 3.25]}) == approx({"(intercept)": 0, "day": 1}, abs=1e-12)


def test_a_number_among_durations_is_days():
    spans = [dt.timedelta(hours=12), 3, dt.timedelta(days=2), 0]
    assert estimates({"span": spans, "y": [1, 6, 4, 0]})["span"] == approx(2)


@needs_long_double
@pytest.mark.parametrize("first", [None, 5])
@pytest.mark.parametrize("sign", [1, -1])
def test_nullable_integers_keep_their_digits(stored, first, sign):
    times = [first, *(sign * (1_700_000_000_000_000_000 + step) for step in range(40)), None]
    y = [None, *(2.0 * step for step in range(40)), 1.0]
    table = pa.table({"t": times, "y": y})
    masked = np.ma.masked_equal([each or 0 for each in times], 0)
    sources = [table, stored(table), pl.from_arrow(table), {"t": pd.array(times, "Int64"), "y": y}]
    sources += [{"t": pl.Series(times, dtype=pl.Int128), "y": y}, {"t": times, "y": y}, {"t": masked, "y": y}]
    for data in sources:
        assert estimates(data)["t"] == approx(2 * sign)
    assert estimates({"t": table["t"].cast(pa.decimal128(38, 0)), "y": y})["t"] == approx(2 * sign)
    for X in (masked, times, pd.Series(times, dtype="Int64"), pl.Series(times), table["t"]):
        assert estimates(X, np.array(y, float))["x1"] == approx(2 * sign)
    assert estimates({"t": masked.filled(-1), "y": y}, na=-1)["t"] == approx(2 * sign)


@needs_long_double
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table, lambda c: pd.DataFrame(c).convert_dtypes()])
def test_an_estimator_keeps_large_integers_beside_floats(frame, library):
    X = library({"t": 1_700_000_000_000_000_000 + np.arange(ROWS), "x": frame.x.to_numpy()})
    assert LinearRegression().fit(X, 2 * np.arange(ROWS) + frame.x).coef_ == approx([2, 1])


ODD_NUMBERS = {
    "long double": lambda x: pd.DataFrame({"x": x.astype(np.longdouble)}),
    "Int128": lambda x: pl.DataFrame({"x": pl.Series(x).cast(pl.Int128)}),
    "Int128 beside floats": lambda x: pl.DataFrame({"x": pl.Series(x).cast(pl.Int128), "z": np.sin(x)}),
    "sparse": lambda x: pd.DataFrame({"x": pd.arrays.SparseArray(x, fill_value=0)}),
    "sparse about another value": lambda x: pd.DataFrame({"x": pd.arrays.SparseArray(x, fill_value=3)}),
}


@pytest.mark.parametrize("kind", ODD_NUMBERS)
def test_numbers_of_odd_types(kind):
    x = np.arange(ROWS) % 7
    X = ODD_NUMBERS[kind](x)
    assert fitline.fit(X, 2.0 * x + 1).predict(X) == approx(2 * x + 1)
    assert estimates(X, 2.0 * x, categorical="x", features="x")["x=3"] == approx(6)
    assert LinearRegression().fit(X, 2.0 * x).predict(X) == approx(2 * x, abs=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": "auto"},
        {"penalty": "lasso"},
        {"loss": "huber"},
        {"log_target": True},
        {"solver": "gd"},
        {"select": True, "split": "80:20"},
        {"robust_errors": True, "missing": "impute"},
    ],
)
def test_long_doubles_give_the_whole_result_of_doubles(frame, options, tmp_path):
    X, y, weights = np.column_stack([frame.x, np.sin(frame.x)]), frame.y.to_numpy() + 20, 1 + np.arange(ROWS) % 3.0
    right = fitline.fit(X, y, weights=weights, **options).result
    model = fitline.fit(
        X.astype(np.longdouble), y.astype(np.longdouble), weights=weights.astype(np.longdouble), **options
    )
    model.save(tmp_path / "m.json")
    if not options:
        model.report(tmp_path / "report.html")
    assert model.result.metrics["train"].rmse == approx(right.metrics["train"].rmse)
    assert [each.status for each in model.result.checks] == [each.status for each in right.checks]


def test_int128_past_64_bits():
    wide = pl.Series([step * 2**70 for step in range(9)], dtype=pl.Int128)
    assert estimates({"x": wide, "y": range(9)})["x"] == approx(2.0**-70, rel=1e-9, abs=0)
    assert LinearRegression().fit(np.arange(9)[:, None], wide).coef_ == approx([2.0**70])


@pytest.mark.parametrize("rows", [ROWS, 30_000])
@pytest.mark.parametrize("beside", [False, True])
def test_sparse_dummies(rows, beside):
    level = np.arange(rows) % 20
    X = pd.get_dummies(level, "g", sparse=True, drop_first=True)
    X = X.assign(x=np.sin(np.arange(rows))) if beside else X
    assert LinearRegression().fit(X, level).coef_[:19] == approx(range(1, 20))
    assert estimates(X, level)["g_7=True"] == approx(7)


def test_a_dictionary_of_string_views(frame):
    chunks = [pa.DictionaryArray.from_arrays([0, 1] * 15, pa.array(list(ab), pa.string_view())) for ab in ("ab", "ca")]
    table = pa.table({"g": pa.chunked_array(chunks), **frame})
    assert estimates(table) == approx(estimates({"g": list("ab" * 15 + "ca" * 15), **frame}))


def test_numpy_integers_as_names(random):
    frame = pd.DataFrame(random.uniform(1, 2, (ROWS, 5)), columns=np.arange(10, 15))
    a, b, _, w, y = frame.columns.to_numpy()
    right = estimates(frame, "14", weights="13", features="10,11")
    assert estimates(frame, y, weights=w, features=[a, b]) == right
    assert estimates(frame, y, weights=w, exclude=np.int8(12)) == right
    assert estimates(frame, y, weights=w, features=frame.columns[:2]) == right


DAYS = pd.date_range("2024-01-01", periods=30)
DATED = {
    "index": DAYS,
    "zoned index": DAYS.tz_localize("UTC"),
    "periods": DAYS.to_period("D"),
    "series": pd.Series(DAYS),
    "polars": pl.Series(DAYS),
    "array": DAYS.to_numpy(),
    "array of days": DAYS.to_numpy().astype("M8[D]"),
    "matrix": DAYS.to_numpy()[:, None],
    "list": list(DAYS.date),
    "durations": DAYS - DAYS[0],
}


@pytest.mark.parametrize("kind", DATED)
def test_dates_alone_as_x(kind):
    model = fitline.fit(DATED[kind], 3.0 * np.arange(30))
    assert model.result.coefficients[1].estimate == approx(3)
    assert model.predict(DATED[kind][5:7]) == approx([15, 18])


def test_a_model_of_one_named_date_predicts_from_a_bare_index():
    assert fitline.fit(DAYS.rename("day"), np.arange(30.0)).predict(DAYS[3:5]) == approx([3, 4])


def test_repeated_names(random):
    X = random.normal(size=(ROWS, 2))
    nulls = pa.table([pa.array([None] * ROWS, pa.bool_()), X[:, 1]], names=["a", "a"])
    with pytest.raises(FitlineError, match='"a"'):
        LinearRegression().fit(nulls, X[:, 0])
    for data in (pd.DataFrame(X, columns=["a", "a"]), pa.table(list(X.T), names=["a", "a"])):
        with pytest.raises(FitlineError, match='Two columns are named "a"'):
            fitline.fit(data, X @ [1, 2])
        assert LinearRegression().fit(data, X @ [1, 2]).coef_ == approx([1, 2])
