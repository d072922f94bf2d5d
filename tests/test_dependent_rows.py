"""--time and --group, and finding either by default. Held-out errors are those of refitting."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import column, finding, run, terms

import fitline
from fitline import FitlineError


def persistent(random, count, correlation):
    values = random.normal(size=count)
    for time in range(1, count):
        values[time] += correlation * values[time - 1]
    return values


def dates(count):
    return pd.date_range("2020-01-01", periods=count)


@pytest.fixture
def panel(random):
    """Ten times and eight groups, so that each is a segment of its own whatever the seed."""
    time, group = random.integers(0, 10, 320), random.integers(0, 8, 320)
    x = random.normal(size=320) + random.normal(size=8)[group]
    y = 9 + x + random.normal(size=8)[group] + random.normal(size=10)[time] / 2 + random.normal(size=320) / 2
    shop = 3 * group + random.integers(0, 3, 320)
    return pd.DataFrame({"t": time, "g": group, "shop": shop, "x": x, "w": random.uniform(0.5, 2, 320), "y": y})


@pytest.fixture
def patients(random):
    """The features only tell them apart."""
    who = np.repeat(np.arange(40), 25)
    X = random.normal(size=(40, 25))[who] + 0.05 * random.normal(size=(1000, 25))
    y = random.normal(size=40)[who] + 0.3 * random.normal(size=1000)
    return pd.DataFrame(X).add_prefix("x").assign(patient_id=who, y=y)


def rounds(panel, metric):
    if metric == "later":
        return [(panel[panel.t < each], panel[panel.t == each]) for each in range(6, 10)]
    return [(panel[panel.g != each], panel[panel.g == each]) for each in range(8)]


def by_hand(train, test, levels, log_target):
    """Weighted least squares. A missing x takes the training mean, and a new level the mean of the levels' effects."""
    known = train.dropna()
    train, test = (each.fillna({"x": np.average(known.x, weights=known.w)}) for each in (train, test))

    def design(rows):
        columns = [np.ones(len(rows)), rows.x]
        for name in levels:
            shares = train.groupby(name).w.sum() / train.w.sum()
            columns += [
                np.where(rows[name].isin(shares.index), rows[name] == at, share) for at, share in shares.items()
            ]
        return np.column_stack(columns)

    target, roots = np.log(train.y) if log_target else train.y, np.sqrt(train.w.to_numpy())
    coefficients = np.linalg.lstsq(design(train) * roots[:, None], target * roots, rcond=1e-10)[0]
    smearing = np.average(np.exp(target - design(train) @ coefficients), weights=train.w)
    predicted = design(test) @ coefficients
    return test.y - (np.exp(predicted) * smearing if log_target else predicted)


@pytest.mark.parametrize("metric", ["later", "new_groups"])
@pytest.mark.parametrize(
    ("formula", "levels", "options"),
    [
        ("y ~ x", [], {}),
        ("y ~ x", [], {"log_target": True, "missing": "impute"}),
        ("y ~ x", [], {"penalty": "ridge", "alpha": 1e-9}),
        ("y ~ x + C(g) + C(t)", ["g", "t"], {}),
        ("y ~ x + C(shop)", ["shop"], {}),
        ("y ~ x | g", ["g"], {"log_target": True}),
        ("y ~ x | shop + t", ["shop", "t"], {"missing": "impute"}),
        ("y ~ x + C(t) | g", ["g", "t"], {}),
    ],
)
def test_held_out_error_is_that_of_refitting(panel, metric, formula, levels, options):
    if "missing" in options:
        panel.loc[::9, "x"] = np.nan
    key = {"time": "t"} if metric == "later" else {"group": "g"}
    found = fitline.fit(panel, formula, weights="w", **key, **options).result.metrics
    errors = pd.concat([by_hand(*each, levels, "log_target" in options) for each in rounds(panel, metric)])
    right = [np.average(each, weights=panel.w[errors.index]) for each in (errors**2, errors.abs())]
    assert (found[metric].rows, found[metric].mse, found[metric].mae) == pytest.approx((len(errors), *right), rel=1e-7)
    assert next(iter(found)) == metric


