import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.exceptions import NotFittedError, UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from support import HOUSES, column, digits, exact_fit, linear_data

import fitline
from fitline import FitlineError, FitlineWarning
from fitline.solvers import accuracy, cholesky
from fitline.summary.summary import Precision
from fitline.terms.dataset import Dataset

SHARED = ["LinearRegression", "Ridge", "Lasso", "ElasticNet"]
INCREMENTAL = [*SHARED, "PolynomialRegression", "GradientDescentRegressor"]
ALL = [*INCREMENTAL, "RobustRegression"]


def make(name, **parameters):
    return getattr(fitline, name)(**({"alpha": 0.05} if name in SHARED[1:] else {}) | parameters)


def peer(name, **parameters):
    tight = {"LinearRegression": {}, "Ridge": {"alpha": 0.05, "tol": 1e-14}}.get(
        name, {"alpha": 0.05, "tol": 1e-14, "max_iter": 10**6}
    )
    return getattr(linear_model, name)(**tight | parameters)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ALL)
def test_scikit_learns_own_checks_pass(name):
    results = check_estimator(getattr(fitline, name)())
    assert sum(each["status"] == "passed" for each in results) > 50
    check_dataframe_column_names_consistency(name, getattr(fitline, name)())


@pytest.mark.parametrize("name", [*SHARED, "RidgeCV", "LassoCV", "ElasticNetCV"])
def test_the_parameters_are_those_of_scikit_learn(name):
    theirs = getattr(linear_model, name)().get_params()
    if "n_alphas" in theirs:
        pytest.skip("this scikit-learn still has n_alphas, which 1.9 has dropped")
    assert getattr(fitline, name)().get_params() == theirs


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.parametrize("parameters", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("shape", [(80, 6, ()), (80, 6, (1,)), (80, 6, (3,)), (20, 40, ()), (30, 130, (2,))])
def test_results_and_their_shapes_are_those_of_scikit_learn(random, name, parameters, shape):
    rows, columns, targets = shape
    X, weights = random.normal(1, 1, (rows, columns)), random.uniform(0.5, 2, rows)
    y = X[:, :4] @ random.normal(size=(4, *targets)) + random.normal(size=(rows, *targets))
    ours, theirs = (each(name, **parameters).fit(X, y, weights) for each in (make, peer))
    close = 1e-4 if name == "Ridge" and parameters.get("positive") else 1e-8
    assert_allclose(ours.predict(X), theirs.predict(X), atol=close, strict=True)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    if columns < rows or name != "LinearRegression" or "positive" not in parameters:
        assert_allclose(ours.coef_, theirs.coef_, atol=100 * close, strict=True)


@pytest.mark.parametrize("name", ["LinearRegression", "GradientDescentRegressor"])
def test_dependent_columns_get_the_minimum_norm_solution(random, name):
    X, y = linear_data(random)
    X = np.column_stack([X, 3 * X[:, 0] + 2, np.full(200, 0.7), np.eye(3)[np.arange(200) % 3]])
    estimator = make(name).fit(X, y)
    assert_allclose(estimator.coef_, np.linalg.pinv(X - X.mean(0), rcond=1e-10) @ y, atol=1e-10)
    assert [each["name"] for each in estimator.model_.to_dict()["left_out"]] == ["x4", "x5", "x8"]


def test_polynomial_coefficients_are_in_the_order_of_polynomial_features(random):
    X, y = linear_data(random)
    expander = PolynomialFeatures(3, include_bias=False)
    estimator = fitline.PolynomialRegression(3).fit(X, y)
    assert_allclose(estimator.coef_, sm.OLS(y, sm.add_constant(expander.fit_transform(X))).fit().params[1:], rtol=1e-7)
    assert estimator.terms_ == [name.replace(" ", "*") for name in expander.get_feature_names_out(["x1", "x2", "x3"])]


@pytest.mark.parametrize("name", INCREMENTAL)
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_uneven_batches_equal_one_fit(random, name, first):
    X, y = linear_data(random, 300)
    X, weights = np.add(X, [1e3, 0, 0]), random.integers(0, 3, 300) + (np.arange(300) == 0)
    estimator = make(name)
    for batch in np.split(np.arange(300), [1, 2, 4, 5, 90, 299]):
        getattr(estimator, "partial_fit" if batch[0] else first)(X[batch], y[batch], weights[batch])
    whole = make(name).fit(X, y, weights)
    assert_allclose(estimator.coef_, whole.coef_, rtol=1e-10, atol=1e-12)
    assert estimator.model_.to_dict()["rows"] == whole.model_.to_dict()["rows"]


def test_a_bad_batch_leaves_the_estimator_as_it_was(random):
    X, y = linear_data(random)
    estimator = fitline.LinearRegression().partial_fit(X[:1], y[:1])
    assert estimator.predict(X[:1]) == pytest.approx(y[:1])
    with pytest.raises(FitlineError, match=r'NaN.*"x1" in row 1'):
        estimator.partial_fit(X * np.nan, y)
    assert digits(estimator.partial_fit(X[1:], y[1:]).coef_, exact_fit(X, y).coefficients[1:]) > 13


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("one_hot", [False, True])
def test_sparse_input_gives_the_dense_answer(random, name, kind, one_hot):
    X = random.normal(3, 1, (300, 5)) * (random.random((300, 5)) < 0.3)
    X = np.column_stack([X, np.eye(3)[random.integers(0, 3, 300)]]) if one_hot else X
    y, weights = (1e4 + X.sum(axis=1) + random.normal(size=300)) * (np.arange(300) > 0), random.uniform(1, 2, 300)
    found, right = make(name).fit(kind(X), y, weights), make(name).fit(X, y, weights)
    assert_allclose(found.coef_, right.coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(found.predict(kind(X)), right.predict(X), rtol=1e-9)


def test_the_compiled_sparse_loop_gives_the_dense_answer(random, compiled):
    X = sparse.random_array((900, 40), density=0.2, format="csr", rng=random)
    y, weights = random.normal(size=(900, 2)), random.uniform(1, 2, 900)
    assert_allclose(
        fitline.Ridge().fit(X, y, weights).coef_, linear_model.Ridge().fit(X.toarray(), y, weights).coef_, atol=1e-12
    )


@pytest.mark.parametrize("name", SHARED)
def test_wide_sparse_input_is_never_made_dense(random, monkeypatch, name):
    X = sparse.random_array((60, 3000), density=0.02, format="csr", rng=random) * 9
    y = random.normal(size=60)
    right = make(name).fit(X.toarray(), y)
    original = sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda self: 1 / 0 if 3000 in self.shape else original(self))
    assert_allclose(make(name).fit(X, y).coef_, right.coef_, atol=1e-9)


def test_a_lasso_copes_with_repeated_columns(random):
    X, y = linear_data(random, 30, 5)
    X = np.hstack([X, X, -X])
    estimator = make("Lasso").fit(X, y)
    assert_allclose(estimator.predict(X), peer("Lasso").fit(X, y).predict(X), atol=1e-8)
    assert estimator.dual_gap_ < 1e-9


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("rows", [50, 200_000])
def test_frames_carry_their_names_to_the_full_statistics(random, kind, rows):
    X, y = linear_data(random, rows)
    frame = kind({"a": X[:, 0], "b": X[:, 1].astype(np.float32), "y": X[:, 2].astype(np.int32)})
    estimator = pickle.loads(pickle.dumps(fitline.LinearRegression().fit(frame, y)))
    right = sm.OLS(y, sm.add_constant(frame.to_numpy().astype(float))).fit()
    assert estimator.feature_names_in_.tolist() == ["a", "b", "y"]
    assert_allclose(column(estimator.model_, "std_error"), right.bse)
    assert_allclose(estimator.predict(frame), right.fittedvalues)
    assert_allclose(estimator.model_.predict(frame), right.fittedvalues)


def test_it_works_in_a_pipeline_and_a_grid_search(random):
    X, y = linear_data(random)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), kind()), {"ridge__alpha": [0.1, 10, 1000]}).fit(X, y)
        for kind in (fitline.Ridge, linear_model.Ridge)
    ]
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in searches))


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("Ridge", "solver", "newton"),
        ("Ridge", "alpha", -1),
        ("Lasso", "selection", "greedy"),
        ("Lasso", "precompute", np.eye(2)),
        ("ElasticNet", "l1_ratio", 2),
        ("LinearRegression", "tol", -1),
        ("LinearRegression", "n_jobs", 0),
        ("PolynomialRegression", "degree", 1.5),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_an_error(random, name, parameter, value):
    with pytest.raises(FitlineError, match=parameter):
        make(name, **{parameter: value}).fit(*linear_data(random))


