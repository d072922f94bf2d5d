"""Held-out error is that of refitting without the held-out rows."""

import operator

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from support import finding

import fitline
from fitline.terms.dataset import resident
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS, Split


def skewed_data(random, rows, weighted):
    X = np.column_stack([random.normal(size=rows), random.exponential(size=rows)])
    y = np.exp(1 + X @ [1, 0.3] + random.normal(0, 0.8, rows))
    return X, y, random.uniform(0.2, 5, rows) if weighted else np.ones(rows)


def least_squares(X, logs, weights):
    design, roots = np.column_stack([np.ones(len(X)), X]), np.sqrt(weights)
    coefficients = np.linalg.lstsq(design * roots[:, None], logs * roots)[0]
    return lambda new: coefficients[0] + new @ coefficients[1:]


def ridge(X, logs, weights):
    scaler = StandardScaler().fit(X, sample_weight=weights)
    model = Ridge(3.0).fit(scaler.transform(X), logs, weights)
    return lambda new: model.predict(scaler.transform(new))


def refitted_errors(X, y, weights, groups, fit):
    """The RMSE and MAE of predicting each group from a smeared fit of the others' logarithms."""
    errors = np.empty(len(y))
    for group in np.unique(groups):
        seen = groups != group
        predict = fit(X[seen], np.log(y[seen]), weights[seen])
        factor = np.average(np.exp(np.log(y[seen]) - predict(X[seen])), weights=weights[seen])
        errors[~seen] = y[~seen] - np.exp(predict(X[~seen])) * factor
    return np.average(errors**2, weights=weights) ** 0.5, np.average(np.abs(errors), weights=weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "tolerance"), [(8, 1e-10), (120, 1e-10), (450, 1e-4)])
@pytest.mark.parametrize("parts", [False, True])
def test_leave_one_out_smears_with_the_other_rows_alone(request, random, rows, tolerance, weighted, parts):
    if parts:
        request.getfixturevalue("small_parts")
    X, y, weights = skewed_data(random, rows, weighted)
    found = fitline.fit(X, y, weights=weights if weighted else None, log_target=True).result.metrics["cross_validated"]
    right = refitted_errors(X, y, weights, np.arange(rows), least_squares)
    assert (found.rmse, found.mae) == pytest.approx(right, rel=tolerance)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_fold_smears_with_its_own_training_rows(random, small_parts, weighted):
    X, y, weights = skewed_data(random, 90, weighted)
    model = fitline.fit(X, y, weights=weights if weighted else None, log_target=True, penalty="ridge", alpha=3)
    found = model.result.metrics["cross_validated"]
    right = refitted_errors(X, y, weights, Split.of(90, None, 0).groups(0, 90), ridge)
    assert (found.method, found.rmse, found.mae) == (f"{FOLDS}-fold", *map(pytest.approx, right))


@pytest.mark.parametrize(("rows", "tolerance"), [(150, 1e-9), (600, 1e-4)])
def test_a_trial_of_new_terms_smears_with_the_other_rows_alone(random, rows, tolerance):
    x, weights = random.normal(size=rows).clip(-2, 2), random.uniform(0.5, 2, rows)
    y = np.exp(0.5 * x**2 + random.normal(0, 0.3, rows))
    found = finding(fitline.fit(x, y, weights=weights, log_target=True), "linearity")
    assert found["fix"] == {"add": ["x1^2"]}
    for key, X in (("rmse_before", x[:, None]), ("rmse_after", np.column_stack([x, x**2]))):
        right = refitted_errors(X, y, weights, np.arange(rows), least_squares)[0]
        assert found["evidence"][key] == pytest.approx(right, rel=tolerance)


def test_a_keyed_pass_gives_each_key_its_rows_in_order(random):
    keys = random.integers(-1, 5, 30_000)
    keys[-1] = 9  # in the last part alone
    data = resident(Rows(keys[:, None], np.arange(30_000)[:, None], None, range(30_000)), ())
    found = data.reduce(lambda rows: rows.target[:, 0].tolist(), operator.add, by=lambda rows: rows.values[:, 0])
    assert found == {key: np.flatnonzero(keys == key).tolist() for key in (0, 1, 2, 3, 4, 9)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("key", ["group", "time"])
def test_the_compiled_loops_give_the_same_held_out_errors(random, monkeypatch, key, weighted):
    rows = 12_000
    table = {name: random.normal(5, 2, rows) for name in "aby"} | {"k": random.integers(0, 9000, rows)}
    options = {key: "k", "features": "a,b", "weights": random.uniform(1, 2, rows) if weighted else None}
    monkeypatch.setattr("fitline.summary.summarise.COMPILED_CELLS", 1)
    quick = fitline.fit(table, "y", **options).result
    monkeypatch.setattr("fitline.summary.summarise.COMPILED_CELLS", 1e18)
    monkeypatch.setattr("fitline.summary.compiled.is_loaded", lambda: False)
    plain = fitline.fit(table, "y", **options).result
    name = "later" if key == "time" else "new_groups"
    assert quick.metrics[name].figures() == pytest.approx(plain.metrics[name].figures(), rel=1e-9)
    assert quick.coefficients[1].std_error == pytest.approx(plain.coefficients[1].std_error, rel=1e-10)
