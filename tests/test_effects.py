"""Average effects, Shapley values, and the summary that shows them."""

import itertools
import json
import math
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import run

import fitline
from fitline import FitlineError
from fitline.render.effects import shown_effects
from fitline.terms.kinds.function import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
FIXTURES = Path(__file__).parent / "fixtures"


def table(seed=0, rows=240, levels=3):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: random.uniform(1, 4, rows) for name in "abcw"})
    frame["b"] += 0.5 * frame.a + 50
    codes = np.arange(rows) % levels
    frame["g"], frame["h"] = [f"g{code:02}" for code in codes], random.choice(["p", "q"], rows)
    signal = 0.3 * frame.a * np.sin(codes + 1) + 0.02 * frame.a * frame.b - 0.1 * frame.c**2 + 0.2 * (frame.h == "q")
    return frame.assign(y=np.exp(0.3 * signal + 0.1 * random.normal(size=rows)))


T = table()


def by_name(model):
    return {(each.column, each.level): each for each in model.result.effects}


def change(predict, frame, column, level, weights=None):
    """By brute force: a central difference, or every row at the level and then at the reference."""
    if level is None:
        high, low, width = frame[column] + 1e-5, frame[column] - 1e-5, 2e-5
    else:
        high, low, width = level, min(frame[column]), 1.0
    differences = predict(frame.assign(**{column: high})) - predict(frame.assign(**{column: low}))
    return np.average(differences, weights=weights) / width


@pytest.mark.parametrize(
    "terms",
    [
        "a + b + g",
        "a*b*c + I(a**2)*g",
        "a:b + c:g",
        "0 + g + a:g",
        "g*h + np.log(a)*h + I(a/c)",
        "I(a**c) + I(2**c - a*b)",
        *(f"np.{name}(a + 1):c" for name in FUNCTIONS),
    ],
)
@pytest.mark.parametrize(("log_target", "weights", "errors"), [(False, None, "classical"), (True, "w", "hc1")])
def test_effects_and_their_errors_are_those_of_finite_differences(terms, log_target, weights, errors):
    options = {"log_target": log_target, "weights": weights, "errors": errors, "checks": False}
    check_against_statsmodels(T, terms, terms, options)


@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize(("ours", "theirs"), [("a*g + b", "a*g + b"), ("g + h*a",) * 2, ("a*h + c | g", "a*h + c + g")])
def test_effects_with_many_levels(ours, theirs, log_target):
    # Under a log target the absorbed levels' own errors are left out, which moves a standard error a little.
    tolerance = 2e-3 if "|" in ours and log_target else 1e-5
    check_against_statsmodels(table(levels=15), ours, theirs, {"log_target": log_target, "checks": False}, tolerance)


def check_against_statsmodels(frame, ours, theirs, options, tolerance=1e-5):
    from patsy import build_design_matrices

    model = fitline.fit(frame, f"y ~ {ours}", **options)
    is_log, weights = options["log_target"], frame.w if options.get("weights") else np.ones(len(frame))
    peer = smf.wls(f"{'np.log(y)' if is_log else 'y'} ~ {theirs}", frame, weights=weights)
    peer = peer.fit(cov_type="HC1" if options.get("errors") == "hc1" else "nonrobust")
    smearing = np.average(np.exp(peer.resid), weights=weights)
    spec = getattr(peer.model.data, "design_info", None) or peer.model.data.model_spec

    def predictions_and_gradient(rows):
        X = np.asarray(build_design_matrices([spec], rows)[0])
        fitted = X @ peer.params.to_numpy()
        slope = smearing * np.exp(fitted) if is_log else np.ones(len(X))
        return np.column_stack([slope if is_log else fitted, fitted, X * slope[:, None]])

    assert {each.column for each in model.result.effects} == set(re.findall(r"\b[abcgh]\b", ours.split("|")[0]))
    for each in model.result.effects:
        values = frame[each.column]
        high, low, width = (each.level, each.reference, 1) if each.level else (values + 1e-5, values - 1e-5, 2e-5)
        high, low = (predictions_and_gradient(frame.assign(**{each.column: at})) for at in (high, low))
        estimate, fitted, *gradient = np.average(high - low, weights=weights, axis=0) / width
        assert each.estimate == pytest.approx(estimate, rel=1e-6, abs=1e-9)
        assert each.std_error == pytest.approx(math.sqrt(gradient @ peer.cov_params() @ gradient), rel=tolerance)
        assert each.percent == (pytest.approx(100 * math.expm1(fitted), rel=1e-6) if is_log else None)
        assert each.low < each.estimate < each.high


