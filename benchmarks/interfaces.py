"""Small inputs, other containers, sparse input, prediction, and the other estimators."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import fitline
from benchmarks.timing import estimates, header, ordinary, race


def fits(work, name, X, y, target=1, weights=None, tolerance=1e-8, peer=None, **parameters):
    ours, theirs = getattr(fitline, name)(**parameters), getattr(linear_model, name)(**parameters | (peer or {}))
    label = name + "".join(f"({key}={value})" for key, value in (peer or {}).items())
    race(work, lambda: ours.fit(X, y, weights).coef_, label, lambda: theirs.fit(X, y, weights).coef_, target, tolerance)


def predicts(work, X, y, rows, target):
    ours, theirs = (each.LinearRegression().fit(X, y) for each in (fitline, linear_model))
    race(work, lambda: ours.predict(rows), "LinearRegression", lambda: theirs.predict(rows), target)


def in_batches(estimator, X, y):
    for start in range(0, len(y), 10_000):
        estimator.partial_fit(X[start : start + 10_000], y[start : start + 10_000])
    return estimator.coef_


def main():
    header()
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = ordinary(500, 13)
    fits("500 × 13", "LinearRegression", X, y, 3)
    predicts("predict one row", X, y, X[:1], 5)
    race(
        "500 × 13 with statistics, `fit(checks=False)`",
        lambda: estimates(fitline.fit(X, y, checks=False)),
        "statsmodels with its summary",
        lambda: (found := sm.OLS(y, sm.add_constant(X)).fit(), found.summary())[0].params,
        2,
    )
    race(
        "the same with its summary printed",
        lambda: (model := fitline.fit(X, y, checks=False), str(model))[0].result.coefficients[0].estimate,
        "statsmodels with its summary",
        lambda: (found := sm.OLS(y, sm.add_constant(X)).fit(), str(found.summary()))[0].params[0],
    )
    X, y = ordinary(1_000_000, 20)
    names = [f"c{place}" for place in range(20)]
    frame = pd.DataFrame(X, columns=names)
    fits("1,000,000 × 20, a pandas frame", "LinearRegression", frame, y, 8)
    fits("1,000,000 × 20, a polars frame", "LinearRegression", pl.DataFrame(X, schema=names), y, 8)
    fits("1,000,000 × 20, float32", "LinearRegression", X.astype("f"), y.astype("f"), 8, tolerance=1e-3)
    fits("1,000,000 × 20, column-major", "LinearRegression", np.asfortranarray(X), y, 8)
    fits("1,000,000 × 20, weighted", "LinearRegression", X, y, 8, np.random.default_rng(0).uniform(0.5, 2, len(y)))
    race(
        "1,000,000 × 20, a pandas frame, `fit(checks=False)`",
        lambda: estimates(fitline.fit(frame, y, checks=False))[1:],
        "LinearRegression",
        lambda: linear_model.LinearRegression().fit(frame, y).coef_,
        8,
    )
    predicts("predict 1,000,000 × 20", X, y, X, 3)
    predicts("predict 1,000,000 × 20, a pandas frame", frame, y, frame, 1)
    model, peer = fitline.fit(X, y, checks=False), linear_model.LinearRegression().fit(X, y)
    race(
        "predict 1,000,000 × 20, `Model.predict`", lambda: model.predict(X), "LinearRegression", lambda: peer.predict(X)
    )
    race(
        "score 1,000,000 × 20",
        (lambda ours: lambda: ours.score(X, y))(fitline.LinearRegression().fit(X, y)),
        "LinearRegression",
        lambda: peer.score(X, y),
    )
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    race(
        "`partial_fit`, 100 batches of 10,000 × 20",
        lambda: in_batches(fitline.LinearRegression(), scaled, y),
        "SGDRegressor",
        lambda: in_batches(linear_model.SGDRegressor(), scaled, y),
        tolerance=0.1,
    )
    random = np.random.default_rng(0)
    X = sparse.random_array((1_000_000, 1000), density=0.01, format="csr", rng=random)
    y = X @ random.normal(size=1000) + random.normal(size=1_000_000)
    fits("sparse 1,000,000 × 1,000, 1% filled", "LinearRegression", X, y, 4, tolerance=1e-10, peer={"tol": 1e-12})
    X = sparse.hstack(
        [sparse.eye_array(size, format="csr")[random.integers(0, size, 300_000)] for size in (300, 50, 12)],
        format="csr",
    )
    y = X @ random.normal(size=362) + random.normal(size=300_000)
    fits("sparse one-hot 300,000 × 362, dependent", "LinearRegression", X, y, 2, peer={"tol": 1e-12})

    for rows, columns, targets in ((2_000, 50, 1000), (10_000, 100, 500), (5_000, 300, 200)):
        X = ordinary(rows, columns)[0]
        Y = X @ random.normal(size=(columns, targets)) + random.normal(size=(rows, targets))
        fits(f"{rows:,} × {columns}, {targets:,} targets", "Ridge", X, Y)
    for rows, columns in ((500, 13), (5_000, 50), (100_000, 20)):
        X, y = ordinary(rows, columns)
        shape = f"{rows:,} × {columns}"
        fits(shape, "LassoCV", X, y, 2, tolerance=0.05)
        fits(shape, "ElasticNetCV", X, y, 2, tolerance=0.05)
        fits(shape, "RidgeCV", X, y, 2)
        fits(f"{shape}, 30 alphas", "RidgeCV", X, y, 2, alphas=np.logspace(-3, 3, 30))
        fits(f"{shape}, 5 folds", "RidgeCV", X, y, 2, cv=5)

    for rows, columns in ((60, 4), (7_000, 37), (150_000, 55), (300, 2500)):
        X, y = ordinary(rows, columns)
        shape = f"{rows:,} × {columns:,}"
        fits(shape, "LinearRegression", X, y)
        fits(shape, "Ridge", X, y)
        if rows > columns:
            fits(shape, "ElasticNet", X, y, alpha=0.5, tolerance=0.05)
            fits(f"{shape}, positive", "LinearRegression", X, y, 1.5 if rows >= 7_000 else 1, positive=True)
            fits(f"{shape}, 5 targets", "LinearRegression", X, y[:, None] + random.normal(size=(rows, 5)))
