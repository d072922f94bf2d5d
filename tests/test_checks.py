import re
import shlex

import numpy as np
import pandas as pd
import pytest
from support import finding, linear_data, run, warnings_of, write_table

import fitline
from fitline.checks import variance


def healthy(random, rows=300):
    a, b, c = random.uniform(1, 10, (3, rows))
    return {
        "a": a,
        "b": b,
        "c": c,
        "g": random.choice(["p", "q"], rows),
        "code": random.integers(1, 6, rows),
        "y": 20 + a + 2 * b - c + random.normal(size=rows),
    }


def autocorrelated(random, rows):
    errors = random.normal(size=rows)
    for row in range(1, rows):
        errors[row] += 0.7 * errors[row - 1]
    return 2 * errors


FAULTS = {
    "curve": ("linearity", ["a"], lambda t, r: {"y": t["y"] + 0.2 * (t["a"] - 5) ** 2}),
    "interaction": ("linearity", ["a", "c"], lambda t, r: {"y": t["y"] + 0.2 * t["a"] * t["c"]}),
    "slope by level": ("linearity", ["b", "g"], lambda t, r: {"y": t["y"] + t["b"] * (t["g"] == "q")}),
    "code": ("linearity", ["code"], lambda t, r: {"y": t["y"] + 3 * (t["code"] % 2)}),
    "spread": ("variance", ["c"], lambda t, r: {"y": t["y"] + t["c"] * r.normal(size=len(t["y"]))}),
    "spread by level": (
        "variance",
        ["g"],
        lambda t, r: {"y": t["y"] + 3 * (t["g"] == "q") * r.normal(size=len(t["y"]))},
    ),
    "skew": ("normality", [], lambda t, r: {"y": t["y"] + r.exponential(4, len(t["y"]))}),
    "tails": ("normality", [], lambda t, r: {"y": t["y"] + 3 * r.standard_t(3, len(t["y"]))}),
    "memory": ("independence", [], lambda t, r: {"y": t["y"] + autocorrelated(r, len(t["y"]))}),
    "overlap": ("collinearity", ["a", "code"], lambda t, r: {"code": t["a"] + r.normal(0, 0.1, len(t["y"]))}),
    "leak": ("leakage", ["code"], lambda t, r: {"code": 3 * t["y"] + r.normal(0, 0.01, len(t["y"]))}),
    "cap": ("continuous", ["y"], lambda t, r: {"y": np.minimum(t["y"], 38)}),
}


@pytest.mark.parametrize("rows", [300, 30_000])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_and_its_columns_named(random, fault, rows):
    name, columns, plant = FAULTS[fault]
    table = healthy(random, rows)
    model = fitline.fit(table | plant(table, random))
    assert name in warnings_of(model)
    found = finding(model, name)
    assert sorted(found["columns"]) == columns
    assert found["advice"]
    assert found["evidence"]["test"]
    assert found["evidence"]["p"] < 0.01


def test_healthy_data_rarely_gets_a_warning(random):
    assert sum(bool(warnings_of(fitline.fit(healthy(random, rows)))) for rows in [30, 100, 300, 2000] * 25) <= 8


def test_effects_too_small_to_matter_stay_quiet_at_any_size(random):
    table = healthy(random, 200_000)
    noise = random.normal(size=200_000)
    table["y"] += 0.01 * table["a"] ** 2 + 0.03 * table["c"] * noise + 0.2 * np.roll(noise, 1)
    assert warnings_of(fitline.fit(table)) == set()


@pytest.mark.parametrize("fault", ["curve", "interaction", "slope by level", "code"])
def test_the_advice_can_be_typed_and_gives_the_promised_error(random, tmp_path, fault):
    table = healthy(random)
    table = {f"the {name}": values for name, values in (table | FAULTS[fault][2](table, random)).items()}
    path = write_table(tmp_path / "t.csv", table)
    found = finding(fitline.fit(path), "linearity")
    after = run("fit", path, *shlex.split(found["advice"].removeprefix("Use ").split(":")[0]), "--json").json()
    assert after["metrics"]["cross_validated"]["rmse"] == pytest.approx(found["evidence"]["rmse_after"])
    assert after["checks"][1]["status"] == "ok"