@pytest.mark.parametrize(
    "options",
    [
        {"add": ["spline(a)*g", "spline(log(c), 3)"]},
        {"degree": 3, "penalty": "ridge", "alpha": 1.0},
        {"degree": 2, "penalty": "lasso", "alpha": 0.001, "log_target": True},
        {"degree": 2, "loss": "huber"},
        {"add": "spline(a)", "split": "70:30", "log_target": True},
    ],
)
def test_effects_are_the_models_own_changes(options):
    model = fitline.fit(T, "y", features="a,b,c,g", **options)
    assert len(model.result.effects) == 5
    for each in model.result.effects:
        # With a split the average is over the training rows, which are only like the whole.
        tolerance = 0.15 if "split" in options else 1e-6
        assert each.estimate == pytest.approx(
            change(model.predict, T, each.column, each.level), rel=tolerance, abs=1e-9
        )
        assert (each.std_error is None) == ("penalty" in options)


def skewed(rows=600):
    random = np.random.default_rng(1)
    frame = table(rows=rows).assign(a=random.lognormal(3, 2, rows))
    return frame.assign(y=frame.y * frame.a**0.4 * (1 + 0.3 * (frame.a > 30)))


@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("a + c", {}),
        ("a*c + a:g", {}),
        ("log(a) + c", {"weights": "w"}),
        ("log(a)*g + a:log(a) + I(a/c)", {}),
        ("spline(a) + spline(c):h | g", {}),
        ("sqrt(a) + (a>30) + c + (c>2)", {"checks": False}),
        ("b + c", {"degree": 3, "checks": False}),
        ("b + c", {"degree": 2, "penalty": "ridge", "alpha": 1.0}),
        ("a + c + g", {"auto": True}),
    ],
)
def test_the_change_for_a_step_is_what_the_model_does(terms, options, log_target, small_parts):
    frame = skewed()
    if options.get("auto"):
        model = fitline.fit(frame, "y", features="a,c,g", log_target=log_target, **options)
    else:
        model = fitline.fit(frame, f"y ~ {terms}", log_target=log_target, **options)
    weights = frame.w if "weights" in options else None
    steps = {each.column: each.step for each in model.result.effects if each.step}
    shown = [each for each in shown_effects(model.result) if each.column in steps]
    assert shown
    for line in shown:
        before = model.predict(frame)
        after = model.predict(frame.assign(**{line.column: frame[line.column] + steps[line.column]}))
        expected = np.average(after - before, weights=weights)
        if model.result.log_target:
            assert line.in_units == pytest.approx(expected, rel=1e-7)
            expected = 100 * np.expm1(np.average(np.log(after / before), weights=weights))
        assert line.estimate == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("log_target", [False, True])
def test_on_many_rows_a_sample_gives_the_change_for_a_step(log_target, random):
    frame = pd.DataFrame({"a": np.sort(random.lognormal(size=150_000)), "c": random.normal(size=150_000)})
    frame["y"] = np.exp(0.5 * np.log(frame.a) + 0.1 * frame.c + 0.1 * random.normal(size=len(frame)))
    model = fitline.fit(frame, "y ~ log(a) * c", log_target=log_target, checks=False)
    effect = by_name(model)["a", None]
    expected = np.mean(model.predict(frame.assign(a=frame.a + effect.step)) - model.predict(frame))
    assert (effect.change.in_units if log_target else effect.change.estimate) == pytest.approx(expected, rel=0.01)


def test_a_steps_interval_is_that_of_its_contrast():
    frame = skewed()
    effects = by_name(fitline.fit(frame, "y ~ log(a) + c + c^2", errors="hc1", checks=False))
    peer = smf.ols("y ~ np.log(a) + c + I(c**2)", frame).fit(cov_type="HC1", use_t=True)
    a, c = effects["a", None], effects["c", None]
    contrasts = [0, np.log1p(a.step / frame.a).mean(), 0, 0], [0, 0, c.step, 2 * c.step * frame.c.mean() + c.step**2]
    for effect, contrast in zip((a, c), contrasts, strict=True):
        test = peer.t_test(contrast)
        assert_allclose(effect.change[:4], [test.effect[0], *test.conf_int()[0], test.pvalue], rtol=1e-7)


def test_a_step_out_of_a_terms_domain_has_no_change():
    model = fitline.fit(T, "y ~ log(4 - a) + log(c)", checks=False)
    assert by_name(model)["a", None].change.estimate is None
    assert by_name(model)["c", None].change.estimate < 0
    assert "where a term is undefined" in " ".join(str(model).split())


def test_a_plain_models_effects_are_its_coefficients():
    model = fitline.fit(T, "y ~ a + g", errors="hc3")
    rows = [(each.estimate, each.std_error, each.low, each.high) for each in model.result.coefficients[1:]]
    assert [each[2:6] for each in model.result.effects] == rows
    assert "Average effect" not in str(model)


