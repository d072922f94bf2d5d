"""What the checks say beside each other, and the held-out errors that they rest on."""

import re

import numpy as np
import pandas as pd
import pytest
from support import finding, linear_data, run, warnings_of, write_table

import fitline


def wages(random, rows=300):
    a, b = random.normal(size=(2, rows))
    return {"a": a, "b": b, "y": np.exp(a / 3 + random.normal(0, 0.5, rows))}


@pytest.mark.parametrize(
    "function",
    [
        np.log,
        lambda y: np.log(y).round(2),
        lambda y: -1 / y,
        lambda y: y**3,
        lambda y: -y.argsort().argsort(),
        lambda y: y > np.median(y),
        lambda y: np.array(["low", "middle", "high"])[np.digitize(y, [0.8, 1.3])],
    ],
)
def test_a_monotone_function_of_the_target_is_leakage_and_the_only_advice(random, function):
    table = wages(random)
    model = fitline.fit(table | {"leak": function(table["y"])}, "y")
    assert finding(model, "leakage")["columns"] == ["leak"]
    assert [each.fix for each in model.result.checks if each.fix] == [{"exclude": ["leak"]}]
    assert "--log-target" not in str(model)


@pytest.mark.parametrize(
    "x", [np.arange(20.0), np.arange(200) // 5, np.arange(200) % 2 * 2.0], ids=["even", "repeated", "two groups"]
)
def test_a_strong_cause_that_orders_the_rows_is_not_taken_for_a_function(random, x):
    y = np.sqrt(x + 1) * 2 + 0.15 * random.normal(size=len(x)) / np.sqrt(x + 1)
    assert (np.diff(x[np.argsort(y)]) >= 0).all()
    assert "monotone function of the target, as" not in str(fitline.fit({"x": x, "z": random.random(len(x)), "y": y}))


@pytest.mark.parametrize(
    "given",
    [
        {"target": "y", "features": "a,leak, b"},
        {"target": "y", "features": ["A", "LEAK", "b*leak,log(b^2)"]},
        {"target": "y", "add": "a*leak,a^2", "exclude": "b"},
        {"target": "y ~ a*leak + b"},
        {"formula": "y ~ ."},
    ],
    ids=str,
)
def test_a_fix_takes_the_column_out_however_it_came_in_and_keeps_the_rest(random, given):
    table = wages(random)
    table["leak"] = np.log(table["y"])
    before = fitline.fit(table, **given)
    after = fitline.fit(table, **given | finding(before, "leakage")["fix"])
    assert [each.term for each in after.result.coefficients] == [
        each.term for each in before.result.coefficients if "leak" not in each.term
    ]


def test_a_column_that_gets_a_new_term_is_not_also_to_be_excluded(random):
    for _ in range(8):
        a = random.uniform(1, 9, 300)
        twin = a + random.normal(0, 0.05, 300)
        model = fitline.fit({"a": a, "twin": twin, "y": a**2 + random.normal(size=300)})
        assert {"linearity", "collinearity"} <= warnings_of(model)
        excluded = finding(model, "collinearity").get("fix", {}).get("exclude", [])
        assert set(excluded).isdisjoint(finding(model, "linearity")["columns"])


@pytest.mark.parametrize("options", [{}, {"absorb": "g"}, {"weights": "w"}, {"log_target": True}], ids=str)
@pytest.mark.parametrize("levels", [4, 20])
def test_rows_of_leverage_one_are_scored_as_by_a_fit_without_them(random, options, levels):
    """Two levels have one row, one of them the reference; and one row alone has a value of `rare`."""
    rows = 64
    g = np.append([0, levels + 1], 1 + np.arange(rows - 2) % levels)
    frame = pd.DataFrame({"x": random.normal(size=rows), "rare": 3.0 * (np.arange(rows) == 9), "g": g})
    frame["y"], frame["w"] = 20 + frame.x + np.sin(g) + random.normal(size=rows), random.uniform(1, 3, rows)
    weights = frame.w.to_numpy() if "weights" in options else np.ones(rows)
    target = np.log(frame.y.to_numpy()) if "log_target" in options else frame.y.to_numpy()
    X, predicted = np.column_stack([frame.x, frame.rare, np.eye(levels + 2)[g]]), []
    for row in range(rows):
        others, new = np.arange(rows) != row, X[row].copy()
        roots = np.sqrt(weights[others])
        slopes = np.linalg.lstsq(X[others] * roots[:, None], target[others] * roots)[0]
        if row < 2:
            new[2:] = np.average(X[others, 2:], axis=0, weights=weights[others])
        smearing = np.exp(target - X @ slopes)[others].mean()
        predicted.append(np.exp(new @ slopes) * smearing if "log_target" in options else new @ slopes)
    named = {"features": "x,rare"} if "absorb" in options else {"features": "x,rare,g", "categorical": "g"}
    found = fitline.fit(frame, "y", **named, **options).result.metrics["cross_validated"]
    assert found.rows == rows
    assert found.mse == pytest.approx(np.average((frame.y - predicted) ** 2, weights=weights), rel=1e-9)


def test_folds_count_an_absorbed_level_that_has_one_row(random):
    g = np.append(np.arange(90) % 5, 5 + np.arange(10))
    table = {"x": random.normal(size=100), "g": g, "y": 10 * np.sin(g) + random.normal(size=100)}
    by_folds, singly = (fitline.fit(table, absorb="g", **each).result for each in ({"penalty": "ridge"}, {}))
    assert by_folds.metrics["cross_validated"].rows == 100
    assert by_folds.metrics["cross_validated"].rmse == pytest.approx(singly.metrics["cross_validated"].rmse, rel=0.02)


def test_a_penalty_is_compared_with_least_squares_on_the_same_folds(random):
    X = random.normal(size=(60, 35))
    y = X[:, 0] + random.normal(size=60)
    before, after = (
        fitline.fit(X, y, penalty="ridge", alpha=alpha).result.metrics["cross_validated"].rmse for alpha in (1e-9, None)
    )
    assert f"from {before:.4g} to {after:.4g}" in finding(fitline.fit(X, y), "overfit")["advice"]


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge", "alpha": 0.1}, {"split": "50:50"}], ids=str)
def test_one_outlier_is_not_overfitting(random, options):
    warned = 0
    for row in range(12):
        X, y = linear_data(random, 100)
        X[row, 0] = 300
        warned += "overfit" in warnings_of(fitline.fit(X, y, **options))
    assert warned <= 1  # the two parts of a split can differ by chance


def test_a_model_that_is_worse_than_the_mean_says_so(random):
    X, y = random.normal(size=(200, 15)), random.normal(size=200)
    assert "worse than the mean" in finding(fitline.fit(X, y), "overfit")["message"]
    assert "overfit" in warnings_of(fitline.fit(X, y))
    assert "worse than the mean" in str(fitline.fit(X, y, split="50:50", checks=False))
    assert "worse than the mean" not in str(fitline.fit(X, y + X[:, 0]))
    assert "worse than the mean" not in str(fitline.fit(X, y, penalty="lasso", alpha=9))


def promised(advice):
    """The first pair of errors, before and after."""
    return [float(each.replace(",", "")) for each in re.search(r"from (\S+) to (?:about )?(\S+\d)", advice).groups()]


def assert_kept(table, given, check, option, metric):
    before = fitline.fit(table, "y", **given)
    found = finding(before, check)
    assert option in found["fix"]
    after = fitline.fit(table, "y", **given | {option: found["fix"][option]})
    real = [each.result.metrics[metric].rmse for each in (before, after)]
    assert promised(found["advice"]) == pytest.approx(real, rel=6e-4)
    return found


def firms(random, count=24, each=8):
    """Two firms to a town, and a size that is constant within each firm."""
    firm = np.repeat(np.arange(count), each)
    x, size = random.normal(size=len(firm)), random.normal(size=count)[firm]
    signal = x + size + random.normal(0, 0.2, count)[firm]
    return {"firm": firm, "x": x, "size": size, "y": signal + random.normal(0, 0.3, len(firm))}


def test_the_promise_of_logarithms_is_kept_where_a_new_group_has_a_new_level(random):
    table = firms(random)
    table |= {"town": [f"t{each // 2 if each > 5 else 99 - each}" for each in table["firm"]], "y": np.exp(table["y"])}
    assert_kept(table, {"group": "firm"}, "variance", "log_target", "new_groups")


@pytest.mark.parametrize("given", [{}, {"absorb": "kind"}], ids=str)
def test_the_promise_of_logarithms_is_kept_where_levels_have_one_row(random, given):
    x, kind = random.normal(size=120), np.append(np.arange(105) % 3, 3 + np.arange(15))
    table = {"x": x, "kind": [f"k{each}" for each in kind], "y": np.exp(x + random.normal(0, 0.3, 120))}
    assert_kept(table, given, "variance", "log_target", "cross_validated")


def test_the_promise_of_a_category_is_kept_where_codes_have_one_row(random):
    code = np.append(np.arange(144) % 12, 12 + np.arange(6))
    y = 3 * (code * 7 % 5) + code / 4 + random.normal(0, 0.3, 150)
    assert_kept({"code": code, "y": y}, {}, "linearity", "categorical", "cross_validated")


def test_the_promise_of_a_lower_degree_is_kept(random):
    X = random.normal(size=(50, 3))
    table = dict(zip("abc", X.T, strict=True)) | {"y": X.sum(axis=1) + random.normal(size=50)}
    assert_kept(table, {"degree": 3}, "overfit", "degree", "cross_validated")


def test_a_category_that_repeats_the_group_is_to_be_excluded_unless_it_was_asked_for(random):
    table = firms(random)
    table["name"] = [f"firm {each}" for each in table["firm"]]
    found = assert_kept(table, {"group": "firm"}, "independence", "exclude", "new_groups")
    assert found["fix"] == {"exclude": ["name"]}
    assert '"name" only repeats the group' in found["message"]
    absorbed = finding(fitline.fit(table, "y", group="firm", absorb="name"), "independence")
    assert (absorbed["status"], "only repeats the group" in absorbed["message"]) == ("ok", True)
    for options in ({"formula": "y ~ C(name)"}, {"reference": "name=firm 1"}, {"penalty": "ridge", "alpha": 1}):
        asked = fitline.fit(table, group="firm", **({} if "formula" in options else {"target": "y"}), **options)
        assert finding(asked, "independence")["status"] == "ok"
    table["name"][0] = table["name"][-1]
    assert "nothing about a new group" not in str(fitline.fit(table, "y", group="firm"))


def test_descent_in_batches_is_advised_by_least_squares_and_says_so(random):
    table = wages(random, 120)
    table |= {
        "y": table["y"] ** 2 * np.exp(table["a"]),
        "kind": [f"k{each % 2 if each > 5 else 9 + each}" for each in range(120)],
    }
    exact, batches = (fitline.fit(table, "y", **each) for each in ({}, {"solver": "gd", "batch_size": 30}))
    assert "cross_validated" not in batches.result.metrics
    assert "RMSE of least squares" in (advice := finding(batches, "normality")["advice"])
    assert promised(advice) == promised(finding(exact, "normality")["advice"])


def test_a_fit_with_no_standard_errors_is_told_nothing_of_them(random):
    x = np.linspace(3, 0, 100)
    y = 2 * x + np.append(random.normal(size=35), np.zeros(65))
    model = fitline.fit({"x": x, "twin": x + random.normal(0, 0.1, 100), "y": y}, loss="huber")
    assert {"variance", "collinearity"} <= warnings_of(model)
    assert "standard error" not in " ".join(each.message + each.advice for each in model.result.checks)


@pytest.mark.parametrize("grouped", [False, True])
def test_worse_than_the_mean_is_what_compare_shows(tmp_path, grouped):
    verdicts = set()
    for seed in (0, 4):
        random, g = np.random.default_rng(seed), np.arange(24) // 4
        x = random.normal(size=24)
        table = {"x": x, "y": 0.2 * x + random.normal(size=24)} | ({"g": g} if grouped else {})
        write_table(tmp_path / "a.csv", table)
        given = ["--target", "y", *(["--group", "g"] if grouped else [])]
        shown = run("compare", tmp_path / "a.csv", *given, "--json").json()
        errors = {each["name"]: each["rmse"] for each in shown["models"]}
        model = fitline.fit(table, "y", group="g" if grouped else None)
        ratio = errors["straight line"] / errors["mean alone"]
        assert finding(model, "overfit")["evidence"]["rmse_over_mean"] == pytest.approx(ratio)
        assert ("worse than the mean" in str(model)) == (ratio > 1)
        verdicts.add(ratio > 1)
    assert verdicts == {False, True}


def test_on_a_sampled_table_the_mean_is_that_of_every_row(random):
    X, y = random.normal(size=(30_000, 12)), random.normal(size=30_000)
    model = fitline.fit(X, y)
    ratio = model.result.metrics["cross_validated"].rmse / (y.std() * len(y) / (len(y) - 1))
    assert finding(model, "overfit")["evidence"]["rmse_over_mean"] == pytest.approx(ratio, rel=1e-9)


def test_a_model_that_is_worse_than_the_mean_on_later_rows_alone_draws_a_warning(random):
    t = np.arange(300.0)
    x = random.normal(size=300)
    model = fitline.fit({"t": t, "x": x, "y": np.where(t < 220, x, -x) + random.normal(0, 0.1, 300)}, "y", time="t")
    assert model.result.metrics["cross_validated"].r2 > 0 > model.result.metrics["later"].r2
    assert finding(model, "overfit")["status"] == "warn"


def test_huber_is_not_advised_where_it_would_take_weights_for_counts(random):
    x = random.normal(size=200)
    table = {"x": x, "y": x + random.normal(0, 0.1, 200) + 30 * (np.arange(200) < 5), "w": np.full(200, 1000)}
    assert finding(fitline.fit(table, "y", exclude="w"), "outliers")["fix"] == {"loss": "huber"}
    assert not finding(fitline.fit(table, "y", weights="w"), "outliers").get("fix")


def test_an_all_clear_names_what_few_rows_could_not_settle():
    x = np.arange(1.0, 21)
    found = finding(
        fitline.fit(x, 9 * x + np.resize([1, -1], 20) * (1 + x / 20) * np.resize([1, 1, 0.4], 20)), "variance"
    )
    assert found["status"] == "ok"
    assert "by chance" in found["message"]
