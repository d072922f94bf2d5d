"""Whole processes on files. It writes about 2 GB to the temporary folder."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import COMMAND, agree, header, ordinary, process, row, seconds

SKLEARN = """
import sys, pandas as pd
from sklearn.linear_model import LinearRegression
table = pd.read_parquet(sys.argv[1]) if sys.argv[1].endswith("parquet") else pd.read_csv(sys.argv[1])
if "day" in table:
    table["day"] = (pd.to_datetime(table["day"]) - pd.Timestamp(0)).dt.days
    table = pd.get_dummies(table, drop_first=True)
y = table.pop("y")
print(LinearRegression().fit(table, y).coef_[0])
"""
POLARS = """
import sys, polars as pl
from polars_ds.linear_models import LR
table = pl.read_csv(sys.argv[1])
print(LR(has_bias=True).fit_df(table, table.columns[:-1], "y").coeffs()[0])
"""
PREDICT = """
import sys, pandas as pd
from sklearn.linear_model import LinearRegression
table = pd.read_csv(sys.argv[1])
X = table.drop(columns="y")
table.assign(prediction=LinearRegression().fit(X[:999], table.y[:999]).predict(X)).to_csv(sys.argv[2], index=False)
"""
STATSMODELS = """
import sys, pandas as pd, statsmodels.api as sm
table = pd.read_csv(sys.argv[1])
print(sm.OLS(table.iloc[:, -1], sm.add_constant(table.iloc[:, :-1])).fit().summary())
"""


def fit(work, path, peers):
    ours, (printed, memory) = seconds(lambda: process([*COMMAND, "fit", path, "--no-checks", "--json"]), 3)
    for name, (script, target) in peers.items():
        theirs, (slope, their_memory) = seconds(lambda script=script: process([sys.executable, "-c", script, path]), 3)
        agree(work, json.loads(printed)["coefficients"][1]["estimate"], float(slope), 1e-6)
        row(f"{work} ({memory:.0f} MB)", ours, f"{name} ({their_memory:.0f} MB)", theirs, target)
    return ours


def small_file():
    folder = os.environ.get("FITLINE_TEST_DATA")
    path = Path(folder, "real", "BostonHousing.csv") if folder else None
    if path is None:
        print("| BostonHousing.csv: set FITLINE_TEST_DATA to time it | | | | | |")
        return
    commands = ([*COMMAND, "fit", path], [sys.executable, "-c", STATSMODELS, path])
    ours, theirs = (seconds(lambda each=each: subprocess.check_output(each), 6)[0] for each in commands)
    row("BostonHousing.csv, with checks", ours, "pandas + statsmodels", theirs, 3)


def main():
    header()
    small_file()
    X, y = ordinary(3_000_000, 20)
    table = pl.DataFrame(X, schema=[f"c{place}" for place in range(20)]).with_columns(y=y)
    random, usual = np.random.default_rng(0), {"pandas + scikit-learn": (SKLEARN, 1)}
    with tempfile.TemporaryDirectory() as name:
        large, tenth, mixed, parquet, model, out = (
            Path(name, each) for each in ("l.csv", "t.csv", "m.csv", "p.parquet", "m.json", "o.csv")
        )
        table.write_csv(large, float_precision=6)
        table[:300_000].write_csv(tenth, float_precision=6)
        table.write_parquet(parquet)
        days = np.datetime64("2015-01-01") + random.integers(0, 3000, len(y))
        texts = {
            "region": np.sort(random.choice(["north", "east", "south", "west"], len(y))),
            "shop": random.choice([f"shop {each}" for each in range(20)], len(y)),
        }
        table.select(
            "c0", "c1", "c2", "c3", day=days, **{key: pl.Series(each) for key, each in texts.items()}, y="y"
        ).write_csv(mixed, float_precision=6)
        del X, y, table

        peers = {"pandas + scikit-learn": (SKLEARN, 2), "polars + polars-ds": (POLARS, 2)}
        plain = fit(f"CSV, 3,000,000 × 21, {large.stat().st_size / 1e6:.0f} MB on disk", large, peers)
        fit("the same at a tenth of the rows", tenth, usual)
        fit("CSV with categories and dates, 3,000,000 × 8", mixed, usual)
        fit("Parquet, 3,000,000 × 21", parquet, usual)
        checked, (_, memory) = seconds(lambda: process([*COMMAND, "fit", large, "--save", model]))
        commands = ([*COMMAND, "predict", model, tenth, "--output", out], [sys.executable, "-c", PREDICT, tenth, out])
        ours, theirs = (seconds(lambda each=each: process(each))[0] for each in commands)
        row("predict, 300,000 × 21", ours, "pandas + scikit-learn", theirs, 1)
    print(
        f"\nWith the checks, the large CSV takes {checked / plain:.1f} times as long (at most 3), in {memory:.0f} MB."
    )
