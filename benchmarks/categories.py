"""Large categories, listed and absorbed, beside pyfixest and R's fixest (skipped where `Rscript` is absent)."""

import shutil
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

import fitline
from benchmarks.timing import agree, header, row, seconds, shown

ROWS, NUMBERS = 2_000_000, [f"x{number}" for number in range(10)]
FIXEST = """
arguments <- commandArgs(TRUE); names <- strsplit(arguments[2], ",")[[1]]
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
frame <- setNames(as.data.frame(matrix(values, ncol = length(names))), names)
for (name in setdiff(names, c("y", grep("^x", names, value = TRUE)))) frame[[name]] <- as.integer(frame[[name]])
fixest::setFixest_nthreads(parallel::detectCores()); fixest::setFixest_notes(FALSE); times <- c()
while (length(times) < 3 && sum(times) < 20)
    times <- c(times, system.time(model <- fixest::feols(as.formula(arguments[3]), frame, vcov = "iid"))[[3]])
cat(sprintf("%.17g", c(min(times), coef(model))))
"""


def table(codes, seed=0):
    """Each number, and the target, holds an effect of each category."""
    random, rows = np.random.default_rng(seed), len(next(iter(codes.values())))
    effects = sum(random.normal(size=each.max() + 1)[each] for each in codes.values())
    numbers = {name: random.normal(size=rows) + 0.5 * effects for name in NUMBERS}
    y = sum(random.normal() * each for each in numbers.values()) + effects + random.normal(size=rows)
    return pd.DataFrame({**numbers, **codes, "y": y})


def at_random(rows=ROWS, **levels):
    random = np.random.default_rng(1)
    return {name: random.integers(0, count, rows) for name, count in levels.items()}


def workers(moving, years=10, firms=8700):
    """Each year so many move: all to any firm, or a few to a nearby one."""
    random, count = np.random.default_rng(2), ROWS // years
    steps = random.integers(-5, 6, (count, years)) * (random.random((count, years)) < moving)
    firm = random.integers(0, firms, (count, years if moving == 1 else 1)) + steps.cumsum(axis=1)
    worker, year = np.divmod(np.arange(ROWS), years)
    return {"worker": worker, "firm": firm.ravel().clip(0, firms - 1), "year": year}


SHAPES = {
    "one of 500 levels, listed": (lambda: at_random(a=500), 5),
    "one of 100,000": (lambda: at_random(a=100_000), 5),
    "100,000 and 1,000": (lambda: at_random(a=100_000, b=1000), 2),
    "200,000 workers, 8,700 firms, 10 years": (lambda: workers(1), 2),
    "the same, where 5% move each year": (lambda: workers(0.05), 5),
}


def formula(categories, listed=False):
    absorbed = " + ".join(categories)
    return f"y ~ {' + '.join(NUMBERS)} " + (f"+ C({absorbed})" if listed else f"| {absorbed}")


def slopes(frame, text, checks=False):
    return [each.estimate for each in fitline.fit(frame, text, checks=checks).result.coefficients[1:11]]


def peers(frame, text):
    """Each one's name, time and slopes."""
    import pyfixest

    settings = {"within": pyfixest.LsmrDemeaner(), "default": pyfixest.MapDemeaner()}
    for name, demeaner in settings.items():
        options = {"demeaner": demeaner, "lean": True, "copy_data": False, "store_data": False, "fixef_rm": "none"}
        try:
            yield f"pyfixest, {name}", *seconds(lambda: pyfixest.feols(text, frame, "iid", **options).coef().to_numpy())  # noqa: B023
        except ValueError:  # it did not converge
            continue
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            frame.to_numpy(float).T.tofile(path := Path(folder) / "frame")
            printed = subprocess.check_output(["Rscript", "-e", FIXEST, path, ",".join(frame), text], text=True)
        time, *found = map(float, printed.split())
        yield "fixest", time, found


def main():
    header()
    with_checks = []
    for work, (make, target) in SHAPES.items():
        frame = table(codes := make())
        text = formula(codes, "listed" in work)
        ours, found = seconds(lambda: slopes(frame, text), budget=2)  # noqa: B023
        right = [each for each in peers(frame, formula(codes)) if np.abs(np.subtract(each[2], found)).max() < 1e-8]
        peer, theirs, expected = min(right, key=lambda each: each[1])
        agree(work, found, expected)
        row(work, ours, peer, theirs, target)
        checked = seconds(lambda: slopes(frame, text, checks=True), budget=2)[0]  # noqa: B023
        with_checks.append(f"{shown(checked)} ({checked / ours:.1f} times)")
    print(f"\nWith the checks, in that order (target: at most 3 times): {', '.join(with_checks)}.")

    frame = table(at_random(50_000, a=1000, b=1000))
    tracemalloc.start()
    fitline.fit(frame, categorical="a,b")
    print(
        f"50,000 rows with two listed categories of 1,000 levels: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB."
    )