def figures(model):
    found = model.result.metrics
    return [*column(model, "std_error"), found["later"].rmse, found["new_groups"].rmse]


def test_neither_order_nor_parts_nor_source_matter(request, random, tmp_path):
    labels = [f"unit {each}" for each in random.integers(0, 70, 400)]
    frame = pd.DataFrame({"day": dates(90)[random.integers(0, 90, 400)], "unit": labels})
    frame = frame.assign(x=random.normal(size=400), y=random.normal(size=400))
    options = {"time": "day", "group": "unit"}
    whole = fitline.fit(frame, **options)
    assert terms(whole) == ["(intercept)", "day", "x"]
    request.getfixturevalue("small_parts")
    frame.sort_values("unit").to_csv(tmp_path / "t.csv", index=False)
    for source in (frame.sort_values("day"), tmp_path / "t.csv", dd.from_pandas(frame, 3)):
        assert figures(fitline.fit(source, **options)) == pytest.approx(figures(whole), rel=1e-9)


@pytest.mark.parametrize("spelled", [str, "20{:02}-Q1".format, float], ids=["digits", "quarters", "numbers"])
def test_a_split_holds_out_the_last_times(panel, spelled):
    model = fitline.fit(panel.assign(t=(panel.t + 5).map(spelled)), "y ~ x", time="t", split="60:20:20")
    found = model.result.metrics
    times = np.sort(panel.t)
    train, test = panel[panel.t < times[found["train"].rows]], panel[panel.t >= times[-found["test"].rows]]
    assert (found["train"].rows, found["test"].rows) == (len(train), len(test)) == pytest.approx((192, 64), abs=25)
    line = np.polyfit(train.x, train.y, 1)
    assert found["test"].mse == pytest.approx(np.mean((test.y - np.polyval(line, test.x)) ** 2))


@pytest.mark.parametrize("seed", range(3))
def test_a_split_holds_out_whole_groups(random, seed):
    group = np.repeat(np.arange(8), 2 ** np.arange(8))  # so that a count of rows tells which groups it holds
    frame = pd.DataFrame({"g": group, "x": random.normal(size=255), "y": random.normal(size=255)})
    model = fitline.fit(frame, group="g", split="90:10", seed=seed, errors="classical")
    train = frame[(model.result.metrics["train"].rows >> group) % 2 == 1]
    assert 0 < len(train) < 255
    assert column(model)[::-1] == pytest.approx(np.polyfit(train.x, train.y, 1))


def test_groups_are_found_and_lead(patients):
    model, named = fitline.fit(patients), fitline.fit(patients, group="patient_id")
    found, plain = model.result, fitline.fit(patients.drop(columns="patient_id")).result
    assert found.coefficients == plain.coefficients
    assert list(found.metrics) == ["new_groups", "train", "cross_validated"]
    assert found.metrics["new_groups"] == named.result.metrics["new_groups"]
    assert found.metrics["new_groups"].r2 < 0 < 0.5 < found.metrics["cross_validated"].r2
    ratios = np.divide(column(named, "std_error"), column(model, "std_error"))[1:]
    assert found.dependence.largest_ratio == pytest.approx(ratios.max())
    assert finding(model, "independence")["fix"] == {"group": ["patient_id"]}
    assert finding(named, "independence")["status"] == "ok"
    text = " ".join(str(model).split())
    assert 'do not hold, as the errors correlate within "patient_id". With --group patient_id' in text
    assert "do not hold" in model._repr_html_()
    assert "do not hold" not in str(named)


def test_groups_are_found_where_the_terms_fit_each_exactly(patients):
    model = fitline.fit(patients, features=[f"x{each}" for each in range(10)], degree=2)
    assert model.result.dependence.groups == ("patient_id",)


def test_found_groups_make_the_choices(patients):
    chosen = [fitline.fit(each, penalty="lasso").result for each in (patients, patients.drop(columns="patient_id"))]
    by_groups, at_random = (sum(each.estimate != 0 for each in result.coefficients) for result in chosen)
    assert by_groups < 0.8 * at_random
    assert [name for name, each in chosen[0].metrics.items() if each.made_choice] == ["new_groups"]


