"""`--auto`: what it finds, what it leaves alone, and whether its figures hold on new rows."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from support import HOUSES, finding, left_out, run

import fitline
from fitline import FitlineError
from fitline.passes import progress
from fitline.search.auto import blocks, sample
from fitline.search.auto.axes import LevelAxis, NumberAxis
from fitline.search.auto.trial import Trial
from fitline.terms.kinds.expression import ColumnName

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
NOISE = 0.5
HOURS = np.random.default_rng(0).normal(size=24)


def auto(*arguments, checks=False, **keywords):
    return fitline.fit(*arguments, auto=True, checks=checks, **keywords)


def kinds(model):
    return {frozenset(each.columns): each.kind for each in model.result.auto.effects}


def shape(model, name):
    return next(each.shape for each in model.result.auto.effects if each.name == name)


def table(random, rows):
    frame = pd.DataFrame({name: random.uniform(-2, 2, rows) for name in ("bent", "straight", "cut", "u", "v", "idle")})
    frame["hour"], frame["g"] = random.integers(0, 24, rows), random.choice(list("pqr"), rows)
    frame["y"] = frame.bent**2 + 2 * frame.straight + 3 * (frame.cut > 0.5) + frame.u * frame.v + HOURS[frame.hour]
    frame["y"] += frame.u * (frame.g == "q") + random.normal(0, NOISE, rows)
    return frame


@pytest.fixture(scope="module")
def rich():
    random = np.random.default_rng(1)
    frame = table(random, 3000)
    return auto(frame), frame, table(random, 4000)


def test_it_finds_each_kind_of_effect_and_no_other(rich):
    model, _, new = rich
    found = kinds(model)
    expected = {"bent": "curve", "straight": "line", "cut": "step", "hour": "category"}
    assert {name: found[frozenset([name])] for name in expected} == expected
    assert {names for names, kind in found.items() if kind == "pair"} == {frozenset("uv"), frozenset("ug")}
    assert model.evaluate(new)["rmse"] < 1.08 * NOISE
    assert shape(model, "bent").startswith("falls until") and shape(model, "bent").endswith("then rises")
    assert shape(model, "cut").startswith(("steps up 3", "steps up 2.9")) and "above 0.5" in shape(model, "cut")
    assert model.result.auto.effects[0].size == pytest.approx(2 * new.straight.std(), rel=0.03)
    assert model.result.importance[0].column == "straight"


def test_it_is_an_ordinary_model(rich, tmp_path):
    model, frame, new = rich
    model.save(tmp_path / "model.json")
    loaded = fitline.load(tmp_path / "model.json")
    assert loaded.result == model.result and str(loaded) == str(model)
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert model.evaluate(frame)["rmse"] == pytest.approx(model.result.metrics["train"].rmse)
    low, high = loaded.predict_interval(new, level=0.9)
    assert 0.87 < new.y.between(low, high).mean() < 0.93


def test_the_command_shows_effects_beside_the_line_and_writes_a_report(tmp_path):
    ran = run("fit", HOUSES, "--auto", "--report", tmp_path / "report.html")
    assert "straight line, unseen" in ran.out and "falls until" in ran.out
    assert "falls until" in (tmp_path / "report.html").read_text()


def test_the_order_of_columns_units_and_threads_change_little_or_nothing(random):
    frame = table(random, 400)
    first = auto(frame).predict(frame)
    assert_array_equal(auto(frame, threads=1).predict(frame), first)
    moved = frame.assign(bent=frame.bent * 1e6 + 1.7e9, y=frame.y * 1e-3)
    assert_allclose(auto(moved).predict(moved) * 1e3, first, atol=0.02)


def test_a_file_in_parts_and_dask_give_the_model_of_the_frame(random, tmp_path, small_parts, monkeypatch):
    dask = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(sample, "_MOST_ROWS", 300)
    frame = table(random, 2000)[["bent", "straight", "y"]]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = auto(frame, checks=True)
    assert model.result.auto.searched_rows == pytest.approx(300, abs=1)
    assert model.result.metrics["cross_validated"].rows == 2000
    # The coefficients come from every row, so their residuals sum to 0 over all of them.
    assert (frame.y - model.predict(frame)).mean() == pytest.approx(0, abs=1e-9)
    for source in (tmp_path / "rows.csv", dask.from_pandas(frame, npartitions=3)):
        other = auto(source)
        assert_allclose(other.predict(frame), model.predict(frame), atol=1e-6)
        assert np.isfinite(other.predict_interval(frame)).all()


@pytest.mark.parametrize("slopes", [(2, -1, 0.5, 0), (0, 0, 0, 0)])
def test_a_linear_table_gives_lines_and_noise_gives_the_mean(slopes):
    right = 0
    for random in map(np.random.default_rng, range(20)):
        X = random.normal(size=(200, 4))
        model = auto(X, 30 + X @ slopes + random.normal(size=200))
        right += set(kinds(model).values()) == ({"line"} if any(slopes) else set()) and not model.result.log_target
    assert right >= 18


def test_the_reported_error_is_that_on_new_rows(random):
    ratios = []
    for _ in range(2):
        model = auto(table(random, 500), checks=True)
        ratios.append(model.result.metrics["cross_validated"].rmse / model.evaluate(table(random, 3000))["rmse"])
        assert (
            model.result.auto.straight_line["cross_validated"].rmse > 2 * model.result.metrics["cross_validated"].rmse
        )
    assert 0.97 < np.mean(ratios) < 1.15


@pytest.mark.parametrize("as_text", [False, True])
def test_many_levels_are_shrunk_and_a_new_one_is_the_average(random, as_text):
    effects, codes = random.normal(size=1500), random.integers(0, 1500, 6000)
    y = effects[codes] + random.normal(size=6000)
    label = (lambda each: np.char.add("z", each.astype(str))) if as_text else (lambda each: each)
    model = auto({"postcode": label(codes), "y": y})
    seen, counts = np.unique(codes, return_counts=True)
    # With equal variances, the best guess from n rows is n / (n + 1) of their mean.
    expected = np.bincount(codes, y - y.mean())[seen] / (counts + 1) + y.mean()
    assert_allclose(model.predict({"postcode": label(seen)}), expected, atol=0.2)
    assert model.predict({"postcode": label(np.array([9999]))})[0] == pytest.approx(y.mean(), abs=1e-6)


def test_a_count_of_many_values_is_no_category(random):
    likes = np.round(random.lognormal(5, 2, 4000))
    model = auto({"likes": likes, "y": np.sqrt(likes) * random.normal(1, 0.5, 4000) - 1})
    assert "category" not in kinds(model).values()
    assert_allclose(model.predict({"likes": [100.5, 900.5, 2500.5]}), [9, 29, 49], rtol=0.15)


@pytest.mark.parametrize("differing", [5, 500])
def test_codes_that_are_spread_like_a_count_stay_a_category(random, differing):
    effects, shares = np.zeros(500), 1 / np.arange(20, 520)
    effects[:: 500 // differing] = random.choice([-5, 5], differing)
    codes = random.choice(500, 8000, p=shares / shares.sum())
    model = auto({"shop": codes, "y": effects[codes] + random.normal(size=8000)})
    assert list(kinds(model).values()) == ["category"]


def test_missing_values_are_marked_and_dates_are_split_but_never_curved(random):
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 700, 700), unit="D")
    x, gone = random.normal(size=700), random.random(700) < 0.2
    y = np.where(gone, 4, x) + 2 * (when.day_of_week == 5) + random.normal(0, 0.3, 700)
    y += np.linspace(-1, 1, 700)[(when - when.min()).days] ** 2
    frame = pd.DataFrame({"when": when, "x": np.where(gone, np.nan, x), "rare": [1, 2] + [np.nan] * 698, "y": y})
    model = auto(frame.assign(day=(when - when.min()).days), "y", time="when")
    assert model.result.rows.dropped == 0 and "rare" in left_out(model)
    assert "higher where it is missing" in shape(model, "missing(x)")
    assert 'highest for "Sat"' in shape(model, "weekday(when)")
    bent = [form.format(name) for name in ("when", "day") for form in ("curve({})", "{}>", "C({})")]
    assert not any(each in coefficient.term for each in bent for coefficient in model.result.coefficients)


def test_far_outside_the_data_curves_are_level_and_a_log_target_is_bounded(random):
    X = random.normal(size=(800, 6))
    y = np.exp(X.sum(axis=1) / 2 + np.sin(2 * X[:, 0]) / 2 + random.normal(0, 0.1, 800))
    model = auto(X, y)
    assert model.result.log_target
    far, further = (model.predict(np.vstack([np.eye(6), -np.eye(6), np.ones(6)]) * each) for each in (1e3, 1e9))
    assert_array_equal(far, further)
    assert far.min() > 0 and far.max() < 3.1 * y.max()
    assert not auto(X, np.append(y[1:], 0.0)).result.log_target


@pytest.mark.parametrize(("rows", "noise"), [(150, 0), (3000, 0), (3000, 0.01), (100_000, 0)])
def test_an_exponential_law_holds_to_the_ends_of_the_data_and_is_bounded_far_beyond(random, rows, noise):
    X = np.column_stack([random.normal(size=rows), random.uniform(0, 3, rows), random.normal(size=rows)])
    means = np.exp(X @ [0.7, -0.5, 0])
    model = auto(X, means * random.lognormal(0, noise, rows))
    assert_allclose(model.predict(X), means, rtol=max(noise, 1e-5))
    far = model.predict(1e9 * np.array([[1, -1, 0], [-1, 1, 0]]))
    assert far.min() > means.min() / 100 and far.max() < 3.1 * means.max()


def test_a_line_of_a_log_target_stays_level_over_a_tail_that_does_not_follow_it(random):
    x = np.append(random.normal(size=995), [20, 40, 60, 80, 100])
    means = np.exp(x.clip(max=3))
    assert_allclose(auto({"x": x, "y": means}, log_target=True).predict({"x": x[-5:]}), means[-5:], rtol=0.25)


@pytest.mark.parametrize(("power", "later"), [(1, [60, 80]), (2, [58, 58])])
def test_later_years_run_straight_or_level_with_no_time_named(random, power, later):
    years = random.integers(1990, 2020, 600)
    model = auto({"year": years, "y": 58 * ((years - 1990) / 29) ** power + random.normal(size=600)})
    assert_allclose(model.predict({"year": [2020, 2030]}), later, atol=1)


@pytest.mark.parametrize("time", ["when", None])
def test_a_trend_in_time_runs_on_under_a_log_target_and_cannot_explode(random, time):
    means = np.exp(np.arange(160) / 50)
    frame = pd.DataFrame(
        {"when": pd.date_range("2020-01-01", periods=160), "y": means * random.lognormal(0, 0.02, 160)}
    )
    model = auto(frame[:80], time=time)
    assert_allclose(model.predict(frame[80:]), means[80:], rtol=0.05)
    assert model.predict({"when": ["2200-01-01"]})[0] < 30 * means[80]


@pytest.mark.parametrize(("placeholder", "rows"), [("1970-01-01", 800), ("2099-12-31", 800), ("9999-12-31", 40_000)])
def test_a_placeholder_date_does_not_spoil_a_trend_under_a_log_target(random, placeholder, rows):
    days, a = random.integers(0, 1500, rows), random.normal(size=rows)
    means, dates = np.exp(3 + a - days / 700), np.datetime64("2018-01-01") + days
    dates[1] = placeholder
    table = {"when": dates, "a": a, "y": means * random.lognormal(0, 0.2, rows)}
    assert np.median(np.abs(auto(table).predict(table) / means - 1)) < 0.06


def test_the_error_on_later_rows_is_that_of_a_model_that_stops_where_its_rows_did(random):
    x = np.arange(220) / 50 + random.normal(0, 0.1, 220)
    frame = pd.DataFrame({"t": np.arange(220), "x": x, "y": x**2 + random.normal(0, 0.05, 220)})
    options = {"features": ["x"], "time": "t"}
    errors = [auto(frame[:end], "y", **options).evaluate(frame[end : end + 20])["mse"] for end in (120, 140, 160, 180)]
    reported = auto(frame[:200], "y", checks=True, **options).result.metrics["later"].mse
    assert reported == pytest.approx(np.mean(errors), rel=0.3)


@pytest.mark.parametrize("part", [0, 5])
def test_skewed_counts_that_sum_to_a_total_give_the_straight_line(random, part):
    counts = np.round(random.lognormal(8, 1.5, (90, 1)) * random.lognormal(-np.arange(6), 0.4, (90, 6))) + 1
    X, y = np.column_stack([np.delete(counts, part, axis=1), counts.sum(axis=1)]), counts[:, part]
    model = auto(X[:45], y[:45])
    assert set(kinds(model).values()) == {"line"} and model.evaluate(X[45:], y[45:])["rmse"] < 1e-3 * y.std()


@pytest.mark.parametrize("rows", [12, 200])
def test_an_exact_fit_lists_no_idle_column(random, rows):
    frame = pd.DataFrame(random.normal(size=(rows, 5)), columns=list("abcde")).assign(g=random.choice(["p", "q"], rows))
    model = auto(frame.assign(y=1 + 2 * frame.a - 1e-4 * frame.b))
    slopes = {each.term: each.estimate for each in model.result.coefficients[1:]}
    assert slopes == pytest.approx({"a": 2, "b": -1e-4}) and len(model.result.auto.effects) == 2


def test_the_errors_of_a_straight_line_that_wins_are_its_own(random):
    counts = np.round(random.lognormal(8, 1.5, (60, 1)) * random.lognormal(-np.arange(6), 0.4, (60, 6))) + 1
    model = auto(
        np.column_stack([counts[:, 1:], counts.sum(axis=1)]), counts[:, 0] + random.normal(size=60), checks=True
    )
    assert "the straight line predicts best" in model.result.method
    assert model.result.metrics["cross_validated"].rmse == model.result.auto.straight_line["cross_validated"].rmse


def test_a_line_runs_on_beneath_a_slight_curve(random):
    x = random.uniform(0, 10, 500)
    model = auto({"x": x, "y": 10 * x + np.sin(x) + random.normal(0, 0.1, 500)})
    assert any("curve" in each.term for each in model.result.coefficients)
    assert model.predict({"x": [30.0]})[0] == pytest.approx(300, rel=0.05)


def test_a_line_that_has_a_term_for_each_rare_level_is_not_flattered(random):
    y, rows = random.normal(size=60), np.arange(60)
    trial = Trial(y, np.ones(60), rows)
    trial.add([blocks.levels(LevelAxis(ColumnName("g"), rows.clip(29) - 29, tuple(map(str, range(31)))))], [6e-6])
    assert np.std((trial.left_out()[1] - y)[30:]) == pytest.approx(y[30:].std(), rel=0.1)


def test_a_log_target_predicts_the_mean_where_the_noise_is_uneven(random):
    is_noisy, x = random.random(8000) < 0.5, random.normal(size=8000)
    y = np.exp(x + random.normal(0, np.where(is_noisy, 0.6, 0.1)))
    model = auto({"noisy": is_noisy * 1.0, "x": x, "y": y * np.where(is_noisy, 2, 1)}, log_target=True)
    means = [np.exp(0.1**2 / 2), 2 * np.exp(0.6**2 / 2)]
    assert_allclose(model.predict({"noisy": [0.0, 1.0], "x": [0.0, 0.0]}), means, rtol=0.04)


def test_a_few_huge_targets_do_not_cost_the_other_rows_their_fit(random):
    x, is_huge = random.uniform(-1, 1, 600), np.arange(600) < 12
    means = np.exp(np.sin(3 * x) + 14 * is_huge)
    frame = pd.DataFrame({"x": x, "huge": is_huge * 1.0, "y": means * random.lognormal(0, 0.1, 600)})
    assert np.std(np.log(auto(frame, log_target=True).predict(frame) / means)) < 0.04


def test_a_log_target_in_parts_with_held_out_rows_gives_the_model_of_the_frame(random, tmp_path, small_parts):
    dask = pytest.importorskip("dask.dataframe")
    frame = table(random, 1500)[["bent", "g", "y"]]
    frame = frame.assign(y=np.exp(frame.y / 4).where(frame.index % 50 > 0), w=random.uniform(1, 3, 1500))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    first, *others = (
        auto(each, "y", log_target=True, weights="w", split="80:20").predict(frame)
        for each in (frame, tmp_path / "rows.csv", dask.from_pandas(frame, npartitions=3))
    )
    for other in others:
        assert_allclose(other, first, rtol=1e-5)


def test_many_weak_pairs_are_found_together(random):
    X = random.uniform(-1, 1, (4400, 6))
    additive = 2 * X.sum(axis=1) + 3 * X[:, 0] ** 2
    pairs = 0.17 * (X.sum(axis=1) ** 2 - (X**2).sum(axis=1))
    model = auto(X[:400], (additive + pairs + random.normal(size=4400))[:400])
    assert list(kinds(model).values()).count("pair") > 7
    assert np.std(model.predict(X[400:]) - (additive + pairs)[400:]) < pairs.std()


def test_a_weak_pair_of_rare_marks_adds_little_where_they_first_meet(random):
    X, rows = random.uniform(-1, 1, (600, 2)), np.arange(600)
    a, b = (rows < 6) * 1.0, (rows > 593) * 1.0
    y = 3 * X[:, 0] ** 2 + 3 * X[:, 0] * X[:, 1] + 2 * (a + b) + 0.5 * X[:, 0] * (a - b) + random.normal(0, 0.1, 600)
    assert auto(np.column_stack([X, a, b]), y).predict(np.array([[0.0, 0.0, 1, 1]]))[0] == pytest.approx(4, abs=0.6)


def test_curves_of_near_copies_that_cancel_are_one_effect(random):
    a, gap = random.uniform(0, 3, 3000), random.normal(0, 0.03, 3000)
    y = a + 8 * (np.sin(2 * (a + gap)) - np.sin(2 * a)) + random.normal(0, 0.1, 3000)
    first = auto({"a": a, "b": a + gap, "y": y}).result.auto.effects[0]
    assert set(first.columns) == {"a", "b"} and first.shape.startswith("near copies") and "rises" in first.shape
    assert first.size == pytest.approx(y.std(), rel=0.1)


def test_groups_are_not_learned_by_heart(random):
    patient = random.integers(0, 40, 600)
    frame = pd.DataFrame({name: random.normal(size=40)[patient] for name in "abcd"} | {"x": random.normal(size=600)})
    frame = frame.assign(patient=patient, y=frame.x + random.normal(size=40)[patient] + random.normal(0, 0.3, 600))
    assert auto(frame, exclude="patient").result.metrics["train"].rmse < 0.5
    model = auto(frame, group="patient")
    assert set(kinds(model).values()) == {"line"} and model.result.metrics["train"].rmse > 0.8


def test_groups_that_are_no_feature_are_in_no_pair(random):
    patient, x = np.arange(120) % 6, random.uniform(0, 3, 120)
    y = np.exp(-2 * x * np.exp(-x / 4) + 0.06 * (x - 1.5) * (patient - 2.5) + random.normal(0, 0.1, 120))
    model = auto(pd.DataFrame({"patient": patient, "x": x, "y": y}), group="patient")
    assert {name for each in model.result.auto.effects for name in each.columns} == {"x"}
    assert np.isfinite(model.predict({"x": [1.0]})).all()


def test_options_constrain_it(random):
    frame = table(random, 500)
    model = auto(frame, features=["bent", "hour", "straight"], add="idle*straight", categorical="hour", split="80:20")
    assert set().union(*kinds(model)) == {"bent", "hour", "straight"}
    assert {"straight*idle", "hour=7"} <= {each.term for each in model.result.coefficients}
    assert model.result.auto.straight_line["test"].rows == model.result.metrics["test"].rows == 100
    # Rows of little weight are precise to that degree, whatever the weights' unit.
    is_wild = np.arange(500) % 2 == 0
    frame = frame.assign(y=frame.bent**2 + random.normal(0, np.where(is_wild, 30, 0.1)), w=np.where(is_wild, 1e-5, 1))
    weighted, scaled = (auto(frame.assign(w=frame.w * each), "y", weights="w") for each in (1, 1e4))
    assert np.std(weighted.predict(frame) - frame.bent**2) < 0.1
    assert_allclose(scaled.predict(frame), weighted.predict(frame), atol=1e-3)


def test_a_leak_is_named(random):
    frame = table(random, 200)
    found = finding(auto(frame.assign(total=3 * frame.y), "y", checks=True), "leakage")
    assert found["fix"] == {"exclude": ["total"]}


@pytest.mark.parametrize(
    "option",
    [
        {"degree": 2},
        {"penalty": "ridge"},
        {"select": True},
        {"loss": "huber"},
        {"solver": "gd"},
        {"absorb": "g"},
        {"intercept": False},
        {"robust_errors": True},
    ],
)
def test_a_contradiction_is_refused_before_reading(option):
    with pytest.raises(FitlineError, match=r"auto.* cannot be used with"):
        auto("no such file.csv", **option)


def test_awkward_tables_give_a_sound_model_or_a_message(random):
    frame = table(random, 10)
    assert auto(frame, checks=True).evaluate(table(random, 200))["rmse"] < 2 * frame.y.std()
    with pytest.raises(FitlineError, match="at least 10 training rows"):
        auto(frame[:9])
    with pytest.raises(FitlineError, match='"y" is constant'):
        auto(frame.assign(y=1.0))
    X = random.normal(size=(160, 400))
    y = 5 * X[:, 7] + random.normal(size=160)
    assert auto(X[:80], y[:80]).evaluate(X[80:], y[80:])["rmse"] < 1.5


def test_a_slow_search_shows_progress_and_can_be_interrupted(random, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0.0)
    shown = []

    def listen(done):
        if progress.activity.get():
            shown.append(done)
            if len(shown) == 3:
                raise KeyboardInterrupt

    token = progress.listener.set(listen)
    with pytest.raises(KeyboardInterrupt):
        auto(table(random, 200))
    progress.listener.reset(token)
    assert 0 < shown[0] < shown[1] < shown[2] < 1


def test_a_trial_agrees_with_a_plain_ridge_and_with_refits(random):
    x, codes, weights = random.normal(size=60), random.integers(0, 9, 60), random.uniform(0.5, 2, 60)
    y, rows = np.sin(x) + codes / 4 + random.normal(size=60), np.arange(60)
    curve = blocks.curve(NumberAxis(ColumnName("x"), x), is_fine=False)
    trial = Trial(y, weights, rows)
    trial.add([curve], [0.7])
    trial.widen(blocks.levels(LevelAxis(ColumnName("g"), codes, tuple("abcdefghi"))), 2.0)
    X = np.column_stack([np.ones(60), curve.values(rows).T, np.eye(9)[codes]])
    penalty = np.diag([0] + [0.7] * len(curve) + [2] * 9)

    def fitted(own):
        return X @ np.linalg.solve(X.T * own @ X + penalty, X.T * own @ y)

    assert_allclose(trial.predict(rows), fitted(weights))
    assert_allclose(trial.left_out()[1], [fitted(weights * (rows != row))[row] for row in rows])


def test_the_linearity_check_advises_splines_large_codes_and_auto(random):
    frame = pd.DataFrame({"x": random.uniform(-3, 3, 1500), "postcode": random.integers(0, 90, 1500)})
    frame["y"] = 2 * np.sin(2 * frame.x) + random.normal(size=90)[frame.postcode] + random.normal(0, NOISE, 1500)
    found = finding(fitline.fit(frame), "linearity")
    assert found["fix"] == {"add": ["spline(x, 8)"], "categorical": ["postcode"]}
    assert float(found["advice"].split("it is about ")[1].rstrip(".")) == pytest.approx(NOISE, rel=0.1)
    fixed = fitline.fit(frame, **found["fix"])
    assert fixed.result.metrics["cross_validated"].rmse == pytest.approx(found["evidence"]["rmse_after"])


def test_compare_ranks_it_and_takes_a_log_target(random, tmp_path):
    x = random.uniform(0, 1, 200)
    pd.DataFrame({"x": x, "y": np.exp((x > 0.5) + random.normal(0, 0.05, 200))}).to_csv(tmp_path / "a.csv", index=False)
    found = json.loads(run("compare", tmp_path / "a.csv", "--log-target", "--json").out)
    assert found["winner"] == "auto" and found["command"].endswith("--log-target --auto")


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit", "ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks_and_takes_frames(random):
    assert sum(each["status"] == "passed" for each in check_estimator(fitline.AutoRegression())) > 40
    check_dataframe_column_names_consistency("AutoRegression", fitline.AutoRegression())
    frame = table(random, 300)
    X = frame.drop(columns="y").assign(bent=frame.bent.where(frame.index > 9))
    estimator = fitline.AutoRegression().fit(X, frame.y)
    assert_array_equal(estimator.predict(X), auto(X.assign(y=frame.y)).predict(X))
    renamed = X.rename(columns={"bent": "y", "cut": "target"})
    assert fitline.AutoRegression().fit(renamed, frame.y.to_numpy()).score(renamed, frame.y) > 0.9


def test_explanations_slopes_and_sql_agree_with_the_predictions(random):
    frame = table(random, 500)[["bent", "u", "v", "g", "y"]]
    frame["y"] = np.exp((frame.bent**2 + frame.u * frame.v + frame.u * (frame.g == "q") + frame.v) / 2)
    frame["y"] *= np.exp(random.normal(0, 0.1, 500))
    model = auto(frame)
    assert model.result.log_target and "pair" in kinds(model).values()
    rows = pd.concat([frame[:40], frame[:3].assign(bent=9.0, u=9.0, v=9.0, g="q"), frame[:1].assign(u=np.nan)])
    predicted = model.predict(rows)
    assert_allclose(np.exp(sum(model.explain(rows).values())), predicted)
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("rows", database)
        assert_allclose(
            np.ravel(database.execute(f"SELECT {model.to_sql()} FROM rows").fetchall()), predicted, rtol=1e-9
        )
    moved = [model.predict(frame.assign(v=frame.v + each)).mean() for each in (-1e-6, 1e-6)]
    slope = next(each.estimate for each in model.result.effects if each.column == "v")
    assert slope == pytest.approx((moved[1] - moved[0]) / 2e-6, rel=0.02)


def test_a_word_among_a_few_numbers_is_a_level(random, tmp_path):
    cylinders = random.choice(["4", "6", "8", "rotary"], 200, p=[0.4, 0.3, 0.25, 0.05])
    frame = pd.DataFrame({"cylinders": cylinders, "y": 5.0 * (cylinders == "rotary") + 0.1 * random.normal(size=200)})
    frame.to_csv(tmp_path / "cars.csv", index=False)
    assert_allclose(auto(tmp_path / "cars.csv").predict({"cylinders": ["4", "rotary"]}), [0, 5], atol=0.2)