def test_a_log_target_is_advised_only_where_it_helps(random):
    x, noise = random.uniform(1, 9, 400), random.normal(size=400)
    assert finding(fitline.fit(x, np.exp(0.5 * x + 0.2 * noise)), "variance")["advice"].startswith("Use --log-target")
    advice = finding(fitline.fit(x, 10 * x + 0.3 * x * noise), "variance")["advice"]
    assert advice.startswith("Use --robust-errors")
    assert "--log-target was tried" in advice


@pytest.mark.parametrize("rows", [300, 100_000])
def test_outliers_are_numbered_among_all_rows_and_cannot_hide_each_other(random, rows):
    X, y = linear_data(random, rows)
    y[:7] = np.nan
    planted = [20, 21, 22, rows // 2, rows - 1]
    y[planted] += [60, 30, 10, -10, 10]
    found = finding(fitline.fit(X, y), "outliers")
    assert sorted(found["rows"]) == [row + 1 for row in planted]
    assert "--loss huber" in found["advice"]


def test_overfit_tries_a_penalty(random):
    X = random.normal(size=(60, 40))
    found = finding(fitline.fit(X, X[:, 0] + random.normal(size=60)), "overfit")
    assert (found["status"], found["advice"][:19]) == ("warn", "Use --penalty ridge")


def test_large_means_and_a_columns_own_powers_are_not_collinearity(random):
    X = random.normal(100, 1, (500, 3))
    found = finding(fitline.fit(X, X.sum(axis=1) + random.normal(size=500), degree=3), "collinearity")
    assert (found["status"], found["evidence"]["statistic"]) == ("ok", pytest.approx(1, abs=0.05))


@pytest.mark.parametrize("fault", [each for each in FAULTS if each != "memory"])
def test_order_and_units_change_no_verdict(random, fault):
    table = healthy(random)
    frame = pd.DataFrame(table | FAULTS[fault][2](table, random))
    other = frame.sample(frac=1, random_state=0).assign(
        a=lambda t: t.a * 1e6, c=lambda t: t.c * 1e-5, y=lambda t: t.y * 1e3
    )
    assert warnings_of(fitline.fit(other)) - {"independence"} == warnings_of(fitline.fit(frame)) - {"independence"}


def test_anscombes_quartet(public_data):
    frame = pd.read_csv(public_data / "real" / "anscombe.csv")
    models = {name: fitline.fit(table[["x", "y"]]) for name, table in frame.groupby("dataset")}
    assert [warnings_of(models[name]) for name in ("I", "II", "III", "IV")] == [
        set(),
        {"linearity"},
        {"outliers"},
        {"outliers"},
    ]
    assert [finding(models[name], "outliers")["rows"] for name in ("III", "IV")] == [[3], [8]]


def test_real_leakage_and_a_real_discrete_target(public_data):
    assert finding(fitline.fit(public_data / "real" / "day.csv"), "leakage")["columns"] == ["casual", "registered"]
    assert "continuous" in warnings_of(fitline.fit(public_data / "real" / "winequality-red.csv"))


def test_a_check_that_fails_does_not_lose_the_fit(random, monkeypatch):
    monkeypatch.setattr(variance, "check", lambda case: np.linalg.cholesky(-np.eye(2)))
    model = fitline.fit(*linear_data(random))
    assert finding(model, "variance")["status"] == "skipped"
    assert finding(model, "normality")["status"] == "ok"


def test_a_bug_in_a_check_is_not_hidden(random, monkeypatch):
    monkeypatch.setattr(variance, "check", lambda case: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitline.fit(*linear_data(random))


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 7, 11, 16, 25])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"loss": "huber"}, {"penalty": "lasso", "alpha": 99}, {"log_target": True}]
)
def test_every_check_copes_with_few_rows(random, rows, options):
    model = fitline.fit(*linear_data(random, rows, 1 + rows // 8), **options)
    assert len(model.result.checks) == 9
    # The rows are healthy, but a line through two of them is overfitted, and so may the logarithm of a line be.
    assert warnings_of(model) <= ({"overfit"} if rows == 2 or "log_target" in options else set())
    skipped = {each.name: each.message for each in model.result.checks if each.status == "skipped"}
    if "penalty" in options:
        assert "penalty" in skipped.pop("collinearity")
    assert [each for each in skipped.values() if not re.search("too few|is exact|held out|allow no curve", each)] == []
    if rows <= 7:
        assert skipped.keys() >= {"variance", "normality", "independence"}
    else:
        assert skipped.keys() <= ({"normality"} if rows < 25 else set())


def test_a_log_target_with_a_split_is_not_taken_for_overfit(random):
    x, noise = random.normal(size=(2, 30, 300))
    models = (fitline.fit(a, np.exp(a + e), log_target=True, split="80:20") for a, e in zip(x, noise, strict=True))
    assert sum("overfit" in warnings_of(model) for model in models) <= 1


def test_what_descent_has_yet_to_fit_is_not_blamed_on_the_data(random):
    model = fitline.fit(*linear_data(random), solver="gd", learning_rate=0.05, epochs=20)
    assert (finding(model, "variance")["status"], warnings_of(model)) == ("skipped", set())


def test_a_level_for_every_row_and_residuals_of_one_size_skip_their_checks(random):
    x = np.arange(20)
    assert finding(fitline.fit(x, random.normal(size=20), categorical="x1", penalty="ridge"), "leakage")[
        "message"
    ].startswith("There are too few")
    assert "variance" not in warnings_of(fitline.fit(x, x % 2, penalty="lasso", alpha=9))


@pytest.mark.parametrize("fault", ["curve", "interaction", "slope by level", "code", "overlap", "leak"])
@pytest.mark.parametrize("given", [{}, {"features": ["a", "b", "c", "g", "code"]}])
def test_a_fix_is_keywords_that_end_the_warning(random, tmp_path, fault, given):
    name, _, plant = FAULTS[fault]
    table = healthy(random)
    table |= plant(table, random)
    fitline.fit(table, **given).save(tmp_path / "m.json")
    fix = finding(fitline.load(tmp_path / "m.json"), name)["fix"]
    assert name not in warnings_of(fitline.fit(table, **given | fix))


def test_a_fix_keeps_the_values_in_use_and_says_when_two_clash(random):
    table = healthy(random)
    curved = fitline.fit(table | FAULTS["curve"][2](table, random), add="b*c")
    assert finding(curved, "linearity")["fix"] == {"add": ["b*c", "a^2"]}
    y = table["y"] - 60 + table["c"] * random.normal(size=300) + 90 * (np.arange(300) % 40 == 0) * (table["c"] > 5)
    model = fitline.fit(table | {"y": y})
    assert finding(model, "variance")["fix"] == {"robust_errors": True}
    assert finding(model, "outliers")["fix"] == {"loss": "huber"}
    assert "choose one" in finding(model, "outliers")["advice"]


def wide_rows(rows, columns=410):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)) + random.uniform(-5, 5, columns)
    return random, X, X @ random.normal(size=columns) / 10 + random.normal(size=rows)


