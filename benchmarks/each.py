"""A fit for each group or window, with standard errors, beside the fastest peer that gives only the coefficients."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import polars_ds

import fitline
from benchmarks import timing

SCRIPT = """
import sys, pandas, statsmodels.api as sm
for key, rows in pandas.read_csv(sys.argv[1]).groupby("g"):
    fit = sm.OLS(rows["y"], sm.add_constant(rows.drop(columns=["g", "y"]))).fit()
    print(key, *fit.params, *fit.bse, sep=",")
"""


def frame_of(rows, features, groups=None):
    X, y = timing.ordinary(rows, features)
    keys = {} if groups is None else {"g": np.random.default_rng(1).integers(0, groups, rows)}
    return pl.DataFrame({**keys, **{f"x{at}": X[:, at].copy() for at in range(features)}, "y": y})


def against_fastest(work, ours, peers, target):
    """Each peer is a call, and a function from its result to the first slopes."""
    our_time, fits = timing.seconds(ours)
    times = {}
    for name, (call, slopes) in peers.items():
        times[name], found = timing.seconds(call)
        timing.agree(f"{work}, {name}", fits.coefficients[-len(slopes(found)) :, 1], slopes(found), 1e-6)
    fastest = min(times, key=times.get)
    timing.row(work, our_time, fastest, times[fastest], target)


def by_group(rows, groups, features, is_sorted):
    frame = frame_of(rows, features, groups)
    frame, names = frame.sort("g") if is_sorted else frame, frame.columns[1:-1]
    each = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("b")
    peers = {"polars-ds": (lambda: frame.group_by("g").agg(each), lambda found: found.sort("g")["b"].list.first())}
    if features == 1:
        database = duckdb.connect().register("rows", frame)
        query = "select g, regr_slope(y, x0) b, regr_intercept(y, x0) a from rows group by g"
        peers["DuckDB"] = (lambda: database.sql(query).pl(), lambda found: found.sort("g")["b"])
    work = f"{groups:,} groups in {rows:,} {'sorted ' if is_sorted else ''}rows × {features}"
    against_fastest(work, lambda: fitline.fit_each(frame, "y", by="g"), peers, 2)


def by_window(rows, window, features):
    frame, tail = frame_of(rows, features), rows - window
    names = frame.columns[:-1]
    rolling = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
    peers = {
        "polars-ds": (
            lambda: frame.select(rolling).to_series(),
            lambda found: found.tail(tail).struct.field("coeffs").list.first(),
        )
    }
    if find_spec("polars_ols"):
        import polars_ols  # noqa: F401  (it adds the namespace)

        ols = pl.col("y").least_squares.rolling_ols(*names, window_size=window, add_intercept=True, mode="coefficients")
        peers["polars-ols"] = (lambda: frame.select(ols).to_series(), lambda found: found.tail(tail).struct.field("x0"))
    work = f"windows of {window:,} over {rows:,} × {features}"
    against_fastest(work, lambda: fitline.fit_each(frame, "y", window=window), peers, 4)


def whole_process():
    with tempfile.TemporaryDirectory() as folder:
        frame_of(8600, 3, 46).write_csv(path := Path(folder, "rows.csv"))
        ours, (table, _) = timing.seconds(lambda: timing.process([*timing.COMMAND, "each", path, "--by", "g"]), 2)
        theirs, (printed, _) = timing.seconds(lambda: timing.process([sys.executable, "-c", SCRIPT, path]), 2)
    found, right = np.loadtxt(table.splitlines()[1:], delimiter=",", usecols=range(2, 10)), printed.splitlines()
    timing.agree("a whole process", found, np.loadtxt(right, delimiter=",")[:, 1:])
    timing.row("46 groups in 8,600 rows, as a whole process", ours, "pandas and statsmodels", theirs, 3)


def main():
    timing.header()
    for groups, features in ((100_000, 1), (100_000, 5), (50, 10)):
        for is_sorted in (False, True):
            by_group(5_000_000, groups, features, is_sorted)
    for window, features in ((250, 1), (250, 5), (20, 5), (50_000, 5)):
        by_window(1_000_000, window, features)
    whole_process()
