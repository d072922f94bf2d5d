import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures
from support import HOUSES, column, linear_data, run, write_table

import fitline
from fitline import FitlineError, GradientDescentRegressor


def textbook(X, y, rate, epochs, scale="standard"):
    centre, width = {"standard": (X.mean(0), X.std(0)), "minmax": (X.min(0), np.ptp(X, 0)), "none": (0, 1)}[scale]
    Z, weights, bias, costs = (X - centre) / width, np.zeros(X.shape[1]), 0.0, []
    for _ in range(epochs):
        errors = Z @ weights + bias - y
        costs.append(np.mean(errors**2) / 2)
        weights, bias = weights - rate * Z.T @ errors / len(y), bias - rate * errors.mean()
    return costs, Z @ weights + bias


@pytest.mark.parametrize("scale", ["standard", "minmax", "none"])
@pytest.mark.parametrize("epochs", [1, 200, 1300])
def test_a_given_rate_takes_the_textbook_steps(random, small_parts, scale, epochs):
    X, y = linear_data(random)
    X = np.column_stack([X, X[:, 0] + 2])
    costs, predicted = textbook(X, y, 0.005, epochs, scale)
    estimator = GradientDescentRegressor(learning_rate=0.005, epochs=epochs, scale=scale).fit(X, y)
    assert_allclose(estimator.history_, costs, rtol=1e-10)
    assert_allclose(estimator.predict(X), predicted, rtol=1e-10)


def test_textbook_steps_are_on_the_raw_powers(random):
    X, y = linear_data(random, columns=2)
    costs, predicted = textbook(PolynomialFeatures(2, include_bias=False).fit_transform(X), y, 0.1, 50)
    model = fitline.fit(X, y, degree=2, solver="gd", learning_rate=0.1, epochs=50)
    assert_allclose(model.to_dict()["history"], costs, rtol=1e-10)
    assert_allclose(model.predict(X), predicted, rtol=1e-10)
    assert model.to_dict()["metrics"]["train"]["mse"] == pytest.approx(np.mean((predicted - y) ** 2))


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 0.1}, {"init": "random"}, {"scale": "none"}, {"scale": "minmax"}, {"fit_intercept": False}],
)
def test_descent_reaches_the_exact_answer_untuned(random, options):
    x = random.uniform(500, 3000, (300, 1))
    y = 3 * x[:, 0] + random.normal(40, 50, 300)
    design = np.column_stack([x, np.ones(300)][: 2 - ("fit_intercept" in options)])
    assert GradientDescentRegressor(**options).fit(x, y).coef_[0] == pytest.approx(
        np.linalg.lstsq(design, y)[0][0], rel=1e-9
    )


def test_descent_on_boston_at_degree_two_predicts_what_the_exact_solver_does(public_data):
    path = public_data / "real" / "BostonHousing.csv"
    assert_allclose(
        fitline.fit(path, degree=2, solver="gd").predict(path), fitline.fit(path, degree=2).predict(path), rtol=1e-8
    )


def test_the_largest_stable_rate_is_given_and_is_stable(random):
    X, y = linear_data(random)
    X[:, 1] += 3 * X[:, 0]
    limit = 2 / np.linalg.eigvalsh(np.corrcoef(X.T))[-1]
    with pytest.raises(FitlineError, match="largest stable rate") as error:
        GradientDescentRegressor(learning_rate=limit * 1.001, epochs=5).fit(X, y)
    given = float(str(error.value).split("rate is ")[1].split(". ")[0])
    assert 0.99 * limit < given < limit
    assert GradientDescentRegressor(learning_rate=given).fit(X, y).shortfall_ < 1e-9


def test_a_short_run_says_how_far_short(random):
    X, y = linear_data(random)
    model, exact = fitline.fit(X, y, solver="gd", learning_rate=0.01, epochs=100), fitline.fit(X, y)
    gap = np.sqrt(np.mean((model.predict(X) - exact.predict(X)) ** 2)) / y.std()
    assert f"{gap:.2g} SDs" in model.to_dict()["statistics"]["undefined"]
    assert "short of the optimum" in str(model)
    assert np.isnan(column(model, "p")).all()


def test_a_tolerance_ends_a_run_early_and_a_hopeless_rate_is_refused(random):
    X, y = linear_data(random)
    early = GradientDescentRegressor(0.1, 10_000, tolerance=1e-3).fit(X, y)
    assert len(early.history_) < 200
    assert early.shortfall_ <= 1e-3 < GradientDescentRegressor(0.1, len(early.history_) - 1).fit(X, y).shortfall_
    with pytest.raises(FitlineError, match="would still be"):
        GradientDescentRegressor(1e-9).fit(X, y)


def test_verbose_prints_each_cost_and_leaves_the_json_whole():
    ran = run("fit", HOUSES, "--solver", "gd", "--learning-rate", 0.1, "--epochs", 3, "--verbose", "--json")
    assert_allclose([float(line.split()[-1]) for line in ran.err.splitlines()], ran.json()["history"])


def test_descent_copes_with_a_target_far_from_zero(random):
    x, noise = random.normal(size=(2, 200))
    y = 1.7e12 + 100 * (x + noise)
    assert column(fitline.fit(x, y, solver="gd"))[1] == pytest.approx(np.polyfit(x, y - 1.7e12, 1)[0], rel=1e-10)


