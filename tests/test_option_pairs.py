"""Any two options of `fit` give what a brute-force refit does, or are refused before a row is read."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from refit import Refit
from support import column, terms, warnings_of

import fitline
from fitline.options import Options, declarations, shell_name

ROWS = 130
_CELLS = {"na": "gone", "not_na": "NA", "decimal": ",", "dates": "dmy", "earliest_year": 1950}
_DESCENT = {"solver": "gd", "init": "random", "verbose": True}
# Options that need each other, or that only say how to read, share a case.
CASES = {
    "files": _CELLS | {"separator": ";", "encoding": "cp1252", "sheet": "rows", "threads": 1},
    "scheduler": {"scheduler": "that of the fixture", "checks": False},
    "features": {"target": "y", "features": ["a", "b", "g", "code"]},
    "formula": {"formula": "y ~ a*g + b + code + day"},
    "columns": {"exclude": "day", "categorical": "code", "seed": 3},
    "reference": {"reference": {"g": "q"}},
    "absorb": {"absorb": "h"},
    "weights": {"weights": "w"},
    "impute": {"missing": "impute"},
    "add": {"add": ["spline(a)", "log(w)", "b*g"]},
    "auto": {"auto": True},
    "degree": {"degree": 2},
    "degree auto": {"degree": "auto"},
    "origin": {"intercept": False},
    "log": {"log_target": True},
    "ridge": {"penalty": "ridge"},
    "elasticnet": {"penalty": "elasticnet", "alpha": 0.02, "l1_ratio": 0.7},
    "select": {"select": True},
    "huber": {"loss": "huber"},
    "descent": _DESCENT | {"scale": "minmax", "tolerance": 1e-11, "epochs": 10**5},
    "rate": _DESCENT | {"learning_rate": 0.01, "epochs": 300},
    "batches": _DESCENT
    | {"batch_size": 32, "learning_rate": 0.005, "scale": "standard", "tolerance": 0.1, "epochs": 9},
    "split": {"split": (70, 15, 15)},
    "time": {"time": "day"},
    "group": {"group": "firm_id"},
    "hc1": {"errors": "hc1"},
    "hac": {"errors": "hac", "lags": 2},
    "robust": {"robust_errors": True},
    "unchecked": {"checks": False},
}
_ERRORS = {"hc1", "hac", "robust"}
_DESCENTS, _PENALTIES = {"descent", "rate", "batches"}, {"ridge", "elasticnet"}
REFUSED = {
    "auto": {
        "degree",
        "degree auto",
        "select",
        "huber",
        "absorb",
        "origin",
        "reference",
        *_PENALTIES,
        *_DESCENTS,
        *_ERRORS,
    },
    "formula": {"features"},
    "huber": {"absorb", "select", "degree auto", "hc1", "robust", "scheduler", *_PENALTIES, *_DESCENTS},
    "ridge": {"select", *_DESCENTS, *_ERRORS},
    "elasticnet": {"select", *_DESCENTS, *_ERRORS},
    "batches": {"scheduler", *_ERRORS},
    "robust": {"hc1", "hac"},
}


def pairs():
    """Each as its names and its keywords. Two cases that give one option different values make no pair."""
    for (first, one), (second, other) in combinations(CASES.items(), 2):
        if one | other == other | one:
            yield {first, second}, one | other


def is_refused(names):
    return any(name in names and names & others for name, others in REFUSED.items())


@pytest.fixture(scope="module")
def columns():
    random = np.random.default_rng(4)
    a, b = random.uniform(1, 3, (2, ROWS))
    g, h = random.choice(["p", "q", "é"], ROWS), random.choice(["east", "NA", "west"], ROWS)
    code, w, day = random.integers(5, 8, ROWS), random.integers(1, 4, ROWS), random.permutation(ROWS) // 2
    y = 9 + 6 * (a - 2) ** 2 + 3 * b + 2 * (g == "p") + (h == "NA") + code % 2 + random.normal(0, 0.4, ROWS)
    b[[5, 50, 95]] = np.nan
    numbers = {"a": a, "b": b, "code": code, "w": w, "day": day, "firm_id": random.integers(0, 12, ROWS), "y": y}
    return {"g": g, "h": h} | {name: each.round(6).astype(float) for name, each in numbers.items()}


@pytest.fixture(scope="module")
def sources(columns, tmp_path_factory):
    """The same rows, by the option that each form calls for."""
    folder, frame = tmp_path_factory.mktemp("pairs"), pd.DataFrame(columns)
    frame = frame.astype(dict.fromkeys(["code", "firm_id"], int)).assign(day=pd.to_datetime(frame["day"], unit="D"))
    frame.to_parquet(folder / "rows.parquet")
    written = {"index": False, "na_rep": "gone"}
    frame[:120].to_csv(folder / "rows.csv", sep=";", decimal=",", encoding="cp1252", date_format="%d/%m/%Y", **written)
    with pd.ExcelWriter(folder / "rows.xlsx") as book:
        frame[:2].to_excel(book, sheet_name="others", **written)
        frame[120:].to_excel(book, sheet_name="rows", **written)
    return {"sheet": [folder / "rows.csv", folder / "rows.xlsx"], "scheduler": folder / "rows.parquet", "any": frame}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None) as made:
        yield made.scheduler_address


def assert_terms_are_as_asked(model, options):
    found, factors = terms(model), set("*".join(terms(model)).split("*"))
    assert ("(intercept)" in found) == (options.get("intercept", True) or "absorb" in options)
    absent = {"exclude": {"day"}, "categorical": {"code"}, "absorb": {"h=west"}, "features": {"h=west", "day"}}
    present = {"degree": {"a^2"}, "add": {"spline(a)[4]", "b*g=é"}, "formula": {"a*g=é"}, "reference": {"g=p"}}
    present = {} if "select" in options else present | {"categorical": {"code=7"}}
    for name in options:
        assert not absent.get(name, set()) & factors
        assert present.get(name, set()) <= set(found)
    assert "b" in found


def assert_is_the_refit(model, refit, predicted):
    result, options, train = model.result, refit.options, refit.train
    exact = refit.coefficients(refit.X, train)
    if "learning_rate" in options:
        fitted = np.log(predicted / model._fitted.predictor.smearing) if result.log_target else predicted
        gap = np.average((fitted - refit.X @ exact)[train] ** 2, weights=refit.weights[train]) ** 0.5
        spread = np.cov(refit.y[train], aweights=refit.weights[train], ddof=0) ** 0.5
        assert f"{gap / spread:.2g} SDs" in result.statistics.undefined
        return
    close = 1e-4 if "loss" in options or "l1_ratio" in options else 1e-7
    assert_allclose(predicted, refit.predictions(train), rtol=close)
    assert_allclose(column(model), exact[: len(refit.terms)], rtol=100 * close, atol=close)

    kind = "hac" if "time" in options else "huber" if "loss" in options else "classical"
    kind = ("cr1" if "loss" in options else "cr3") if "group" in options else kind
    kind = None if "penalty" in options else options.get("errors", "hc3" if "robust_errors" in options else kind)
    assert result.statistics.errors == kind
    assert result.statistics.lags == options.get("lags", result.statistics.lags)
    if kind not in (None, "huber"):
        errors = refit.standard_errors(kind, result.statistics.lags)
        own = slice(1 if "absorb" in options else 0, None)  # the average level is fixed only in the whole fit
        assert_allclose(column(model, "std_error")[own], errors[own], rtol=100 * close)

    for name in {"later", "new_groups", "cross_validated"} & result.metrics.keys():
        metrics = result.metrics[name]
        # Each round selects its own columns, and random folds share the absorbed effects.
        if not ("select" in options and metrics.made_choice) and not (
            "absorb" in options and metrics.method == "10-fold"
        ):
            expected = refit.held_out_rmse(name, metrics.method)
            assert metrics.rmse == pytest.approx(expected, rel=0.02 if "loss" in options else 10 * close), name


def assert_is_sound_search(model, refit, frame):
    """The target's noise has an SD of 0.4, and a straight line misses by 1.9."""
    assert model.result.log_target or "log_target" not in refit.options
    for name, each in model.result.metrics.items():
        assert 0.2 < each.rmse < 1.3, name
    unused = [refit.options[name] for name in ("exclude", "group") if name in refit.options]
    assert_allclose(model.predict(frame.drop(columns=unused)), model.predict(frame))


