"""Notes on new rows that lie outside the fitted ones."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support import HOUSES, ROOT, run, write_table

import fitline
from fitline import FitlineWarning
from fitline.inference.ranges import extremes
from fitline.solvers import linear

HOUSE = {"area": 120, "bedrooms": 3, "age": 15, "district": "north"}


def related(random, rows=400):
    """The first two columns move together."""
    X = random.normal(100, 1, (rows, 4))
    X[:, 1] = X[:, 0] + random.normal(0, 0.2, rows)
    return X, X.sum(axis=1) + random.normal(size=rows)


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.json")
    return fitline.load(tmp_path / "m.json")


@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 3}, {"checks": False}, {"penalty": "ridge"}, {"loss": "huber"}, {"absorb": "district"}],
    ids=str,
)
def test_a_far_value_and_an_impossible_mix_are_named_by_a_saved_model(tmp_path, options):
    model = reloaded(fitline.fit(HOUSES, **options), tmp_path)
    rows = [HOUSE | {"age": None}, HOUSE, HOUSE | {"age": 1990}, HOUSE | {"area": 45, "bedrooms": 7}]
    notes = model.notes(rows)
    assert notes[1] == ""
    assert '"age" is far outside its fitted range (1990, against about 0 to 90)' in notes[2]
    assert '"area" is 45 and "bedrooms" is 7' in notes[3]
    with pytest.warns(FitlineWarning, match=r'\(row 3\): "age".*\(row 4\): the mix'):
        assert np.isfinite(model.predict(rows)[1:]).all()


def test_the_command_line_names_the_row_on_stderr_and_in_its_column(tmp_path):
    fitline.fit(HOUSES).save(tmp_path / "m.json")
    path = write_table(tmp_path / "new.csv", pd.DataFrame([HOUSE, HOUSE | {"age": 1990}]).to_dict("list"))
    ran = run("predict", tmp_path / "m.json", path, "--notes")
    assert ran.code == 0
    assert '(row 2): "age" is far outside' in " ".join(ran.err.split())
    assert ["far outside" in line for line in ran.out.splitlines()] == [False, False, True]


@pytest.mark.parametrize(("rows", "compiled"), [(30, False), (40_000, False), (40_001, True)])
def test_every_way_through_a_plain_array_warns_of_the_same_rows(random, monkeypatch, rows, compiled):
    monkeypatch.setattr(linear, "_COMPILED_CELLS", 1 if compiled else 10**9)
    model, X = fitline.fit(*related(random)), np.full((rows, 4), 100.0)
    with warnings.catch_warnings(action="error"):
        model.predict(X)
    X[6, :2], X[-1, 3] = (102, 98), 0
    with pytest.warns(FitlineWarning, match=rf'1 row \(row 7\): the mix.*1 row \(row {rows}\): "x4" is far'):
        found = model.predict(X)
    estimates = [each.estimate for each in model.result.coefficients]
    np.testing.assert_allclose(found, X @ estimates[1:] + estimates[0])


def test_the_estimators_stay_silent(random):
    X, y = related(random)
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(fitline.LinearRegression().fit(X, y).predict(X * 1000)).all()


@pytest.mark.parametrize(("rows", "columns"), [(30, 3), (60, 10), (300, 40), (20_000, 10)])
@pytest.mark.parametrize("checks", [True, False])
def test_ordinary_rows_rarely_draw_a_note_even_if_skewed(random, rows, columns, checks):
    shares = []
    for _ in range(5 if rows < 1000 else 1):
        X = np.exp(random.normal(0, 0.6, (rows + 1000, columns)) + random.normal(0, 0.8, (rows + 1000, 1)))
        model = fitline.fit(X[:rows], X[:rows, 0] + random.normal(size=rows), checks=checks)
        shares.append(np.mean([bool(each) for each in model.notes(X[rows:])]))
    assert np.mean(shares) < 0.02


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"checks": False}, {"loss": "huber"}], ids=str)
def test_a_row_that_breaks_a_dependency_has_no_interval(random, tmp_path, options):
    X, y = related(random)
    X[:, 3] = X[:, 0] + X[:, 2] + 2
    model = reloaded(fitline.fit(X, y, **options), tmp_path)
    rows = np.array([[100, 100, 100, 202], [100, 100, 100, 202.1], [100, 100, 100, np.nan]])
    assert [bool(each) for each in model.notes(rows)] == [False, True, False]
    assert not any("dependency" in each for each in model.notes(X))
    for kind in ("prediction", "confidence"):
        with pytest.warns(FitlineWarning, match=r'\(row 2\).*dependency among "x1", "x3" and "x4"'):
            assert np.isnan(model.predict_interval(rows, kind)).tolist() == [[False, True, False]] * 2
    # The column that was left out is not needed.
    assert np.isfinite(model.predict_interval({"x1": 100, "x2": 100, "x3": 100})).all()


@pytest.mark.parametrize("option", ["absorb", "categorical"])
def test_a_row_has_an_interval_exactly_where_the_fitted_rows_span_it(random, tmp_path, option):
    g = np.arange(300) % 20
    table = {"g": g, "h": g // 10 * 3 + random.integers(0, 3, 300), "size": g % 3 * 1.5, "y": random.normal(size=300)}
    model = reloaded(fitline.fit(table, **{option: "g,h"}), tmp_path)
    new = {"g": random.integers(0, 20, 60), "h": random.integers(0, 6, 60), "size": random.choice([0, 1.5], 60)}

    def design(rows):
        return np.column_stack([np.eye(20)[rows["g"]], np.eye(6)[rows["h"]], rows["size"]])

    unspanned = design(new) - design(new) @ np.linalg.pinv(design(table), 1e-10) @ design(table)
    with pytest.warns(FitlineWarning):
        low, _ = model.predict_interval(new)
    assert np.array_equal(np.isnan(low), np.abs(unspanned).max(axis=1) > 1e-6)
    assert np.isfinite(low).any()


def test_a_filled_value_is_no_impossible_mix(random):
    X, y = related(random)
    rows = [[102.5, np.nan, 100, 100], [102.5, X[:, 1].mean(), 100, 100]]
    assert ["mix" in each for each in fitline.fit(X, y).notes(np.array(rows), missing="impute")] == [False, True]


def test_dates_and_expressions_are_named_in_their_own_terms(random):
    days = pd.date_range("2020-01-01", periods=100)
    model = fitline.fit({"day": days, "a": random.uniform(1, 100, 100), "y": random.normal(size=100)}, add="log(a)")
    notes = model.notes({"day": ["2031-05-04", "2020-02-01"], "a": [50, 1e-20]})
    assert '"day" is far outside its fitted range (2031-05-04, against about 2020-01-01 to 2020-04-09)' in notes[0]
    assert '"log(a)" is far outside' in notes[1]


def test_a_format_1_model_knows_a_far_value_by_its_moments():
    model = fitline.load(ROOT / "tests/fixtures/format-1-houses.json")
    assert model.notes([HOUSE, HOUSE | {"age": 1990}])[1].endswith('"age" is far outside its fitted range (1990).')
    assert not any("extrapolation" in each for each in model.notes(HOUSES))


@pytest.mark.parametrize("shape", [(1, 3), (5000, 1), (70_001, 7), (300, 1500)])
def test_extremes_are_numpys(random, shape):
    import fitline.summary.compiled.machinery  # noqa: F401  (so that large matrices take the compiled loop)

    matrix = random.normal(size=shape)
    assert np.array_equal(list(vars(extremes(matrix)).values()), [matrix.min(axis=0), matrix.max(axis=0)])


FILLED = 'The prediction takes the training mean: "age" is missing.'


@pytest.mark.parametrize(
    ("fitting", "predicting"), [({"auto": True}, {}), ({"missing": "impute"}, {}), ({}, {"missing": "impute"})]
)
def test_a_filled_number_has_a_note_and_no_warning(fitting, predicting, tmp_path):
    houses = pd.read_csv(HOUSES).dropna()
    model = reloaded(fitline.fit(houses, "price", **fitting), tmp_path)
    rows = pd.DataFrame([HOUSE, HOUSE | {"age": np.nan}, HOUSE | {"age": houses.age.mean()}])
    assert model.notes(rows, **predicting) == ["", FILLED, ""]
    with warnings.catch_warnings(action="error"):
        predictions = model.predict(rows, **predicting)
    assert predictions[1] == pytest.approx(predictions[2])


def test_a_gap_has_no_note_where_the_model_has_a_term_for_it():
    houses = pd.read_csv(HOUSES).dropna()
    houses["age"] = houses.age.mask(houses.index % 7 == 0)
    row = HOUSE | {"age": np.nan}
    assert fitline.fit(houses, "price", missing="impute").notes(row) == [FILLED]
    assert fitline.fit(houses, "price", add="missing(age)").notes(row) == [""]
