"""Prediction intervals, judged by the share of new rows that they hold."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT, linear_data, run, write_table

import fitline
from fitline import FitlineError

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def uneven(random, rows):
    """The errors are skewed, and their spread grows fivefold with the mean."""
    x, g = random.uniform(1, 5, rows), random.integers(0, 30, rows)
    mean = 10 * x + g / 10
    return {"x": x, "z": random.normal(size=rows), "g": g, "y": mean + x * (random.exponential(size=rows) - 1)}


def held(model, rows, level=0.9, **keywords):
    low, high = model.predict_interval(rows, level=level, **keywords)
    return (low <= rows["y"]) & (rows["y"] <= high)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "ridge"},
        {"penalty": "lasso", "alpha": 0.01, "split": "80:20"},
        {"penalty": "ridge", "checks": False},
        {"loss": "huber"},
        {"select": True},
        {"log_target": True},
        {"split": "70:20:10"},
        {"absorb": "g"},
        {"categorical": "g"},
        {"robust_errors": True},
    ],
    ids=str,
)
def test_the_default_holds_its_level_in_every_fifth_of_uneven_data(random, options):
    model, new = fitline.fit(uneven(random, 6000), **options), uneven(random, 20_000)
    fifths = np.array_split(held(model, new)[np.argsort(model.predict(new))], 5)
    assert model.result.intervals == "calibrated"
    assert_allclose([each.mean() for each in fifths], 0.9, atol=0.05)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_the_ends_are_the_quantiles_of_the_true_errors(random, level):
    x = random.uniform(1, 5, 40_000)
    model = fitline.fit(x, 10 * x + x * (random.exponential(size=len(x)) - 1))
    at = np.array([1.5, 3.0, 4.5])
    right = stats.expon.ppf([(1 - level) / 2, (1 + level) / 2])
    found = (np.array(model.predict_interval(at, level=level)) - 10 * at) / at + 1
    assert_allclose(found, np.tile(right[:, None], 3), rtol=0.15, atol=0.05)


def test_intervals_nest_at_any_level_and_widen_far_from_the_data(random):
    model, rows = fitline.fit(uneven(random, 300)), uneven(random, 50)
    low, high = np.transpose(
        [model.predict_interval(rows, level=each) for each in (0.01, 0.8, 0.999, 1 - 1e-9)], (1, 0, 2)
    )
    assert (np.diff(low, axis=0) < 0).all()
    assert (np.diff(high, axis=0) > 0).all()
    widths = np.ptp(model.predict_interval({"x": 3, "z": [0, 100], "g": 15}), axis=0)
    assert widths[1] > 3 * widths[0]


def test_healthy_data_keeps_the_classical_interval_and_calibrates_to_much_the_same(random):
    X, y = linear_data(random, 5000)
    model = fitline.fit(X, y)
    default, classical, calibrated = (
        model.predict_interval(X, method=each) for each in ("auto", "classical", "calibrated")
    )
    assert model.result.intervals == "classical"
    assert np.array_equal(default, classical)
    assert np.abs(np.subtract(calibrated, classical)).mean() < 0.15


@pytest.mark.parametrize("rows", [15, 60])
@pytest.mark.parametrize("feature", ["number", "category", "noise"])
def test_small_tables_hold_their_level_on_average(random, rows, feature):
    """Leaving a row out moves its prediction against its residual, which must not be learned."""

    def table(count):
        g = np.arange(count) % 3
        x = {"number": g + random.random(count), "category": np.array(["one", "two", "six"])[g]}
        return {"x": x.get(feature, random.random(count)), "y": 3 * g * (feature in x) + random.exponential(size=count)}

    shares = [held(fitline.fit(table(rows), checks=False), table(300), method="calibrated").mean() for _ in range(40)]
    assert 0.87 < np.mean(shares) < 0.96


def test_a_wide_penalised_fit_is_calibrated_on_rows_that_it_did_not_see(random):
    X = random.normal(size=(2120, 150))
    y = X[:, :10].sum(axis=1) + random.normal(size=len(X))
    for options in ({"checks": False}, {"alpha": 1.0, "split": "60:40"}):
        low, high = fitline.fit(X[:120], y[:120], penalty="ridge", **options).predict_interval(X[120:], level=0.9)
        assert np.mean((low < y[120:]) & (y[120:] < high)) > 0.8
    with pytest.raises(FitlineError, match=r"no calibrated intervals.*checks=False"):
        fitline.fit(X[:120], y[:120], penalty="ridge", alpha=1.0, checks=False).predict_interval(X)


def weighted(random, rows):
    x, w = random.uniform(0, 1, rows), random.uniform(1, 25, rows)
    return pd.DataFrame({"x": x, "w": w, "y": x + random.laplace(size=rows) / np.sqrt(w)})


def test_a_calibrated_interval_is_for_the_rows_own_weight_or_else_the_median(random):
    frame = weighted(random, 8000)
    model, right = fitline.fit(frame, "y", weights="w"), stats.laplace.ppf([0.05, 0.95])
    for given, weight in (({"w": 1}, 1), ({"w": 100}, 100), ({}, frame.w.median())):
        ends = np.ravel(model.predict_interval({"x": 0.5} | given, level=0.9, method="calibrated"))
        assert_allclose((ends - 0.5) * np.sqrt(weight), right, rtol=0.12)


@pytest.mark.parametrize(("weights", "checks"), [("w", True), ("sqrt(w)", False)])
def test_a_classical_interval_with_weights_is_that_of_statsmodels(random, tmp_path, weights, checks):
    frame, new = weighted(random, 40), weighted(random, 6).assign(w=[2, 30, np.nan, 0, 5, 5])
    new.loc[4, "x"] = np.nan
    fitted, own = (each.w ** (1 if weights == "w" else 0.5) for each in (frame, new))
    peer = smf.wls("y ~ x", frame, weights=fitted).fit()
    fitline.fit(frame, "y ~ x", weights=weights, checks=checks).save(tmp_path / "m.json")
    model, known = fitline.load(tmp_path / "m.json"), new.x.notna()
    for rows, used in ((new, own.where(own > 0, fitted.median())), (new[["x"]], 0 * new.y + fitted.median())):
        right = peer.get_prediction(new[known], weights=used[known].to_numpy()).conf_int(obs=True)
        assert_allclose(np.transpose(model.predict_interval(rows, method="classical"))[known], right)
    assert np.isfinite(model.predict({"x": [0.5], "w": ["heavy"]})).all()


@pytest.mark.parametrize("options", [{}, {"log_target": True}, {"penalty": "ridge"}, {"group": "g"}], ids=str)
def test_the_unit_of_the_weights_changes_no_interval(random, options):
    frame = weighted(random, 300).assign(g=np.arange(300) // 10).eval("y = y + 20")
    found = []
    for each in (frame, frame.assign(w=frame.w * 1000)):
        model = fitline.fit(each, "y ~ x", weights="w", **options)
        found.append([model.predict_interval(rows, method="calibrated") for rows in (each, each[["x"]])])
    assert_allclose(*found, rtol=1e-6)


def test_the_command_line_reads_the_weights_and_names_a_row_that_has_none(random, tmp_path):
    model, path = fitline.fit(weighted(random, 40), "y", weights="w"), tmp_path / "new.csv"
    model.save(tmp_path / "m.json")
    path.write_text("x,w\n0.5,1\n0.5,100\n0.5,0\n")
    done = run("predict", tmp_path / "m.json", path, "--interval", "prediction")
    assert_allclose(np.loadtxt(done.out.splitlines()[1:], delimiter=",")[:, -2:].T, model.predict_interval(path))
    assert "typical weight in 1 row (row 3)" in done.err


@pytest.mark.parametrize("power", [0, 0.25])
def test_weights_that_are_no_precisions_are_named_and_their_intervals_hold(random, tmp_path, power):
    x, w = random.uniform(0, 1, 8000), random.lognormal(5, 1.5, 8000)
    model = fitline.fit({"x": x, "w": w, "y": x + random.normal(size=8000) / w**power}, "y", weights="w")
    assert "not the rows' precisions" in next(each.message for each in model.result.checks if each.name == "variance")
    model.save(tmp_path / "m.json")
    weights = np.array([10.0, 2000.0])
    low, high = fitline.load(tmp_path / "m.json").predict_interval({"x": 0.5, "w": weights}, level=0.9)
    assert_allclose(high - low, 2 * stats.norm.ppf(0.95) / weights**power, rtol=0.12)


def test_a_confidence_interval_reads_no_weights(random):
    model = fitline.fit(weighted(random, 40), "y", weights="w")
    assert_allclose(*(model.predict_interval(row, "confidence") for row in ({"x": 1, "w": "heavy"}, {"x": 1})))


def test_under_hubers_loss_a_new_row_is_one_copy_whatever_its_weight(random):
    frame = weighted(random, 60).round({"w": 0})
    model = fitline.fit(frame, "y", weights="w", loss="huber")
    copied = fitline.fit(frame.loc[frame.index.repeat(frame.w.astype(int)), ["x", "y"]], "y", loss="huber")
    assert_allclose(*(each.predict_interval(frame, method="classical") for each in (model, copied)), atol=1e-4)


def test_a_new_level_gets_the_spread_among_the_levels(random):
    def table(first):
        g = first + np.arange(4000) // 20
        return {"x": np.sin(g), "g": g, "y": random.normal(0, 5, 400)[g] + random.exponential(size=4000)}

    model = fitline.fit(table(0), features="x", absorb="g", missing="impute")
    assert held(model, table(200), method="calibrated").mean() == pytest.approx(0.9, abs=0.06)


def is_around(model, rows, level):
    (low, high), predicted = model.predict_interval(rows, level=level), model.predict(rows)
    return ((low < predicted) & (predicted < high)).all()


@pytest.mark.parametrize("options", [{}, {"time": "day"}, {"time": "day", "penalty": "ridge"}], ids=str)
@pytest.mark.parametrize("formula", ["y ~ day", "y ~ day + weekday(day)"])
def test_the_bias_of_later_rows_does_not_move_the_interval_off_the_fitted_period(random, formula, options):
    """Under a straight line, every later stretch of a curve is too low."""
    days = np.arange(800)
    frame = pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=800), "y": days**2 / 2000 + random.normal(size=800)}
    )
    model = fitline.fit(frame[:700:2], formula, **options)
    assert model.result.intervals == "calibrated"
    assert is_around(model, frame, 0.1)
    assert held(model, frame[1:700:2]).mean() > 0.88
    assert held(model, frame[700:730]).mean() > 0.7


def test_a_series_that_drifted_one_way_may_drift_the_other(random):
    def table(steps):
        x = random.normal(size=len(steps))
        return pd.DataFrame({"t": np.arange(len(x)), "x": x, "y": 5 * x + steps + random.normal(size=len(x))})

    model = fitline.fit(table(np.linspace(0, 10, 500)), "y ~ x", time="t")
    for drift in (-3, 3):
        assert held(model, table(np.full(500, 5 + drift))).mean() > 0.9


def test_a_wide_fit_whose_split_holds_out_later_rows_keeps_its_prediction_inside(random):
    frame = pd.DataFrame(random.normal(size=(200, 30))).add_prefix("x").assign(t=np.arange(200))
    frame["y"] = frame.x0 + 20 * (frame.t >= 160)
    model = fitline.fit(frame, "y", time="t", exclude="t", penalty="ridge", alpha=1.0, split="80:20", checks=False)
    assert is_around(model, frame, 0.5)


def test_new_groups_are_held_at_the_level_and_no_wider(random):
    def table(groups):
        g, x = np.arange(5 * groups) // 5, random.normal(size=5 * groups)
        return {"x": x, "g": g, "y": 3 * x + random.laplace(size=groups)[g] + random.normal(size=len(g))}

    assert held(fitline.fit(table(600), "y", group="g"), table(3000), method="calibrated").mean() == pytest.approx(
        0.9, abs=0.025
    )


def test_units_row_order_and_parts_change_no_interval(random, tmp_path):
    frame = pd.DataFrame(uneven(random, 1000))
    right = np.array(fitline.fit(frame).predict_interval(frame))
    other = frame.assign(x=frame.x * 1e-4, y=frame.y * 1e3 + 1e6)
    shuffled = other.sample(frac=1, random_state=0)
    paths = [write_table(tmp_path / f"{at}.csv", dict(shuffled[at::3])) for at in range(3)]
    assert_allclose((np.array(fitline.fit(paths).predict_interval(other)) - 1e6) / 1e3, right, rtol=1e-6)


def test_a_saved_model_gives_the_same_intervals_and_does_not_grow_with_the_rows(random, tmp_path):
    sizes, new = [], uneven(random, 20)
    for rows in (30_000, 120_000):
        model = fitline.fit(uneven(random, rows))
        copied = pickle.loads(pickle.dumps(model))
        model.save(tmp_path / "m.json")
        for other in (fitline.load(tmp_path / "m.json"), copied):
            assert np.array_equal(other.predict_interval(new), model.predict_interval(new))
        sizes.append(len(json.dumps(json.loads((tmp_path / "m.json").read_text())["predictor"])))
    assert sizes[1] < 1.05 * sizes[0] < 25_000


def test_the_command_line_takes_a_method_and_says_what_cannot_be_had(random, tmp_path):
    model, saved = fitline.fit(uneven(random, 400)), tmp_path / "m.json"
    model.save(saved)
    path = write_table(tmp_path / "new.csv", uneven(random, 3))
    for method in ("auto", "classical", "calibrated"):
        lines = run("predict", saved, path, "--interval", "prediction", "--method", method).out.splitlines()[1:]
        assert_allclose(np.loadtxt(lines, delimiter=",")[:, -2:].T, model.predict_interval(path, method=method))
    assert run("predict", saved, path, "--method", "classical").refused("--method applies only with --interval")
    assert run("predict", saved, path, "--interval", "prediction", "--method", "best").refused("--method", "calibrated")
    assert run("predict", saved, path, "--interval", "confidence", "--method", "calibrated").refused(
        "Only a prediction"
    )
    with pytest.raises(FitlineError, match="no classical intervals"):
        fitline.fit(uneven(random, 400), penalty="ridge").predict_interval(path, method="classical")
    with pytest.raises(FitlineError, match="no calibrated intervals"):
        fitline.load(ROOT / "tests/fixtures/format-1-houses.json").predict_interval({}, method="calibrated")
