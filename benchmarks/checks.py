"""A fit with all nine checks, and the report."""

import tempfile
import tracemalloc
from pathlib import Path

import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import jarque_bera

import fitline
from benchmarks.timing import estimates, header, ordinary, race, seconds, shown


def statsmodels_checks(X, y):
    design = sm.add_constant(X)
    found = sm.OLS(y, design).fit()
    _ = found.get_influence().cooks_distance, het_breuschpagan(found.resid, design), linear_reset(found)
    _ = jarque_bera(found.resid), [variance_inflation_factor(design, place) for place in range(1, design.shape[1])]
    return found.params


def time_and_memory(call):
    duration = seconds(call)[0]
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return duration, peak / 1e6


def cost_of_checks(rows, columns):
    X, y = ordinary(rows, columns)
    duration, peak = time_and_memory(lambda: fitline.fit(X, y))
    bare_duration, bare_peak = time_and_memory(lambda: fitline.fit(X, y, checks=False))
    print(
        f"On {rows:,} × {columns:,} a fit with the checks takes {shown(duration)} and {peak:.0f} MB: "
        f"{duration / bare_duration:.1f} times the time of one without, and {peak / bare_peak:.1f} times its extra "
        "memory (at most 2 each)."
    )


def main():
    header()
    X, healthy = ordinary(200_000, 20)
    faulty = healthy + 0.2 * X[:, 0] * X[:, 1] + 30 * (X[:, 2] > X[:, 2].max() - 0.5)
    for work, y in (("200,000 × 20, healthy", healthy), ("200,000 × 20, with faults whose fixes are tried", faulty)):
        race(work, lambda y=y: estimates(fitline.fit(X, y)), "statsmodels", lambda y=y: statsmodels_checks(X, y), 30)
    model = fitline.fit(*ordinary(1_000_000, 20))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        duration = seconds(lambda: model.report(path))[0]
        size = path.stat().st_size / 1e6
    print(f"\nThe report for 1,000,000 × 20 takes {shown(duration)} (under 3 s), in {size:.1f} MB (under 2).")
    cost_of_checks(10_000, 2_000)
