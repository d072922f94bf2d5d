"""Penalties, Huber's loss, and the choice of degree, strength and columns."""

import shlex

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from support import HOUSES, column, left_out, linear_data, run, terms, warnings_of

import fitline
from fitline import FitlineError
from fitline.terms.splits import Split

PEERS = {
    "ridge": lambda alpha: linear_model.Ridge(alpha, solver="svd"),
    "lasso": lambda alpha: linear_model.Lasso(alpha, tol=1e-14, max_iter=10**6),
    "elasticnet": lambda alpha: linear_model.ElasticNet(alpha, tol=1e-14, max_iter=10**6),
}


def peer_predictions(penalty, alpha, X, y, weights=None, new=None):
    scaler = StandardScaler().fit(X, sample_weight=weights)
    return (
        PEERS[penalty](alpha).fit(scaler.transform(X), y, weights).predict(scaler.transform(X if new is None else new))
    )


@pytest.mark.parametrize("penalty", PEERS)
@pytest.mark.parametrize(("rows", "columns", "degree"), [(200, 8, 1), (200, 3, 2), (30, 50, 1), (40, 150, 1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_given_alpha_means_what_it_does_in_scikit_learn(random, penalty, rows, columns, degree, weighted):
    X = random.normal(1, 1, (rows, columns))
    y = X[:, :3] @ [3, -2, 1] + random.normal(size=rows)
    X *= np.logspace(-3, 4, columns)
    weights = random.uniform(0.3, 3, rows) if weighted else None
    model = fitline.fit(X, y, penalty=penalty, alpha=0.1, degree=degree, weights=weights)
    expanded = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    assert_allclose(model.predict(X), peer_predictions(penalty, 0.1, expanded, y, weights), atol=1e-8)
    assert_allclose(column(model)[0] + expanded @ column(model)[1:], model.predict(X), atol=1e-9)
    assert np.isnan(column(model, "p")).all()


@pytest.mark.parametrize("penalty", PEERS)
@pytest.mark.parametrize("columns", [4, 120])
def test_each_fold_has_its_own_scales_and_imputed_means(random, penalty, columns):
    X, y = linear_data(random, 100, columns)
    X[random.random(100) < 0.2, 0] = np.nan
    folds, errors = Split.of(100, None, 0).groups(0, 100), np.empty(100)
    for fold in range(10):
        filled = np.nan_to_num(X, nan=np.nanmean(X[folds != fold, 0]))
        errors[folds == fold] = y[folds == fold] - peer_predictions(
            penalty, 3.0, filled[folds != fold], y[folds != fold], new=filled[folds == fold]
        )
    unseen = fitline.fit(X, y, penalty=penalty, alpha=3.0, missing="impute").to_dict()["metrics"]["cross_validated"]
    assert_allclose([unseen["mae"], unseen["mse"]], [abs(errors).mean(), np.mean(errors**2)], rtol=1e-7)
    assert not unseen["made_choice"]


@pytest.mark.parametrize("penalty", PEERS)
def test_the_automatic_alpha_has_the_least_held_out_error(random, penalty):
    X = random.normal(size=(80, 30))
    y = X[:, :4].sum(axis=1) + random.normal(0, 2, 80)
    chosen = fitline.fit(X, y, penalty=penalty).to_dict()
    assert chosen["metrics"]["cross_validated"]["made_choice"]
    for factor in (0.1, 10):
        other = fitline.fit(X, y, penalty=penalty, alpha=chosen["alpha"] * factor).to_dict()
        assert other["metrics"]["cross_validated"]["mse"] > chosen["metrics"]["cross_validated"]["mse"]


def test_boston_at_degree_three_needs_a_penalty_and_gains_by_one(public_data):
    path = public_data / "real" / "BostonHousing.csv"
    assert run("fit", path, "--degree", 3).refused("560 terms", "506 rows", "--penalty")
    found = fitline.fit(path, degree=3, penalty="ridge", split="80:20", seed=1)
    assert found.to_dict()["metrics"]["test"]["rmse"] < 3.5


def test_auto_finds_the_true_degree_on_any_interval(random):
    hits = []
    for trial in range(60):
        degree, x = trial % 5 + 1, random.uniform(-1, 1, 400)
        shape = np.append(random.normal(size=degree), 1) * (trial % 2 or np.eye(degree + 1)[-1])
        y = np.polynomial.legendre.legval(x, shape) + random.normal(0, 0.4, 400)
        moved = x * 10 ** random.uniform(-2, 3) + random.choice([0, 2000, 1e6])
        hits.append(fitline.fit(moved, y, degree="auto", checks=False).to_dict()["degree"] == degree)
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize("degree", [1, 3, 8])
def test_auto_is_not_fooled_by_rounding_and_goes_past_its_first_degrees(degree):
    x = np.linspace(-2, 3, 200)
    found = fitline.fit(x, x**degree - 0.1, degree="auto").to_dict()
    assert found["degree"] == degree
    assert found["degrees"][-1]["degree"] > degree


def test_auto_stops_before_the_terms_outrun_the_rows(random):
    assert [each["terms"] for each in fitline.fit(*linear_data(random, 30, 4), degree="auto").to_dict()["degrees"]] == [
        4,
        14,
    ]


def test_select_keeps_the_real_columns_and_few_others(random):
    good = []
    for _ in range(30):
        X = random.normal(size=(600, 24))
        kept = set(
            terms(fitline.fit(X, X[:, :4] @ [1, -0.7, 0.5, 0.3] + random.normal(size=600), select=True, checks=False))
        )
        good.append({"x1", "x2", "x3", "x4"} < kept and len(kept) <= 7)
    assert np.mean(good) >= 0.9


@pytest.mark.parametrize("big", [100, 1e8])
def test_select_keeps_strong_evidence_with_a_tiny_share_of_r2(random, big):
    X = random.normal(size=(2000, 4))
    model = fitline.fit(X, big * X[:, 0] + 0.2 * X[:, 1] + random.normal(size=2000), select=True)
    assert terms(model) == ["(intercept)", "x1", "x2"]
    assert "optimistic" in str(model)
    assert model.predict({"x1": 0, "x2": 1}) == pytest.approx([0.2], abs=0.1)


def test_select_keeps_categories_whole_and_the_lower_terms_of_a_power(random):
    a, b = random.normal(size=(2, 500))
    g, h = random.choice(list("pqrs"), (2, 500))
    model = fitline.fit(
        {"a": a, "b": b, "g": g, "h": h, "y": a**2 + (g == "s") + random.normal(size=500)}, degree=2, select=True
    )
    assert terms(model) == ["(intercept)", "a", "g=q", "g=r", "g=s", "a^2"]
    assert {"b", "h"} < set(left_out(model))


@pytest.mark.parametrize(
    "options", [{"degree": "auto"}, {"penalty": "lasso"}, {"penalty": "ridge", "degree": "auto"}, {"select": True}]
)
@pytest.mark.parametrize(("split", "share"), [("80:20", 0.2), ("60:30:10", 0.1)])
def test_test_rows_never_influence_a_choice(random, options, split, share):
    X, y = linear_data(random, 300, noise=9)
    changed, test = y.copy(), train_test_split(np.arange(300), test_size=share, random_state=0)[1]
    changed[test] = 1000 * X[test, 0] ** 3
    one, two = (fitline.fit(X, each, split=split, **options).to_dict() for each in (y, changed))
    assert [one[key] for key in ("degree", "alpha", "coefficients")] == [
        two[key] for key in ("degree", "alpha", "coefficients")
    ]
    assert one["metrics"]["test"] != two["metrics"]["test"]


def test_the_validation_part_makes_the_choice(random):
    x = random.uniform(-1, 1, 400)
    validation = Split.of(400, (50.0, 40.0, 10.0), 0).groups(0, 400) // 10 == 1
    y = x + np.where(validation, 0, 3 * x**2 - 1) + random.normal(0, 0.1, 400)
    found = fitline.fit(x, y, degree="auto", split="50:40:10").to_dict()
    assert (found["degree"], found["metrics"]["validation"]["made_choice"]) == (1, True)


def test_too_few_rows_for_the_folds(random):
    with pytest.raises(FitlineError, match=r"at least 10 training rows.*7 rows"):
        fitline.fit(*linear_data(random, 7), penalty="ridge")


def test_huber_is_the_estimate_of_rlm_on_the_stack_loss_data():
    data = sm.datasets.stackloss.load_pandas()
    right = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(tol=1e-13, maxiter=500)
    model, estimator = (
        fitline.fit(data.exog, data.endog, loss="huber"),
        fitline.RobustRegression().fit(data.exog, data.endog),
    )
    assert_allclose(column(model), right.params, rtol=1e-7)
    assert_allclose(column(model, "std_error"), right.bse, rtol=1e-7)
    assert_allclose(estimator.coef_, right.params[1:], rtol=1e-7)


def test_huber_takes_weights_as_repeats_and_survives_an_exact_majority(random):
    X, y = linear_data(random, 80)
    y[:5] += 90
    weights = random.integers(1, 4, 80)
    repeated = fitline.RobustRegression().fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(fitline.RobustRegression().fit(X, y, weights).coef_, repeated.coef_, rtol=1e-7)
    assert_allclose(
        fitline.RobustRegression().fit(X, X @ [1, 2, 3] + 50 * (np.arange(80) < 4)).coef_, [1, 2, 3], rtol=1e-9
    )


def test_compare_ranks_on_the_same_folds_and_its_command_runs():
    found = run("compare", HOUSES, "--exclude", "bedrooms", "--json").json()
    errors = {each["name"]: each["rmse"] for each in found["models"]}
    assert len(errors) == 8
    assert list(errors.values()) == sorted(errors.values())
    assert list(errors)[-2:] == ["straight line", "mean alone"]
    winner = run(*shlex.split(found["command"])[1:], "--json").json()
    assert winner["degree"] == 2
    assert "bedrooms" not in str(winner["coefficients"])
    assert winner["metrics"]["cross_validated"]["rmse"] == pytest.approx(min(errors.values()), rel=0.02)


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("checks", [False, True])
@pytest.mark.parametrize(
    "method",
    [
        {},
        {"penalty": "ridge"},
        {"penalty": "lasso"},
        {"select": True},
        {"select": True, "solver": "gd", "learning_rate": 0.3, "epochs": 300},
    ],
)
@pytest.mark.parametrize("shape", [{"degree": "auto"}, {"add": "x^3"}, {"degree": "auto", "add": "x*z"}])
def test_after_any_choice_the_equation_the_predictions_and_the_errors_agree(random, shape, method, checks, curved):
    x, z = random.normal(10, 3, (2, 300))
    table = {"x": x, "z": z, "y": 5 + 2 * x - z + curved * x**2 + random.normal(size=300)}
    model = fitline.fit(table, checks=checks, **shape, **method)
    powers = [[each.partition("^") for each in term.split("*")] for term in terms(model)[1:]]
    values = [np.prod([table[name] ** int(power or 1) for name, _, power in term], axis=0) for term in powers]
    predicted = column(model)[0] + column(model)[1:] @ values
    assert_allclose(model.predict(table), predicted, rtol=1e-9, atol=1e-9)
    assert model.to_dict()["metrics"]["train"]["mse"] == pytest.approx(np.mean((table["y"] - predicted) ** 2))


@pytest.mark.parametrize("penalty", PEERS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_automatic_alpha_suits_a_target_in_any_unit(random, penalty, unit):
    X, y = linear_data(random, noise=0.1)
    assert fitline.fit(X, y * unit, penalty=penalty).to_dict()["metrics"]["cross_validated"]["r2"] > 0.999


@pytest.mark.parametrize("wild", [1e15, 1e20, 9.97e36])
def test_huber_does_not_care_how_far_out_an_outlier_lies(random, wild):
    X, y = linear_data(random, 100)
    y[3] = 1e3
    right = sm.RLM(y, sm.add_constant(X)).fit(tol=1e-13).params
    y[3] = wild
    assert_allclose(fitline.RobustRegression().fit(X, y).coef_, right[1:], rtol=1e-6)
    assert_allclose(column(fitline.fit(X, y, loss="huber")), right, rtol=1e-6)


def test_after_select_dependencies_are_named_and_dropped_rows_have_no_influence(random):
    a, b, noise = random.normal(size=(3, 200))
    noise[:40] = np.nan
    table = {"a": a, "b": b, "c": a + b, "noise": noise, "y": a + 2 * b + random.normal(size=200)}
    model = fitline.fit(table, select=True)
    assert left_out(model)["c"] == "depends on earlier terms: c = a + b"
    leverage = model.influence(table)["leverage"]
    assert (np.isnan(leverage).sum(), np.nansum(leverage)) == (40, pytest.approx(3))
    assert np.isfinite(model.predict(table)).all()


@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"intercept": False, "solver": "gd", "learning_rate": 0.1}]
)
def test_select_may_leave_no_term(random, options):
    model = fitline.fit(*random.normal(size=(2, 200)), select=True, **options)
    assert (len(terms(model)), warnings_of(model)) == (not options, set())


def test_select_copes_with_a_category_of_one_level(random):
    model = fitline.fit({"g": np.ones(30), "y": random.normal(size=30)}, categorical="g", select=True)
    assert (terms(model), list(left_out(model))) == (["(intercept)"], ["g"])


@pytest.mark.parametrize("penalty", PEERS)
def test_a_penalty_copes_with_a_category_of_one_level(random, penalty):
    y = random.normal(size=30)
    assert column(fitline.fit({"g": np.ones(30), "y": y}, categorical="g", penalty=penalty)) == pytest.approx(
        [y.mean()]
    )


def test_huber_errors_and_intervals_take_a_weight_as_copies(random, tmp_path):
    X, y = linear_data(random, 60)
    y[:4] += 15
    weights = random.integers(0, 6, 60)
    copied = X.repeat(weights, 0), y.repeat(weights)
    peer = sm.RLM(copied[1], sm.add_constant(copied[0])).fit(tol=1e-13, maxiter=500)
    model, repeated = fitline.fit(X, y, weights=weights, loss="huber"), fitline.fit(*copied, loss="huber")
    for each in (model, fitline.RobustRegression().fit(X, y, weights).model_):
        assert_allclose(column(each, "std_error"), peer.bse, rtol=1e-6)
        assert each.result.statistics.df_residual == peer.df_resid
    assert_allclose(column(model, "low"), column(repeated, "low"), rtol=1e-6)
    model.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    assert_allclose(*(each.predict_interval(X, method="classical") for each in (loaded, repeated)), rtol=1e-6)


def test_huber_influence_does_not_depend_on_the_unit_of_the_weights(random):
    X, y = linear_data(random, 60)
    rows = {"a": X[:, 0], "w": random.uniform(1, 3, 60), "y": y}
    found = [
        fitline.fit(each, weights="w", loss="huber").influence(each) for each in (rows, rows | {"w": rows["w"] * 1000})
    ]
    for key in found[0]:
        assert_allclose(found[0][key], found[1][key], rtol=1e-6)


@pytest.mark.parametrize("usual", [0, 1e6])
@pytest.mark.parametrize("options", [{}, {"errors": "hac"}, {"checks": False}])
def test_huber_with_a_target_that_is_mostly_one_value_has_no_errors_and_says_why(random, usual, options):
    X = random.normal(size=(300, 2))
    model = fitline.fit(X, usual + random.exponential(size=300) * (random.random(300) < 0.1), loss="huber", **options)
    assert column(model) == pytest.approx([usual, 0, 0], rel=1e-12, abs=0)
    assert [each.std_error for each in model.result.coefficients] == [None] * 3
    assert {each.direction for each in model.result.importance} == {"none"}
    assert "scale is then 0" in str(model).replace("\n ", "")


def test_huber_finds_an_exact_line_whose_residuals_are_only_rounding():
    model = fitline.fit({"x": [6.2, 7.1, 2.2, 6.1, 5.6], "y": [13.8, 15.6, 5.8, 13.6, 12.6]}, loss="huber")
    assert [each.estimate for each in model.result.coefficients] == pytest.approx([1.4, 2])


def test_huber_keeps_its_errors_for_small_noise_on_a_large_target(random):
    X, y = linear_data(random, 200)
    near, far = (column(fitline.fit(X, y + offset, loss="huber"), "std_error") for offset in (0, 1e12))
    assert_allclose(far, near, rtol=0.01)


def test_huber_is_not_stopped_by_a_fold_whose_scale_fades_slowly():
    random = np.random.default_rng(43)
    X, y = random.normal(size=(12, 6)), random.standard_cauchy(size=12)
    assert fitline.fit(X, y, loss="huber").result.metrics["cross_validated"].rows == 12


def test_huber_weights_that_sum_to_one_give_no_errors_and_say_why(random):
    model = fitline.fit(*linear_data(random, 50), weights=np.full(50, 0.02), loss="huber")
    assert model.result.coefficients[1].std_error is None
    assert "copies" in model.result.statistics.undefined


@pytest.mark.parametrize("checks", [False, True])
@pytest.mark.parametrize("penalty", ["lasso", "ridge", "elasticnet", None])
def test_nothing_that_is_read_late_sees_a_change_to_the_callers_arrays(penalty, checks, tmp_path):
    random = np.random.default_rng(5)
    X = random.normal(size=(60, 150 if penalty else 5))
    y = X[:, :3] @ [3, 2, 1] + random.normal(size=60)
    options = {"penalty": penalty, "alpha": 0.3 if penalty else None, "checks": checks}
    fitline.fit(X.copy(), y.copy(), **options).save(tmp_path / "untouched.json")
    model = fitline.fit(X, y, **options)
    X[:], y[:] = random.normal(size=X.shape), 0
    model.save(tmp_path / "changed.json")
    assert (tmp_path / "changed.json").read_text() == (tmp_path / "untouched.json").read_text()
