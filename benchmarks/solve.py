"""The main job: least squares, polynomials and gradient descent on float64 arrays."""

import sys
import tempfile
import tracemalloc

import numpy as np
from polars_ds.linear_models import LR
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fitline
from benchmarks.timing import agree, estimates, header, ordinary, process, race, row, seconds, shown

# Rows, columns, then the targets beside the fastest peer and beside LinearRegression.
SHAPES = [(5_000_000, 3, 2, 15), (1_000_000, 20, 2, 15), (500_000, 100, 2, 15), (50_000, 1000, 1, 3)]
NEARBY = [(3_100_000, 5, 2, 15), (730_000, 33, 2, 15), (310_000, 141, 2, 15)]


def peers(X, y):
    return {
        "LinearRegression": lambda: LinearRegression().fit(X, y).coef_,
        "Ridge(alpha=0)": lambda: Ridge(alpha=0).fit(X, y).coef_,
        "polars-ds": lambda: LR(has_bias=True).fit(X, y[:, None]).coeffs(),
        "lstsq": lambda: np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0][:-1],
    }


def least_squares(rows, columns, over_fastest, over_usual):
    X, y = ordinary(rows, columns)
    work, times = f"{rows:,} × {columns:,}", {}
    ours, found = seconds(lambda: fitline.LinearRegression().fit(X, y).coef_)
    whole, model = seconds(lambda: fitline.fit(X, y, checks=False))
    agree(work, estimates(model)[1:], found)
    for name, call in peers(X, y).items():
        times[name], expected = seconds(call)
        agree(f"{work}, {name}", found, expected, 1e-6)
    fastest = min(times, key=times.get)
    row(work, ours, fastest, times[fastest], over_fastest)
    row(work, ours, "LinearRegression", times["LinearRegression"], over_usual)
    row(f"{work}, `fit(checks=False)`", whole, "LinearRegression", times["LinearRegression"], over_usual)
    tracemalloc.start()
    fitline.LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{work}: {peak / 1e6:.1f} MB"


def numpy_loop(X, y, rate, epochs):
    Z, weights, bias = (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(X.shape[1]), 0.0
    for _ in range(epochs):
        errors = Z @ weights + bias - y
        weights, bias = weights - rate * (errors @ Z) / len(y), bias - rate * errors.mean()
    return weights / X.std(axis=0)


def badly_conditioned():
    # Each row stands twice with opposite errors, so the exact answer is known.
    random, right = np.random.default_rng(0), np.arange(1.0, 21)
    half = random.integers(0, 2**30, (500_000, 1)) + random.integers(0, 8, (500_000, 20))
    X, errors = np.vstack([half, half]).astype(float), random.integers(0, 100, 500_000)
    y = 5 + X @ right + np.concatenate([errors, -errors])
    (ours, found), (theirs, expected) = (
        seconds(lambda: fitline.LinearRegression().fit(X, y).coef_),
        seconds(peers(X, y)["lstsq"]),
    )
    digits = [-np.log10(max(np.abs(each / right - 1).max(), 1e-16)) for each in (found, expected)]
    row(f"badly conditioned 1,000,000 × 20: {digits[0]:.1f} digits", ours, f"lstsq: {digits[1]:.1f} digits", theirs)
    X, y = ordinary(1_000_000, 20)
    usual = seconds(lambda: fitline.LinearRegression().fit(X, y))[0]
    return f"A fit redone in extended precision takes {ours / usual:.1f} times an ordinary one (at most 10)."


def first_call():
    code = (
        "import os, sys, time; os.environ['NUMBA_CACHE_DIR'] = sys.argv[1]; import numpy as np;"
        "X = np.random.rand(1_000_000, 20); start = time.perf_counter();"
        "import fitline; fitline.LinearRegression().fit(X[:, 1:], X[:, 0]); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        cold, later = (shown(float(process([sys.executable, "-c", code, cache])[0])) for _ in range(2))
    return f"The first large fit of a process, imports included, takes {later}; the first ever, which compiles, {cold}."


def main():
    header()
    memory = [least_squares(*shape) for shape in SHAPES + NEARBY]
    X, y = ordinary(500_000, 6)
    pipeline = make_pipeline(PolynomialFeatures(3), StandardScaler(), LinearRegression(tol=1e-12))
    race(
        "degree 3 on 500,000 × 6",
        lambda: fitline.PolynomialRegression(3).fit(X, y).predict(X[:9]),
        "scikit-learn's pipeline",
        lambda: pipeline.fit(X, y).predict(X[:9]),
        12,
    )
    X, y = ordinary(200_000, 20)
    descent = fitline.GradientDescentRegressor(learning_rate=0.01, epochs=500)
    race(
        "500 epochs on 200,000 × 20",
        lambda: descent.fit(X, y).coef_,
        "a NumPy loop",
        lambda: numpy_loop(X, y, 0.01, 500),
        100,
    )
    X, y = ordinary(1_000_000, 8)
    X = StandardScaler().fit_transform(X)
    for epochs in (1, 5):
        stochastic = fitline.GradientDescentRegressor(epochs=epochs, batch_size=1)
        peer = SGDRegressor(penalty=None, max_iter=epochs, tol=None, random_state=0)
        work = f"stochastic descent on 1,000,000 × 8, {epochs} epoch{'s' * (epochs > 1)}"
        ours, theirs = (lambda each=each: each.fit(X, y).coef_ for each in (stochastic, peer))
        race(work, ours, "SGDRegressor", theirs, 2, tolerance=0.05)
    extended = badly_conditioned()
    print(
        "",
        extended,
        f"Extra memory (under 100 MB on the first three): {'; '.join(memory[:4])}.",
        first_call(),
        sep="\n",
    )