@pytest.mark.parametrize("log_target", [False, True])
def test_a_step_is_a_change_of_level(log_target):
    model = fitline.fit(T, "y ~ (a>2)*c", log_target=log_target, checks=False)
    expected = np.mean(model.predict(T.assign(a=3.0)) - model.predict(T.assign(a=1.0)))
    assert by_name(model)["a>2", "True"].estimate == pytest.approx(expected)
    assert ("a", None) not in by_name(model)


def test_an_effect_that_the_rows_do_not_decide_is_empty():
    frame = T[(T.g != "g02") | (T.h != "q")]
    effects = by_name(fitline.fit(frame, "y ~ g*h + sqrt(a - 1)*c", checks=False))
    assert effects["g", "g01"].estimate is not None
    assert effects["g", "g02"].estimate is effects["h", "q"].estimate is None
    at_zero = by_name(fitline.fit(T.assign(a=T.a.round()), "y ~ sqrt(a - 1) + log(c)", log_target=True, checks=False))
    assert at_zero["a", None].estimate is None
    assert at_zero["c", None].std_error > 0


def test_effects_stream_and_are_saved(tmp_path, small_parts):
    T.to_csv(tmp_path / "t.csv", index=False)
    options = {"target": "y ~ spline(a)*g + b:c", "log_target": True}
    whole = fitline.fit(T, **options)
    for source in (tmp_path / "t.csv", dd.from_pandas(T, npartitions=3)):
        model = fitline.fit(source, **options)
        assert_allclose([x[2:7] for x in model.result.effects], [x[2:7] for x in whole.result.effects], rtol=1e-7)
    whole.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    assert loaded.result.effects == whole.result.effects
    assert str(loaded) == str(whole)
    assert_allclose(loaded.explain(T)["b"], whole.explain(T)["b"], rtol=1e-12)


def shapley(predict, row, background, columns):
    def worth(known):
        return predict(background.assign(**{name: row[name] for name in known})).mean()

    worths = {frozenset(s): worth(s) for n in range(len(columns) + 1) for s in itertools.combinations(columns, n)}
    orders = list(itertools.permutations(columns))
    gains = {
        name: np.mean(
            [worths[frozenset(o[: o.index(name) + 1])] - worths[frozenset(o[: o.index(name)])] for o in orders]
        )
        for name in columns
    }
    return {"(baseline)": worths[frozenset()], **gains}


@pytest.mark.parametrize(
    ("terms", "levels", "options"),
    [
        ("a + b + g", 3, {}),
        ("a*b*g + I(a**2):b", 3, {}),
        ("a:b:g + spline(a)", 3, {"log_target": True}),
        ("a*g + b", 15, {"penalty": "ridge", "alpha": 1.0}),
        ("a*b | g", 15, {}),
        ("0 + a:b + g", 3, {}),
    ],
)
def test_parts_are_shapley_values(terms, levels, options):
    frame = table(levels=levels)
    model = fitline.fit(frame, f"y ~ {terms}", checks=False, **options)

    def predict(rows):
        return np.log(model.predict(rows)) if options.get("log_target") else model.predict(rows)

    parts = model.explain(frame)
    assert_allclose(sum(parts.values()), predict(frame), rtol=1e-11)
    for place in (0, 7):
        expected = shapley(predict, frame.iloc[place], frame, "abg")
        assert {name: each[place] for name, each in parts.items()} == pytest.approx(expected, abs=1e-9)


def test_parts_belong_to_the_tables_columns_and_add_up(random):
    days = pd.date_range("2020-01-01", periods=len(T), freq="37h")
    frame = T.assign(d=days, c=T.c.mask(T.index % 9 == 0))
    model = fitline.fit(frame, "y ~ I(a/b) + c + missing(c) + weekday(d)*a + d + g", checks=False)
    new = frame.assign(g=frame.g.mask(frame.index == 3, "unseen"))
    parts = model.explain(new)
    assert set(parts) == {"(baseline)", *"abcdg"}
    assert_allclose(sum(parts.values()), model.predict(new), rtol=1e-10)
    assert all(np.isnan(each[3]) for each in parts.values())
    assert model.explain(new, missing="impute")["g"][3] == pytest.approx(0, abs=1e-12)

    x = random.uniform(-9, -3, 80)
    curve = fitline.fit(x[:, None], np.sin(x), degree=10, checks=False)
    assert_allclose(sum(curve.explain(x[:, None]).values()), curve.predict(x[:, None]), atol=1e-13)