def assert_works(options, columns, sources):
    model = fitline.fit(next((sources[name] for name in sources if name in options), sources["any"]), **options)
    result, used = model.result, ~np.isnan(columns["b"]) | ("missing" in options or "auto" in options)
    refit = Refit({name: each[used] for name, each in columns.items()}, terms(model), options | {"alpha": result.alpha})
    frame, is_checked = sources["any"][used], "checks" not in options
    predicted = model.predict(frame)
    if "auto" in options:
        assert_is_sound_search(model, refit, frame)
    else:
        assert_terms_are_as_asked(model, options)
        assert_is_the_refit(model, refit, predicted)

    assert result.rows.used == used.sum()
    assert bool(result.checks) == is_checked
    assert "leakage" not in warnings_of(model)
    assert result.alpha == options.get("alpha", result.alpha)
    assert bool(result.history) == ("solver" in options)
    for option, name in (("time", "later"), ("group", "new_groups")):
        assert (name in result.metrics) == (option in options and is_checked)
    for part, name in enumerate(["train", "validation", "test"] if "split" in options else ["train"]):
        expected = refit.rmse(predicted, refit.places // 10 == part)
        assert result.metrics[name].rmse == pytest.approx(expected, rel=1e-7), name


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("name", list(CASES)[:-1])
def test_each_pair_gives_what_a_refit_does(request, columns, sources, name):
    later = list(CASES)[list(CASES).index(name) :]
    for names, options in pairs():
        if name in names and names <= set(later) and not is_refused(names):
            cluster = {"scheduler": request.getfixturevalue("cluster")} if "scheduler" in options else {}
            try:
                assert_works(options | cluster, columns, sources)
            except Exception as error:
                error.add_note(f"With {options}")
                raise


def test_a_pair_that_has_no_meaning_is_refused_by_name_before_any_reading():
    for names, options in pairs():
        if is_refused(names):
            with pytest.raises(fitline.FitlineError, match="cannot be used with") as refusal:
                fitline.fit("no such file.csv", **options)
            for name in names:
                assert any(shell_name(each)[2:] in refusal.value.in_shell for each in CASES[name]), names


def test_every_pair_of_options_is_in_a_case_that_works_unless_it_is_refused():
    working = [options for names, options in pairs() if not is_refused(names)]
    values = {name: value for case in CASES.values() for name, value in case.items()}
    needs = {"--solver gd": {"solver": "gd"}, "--errors hac": {"errors": "hac"}, "": {}}
    alone = {
        name: needs.get(declared.needs, {"penalty": "elasticnet"}) | {name: values[name]}
        for name, declared in declarations(Options).items()
    }
    for first, second in combinations(alone, 2):
        if not any(first in each and second in each for each in working):
            with pytest.raises(fitline.FitlineError, match="cannot be used with"):
                fitline.fit("no such file.csv", **alone[first] | alone[second])
