"""A model's SQL gives what `predict` does, in real databases."""

import functools
import json
from dataclasses import replace

import databases
import numpy as np
import pandas as pd
import pytest
from support import HOUSES, ROOT, run

import fitline
from fitline import FitlineError
from fitline.terms.kinds import registry
from fitline.terms.kinds.function import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
FIXTURES = ROOT / "tests" / "fixtures"
ODD = 'it\'s "odd"; -- 100% \\ 名'
ODD_LEVELS = ["o'clock", 'a"b', "back\\", "50%", "a|b", "=1+1", "Ελλάδα", "東京", "'); DROP TABLE t; --", "two\nlines"]


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgresql"])
def database(request):
    with getattr(databases, request.param)() as values:
        yield values


def agrees(database, model, rows, types=None, **keywords):
    expected, found = model.predict(rows, **keywords), database(rows, model.to_sql(**keywords), types)
    assert [each is None for each in found] == np.isnan(expected).tolist()
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(np.array(found, dtype=float), expected, rtol=1e-9)


def made(seed, rows):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": random.uniform(0.5, 4, rows),
            "b": random.normal(0, 2, rows),
            "n": random.integers(1, 6, rows),
            "big": 3_000_000_000 + random.integers(0, 100, rows),
            "half": random.integers(0, 4, rows) / 2,
            "g": random.choice(["north", "South", "far east"], rows),
            "code": random.choice(["A", "B", "mW"], rows),
            "flag": random.random(rows) < 0.5,
            "d": pd.Timestamp("1890-01-01") + pd.to_timedelta(random.integers(0, 7e12, rows), unit="ms"),
            ODD: random.choice(ODD_LEVELS, rows),
        }
    )
    signal = frame.a**2 + 3 * np.sin(frame.b) + frame.n * frame.a + (frame.g == "north") * 4 + (frame.big % 100) / 9
    growth = frame.a + np.sin(frame.b) * (1 + frame.a / 2) + (frame.g == "north") * frame.a / 2
    return frame.assign(y=50 + signal + random.normal(0, 0.5, rows), z=np.exp(growth + random.normal(0, 0.05, rows)))


def with_holes(frame):
    frame = frame.copy()
    for row, name in enumerate(["a", "b", "half", "g", "code", "d", ODD]):
        frame.loc[[row, row + 7], name] = None
    return frame


TRAINING = made(0, 400)
NEW = with_holes(made(1, 50))
NEW.loc[20:25, "g"] = ["west", "NORTH", " north. ", "far  east", "", "N/A"]
NEW.loc[26:28, "code"] = ["a", "MW", "B."]
NEW.loc[29:31, ["a", "n", "half"]] = [[0.01, 9, 0.25], [7.0, 1, 0], [2.0, 3, 1]]
NEW.loc[32:35, "d"] = pd.to_datetime(["2000-02-29", "1900-03-01", "2100-02-28", "1969-12-31"])
MODELS = {
    "columns": {"target": "y", "exclude": "z"},
    "mean": {"target": "y ~ 1"},
    "no intercept": {"target": "y ~ 0 + g + a"},
    "integers": {"target": "y ~ I(n/big) + I(1/n) + n:big + I(big*big*big)"},
    "large offset": {"target": "y", "features": "big,a,g", "degree": 3},
    "functions": {"target": "y", "features": "b", "add": [f"{name}(a)" for name in sorted(FUNCTIONS)[::2]]},
    "more functions": {"target": "y", "features": "b", "add": [f"{name}(a)" for name in sorted(FUNCTIONS)[1::2]]},
    "arithmetic": {"target": "y ~ I(a - (b - n)) + I(a/n/(a + 1)) + I(a**b) + I(-b*-a) + log1p(a/1e12) + I(2**n)"},
    "comparisons": {"target": "y", "features": "a", "add": ["a>2", "n>=3", "b<-1", "n<=1", "n==4", "b*half!=1"]},
    "splines": {"target": "y ~ spline(a, 3)*g + spline(b, 2)*spline(n, 2) + spline(log(big), 1)"},
    "dates": {"target": "y ~ d*a + month(d) + weekday(d) + hour(d)"},
    "categories": {"target": "y ~ C(n) + C(half) + g*code*b + flag:a + C(a>2)"},
    "absorbed": {"target": "y", "features": "a,b,code", "add": "a*b", "absorb": ["g", "n", ODD, "month(d)"]},
    "log target": {"target": "y ~ log(a) + b | g", "log_target": True},
    "missing": {"target": "y ~ a*b + missing(a) + missing(g) + missing(d) + code", "holes": True},
    "filled": {"target": "y ~ log(a)*g + b*code + d + weekday(d) | half", "missing": "impute", "holes": True},
    "marker": {"target": "y ~ n + g", "na": ["5", "South"], "missing": "impute"},
    "lasso": {"target": "y", "features": "a,b,g,code,half", "degree": 2, "penalty": "lasso", "alpha": 0.5},
    "left out": {"target": "y", "features": "a,n,half,code", "select": True},
    "auto": {"target": "y", "features": "a,b,n,g,d", "auto": True, "holes": True},
    "auto with a log target": {"target": "z", "features": "a,b,g", "auto": True},
    "huber": {"target": "y ~ a*g", "loss": "huber"},
}


@functools.cache
def fitted(name):
    options = dict(MODELS[name])
    return fitline.fit(with_holes(TRAINING) if options.pop("holes", False) else TRAINING, checks=False, **options)


