"""Many fits: their sources and keys, saving, the table, the plot, the command, and what is refused."""

import io
import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, run

import fitline
from fitline import FitlineError


@pytest.fixture
def sales(random):
    rows = 240
    frame = pd.DataFrame({"store": random.choice(["b", "=a", "c, d"], rows), "week": random.integers(0, 2, rows) * 10})
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(rows), "D")
    frame["price"] = random.uniform(1, 5, rows)
    return frame.assign(sold=frame["week"] * frame["price"] + random.normal(size=rows))


def slopes_by(frame, keys):
    return [np.polyfit(rows["price"], rows["sold"], 1)[::-1] for _, rows in frame.groupby(keys)]


@pytest.mark.parametrize("source", ["pandas", "polars", "dict", "csv", "parquet", "dask"])
def test_every_source_gives_the_groups_in_order(sales, small_parts, tmp_path, source):
    data = {"pandas": sales, "polars": pl.from_pandas(sales), "dict": sales.to_dict("list")}.get(source)
    if source in ("csv", "parquet"):
        getattr(sales, f"to_{source}")(data := tmp_path / f"sales.{source}", index=False)
    elif source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(sales, npartitions=3)
    fits = fitline.fit_each(data, "sold", features="price", by=["store", "week"])
    assert list(zip(*fits.keys.values(), strict=True)) == list(sales.groupby(["store", "week"]).groups)
    assert_allclose(fits.coefficients, slopes_by(sales, ["store", "week"]), rtol=1e-10)
    windows = fitline.fit_each(data, "sold", features="price", by="store", window="expanding", time="day")
    lasts = sales.groupby("store")["day"].idxmax()
    assert_allclose(windows.coefficients[lasts], slopes_by(sales, "store"), rtol=1e-10)


def test_arrays_take_their_keys_beside_them(sales):
    X, y, keys = sales[["price"]].to_numpy(), sales["sold"].to_numpy(), sales["store"].tolist()
    fits = fitline.fit_each(X, y, by=keys)
    assert_allclose(fits.coefficients, slopes_by(sales, "store"), rtol=1e-10)
    assert_allclose(fits.predict(X, by=keys), fitline.fit_each(sales, "sold ~ price", by="store").predict(sales))
    named = fitline.fit_each(np.column_stack([X, sales["week"]]), y, by="x2")
    assert_allclose(named.coefficients, slopes_by(sales, "week"), rtol=1e-10)


