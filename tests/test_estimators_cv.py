import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

import fitline
from fitline import FitlineError

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
RESAMPLED = [(np.arange(60) // 2, np.arange(30, 40)), (np.arange(40) >= 9, np.arange(40) < 9)]
SPLITTERS = [3, KFold(3, shuffle=True, random_state=0), ShuffleSplit(2, random_state=0), TimeSeriesSplit(2), RESAMPLED]


def data(random, columns=8, targets=()):
    X = random.normal(2, 1, (40, columns)) + random.normal(size=(40, 1))
    y = X[:, :3] @ random.normal(size=(3, *targets)) + random.normal(size=(40, *targets))
    return X, y, random.uniform(0.5, 2, 40)


def assert_alike(ours, theirs, tolerance=1e-7):
    for name in (each for each in vars(theirs) if each.endswith("_") and each not in ("n_iter_", "dual_gap_")):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [fitline.RidgeCV(), fitline.ElasticNetCV(alphas=3, cv=3)], ids=repr)
def test_scikit_learns_own_checks_pass(estimator):
    assert sum(each["status"] == "passed" for each in check_estimator(estimator)) > 50


@pytest.mark.parametrize(
    ("name", "parameters", "columns"),
    [
        *(("LassoCV", {"cv": each}, 8) for each in SPLITTERS),
        ("LassoCV", {"positive": True, "fit_intercept": False}, 8),
        ("LassoCV", {"eps": 0.05}, 120),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9]}, 8),
        ("ElasticNetCV", {"l1_ratio": [0, 1], "alphas": [0.1, 3, 0.01]}, 8),
    ],
)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_path_and_the_choice_are_those_of_scikit_learn(random, name, parameters, columns, kind):
    (X, y, weights), parameters = data(random, columns), {"alphas": 8, "cv": 3} | parameters
    weights[5] = 0
    ours = getattr(fitline, name)(**parameters).fit(kind(X), y, weights)
    assert_alike(ours, getattr(linear_model, name)(**parameters, **TIGHT).fit(X, y, weights))
    assert ours.model_.result.alpha == ours.alpha_


@pytest.mark.parametrize("seed", range(12))
def test_the_path_is_that_of_scikit_learn_where_terms_are_dependent(seed):
    random = np.random.default_rng(seed)
    levels = [np.eye(count)[random.integers(count, size=60)] for count in (2, 2, 3)]
    X, y = np.column_stack([*levels, random.normal(size=(60, 3))]), random.normal(size=60)
    ours, theirs = fitline.LassoCV(cv=2).fit(X, y), linear_model.LassoCV(cv=2, **TIGHT).fit(X, y)
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-7)


@pytest.mark.parametrize(
    "parameters",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error", "alpha_per_target": True},
        {"alpha_per_target": True, "fit_intercept": False},
        {"cv": 2},
        {"cv": SPLITTERS[2], "scoring": "neg_mean_absolute_error"},
    ],
)
@pytest.mark.parametrize(("columns", "targets"), [(8, ()), (8, (3,)), (120, (2,))])
def test_ridge_chooses_as_scikit_learn_does(random, parameters, columns, targets):
    X, y, weights = data(random, columns, targets)
    parameters = parameters if targets else parameters | {"alpha_per_target": False}  # the peer fails on a flat y
    theirs = linear_model.RidgeCV([0.1, 3, 100], **parameters).fit(X, y, weights)
    for kind in (np.asarray, sparse.csr_array):
        assert_alike(fitline.RidgeCV([0.1, 3, 100], **parameters).fit(kind(X), y, weights), theirs)


@pytest.mark.filterwarnings("ignore:An ill-conditioned")
def test_one_column_in_huge_units_does_not_spoil_leave_one_out(random):
    X, y, _ = data(random)
    X[:, 4] *= 1e9
    refits = [linear_model.Ridge(5).fit(np.delete(X, row, 0), np.delete(y, row)).predict(X)[row] for row in range(40)]
    assert_allclose(fitline.RidgeCV([0.1, 5], store_cv_results=True).fit(X, y).cv_results_[:, 1], (y - refits) ** 2)


@pytest.mark.parametrize(("name", "parameters"), [("RidgeCV", {}), ("LassoCV", {"alphas": 5, **TIGHT})])
def test_groups_reach_the_splitter_by_routing(random, name, parameters):
    (X, y, _), groups = data(random), np.arange(40) % 7
    ours, theirs = (getattr(each, name)(cv=GroupKFold(3), **parameters) for each in (fitline, linear_model))
    with pytest.raises(FitlineError, match="enable_metadata_routing"):
        ours.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        assert_alike(ours.fit(X, y, groups=groups), theirs.fit(X, y, groups=groups))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (fitline.RidgeCV([0, 1]), r"alphas\[0\]"),
        (fitline.RidgeCV(cv=3, store_cv_results=True), "leave-one-out"),
        (fitline.ElasticNetCV(l1_ratio=0), "List the alphas"),
        (fitline.LassoCV(cv=[([0, 1], [])]), "none to test"),
        (fitline.LassoCV(cv=[([0, 1], [40])]), "these 40 rows"),
        (fitline.LassoCV(cv=[]), "no split"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused(random, estimator, message):
    with pytest.raises(FitlineError, match=message):
        estimator.fit(*data(random))


@pytest.mark.parametrize("targets", [1, 3])
def test_a_wide_ridge_search_ends_in_the_fit_of_scikit_learn(random, targets):
    X, y, weights = random.normal(size=(30, 150)) + 2, random.normal(size=(30, targets)), random.uniform(1, 2, 30)
    for given in (None, weights):
        ours, theirs = fitline.RidgeCV().fit(X, y, given), linear_model.RidgeCV().fit(X, y, given)
        assert ours.predict(X + 1) == pytest.approx(theirs.predict(X + 1), abs=1e-10)