@pytest.mark.parametrize("sampled", [None, 1200])
def test_a_wide_model_is_checked_as_a_narrow_one_is(monkeypatch, sampled):
    random, X, y = wide_rows(1500)
    X[:, 300] = X[:, 301] + 0.05 * random.normal(size=len(X))
    y += np.abs(X[:, 405] - X[:, 405].mean()) * 3 + 2 * random.normal(size=len(X)) * (X[:, 7] > X[:, 7].mean())
    if sampled:
        monkeypatch.setattr("fitline.pipeline.assessing._sampled_rows", lambda _: sampled)
    monkeypatch.setattr("fitline.checks.overfit._MOST_RIDGE_TERMS", 400)
    model = fitline.fit(X, y)
    found, sample = {each.name: each for each in model.result.checks}, model._fitted.sample.value.rows
    design, target = np.column_stack([np.ones(len(sample)), sample.values]), sample.target[:, 0]
    q = np.linalg.qr(design)[0]
    deleted = (target - q @ (target @ q)) / (1 - (q**2).sum(axis=1))
    assert found["linearity"].columns == (model._fitted.predictor.encoding.names[405],)
    assert found["linearity"].evidence["rmse_before"] == pytest.approx(np.sqrt(np.mean(deleted**2)))
    inflations = np.linalg.inv(np.corrcoef(sample.values.T)).diagonal()
    assert found["collinearity"].evidence["statistic"] == pytest.approx(inflations.max())
    assert found["leakage"].evidence["statistic"] == pytest.approx(
        np.sum(((target - target.mean()) @ q) ** 2) / target.var() / len(q)
    )
    assert found["variance"].fix == {"robust_errors": True}
    assert "not tried" in found["overfit"].advice
    assert not np.shares_memory(sample.values, X)