@pytest.mark.parametrize(
    "keys",
    [
        [2**62 + 1, 2**62, -(2**63)],
        np.array([2**64 - 1, 2**64 - 2, 3], np.uint64),
        [0.5, -0.0, 1e300],
        np.array(["2024-01-01", "1969-12-31", "2024-01-02"], "datetime64[D]"),
        np.array(["2024-01-01T10:00:01", "2024-01-01T10:00:02", "2024-01-01"], "datetime64[s]"),
    ],
    ids=["long", "unsigned", "fractions", "days", "times"],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_keys_are_told_apart_exactly(keys, in_file, small_parts, tmp_path, random):
    """The last key comes first, so that the long ones are met only in later parts."""
    frame = pd.DataFrame({"k": np.repeat(keys[::-1], 60), "x": random.normal(size=180)})
    frame["y"] = frame["x"] * np.repeat([3, 2, 1], 60)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    fits = fitline.fit_each(path if in_file else frame, by="k")
    assert_allclose(fits.coefficients[:, 1], 1 + np.argsort(keys))
    fits.save(tmp_path / "fits.json")
    assert_allclose(fitline.load(tmp_path / "fits.json").predict(path), frame["y"], atol=1e-12)


@pytest.mark.parametrize(
    "keys",
    [
        [True, False],
        ["00501", "501"],
        ["2024-01-01", "2024-01-02"],
        pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
    ],
    ids=["booleans", "zeros", "strings", "zoned"],
)
def test_the_table_joins_back_to_its_frame(keys, random):
    frame = pd.DataFrame({"k": pd.Series(keys).repeat(5), "x": random.normal(size=10), "y": random.normal(size=10)})
    assert list(frame.merge(fitline.fit_each(frame, by="k").table(), on="k")["rows"]) == [5] * 10


def test_zeros_in_a_file_are_part_of_a_key(tmp_path):
    (tmp_path / "rows.csv").write_text("k,x,y\n" + "00501,1,2\n501,2,1\n00501,2,5\n501,3,7\n")
    assert list(fitline.fit_each(tmp_path / "rows.csv", by="k").keys["k"]) == ["00501", "501"]


def test_long_identifiers_in_a_file_are_different_clusters(small_parts, tmp_path, random):
    ids = np.repeat(np.append(np.arange(20), 10**18 + np.arange(40)), 4)
    frame = pd.DataFrame({"id": ids, "x": random.normal(size=240), "y": random.normal(size=240)})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert fitline.fit(tmp_path / "rows.csv", group="id", checks=False).result.dependence.clusters == (60,)


def test_labels_that_are_typed_alike_make_one_group(sales, tmp_path):
    typed = sales.assign(store=np.where(sales["week"] > 0, "North", "South"))
    typed.loc[:9, "store"] = typed.loc[:9, "store"].str.upper()
    fits = fitline.fit_each(typed, "sold ~ price", by="store")
    assert list(fits.keys["store"]) == ["North", "South"]
    fits.save(tmp_path / "fits.json")
    assert 'as "North"' in " ".join(str(fitline.load(tmp_path / "fits.json")).split())


@pytest.mark.parametrize("offsets", [["+09:00"], ["-03:30"], ["Z"], ["+01:00", "+02:00"]])
def test_times_that_were_written_with_offsets_come_back_with_one(offsets, tmp_path, random):
    times = [f"2024-03-{day + 1:02}T08:30:00{offsets[day % len(offsets)]}" for day in range(8)]
    pd.DataFrame({"t": times, "x": random.normal(size=8), "y": random.normal(size=8)}).to_csv(
        tmp_path / "rows.csv", index=False
    )
    fits = fitline.fit_each(tmp_path / "rows.csv", "y ~ x", window=8, time="t")
    written = pd.read_csv(io.StringIO(fits.table("csv")))["t"]
    assert list(map(pd.Timestamp, written)) == list(map(pd.Timestamp, times))
    last = pd.Timestamp(times[-1])
    assert (last if len(offsets) == 1 else last.tz_convert("UTC")).isoformat() in str(fits)


def test_the_extremes_say_when_they_pass_over_a_fit():
    rows = {"k": list("aaabbbcc"), "x": [0, 1, 2, 0, 1, 2, 0, 1], "y": [0, 1, 3, 0, 2, 5, 0, 99]}
    assert "Extremes, among the fits that have standard errors" in str(fitline.fit_each(rows, by="k"))
    assert "Extremes\n" in str(fitline.fit_each(rows | {"y": [0, 1, 3, 0, 2, 5, 0, 2]}, by="k"))


def test_a_key_may_be_a_term(sales):
    fits = fitline.fit_each(sales, "sold ~ price", by="month(day)")
    assert_allclose(fits.coefficients, slopes_by(sales, sales["day"].dt.month), rtol=1e-10)
    assert_allclose(fits.predict(sales[:1]), fits.coefficients[sales["day"][0].month - 1] @ [1, sales["price"][0]])


def test_saved_fits_open_whole(sales, tmp_path):
    sales.loc[sales["store"] == "b", "week"] = 10
    fits = fitline.fit_each(sales, "log(price) ~ sold + C(week) + spline(day, 3)", by="store")
    fits.save(tmp_path / "fits.json")
    loaded = fitline.load(tmp_path / "fits.json")
    assert (str(loaded), loaded.table("csv")) == (str(fits), fits.table("csv"))
    assert_array_equal(loaded.predict(sales), fits.predict(sales))
    assert "holds a fit for each group" in run("evaluate", tmp_path / "fits.json", "sales.csv").err


def test_the_first_format_of_saved_fits_opens():
    houses = pd.read_csv(ROOT / "examples" / "houses.csv")
    right = houses.groupby("district").apply(lambda rows: np.polyfit(rows["area"], rows["price"], 1) @ [100, 1])
    loaded = fitline.load(ROOT / "tests" / "fixtures" / "groups-format-1.json")
    assert_allclose(loaded.predict({"district": right.index, "area": 100}), right, rtol=1e-10)


def test_the_command_writes_the_table_and_applies_the_fits(sales, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fitline.render.tabular.many._CELLS", 500)
    sales.to_csv("sales.csv", index=False)
    given = ["each", "sales.csv", "--features", "price", "--by", "store"]
    windows = ["--window", "30d", "--time", "day"]
    right = fitline.fit_each(sales, features="price", by="store", window="30d", time="day").table()
    piped = run(*given, *windows)
    assert "the window is not yet full" in piped.err
    assert "'=a" in piped.out
    assert "Extremes" in run(*given, *windows, "--output", "fits.parquet", "--plot", "fits.svg").out
    for written in (pd.read_csv(io.StringIO(piped.out)), pd.read_parquet("fits.parquet")):
        assert list(written) == list(right)
        assert_allclose(written.iloc[:, 2:-1], right.iloc[:, 2:-1], rtol=1e-12, atol=1e-14)

    run(*given, "--save", "fits.json")
    pd.DataFrame({"price": [2, 2], "store": ["b", "new"]}).to_csv("new.csv", index=False)
    ran = run("predict", "fits.json", "new.csv")
    assert_allclose(pd.read_csv(io.StringIO(ran.out))["prediction"], [slopes_by(sales, "store")[1] @ [1, 2], np.nan])
    assert '(row 2): no group was fitted for that "store" ("new")' in ran.err
    assert "a fit for each of 3 groups" in run("show", "fits.json").out


def test_a_failed_write_leaves_the_old_file(sales, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    sales.to_csv(tmp_path / "sales.csv", index=False)
    fits, old = fitline.fit_each(tmp_path / "sales.csv", by="store"), tmp_path / "fits.csv"
    old.write_text("old")
    with pytest.raises(FitlineError, match="it is an input"):
        fits.write(tmp_path / "sales.csv")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FitlineError, match="No space"):
        fits.write(old)
    assert (old.read_text(), sorted(os.listdir(tmp_path))) == ("old", ["fits.csv", "sales.csv"])


@pytest.mark.parametrize("options", [{"by": "store"}, {"by": "key"}, {"window": 20}, {"window": 20, "by": "store"}])
def test_the_plot_draws_the_slopes(sales, options):
    fits = fitline.fit_each(sales.assign(key=np.arange(240) % 40), "sold ~ price", **options)
    drawn = [line.get_xydata().ravel() for line in fits.plot().axes[0].lines if line.get_gid() != "guide"]
    slopes = fits.coefficients[:, 1]
    assert np.isin(slopes[~np.isnan(slopes)], np.concatenate(drawn)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say which rows each fit takes"),
        ({"window": 1}, "too short for 2 coefficients"),
        ({"window": 0}, "must be a number of rows"),
        ({"window": "3m"}, "must be a number of rows"),
        ({"window": np.timedelta64(6, "M")}, "must be a number of rows"),
        ({"window": 9, "time": "long"}, "too long to put in order"),
        ({"window": "30d"}, "needs a column of dates"),
        ({"window": "30d", "time": "week"}, 'needs dates, but "week" holds none'),
        ({"window": 9, "add": "spline(price)"}, "would know of later ones"),
        ({"window": 9, "time": "gappy"}, 'needs a value of "gappy" in every row, but it is missing in row 4'),
        ({"by": "gappy"}, 'needs a value of "gappy" in every row, but it is missing in row 4'),
        ({"by": ["store", "gappy"], "window": 9}, "missing in row 4"),
        ({"by": "shop"}, 'no column "shop"'),
        ({"by": "sold"}, "named in both"),
        ({"by": "store", "time": "day"}, "orders the rows of a window"),
        ({"by": "store", "penalty": "ridge"}, "penalty= has no meaning for many fits"),
        ({"by": "store", "missing": "impute"}, "other groups' rows"),
        ({"by": "day"}, "at least 240 groups of 1 term"),
    ],
)
def test_bad_input_is_named(sales, options, message, monkeypatch):
    monkeypatch.setattr("fitline.support.limits.HELD_CELLS", 2000)
    sales["long"] = 1.7e18 + 10.0 * sales.index
    sales["gappy"] = sales["week"].where(sales.index != 3)
    with pytest.raises(FitlineError, match=message):
        fitline.fit_each(sales, "sold", features="price", **options)