def test_not_converging_is_an_error_and_a_warm_start_helps(random):
    X, y = linear_data(random, 300, 200)
    with pytest.raises(FitlineError, match="did not converge"):
        make("Lasso", max_iter=1).fit(X, y)
    estimator = make("Lasso", warm_start=True).fit(X, y)
    assert estimator.n_iter_ > estimator.fit(X, y).n_iter_ == 1


def test_an_unfitted_estimator_raises_scikit_learns_error():
    with pytest.raises(NotFittedError):
        fitline.Ridge().predict([[1.0]])


@pytest.mark.parametrize("name", ALL)
def test_a_fitted_estimator_holds_no_rows(random, name):
    X, y = linear_data(random, 5000)
    saved = pickle.dumps(make(name).fit(X, y))
    assert len(saved) < 20_000
    assert X[0, 0].tobytes() not in saved


@pytest.mark.parametrize("estimator", [fitline.Lasso(0.01), fitline.LinearRegression(positive=True)])
def test_a_sparse_column_with_a_large_offset_keeps_its_slope(random, estimator):
    X, y = np.column_stack([1.7e9 + np.arange(100), random.integers(0, 2, 100)]), 2.0 * np.arange(100)
    assert_allclose(estimator.fit(sparse.csr_array(X), y).coef_, [2, 0], atol=1e-4)