@pytest.mark.parametrize("name", MODELS)
def test_sql_predicts_as_the_model_does(database, name):
    agrees(database, fitted(name), NEW)


@pytest.mark.parametrize(("name", "missing"), [("categories", "impute"), ("absorbed", "impute"), ("filled", "drop")])
def test_sql_fills_as_it_is_asked(database, name, missing):
    agrees(database, fitted(name), NEW, missing=missing)


@pytest.mark.parametrize("name", ["dates", "filled", "splines"])
def test_repeated_values_can_be_named_in_a_subquery(database, monkeypatch, name):
    assert "SELECT" not in fitted(name).to_sql()
    monkeypatch.setattr("fitline.model.sql.shared._MOST_REPEATED", -1)
    assert "SELECT" in fitted(name).to_sql()
    agrees(database, fitted(name), NEW)


def test_the_ceiling_of_an_auto_model_holds(database):
    saved = fitted("auto with a log target")._fitted
    equation = replace(saved.predictor.equation, ceiling=3.0)
    model = fitline.Model(replace(saved, predictor=replace(saved.predictor, equation=equation)))
    assert np.nanmax(model.predict(NEW)) < np.nanmax(fitted("auto with a log target").predict(NEW)) / 2
    agrees(database, model, NEW)


def test_every_kind_of_term_is_among_the_models(tmp_path):
    saved = ""
    for name in MODELS:
        fitted(name).save(tmp_path / "m.json")
        saved += (tmp_path / "m.json").read_text()
    assert [kind for kind in registry._SAVED_AS if f'"kind": "{kind}", ' not in saved] == []


def test_other_column_types_give_the_same(database):
    rows = NEW.assign(d=NEW.d.dt.normalize())
    model = fitline.fit(TRAINING, "y ~ C(n) + C(half) + d + hour(d) + big", checks=False)
    dated = rows.assign(d=rows.d.dt.strftime("%Y-%m-%d"))
    agrees(database, model, dated, {"n": "DOUBLE PRECISION", "half": "DECIMAL(6, 3)", "d": "DATE", "big": "NUMERIC"})
    agrees(database, model, rows.assign(d=NEW.d.dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ")), {"n": "VARCHAR"})


@pytest.mark.parametrize("written", ["%Y-%m-%d %H:%M:%S.%f%z", "%Y-%m-%dT%H:%M%z", "iso"])
def test_zoned_times_are_read_as_predict_reads_them(database, written):
    def zoned(frame, zone):
        times = (pd.Timestamp("2024", tz="UTC") + (frame.d - frame.d.min()) / 200).dt.tz_convert(zone)
        return times.map(pd.Timestamp.isoformat) if written == "iso" else times.dt.strftime(written)

    training = TRAINING.assign(d=zoned(TRAINING, "America/St_Johns"))
    model = fitline.fit(training, "y ~ d + month(d) + weekday(d) + hour(d)", checks=False)
    agrees(database, model, training[:40])
    elsewhere = TRAINING.assign(d=zoned(TRAINING, "Asia/Kathmandu"))[:5]
    assert database(elsewhere, model.to_sql(), None) == [None] * 5
    agrees(database, fitline.fit(training, "y ~ d", checks=False), elsewhere)


def test_what_cannot_be_computed_is_null(database):
    model = fitline.fit(TRAINING, "y ~ log(a) + sqrt(half) + I(1/n) + I((b + 20)**0.5) + d", checks=False)
    good = {"a": "1", "half": 1.0, "n": 1, "b": 1.0, "d": "2020-01-01 10:00:00"}
    faults = [{"a": "0"}, {"a": "NaN"}, {"half": -1.0}, {"n": 0}, {"b": -30.0}, {"d": "2020-01-01 10:00:00+02:00:07"}]
    rows = pd.DataFrame([good | fault for fault in [{}, *faults]])
    found = database(rows, model.to_sql(), {"a": "DOUBLE PRECISION"})
    assert [each is None for each in found] == [False] + [True] * len(faults)


@functools.cache
def wide():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(20, 1100))).add_prefix("x")
    chain = f"I({' + '.join(['x0', 'x1'] * 50)})"
    return rows[:2].mul(8).round().div(8), fitline.fit(
        rows, 100 + rows.x0.to_numpy(), add=chain, penalty="ridge", alpha=1, checks=False
    )


def test_more_terms_than_an_expression_may_be_deep(database):
    rows, model = wide()
    agrees(database, model, rows, dict.fromkeys(rows, "REAL"))


def test_models_of_earlier_formats(database):
    agrees(database, fitline.load(FIXTURES / "format-1-houses.json"), pd.read_csv(HOUSES)[:20])
    for name, saved in json.loads((FIXTURES / "format-2-predictions.json").read_text()).items():
        agrees(database, fitline.load(FIXTURES / name), pd.DataFrame(saved["rows"]))


def test_too_large_a_model_is_pointed_to_its_levels(monkeypatch):
    size = len(fitted("absorbed").to_sql())
    monkeypatch.setattr("fitline.support.limits.SQL_CHARACTERS", size - 1)
    with pytest.raises(FitlineError, match=rf'{size:,} characters.*"levels" table'):
        fitted("absorbed").to_sql()


def test_show_prints_it(tmp_path):
    path = tmp_path / "m.json"
    fitted("columns").save(path)
    assert run("show", path, "--to", "sql").out == fitted("columns").to_sql() + "\n"
    assert run("show", path, path, "--to", "sql").refused("one model")
    assert run("show", path, "--to", "sql", "--json").refused("--json")