def in_batches(X, y, size, rate, epochs, *, seed=0, window=None, weights=None, decay=None):
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    centred = X - weights @ X / len(y)
    Z = np.column_stack([np.ones(len(y)), centred / np.sqrt(weights @ centred**2 / len(y))])
    random, point, costs, step = np.random.default_rng(seed), np.zeros(Z.shape[1]), [], 0
    point[0] = y.mean() if decay else 0
    for _ in range(epochs):
        costs.append(np.mean(weights * (Z @ point - y) ** 2) / 2)
        windows = np.split(np.arange(len(y)), range(window or len(y), len(y), window or len(y)))
        order = np.concatenate([each[random.permutation(len(each))] for each in windows])
        for batch in np.split(order, range(size, len(y), size)):
            gradient = (weights[batch] * (Z[batch] @ point - y[batch])) @ Z[batch]
            point -= rate * gradient / (size * (1 + decay * step) if decay else len(batch))
            step += 1
    return costs, Z @ point


@pytest.mark.parametrize("size", [1, 32, 500])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_batches_take_the_textbook_steps(random, small_parts, monkeypatch, size, is_compiled):
    monkeypatch.setattr("fitline.solvers.batches._COMPILED_STEPS", 0 if is_compiled else np.inf)
    (X, y), weights = linear_data(random), random.uniform(0.5, 2, 200)
    costs, predicted = in_batches(X, y, size, 0.02, 4, seed=7, weights=weights)
    estimator = GradientDescentRegressor(0.02, 4, batch_size=size, random_state=7).fit(X, y, weights)
    assert_allclose(estimator.history_, costs, rtol=1e-10)
    assert_allclose(estimator.predict(X), predicted, rtol=1e-10)


def test_a_file_streams_through_windows_and_says_how_far_short_it_ends(random, small_parts, monkeypatch, tmp_path):
    monkeypatch.setattr("fitline.solvers.batches.WINDOW_CELLS", 5 * 70)
    X, y = linear_data(random)
    write_table(tmp_path / "t.csv", {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y})
    options = ["--solver", "gd", "--batch-size", 16, "--learning-rate", 0.1, "--epochs", 3, "--seed", 2]
    result = run("fit", tmp_path / "t.csv", *options, "--no-checks", "--json").json()
    costs, predicted = in_batches(X, y, 16, 0.1, 3, seed=2, window=64)
    assert_allclose(result["history"], costs, rtol=1e-10)
    gap = np.sqrt(np.mean((predicted - LinearRegression().fit(X, y).predict(X)) ** 2)) / y.std()
    assert f"{gap:.2g} SDs" in result["statistics"]["undefined"]


@pytest.mark.parametrize("size", [1, 33])
def test_the_automatic_rate_converges_and_is_the_one_stated(random, size):
    X = random.lognormal(size=(100, 3))
    y = 1e6 + X.sum(axis=1) + random.normal(size=100)
    estimator = GradientDescentRegressor(batch_size=size).fit(X, y)
    assert np.sqrt(np.mean((estimator.predict(X) - LinearRegression().fit(X, y).predict(X)) ** 2)) < 1e-3 * y.std()
    rate, decay = map(float, re.search(r"rate (\S+) / \(1 \+ (\S+) t\)", estimator.model_.result.method).groups())
    assert_allclose(estimator.history_, in_batches(X, y, size, rate, estimator.n_iter_, decay=decay)[0], rtol=1e-8)


def test_batches_that_diverge_or_wander_say_so(random):
    X, y = linear_data(random, 50)
    with pytest.raises(FitlineError, match="diverges with batch_size=1"):
        GradientDescentRegressor(1.2, 5, batch_size=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="from the optimum"):
        GradientDescentRegressor(0.2, batch_size=5).fit(X, y)
    with pytest.raises(FitlineError, match="misses the tolerance"):
        GradientDescentRegressor(0.2, batch_size=5, tolerance=1e-6).fit(X, y)


def test_what_contradicts_batches_is_refused_before_reading():
    import dask.array

    batches = ("fit", "missing.csv", "--batch-size", 8)
    assert run(*batches).refused("applies only with --solver gd")
    assert run(*batches, "--solver", "gd", "--scheduler", "unused").refused("cannot be used with --scheduler")
    assert run(*batches, "--solver", "gd", "--errors", "hc3").refused("no standard errors")
    unreadable = dask.array.ones((9, 2)).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0)))
    with pytest.raises(FitlineError, match="cannot run on Dask"):
        fitline.fit(unreadable, unreadable[:, 0], solver="gd", batch_size=2)
    with pytest.raises(FitlineError, match="cannot run on Dask"):
        GradientDescentRegressor(batch_size=2).fit(unreadable, unreadable[:, 0])
    with pytest.raises(FitlineError, match="partial_fit keeps no rows"):
        GradientDescentRegressor(batch_size=2).partial_fit(None, None)


@pytest.mark.parametrize("size", [None, 16])
def test_the_validation_cost_is_saved_and_plotted(random, tmp_path, size):
    X, y = linear_data(random)
    _, validation, train = map(np.sort, np.split(np.random.RandomState(0).permutation(200), [20, 60]))
    options = {"solver": "gd", "learning_rate": 0.1, "batch_size": size, "checks": False}
    fitline.fit(X, y, epochs=4, split="70:20:10", **options).save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")
    fitted = in_batches(X[train], y[train], size or 140, 0.1, 3)[1]
    errors = LinearRegression().fit(X[train], fitted).predict(X[validation]) - y[validation]
    assert_allclose(model.result.validation_history[::3], [np.mean(each**2) / 2 for each in (y[validation], errors)])
    assert_allclose(model.plot("cost").axes[0].lines[-1].get_ydata(), model.result.validation_history)
