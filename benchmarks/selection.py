"""Choosing a degree or a penalty, Huber's loss, and a wide lasso."""

import warnings

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fitline
from benchmarks.timing import header, ordinary, race


def main():
    header()
    random = np.random.default_rng(0)

    def beside(work, X, y, name, peer, target, tolerance=0.01, **options):
        ours = lambda: fitline.fit(X, y, checks=False, **options).predict(X[:50])  # noqa: E731
        race(work, ours, name, lambda: peer.fit(X, y).predict(X[:50]), target, tolerance)

    X = random.uniform(-2, 2, (100_000, 3))
    y = X[:, 0] ** 3 + X[:, 1] * X[:, 2] + random.normal(size=len(X))
    pipeline = make_pipeline(PolynomialFeatures(), StandardScaler(), linear_model.LinearRegression())
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": range(1, 7)})
    beside('`degree="auto"` on 100,000 × 3', X, y, "GridSearchCV", search, 30, degree="auto")

    X, y = ordinary(200_000, 100)
    X = StandardScaler().fit_transform(X)
    warnings.simplefilter("ignore", ConvergenceWarning)
    beside(
        "ridge, automatic alpha, 200,000 × 100",
        X,
        y,
        "RidgeCV",
        linear_model.RidgeCV(np.logspace(-3, 5, 50)),
        20,
        penalty="ridge",
    )
    beside("lasso, automatic alpha, 200,000 × 100", X, y, "LassoCV", linear_model.LassoCV(), 8, penalty="lasso")
    X = random.normal(size=X.shape)
    y = X[:, :10] @ random.normal(size=10) + random.normal(size=len(X))
    beside(
        "the same, independent columns, 10 of them real", X, y, "LassoCV", linear_model.LassoCV(), 12, penalty="lasso"
    )

    X = random.normal(size=(200_000, 20))
    y = X @ random.normal(size=20) + random.standard_t(2, len(X))
    beside("Huber on 200,000 × 20", X, y, "HuberRegressor", linear_model.HuberRegressor(), 3, loss="huber")

    X = StandardScaler().fit_transform(random.normal(size=(500, 8000)))
    y = X[:, :20] @ random.normal(size=20) + random.normal(size=500)
    for alpha in (0.2, 0.05, 0.01):
        ours, theirs = fitline.Lasso(alpha).fit(X, y), linear_model.Lasso(alpha, tol=1e-10, max_iter=10**6).fit(X, y)
        work = f"lasso on 500 × 8,000, {np.count_nonzero(ours.coef_)} kept, gap {ours.dual_gap_:.0e}"
        name = f"Lasso, gap {theirs.dual_gap_:.0e}"
        race(work, lambda ours=ours: ours.fit(X, y).coef_, name, lambda theirs=theirs: theirs.fit(X, y).coef_, 1, 1e-6)
        beside(
            "the same through `fit`",
            X,
            y,
            f"StandardScaler, {name}",
            make_pipeline(StandardScaler(), theirs),
            1.5,
            1e-6,
            penalty="lasso",
            alpha=alpha,
        )