def test_an_estimators_model_and_a_wide_one_explain_themselves(random):
    X = random.normal(size=(60, 1600)) + 3
    y = X[:, 0] + random.normal(size=60)
    wide = fitline.fit(X, y, penalty="ridge", alpha=1.0, checks=False)
    for model, rows in ((wide, X), (fitline.LinearRegression().fit(X[:, :4], y).model_, X[:, :4])):
        slope = model.result.coefficients[2].estimate
        assert_allclose(model.explain(rows)["x2"], slope * (X[:, 1] - X[:, 1].mean()), atol=1e-12)


def test_the_command_explains(tmp_path):
    T.to_csv(tmp_path / "t.csv", index=False)
    model = fitline.fit(T, "y ~ a*g", checks=False)
    model.save(tmp_path / "m.json")
    run("predict", tmp_path / "m.json", tmp_path / "t.csv", "--explain", "--output", tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv")
    assert_allclose(written[["(baseline)", "from a", "from g"]].sum(axis=1), written.prediction, rtol=1e-12)


def test_format_1_gives_what_its_file_allows(tmp_path):
    houses = pd.read_csv(Path(__file__).parents[1] / "examples" / "houses.csv")
    model = fitline.load(FIXTURES / "format-1-houses.json")
    scale = np.log if model.result.log_target else np.asarray
    assert_allclose(sum(model.explain(houses).values()), scale(model.predict(houses)), rtol=1e-10)

    from fitline.model.documents import _checksum

    saved = json.loads((FIXTURES / "format-1-houses.json").read_text())
    saved["predictor"]["uncertainty"] = None
    saved["checksum"] = _checksum({key: saved[key] for key in ("result", "inputs", "predictor")})
    (tmp_path / "m.json").write_text(json.dumps(saved))
    with pytest.raises(FitlineError, match="of format 1, does not hold the averages"):
        fitline.load(tmp_path / "m.json").explain(houses)


@pytest.mark.parametrize(
    ("offset", "options", "is_centred"),
    [
        (0, {}, False),
        (2000, {"degree": 3}, True),
        (1.7e9, {"degree": 2}, True),
        (1.7e9, {}, True),
        (2000, {"degree": 3, "penalty": "ridge", "alpha": 1e-6}, False),
        (2000, {"degree": 2, "log_target": True}, True),
    ],
)
def test_the_printed_equation_predicts_to_three_digits(offset, options, is_centred):
    frame = T[["a", "c", "y"]].assign(a=T.a + offset)
    model = fitline.fit(frame, "y", checks=False, **options)
    text = " ".join(str(model).split("\n\n")[0].split()).split(" = ")[1]
    printed = frame.eval(text.replace("×", "*").replace("^", "**"), engine="python")
    fitted = np.log(model.predict(frame)) if options.get("log_target") else model.predict(frame)
    assert np.std(printed - fitted) < 3e-4 * frame.y.std()
    assert abs(np.mean(printed - fitted)) < (0.02 if options.get("log_target") else 3e-4 * frame.y.std())
    assert ("(a - " in text) == is_centred


def test_the_summary_leads_with_effects_and_shows_what_matters(random):
    frame = pd.DataFrame(random.normal(size=(900, 50))).add_prefix("x").assign(area=random.normal(200, 80, 900))
    frame["g"] = [f"g{code}" for code in random.integers(0, 30, 900)]
    frame["y"] = 2 * frame.area + 40 * frame.x49 * (frame.x48 + 1) + 9 * (frame.g == "g7") + random.normal(size=900)
    text = str(fitline.fit(frame, "y", add="x48*x49", checks=False))
    effects, terms = (text.split(title)[1].split("\n\n")[0].splitlines()[1:] for title in ("Average effect", "\nTerm "))
    assert re.match(r"  each 100 more area +\+(200|199\.9)", effects[0])
    assert text.index("Average effect") < text.index("\nTerm ")
    assert [line.split()[0] for line in terms[:4]] == ["(intercept)", "area", "x49", "x48"]
    for shown, label in ((effects, "g (30 levels)"), (terms, "g (29 terms)")):
        (line,) = [each for each in shown if each.startswith("  g")]
        assert label in line
        assert "g7" in line


def test_a_step_stops_at_the_ceiling_of_the_predictions(random):
    frame = pd.DataFrame({"a": random.uniform(0, 6, 500)})
    frame["y"] = np.exp(3 * frame.a + 0.1 * random.normal(size=500))
    model = fitline.fit(frame, "y", auto=True, log_target=True, checks=False)
    (effect,) = model.result.effects
    before, after = model.predict(frame), model.predict(frame.assign(a=frame.a + effect.step))
    assert np.count_nonzero(after == after.max()) > 10
    assert effect.change.in_units == pytest.approx(np.mean(after - before))
    assert effect.change.estimate == pytest.approx(100 * np.expm1(np.mean(np.log(after / before))))
