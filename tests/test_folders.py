"""Folders that hold one table in many files."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from support import run
from test_typed_sources import estimates

import fitline
from fitline import FitlineError


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame(random):
    frame = pd.DataFrame(
        {
            "x": random.normal(size=96),
            "region": ["a/b", "NA", "São Paulo = 5%", None] * 24,
            "year": np.repeat([9, 10, 2024], 32),
        }
    )
    return frame.assign(y=frame.x + 5 * (frame.region == "NA") + frame.year / 100 + random.normal(0, 0.1, 96))


@pytest.fixture
def folder(frame):
    frame.to_parquet("sales", partition_cols=["year", "region"])
    for litter in ("_SUCCESS", "._SUCCESS.crc", "_metadata", "year=9/.part.crc", "year=9_$folder$", "_temporary/0"):
        Path("sales", litter).parent.mkdir(exist_ok=True)
        Path("sales", litter).write_text("no table")
    return "sales"


def test_a_folder_and_its_files_give_what_the_frame_gives(frame, folder):
    pl.from_pandas(frame).write_parquet("polars", partition_by=["year", "region"])
    files = sorted(Path(folder).rglob("*.parquet"))
    subfolders = [*Path(folder).glob("year=*/"), "sales/_SUCCESS"]
    for data in (folder, Path("polars"), files, subfolders):
        assert estimates(data) == approx(estimates(frame))
    assert fitline.fit(folder, checks=False).result.source == "sales (12 files)"


KEYS = {
    "category of integers": pd.Categorical([1, 20, 3] * 32),
    "three decimals": [1.234, 2.125, 7.375] * 32,
    "boolean": [True, False] * 48,
    "date": list(pd.date_range("2024-01-01", periods=3).date) * 32,
    "time": list(pd.date_range("2024-01-01", periods=3, freq="5h")) * 32,
    "words and numbers": ["1", "b", "c"] * 32,
}


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_keeps_its_type(frame, kind):
    frame = frame[["x", "y"]].assign(key=KEYS[kind])
    frame.to_parquet("table", partition_cols=["key"])
    assert estimates("table", "y") == approx(estimates(frame, "y"))


def test_a_key_that_was_the_last_column_is_the_default_target(frame):
    frame[["x", "y", "year"]].to_parquet("table", partition_cols=["year"])
    assert fitline.fit("table", checks=False).result.target == "year"


def test_text_files_under_keys(frame):
    for year, rows in frame.groupby("year"):
        Path(f"text/year={year}").mkdir(parents=True)
        rows[["x", "y"]].to_csv(f"text/year={year}/part.csv", index=False)
    assert estimates("text") == approx(estimates(frame, exclude="region"))


def test_predictions_carry_the_keys(frame, folder):
    assert run("fit", folder, "--save", "m.json").code == 0
    model, one = fitline.load("m.json"), next(Path(folder, "year=10", "region=NA").iterdir())
    written = pd.read_csv(io.StringIO(run("predict", "m.json", folder).out), keep_default_na=False, na_values=[""])
    assert list(written) == [*frame, "prediction"]
    assert written.year.is_monotonic_increasing
    assert written.sort_values("x").prediction.to_numpy() == approx(model.predict(frame.sort_values("x")), nan_ok=True)
    assert model.predict(one) == approx(model.predict(frame.query("year == 10 and region == 'NA'")))


def test_a_key_above_everything_is_no_column(frame):
    Path("run=3").mkdir()
    frame[["x", "y"]].to_parquet("run=3/data.parquet")
    for data in ("run=3/data.parquet", "run=3"):
        assert list(estimates(data, intercept=False)) == ["x"]


def test_a_file_without_the_keys_of_the_others_is_refused(folder):
    file = next(Path(folder).rglob("*.parquet"))
    with pytest.raises(FitlineError, match='"region" and "year"'):
        fitline.fit([file, shutil.copy(file, "loose.parquet")])


@pytest.mark.parametrize(
    ("stray", "message"), [("notes.txt", "not Parquet"), ("old/a.parquet", "key=value"), ("_delta_log/0.json", "Delta")]
)
def test_a_folder_that_holds_something_else_is_refused(folder, stray, message):
    Path(folder, stray).parent.mkdir(exist_ok=True)
    Path(folder, stray).write_text("x,y\n1,2\n")
    with pytest.raises(FitlineError, match=message):
        fitline.fit(folder)


def test_nothing_is_written_into_an_input_folder(folder):
    file = next(Path(folder).rglob("*.parquet"))
    before, model = file.read_bytes(), fitline.fit(folder, checks=False)
    file.symlink_to(file.rename("elsewhere").resolve())
    for path in (file, "elsewhere", "sales/model.json"):
        assert run("fit", folder, "--save", path).refused("input")
        with pytest.raises(FitlineError, match="input"):
            model.save(path)
    assert file.read_bytes() == before
