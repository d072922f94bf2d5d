"""A part of a date is read from the clock that the time shows. Its value and its order are those of the instant."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline import FitlineError

FORMULA = "y ~ t + month(t) + weekday(t) + hour(t)"


def made(zone, start="2024-01-01", rows=1300, step="7h"):
    t = pd.Series(pd.date_range(start, periods=rows, freq=step, tz="UTC")).dt.tz_convert(zone)
    noise = np.random.default_rng(0).normal(0, 0.1, rows)
    return pd.DataFrame({"t": t, "y": 5 * (t.dt.hour == 9) + 3 * (t.dt.day_of_week == 5) + t.dt.month % 2 + noise})


def in_zone(frame, zone):
    return frame.assign(t=frame.t.dt.tz_convert(zone))


def as_text(frame):
    return frame.assign(t=frame.t.map(pd.Timestamp.isoformat, na_action="ignore"))


def written(path, write):
    write(path, index=False)
    return path


SOURCES = {
    "pandas": lambda frame, _: frame,
    "polars": lambda frame, _: pytest.importorskip("polars").from_pandas(frame),
    "dask": lambda frame, _: pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3),
    "parquet": lambda frame, folder: written(folder / "t.parquet", frame.to_parquet),
    "csv": lambda frame, folder: written(folder / "t.csv", as_text(frame).to_csv),
    "words": lambda frame, _: frame.assign(t=frame.t.dt.strftime("%d %b %Y %I:%M %p GMT%z")),
    "objects": lambda frame, _: {"t": list(map(dt.datetime.fromisoformat, as_text(frame).t)), "y": frame.y.tolist()},
}


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", "America/St_Johns", "Europe/London"])
@pytest.mark.parametrize("source", SOURCES)
def test_parts_are_those_of_pandas_and_the_line_follows_the_instants(source, zone, tmp_path):
    frame = made(zone)
    t, rows = frame.t.dt, SOURCES[source](frame, tmp_path)
    days = (frame.t - pd.Timestamp("2024-01-01", tz="UTC")) / pd.Timedelta(days=1)
    X = np.column_stack([days, *map(pd.get_dummies, (t.month, t.day_of_week, t.hour))]).astype(float)
    model = fitline.fit(rows, FORMULA, checks=False)
    model.save(tmp_path / "m.json")
    for each in (model, fitline.load(tmp_path / "m.json")):
        np.testing.assert_allclose(np.asarray(each.predict(rows)), X @ np.linalg.lstsq(X, frame.y)[0], atol=1e-8)


@pytest.mark.parametrize(
    ("cell", "hour"),
    [
        ("2024-03-01T00:30:00+09:00", 0),
        ("20240301T0130-0330", 1),
        ("2024-03-01 02+09", 2),
        ("2024-03-01 03:00:00.25Z", 3),
        ("1 Mar 2024 4pm UTC-05", 16),
        ("2024-03-01 05:00", 5),
        ("Mar 13-24", 0),
        ("2024- 03-13", 0),
    ],
)
def test_each_cell_has_its_own_clock(cell, hour):
    hours = np.arange(48) % 24
    model = fitline.fit({"t": pd.date_range("2024", periods=48, freq="h"), "y": hours}, "y ~ hour(t)", checks=False)
    assert model.predict({"t": [cell, "2024-03-01T07:00:00+01:00"]}) == pytest.approx([hour, 7], abs=1e-9)


def test_auto_finds_on_the_clock_what_it_finds_without_a_zone():
    frame = made("Asia/Tokyo")
    naive = frame.assign(t=frame.t.dt.tz_localize(None))
    zoned, plain = (fitline.fit(each, "y", auto=True, checks=False) for each in (frame, naive))
    np.testing.assert_allclose(zoned.predict(frame), plain.predict(naive), atol=1e-6)
    with pytest.raises(FitlineError, match=r"keeps to UTC\+09:00, but row 1 is at UTC,"):
        zoned.predict(in_zone(frame, "UTC"))


def test_groups_by_a_part_are_those_of_pandas():
    frame = made("Asia/Tokyo").assign(x=lambda each: np.cos(each.index))
    fits = fitline.fit_each(frame, "y ~ x", by="weekday(t)")
    for _, day in frame.groupby(frame.t.dt.day_of_week):
        np.testing.assert_allclose(fits.predict(day), np.polyval(np.polyfit(day.x, day.y, 1), day.x))


@pytest.mark.parametrize("given", [lambda frame: frame, as_text], ids=["typed", "text"])
@pytest.mark.parametrize(
    ("fitted", "new"), [("Europe/Berlin", "UTC"), ("UTC", "Europe/Berlin"), ("Asia/Tokyo", "America/Lima")]
)
def test_new_times_on_another_clock_are_refused(given, fitted, new, tmp_path):
    frame = made(fitted, rows=200)
    fitline.fit(given(frame), "y ~ hour(t)", checks=False).save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")
    with pytest.raises(FitlineError, match=r'"hour\(t\)" was fitted on .* UTC.*, but row 1 is at UTC.* Convert'):
        model.predict(given(in_zone(frame, new)))
    assert model.predict(frame.assign(t=frame.t.dt.tz_localize(None))).tolist() == model.predict(frame).tolist()
    line = fitline.fit(given(frame), "y ~ t", checks=False)
    assert line.predict(given(in_zone(frame, new))).tolist() == line.predict(frame).tolist()


@pytest.mark.parametrize(("zone", "given"), [("Europe/London", lambda frame: frame), ("Europe/Berlin", as_text)])
def test_a_model_of_the_winter_reads_summer_time(zone, given):
    winter, summer = made(zone, rows=200), made(zone, "2024-07-01", rows=200)
    model = fitline.fit(given(winter), "y ~ hour(t)", checks=False)
    means = winter.y.groupby(winter.t.dt.hour).mean()
    np.testing.assert_allclose(model.predict(given(summer)), means[summer.t.dt.hour])


def test_an_offset_that_only_a_later_file_has_is_known(tmp_path):
    frames = [made(zone, rows=200) for zone in ("Asia/Tokyo", "America/Lima")]
    paths = [written(tmp_path / f"{place}.csv", as_text(each).to_csv) for place, each in enumerate(frames)]
    hours, y = pd.concat([each.t.dt.hour for each in frames]), pd.concat([each.y for each in frames])
    model = fitline.fit(paths, "y ~ hour(t)", checks=False)
    np.testing.assert_allclose(model.predict(paths), y.groupby(hours.to_numpy()).transform("mean"))


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("given", [lambda frame: frame, as_text], ids=["typed", "text"])
def test_a_missing_time_has_no_hour_and_no_offset(given):
    frame = made("Asia/Tokyo", rows=200)
    frame.loc[::9, "t"] = pd.NaT
    model = fitline.fit(given(frame), "y ~ hour(t)", checks=False)
    np.testing.assert_allclose(model.predict(given(frame)), frame.y.groupby(frame.t.dt.hour).transform("mean"))
    assert np.isnan(model.predict(given(frame)[:1])).all()


def test_windows_follow_the_instants_when_the_clock_goes_back():
    frame = made("Europe/Berlin", "2024-10-26 22:00", rows=30, step="10min").assign(x=lambda each: np.cos(each.index))
    fits = fitline.fit_each(as_text(frame).sample(frac=1, random_state=0), "y ~ x", time="t", window=5).table()
    slopes = frame.y.rolling(5).cov(frame.x) / frame.x.rolling(5).var()
    np.testing.assert_allclose(fits.sort_values("t").x.dropna(), slopes.dropna())