@pytest.mark.parametrize("rows", [100_000, 2_000_000])
def test_long_sparse_sums_of_repeated_values_keep_ten_digits(random, rows):
    X = np.where(random.random((rows, 2)) < 0.5, 0.1, 0.7)
    y = X.sum(axis=1) + np.where(random.random(rows) < 0.5, 0.3, -0.3)
    X[:, 1] = X[:, 0] + (X[:, 1] - 0.4) / 20
    distinct, counts = np.unique(np.column_stack([X, y]).view("V24"), return_counts=True)
    table = distinct.view(float).reshape(-1, 3)
    right = exact_fit(table[:, :2], table[:, 2], counts).coefficients[1:]
    assert digits(fitline.LinearRegression().fit(sparse.csr_array(X), y).coef_, right) >= 10


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("unit", [1e9, 1e16])
def test_one_column_in_huge_units_does_not_swamp_a_wide_fit(random, name, unit):
    X = random.normal(size=(60, 150))
    X[1], y = X[0], X[:, 1] + random.normal(size=60)
    X[:, 0] *= unit
    # partial_fit never holds its rows, so it solves the same problem in extended precision.
    assert_allclose(make(name).fit(X, y).predict(X), make(name).partial_fit(X, y).predict(X), atol=1e-9)
    with pytest.raises(FitlineError, match="overflow"):
        make(name).fit(X * 1e200, y)


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_the_score_of_one_row_is_nan_with_scikit_learns_warning(random, kind):
    X, y = linear_data(random)
    estimator = fitline.Ridge().fit(X, y)
    with pytest.warns(UndefinedMetricWarning, match="less than two samples"):
        assert np.isnan(estimator.score(kind(X[:1]), y[:1]))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_assigned_coefficients_predict(random, name, offset, targets):
    X, y = random.normal(size=(60, 2)) + offset, random.normal(size=(60, *targets))
    expanded = PolynomialFeatures(2 if name == "PolynomialRegression" else 1, include_bias=False).fit_transform(X)
    estimator = make(name).fit(X, (y.T + X @ [1, -1]).T)
    estimator.coef_[...] = slopes = random.normal(size=estimator.coef_.shape)
    assert_allclose(estimator.predict(X), expanded @ slopes.T + estimator.intercept_, rtol=1e-9)
    for each in (estimator, make(name)):
        each.coef_, each.intercept_ = slopes.tolist(), 3
        for rows in (X, pd.DataFrame(X), sparse.csr_array(X)):
            assert_allclose(each.predict(rows), expanded @ slopes.T + 3, rtol=1e-9)
    estimator.coef_ = np.ones(9)
    with pytest.raises(FitlineError, match="coef_ has the shape"):
        estimator.predict(X)


@pytest.mark.parametrize(
    "estimator", [*map(make, ALL), fitline.GradientDescentRegressor(0.1), fitline.GradientDescentRegressor(0.1, 5)]
)
def test_an_estimator_and_its_model_predict_alike_where_columns_are_dependent(random, tmp_path, estimator):
    X, y = linear_data(random, 80, 2)
    X = np.column_stack([X, 2 * X[:, 0] + 1, np.full(80, 4.0)])
    model, new = estimator.fit(X, y).model_, random.normal(size=(5, 4))
    model.save(tmp_path / "m.json")
    for each in (model, fitline.load(tmp_path / "m.json")):
        assert_allclose(each.predict(new), estimator.predict(new), rtol=1e-9)
        assert_allclose(each.predict(pd.DataFrame(new, columns=["x1", "x2", "x3", "x4"])), estimator.predict(new))
    if len(column(model)) == 3:
        assert_allclose(sm.add_constant(X[:, :2]) @ column(model), estimator.predict(X))