def test_compare_judges_by_what_it_finds(patients, tmp_path):
    patients[["x0", "x1", "x2", "x3", "patient_id", "y"]].to_csv(tmp_path / "t.csv", index=False)
    models = {each["name"]: each for each in run("compare", tmp_path / "t.csv", "--json").json()["models"]}
    assert models["straight line"]["rmse"] == pytest.approx(
        fitline.fit(tmp_path / "t.csv").result.metrics["new_groups"].rmse
    )
    assert "chosen degree (1)" in models


@pytest.mark.parametrize(("metric", "absorb"), [("later", ()), ("new_groups", ()), ("new_groups", "shop")])
def test_advice_is_judged_by_the_error_that_leads(panel, metric, absorb):
    panel["y"] += panel.x**2
    options = {
        "features": "x",
        "weights": "w",
        "absorb": absorb,
        **({"time": "t"} if metric == "later" else {"group": "g"}),
    }
    model = fitline.fit(panel, "y", **options)
    found = finding(model, "linearity")
    assert found["fix"] == {"add": ["x^2"]}
    assert found["evidence"]["rmse_before"] == pytest.approx(model.result.metrics[metric].rmse)
    fixed = fitline.fit(panel, "y", **options, **found["fix"])
    assert found["evidence"]["rmse_after"] == pytest.approx(fixed.result.metrics[metric].rmse)


def test_what_only_tells_groups_apart_is_not_advised(patients):
    frame = patients[[*patients.columns[:12], "patient_id", "y"]]
    assert finding(fitline.fit(frame.drop(columns="patient_id")), "linearity")["status"] == "warn"
    assert finding(fitline.fit(frame), "linearity")["status"] == "ok"


def test_a_term_can_be_a_key_and_new_rows_need_no_keys(panel, tmp_path):
    panel["day"] = dates(300)[31 * panel.g]
    model = fitline.fit(panel, "y ~ x", group="month(day)", checks=False)
    assert model.covariance() == pytest.approx(fitline.fit(panel, "y ~ x", group="g", checks=False).covariance())
    model.save(tmp_path / "m.json")
    assert fitline.load(tmp_path / "m.json").predict({"x": 0.0}) == pytest.approx(column(model)[0])


def test_a_time_is_found_in_any_order_and_despite_gaps(random):
    frame = pd.DataFrame({"date": dates(300), "x": random.normal(size=300)})
    frame = frame.assign(y=frame.x + persistent(random, 300, 0.6)).sample(frac=1, random_state=0)
    frame.iloc[::50, 0] = None
    model = fitline.fit(frame, exclude="date")
    assert (model.result.dependence.time, model.result.dependence.wanders) == ("date", False)
    assert model.result.rows.used == 300
    assert finding(model, "independence")["fix"] == {"time": "date"}


def test_healthy_rows_are_rarely_taken_for_dependent(random):
    def adopts():
        keys = {"date": dates(60)[random.integers(0, 60, 120)], "shop_id": random.integers(0, 20, 120)}
        frame = pd.DataFrame({**keys, "x": random.normal(size=120), "y": random.normal(size=120)})
        return fitline.fit(frame, degree="auto", checks=False).result.dependence.was_found

    assert sum(adopts() for _ in range(40)) <= 2


@pytest.mark.parametrize("keys", [{"date": dates(250)}, {}], ids=["dated", "in order"])
def test_walks_are_named_and_get_no_new_terms(random, keys):
    x, y = random.normal(size=(2, 250)).cumsum(axis=1)
    model = fitline.fit({**keys, "x": x, "z": random.normal(size=250), "y": y}, degree="auto" if keys else 1)
    found = finding(model, "independence")
    assert ("unit root" in found["message"], found["columns"]) == (True, ["x"])
    assert (finding(model, "linearity")["status"], model.result.degree) == ("skipped", 1)


@pytest.mark.parametrize("noise", [0.01, 0.3, 0.5, 3])
def test_a_curve_in_time_is_no_walk(random, noise):
    y = np.linspace(0, 10, 100) ** 2 + random.normal(0, noise, 100)
    result = fitline.fit({"date": dates(100), "y": y}, degree="auto").result
    assert (result.dependence.time, result.dependence.wanders, result.degree) == ("date", False, 2)


