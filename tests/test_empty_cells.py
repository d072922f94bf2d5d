"""A row in a cell of two crossed categories that the fitted rows leave empty counts in no error."""

import json

import numpy as np
import pandas as pd
import pytest
from support import finding, run

import fitline

FORMULA = "y ~ x + g*h"


@pytest.fixture
def rows(random):
    """The last row is alone in its cell."""
    g, h = np.append(random.choice(list("abc"), 119), "c"), np.append(random.choice(list("uv"), 119), "w")
    h[:30] = np.where(g[:30] == "c", "u", "w")
    x = random.normal(size=120)
    y = x + 50 * ((g == "c") & (h == "w")) + random.normal(size=120)
    return pd.DataFrame({"x": x, "g": g, "h": h, "t": np.arange(120), "firm": np.arange(120) % 12, "y": y})


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "cross_validated"),
        ({"loss": "huber"}, "cross_validated"),
        ({"time": "t"}, "later"),
        ({"group": "firm"}, "new_groups"),
        ({"time": "t", "split": "80:20"}, "test"),
    ],
)
def test_held_out_errors_omit_it_whatever_the_reference_levels(rows, options, name):
    model, other = (fitline.fit(rows, FORMULA, reference=each, **options) for each in ({}, {"g": "c", "h": "w"}))
    metrics = model.result.metrics[name]
    assert metrics.left_out == 1
    assert metrics.rmse == pytest.approx(other.result.metrics[name].rmse, rel=1e-3)
    assert metrics.rmse < 1.3
    assert any("omits 1 row" in note for note in model.result.notes)


def test_a_penalty_decides_the_cell_so_it_counts(rows):
    metrics = fitline.fit(rows, FORMULA, penalty="ridge", alpha=1).result.metrics["cross_validated"]
    assert (metrics.rows, metrics.left_out) == (120, 0)


def test_evaluate_omits_the_rows_that_predict_notes(rows, tmp_path):
    model = fitline.fit(rows[:-1], FORMULA)
    assert ["arbitrary" in note for note in model.notes(rows)] == [False] * 119 + [True]
    assert model.evaluate(rows) == pytest.approx(model.evaluate(rows[:-1]) | {"left_out": 1})
    assert model.evaluate(rows[-1:])["rmse"] is None
    model.save(tmp_path / "m.json")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert run("evaluate", tmp_path / "m.json", tmp_path / "rows.csv").err.startswith("Left out 1 row whose")


def renamed(rows):
    """So that the lone row's levels are the references."""
    return rows.replace({"g": {"c": "_c"}, "h": {"w": "_w"}})


@pytest.mark.parametrize("options", [{}, {"time": "t"}, {"group": "firm"}, {"group": "firm", "absorb": "shift"}])
def test_the_scores_of_degrees_do_not_depend_on_level_names(rows, options):
    rows = rows.assign(shift=np.arange(120) % 5)
    first, second = (fitline.fit(each, FORMULA, degree="auto", **options).result for each in (rows, renamed(rows)))
    assert first.degrees[0].held_out_rmse == pytest.approx(second.degrees[0].held_out_rmse)
    assert first.degrees[0].held_out_rmse < 1.3


def test_a_degree_is_scored_on_the_other_rows_by_fits_that_keep_it(rows):
    X = np.column_stack([rows.x, pd.get_dummies(rows.g + rows.h)])
    errors = []
    for firm in range(6):
        is_tested = rows.firm % 6 == firm
        errors.append((rows.y - X @ np.linalg.lstsq(X[~is_tested], rows.y[~is_tested])[0])[is_tested])
    result = fitline.fit(rows.assign(firm=rows.firm % 6), FORMULA, degree="auto", group="firm").result
    assert result.degrees[0].held_out_rmse == pytest.approx(np.sqrt(np.mean(pd.concat(errors).drop(119) ** 2)))
    assert result.metrics["train"].rows == 120


@pytest.mark.parametrize("seed", range(8))
def test_a_selection_and_its_error_do_not_depend_on_level_names(rows, seed):
    random = np.random.default_rng(seed)
    rows = rows.assign(a=random.normal(size=120), b=random.normal(size=120))
    rows["y"] = rows.x + 0.2 * (rows.a + rows.b) + 0.8 * ((rows.g == "a") & (rows.h == "u")) + random.normal(size=120)
    first, second = (fitline.fit(each, FORMULA + " + a + b", select=True) for each in (rows, renamed(rows)))
    assert first.predict(rows) == pytest.approx(second.predict(renamed(rows)))
    errors = [each.result.metrics["cross_validated"].rmse for each in (first, second)]
    assert errors[0] == pytest.approx(errors[1])


def test_compare_omits_it_for_every_model(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    ranking = json.loads(run("compare", tmp_path / "rows.csv", "--features", "x,g,h,g*h", "--json").out)
    assert {each["rows"] for each in ranking["models"]} == {119}


def test_a_choice_is_refused_where_no_row_can_judge_it(random):
    rows = {"g": np.repeat(list("abcde"), 5), "h": np.tile(list("uvwxz"), 5), "y": random.normal(size=25)}
    with pytest.raises(fitline.FitlineError, match="cell of crossed categories"):
        fitline.fit(rows, "y ~ g*h", select=True)


def test_rows_in_empty_cells_do_not_hide_overfitting(random):
    """A hundred and forty-four cells, of which many hold one row, and no effect at all."""
    g, h = (random.choice(list("abcdefghijkl"), 330) for _ in range(2))
    model = fitline.fit({"g": g, "h": h, "y": random.normal(size=330)}, "y ~ g*h")
    assert model.result.metrics["cross_validated"].left_out > 20
    assert "has learned noise" in finding(model, "overfit")["message"]