def test_the_not_fitted_error_pickles():
    with pytest.raises(NotFittedError) as caught:
        fitline.Lasso().predict([[1.0]])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (type(caught.value), str(caught.value))


def many_targets(random, kind, targets, rows=300):
    X = random.normal(size=(rows, 400 if kind == "wide" else 6))
    if kind == "ill-conditioned":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    if kind == "sparse":
        X = sparse.csr_array(X * (random.random(X.shape) < 0.4))
    Y = X @ random.normal(size=(X.shape[1], targets)) + random.normal(size=(rows, targets)) + np.arange(targets)
    return X, Y, random.uniform(0.5, 2, rows) if kind == "weighted" else None


KINDS = ["plain", "weighted", "ill-conditioned", "sparse", "wide"]


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_of_many_targets_gets_the_fit_that_it_would_alone(random, name, kind):
    X, Y, weights = many_targets(random, kind, 140, rows=60)
    estimator = make(name).fit(X, Y, weights)
    for target in (0, 127, 128, 139):
        alone = make(name).fit(X, Y[:, target], weights)
        assert_allclose(estimator.coef_[target], alone.coef_, rtol=1e-9, atol=1e-12)
        assert_allclose(estimator.predict(X)[:, target], alone.predict(X), rtol=1e-9, atol=1e-9)
        assert_allclose(column(estimator.model_[target], "std_error"), column(alone.model_, "std_error"), rtol=1e-9)
    if kind == "ill-conditioned" and name == "LinearRegression":
        assert digits(estimator.coef_[130], exact_fit(X, Y[:, 130]).coefficients[1:]) >= 12


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_memory_grows_in_line_with_the_targets(random, name, kind):
    X, Y, weights = many_targets(random, kind, 4000)
    tracemalloc.start()
    estimator = make(name).fit(X[:200], Y[:200], None if weights is None else weights[:200])
    estimator.partial_fit(X[200:], Y[200:], None if weights is None else weights[200:]).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * Y.nbytes  # a matrix of targets × targets is 13 times Y
    assert_allclose(estimator.coef_, make(name).fit(X, Y, weights).coef_, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("alphas", [3.0, np.tile([0.0, 5.0, 0.5], 50)])
def test_many_targets_are_read_once_and_keep_their_order(random, monkeypatch, alphas):
    X, Y, weights = many_targets(random, "weighted", 150)
    X[:, 0] += 1e6
    passes, reduce = [], Dataset.reduce
    monkeypatch.setattr(Dataset, "reduce", lambda *given, **named: passes.append(1) or reduce(*given, **named))
    estimator = fitline.Ridge(alphas).fit(X, Y, weights)
    assert len(passes) == 1
    right = linear_model.Ridge(alphas, solver="svd").fit(X, Y, weights)
    estimator = pickle.loads(pickle.dumps(estimator))
    assert_allclose(estimator.predict(X), right.predict(X), atol=1e-7)
    halves = fitline.Ridge(alphas).fit(X[:99], Y[:99], weights[:99]).partial_fit(X[99:], Y[99:], weights[99:])
    assert_allclose(halves.coef_, right.coef_, atol=1e-8)
    Y[7, 149] = np.nan
    with pytest.raises(FitlineError, match=r"NaN.*row 8"):
        estimator.fit(X, Y)


def test_only_the_estimators_import_scikit_learn():
    code = f"""
import sys, fitline
from fitline.cli.main import script
fitline.fit({str(HOUSES)!r}, penalty="lasso", checks=False)
sys.argv[1:] = ["fit", {str(HOUSES)!r}]
try: script()
except SystemExit as end: assert not end.code
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_metadata_is_routed_and_a_notebook_shows_the_estimator(random):
    X, y = linear_data(random)
    weights = random.uniform(0.1, 3, 200)
    with config_context(enable_metadata_routing=True):
        ours, theirs = (
            make_pipeline(each("Lasso").set_fit_request(sample_weight=True)).fit(X, y, sample_weight=weights)
            for each in (make, peer)
        )
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y), rel=1e-10)
    assert "Lasso(alpha=0.05)" in ours[0]._repr_html_()


def test_parameters_that_cannot_change_the_optimum_are_accepted(random):
    X, y = linear_data(random)
    X -= X.mean(axis=0)
    for solver in ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"):
        ridge = make("Ridge", solver=solver, tol=0.5).fit(X, y)
        assert_allclose(ridge.coef_, peer("Ridge").fit(X, y).coef_)
        assert ridge.solver_ == ("cholesky" if solver == "auto" else solver)
    lasso = make("Lasso", selection="random", precompute=X.T @ X).fit(X, y, check_input=False)
    assert_allclose(lasso.coef_, peer("Lasso").fit(X, y).coef_)
    with pytest.raises(FitlineError, match="Gram matrix"):
        make("Lasso", precompute=2 * X.T @ X).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_a_tol_that_would_cut_a_real_direction_warns(random):
    X, y = linear_data(random)
    X[:, 0] /= 1000
    assert_allclose(fitline.LinearRegression(tol=1e-5).fit(X, y).coef_, peer("LinearRegression").fit(X, y).coef_)
    with pytest.warns(FitlineWarning, match="would drop 1 direction"):
        fitline.LinearRegression(tol=0.01).fit(X, y)


@pytest.mark.parametrize("shape", [(50, 6), (5, 9), (30, 130)])
@pytest.mark.parametrize("intercept", [True, False])
def test_singular_values_and_rank_are_those_of_scikit_learn(random, shape, intercept):
    X, y, weights = random.normal(2, 1, shape), random.normal(size=shape[0]), random.uniform(1, 2, shape[0])
    X[:, 1] = 2 * X[:, 0]
    ours, theirs = (each("LinearRegression", fit_intercept=intercept).fit(X, y, weights) for each in (make, peer))
    assert_allclose(pickle.loads(pickle.dumps(ours)).singular_, theirs.singular_, atol=1e-9)
    assert ours.rank_ == theirs.rank_


def test_a_pickle_holds_one_triangle_of_the_summary(random):
    estimator = fitline.LinearRegression().fit(random.normal(size=(1000, 300)), random.normal(size=1000))
    assert len(pickle.dumps(estimator)) < 1.1 * 8 * 302 * 303 / 2


@pytest.mark.parametrize("estimator", [*map(make, ALL), fitline.GradientDescentRegressor(0.1, 5)], ids=repr)
@pytest.mark.parametrize("gap", [1, 1e-6, 0])
def test_a_pickle_gives_the_same_model_and_goes_on(random, estimator, gap):
    X, y = linear_data(random, 60)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(estimator.fit(X, y)))))
    assert_allclose(column(copy.model_, "std_error"), column(estimator.model_, "std_error"), rtol=1e-9)
    assert str(copy.model_) == str(estimator.model_)
    assert np.array_equal(copy.predict(X), estimator.predict(X))
    if hasattr(copy, "partial_fit") and gap != 1e-6:
        assert np.array_equal(copy.partial_fit(X, y + 1).coef_, estimator.partial_fit(X, y + 1).coef_)


@pytest.mark.parametrize("degree", [1, 2])
def test_the_quick_bound_never_vouches_for_more_than_the_estimate_of_lost_digits(random, degree):
    for _ in range(25):
        X = random.normal(size=(80, 3)) * 10 ** random.uniform(-3, 3, 3) + random.normal(size=3)
        y = X @ random.normal(size=3) + 10 ** random.uniform(-6, 2) * random.normal(size=80)
        fitted = fitline.PolynomialRegression(degree).fit(X, y)._state.solutions[0]
        solution = cholesky.solve(fitted.basis, fitted.summary, fitted.kept)
        if solution:
            assert not accuracy.is_within(
                solution, Precision.DOUBLE, 0.999 * accuracy.error(solution, Precision.DOUBLE)
            )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("offset", [3.0, 1e4])
def test_a_wide_lasso_is_optimal_whether_or_not_its_rows_are_copied(random, order, offset):
    X = np.asarray(random.normal(size=(80, 2000)) + offset, order=order)
    y, given = X[:, :3] @ [3.0, -2.0, 1.0] + random.normal(size=80), X.copy()
    slopes, centred = fitline.Lasso(0.3).fit(X, y).coef_, X - X.mean(axis=0)
    pulls = (y - y.mean() - centred @ slopes) @ centred / 80
    assert pulls[slopes != 0] == pytest.approx(0.3 * np.sign(slopes[slopes != 0]), abs=1e-10)
    assert np.abs(pulls).max() <= 0.3 + 1e-10
    assert np.array_equal(X, given)