def test_an_all_clear_says_what_was_not_shown():
    wave = [3, 2, 3, 1, -2, -1, -3, 1, -1, -2, 1, 2, 3, -1, -2, -3]
    found = finding(fitline.fit({"x": [0, 1] * 8, "y": wave}), "independence")
    assert (found["status"], found["evidence"]["autocorrelation"] > 0.3) == ("ok", True)
    assert "neither dependence nor independence was shown" in found["message"]


def test_seoul_is_not_overfitted(public_data):
    frame = pd.read_csv(public_data / "real" / "SeoulBikeData.csv", encoding="cp1252")
    frame["Date"] = pd.to_datetime(frame["Date"], dayfirst=True)
    is_early = frame["Date"] < "2018-10-01"
    model = fitline.fit(frame[is_early], "Rented Bike Count", degree="auto", checks=False)
    assert model.evaluate(frame[~is_early])["rmse"] < 520


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"time": "when"}, '"when"'),
        ({}, {"group": "g,who"}, '"who"'),
        ({"t": 1}, {"time": "t"}, '"t" is constant'),
        ({"g": "one"}, {"group": "g", "checks": False, "errors": "classical"}, '"g" is constant'),
        ({"g": lambda rows: rows.g % 2}, {"group": "g", "degree": "auto"}, "at least 3 different groups"),
        ({"t": lambda rows: rows.t % 2}, {"time": "t", "split": "80:20"}, "at least 3 different times"),
        ({"t": lambda rows: rows.t.where(rows.index != 4)}, {"time": "t"}, '"t" in every row.* row 5'),
        ({"t": lambda rows: rows.t.where(rows.index != 4)}, {"time": "t", "missing": "impute"}, "row 5"),
        ({"g": lambda rows: rows.g.astype(str).where(rows.index != 4)}, {"group": "g"}, '"g" in every row.* row 5'),
        ({"g": np.nan}, {"group": "g"}, '"g" is empty|missing in row 1'),
        ({"t": lambda rows: "day " + rows.t.astype(str)}, {"time": "t"}, "needs dates or numbers"),
        ({}, {"time": "y"}, "both target= and time="),
        ({}, {"group": "g,t,shop"}, "one column or two"),
        ({}, {"time": "t", "lags": 10}, "only 10 times"),
        ({}, {"lags": 3}, 'lags= applies only with errors="hac"'),
        ({}, {"errors": "cr1"}, "group="),
        ({}, {"errors": "hc1", "robust_errors": True}, "robust_errors=True"),
        ({}, {"errors": "hc1", "penalty": "ridge"}, "no standard errors"),
    ],
)
def test_bad_keys_and_options_are_named(panel, change, options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.fit(panel.assign(**change), "y", **options)


def test_memory_follows_the_keys_and_not_the_rows(random):
    def peak(rows):
        keys = {"t": random.integers(0, 300, rows), "g": random.integers(0, 300, rows)}
        frame = pd.DataFrame({**keys, "x": random.normal(size=rows), "y": random.normal(size=rows)})
        tracemalloc.start()
        fitline.fit(frame, "y ~ x", time="t", group="g", threads=1, checks=False, split="80:20")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "fitline.tables.sources.frames.row_ranges",
            lambda rows, _: (slice(at, at + 10_000) for at in range(0, rows, 10_000)),
        )
        peak(1000)
        # The first call of a size may import or compile something.
        assert min(peak(160_000), peak(160_000)) < 1.3 * peak(40_000)


def test_a_split_holds_out_the_same_numbered_groups_when_they_are_absorbed(random):
    firm = np.repeat(np.arange(20), np.arange(3, 23))
    table = {"firm": firm, "x": random.normal(size=len(firm)), "y": random.normal(size=len(firm))}
    tests = [
        fitline.fit(table, "y", group="firm", split="70:30", **options).result.metrics["test"]
        for options in ({}, {"absorb": "firm"})
    ]
    assert len({(each.rows, round(each.mse / (1 - each.r2), 9)) for each in tests}) == 1
