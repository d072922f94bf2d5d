import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures
from support import HOUSES, column, linear_data, run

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
