"""A row in a cell of two crossed categories that the fitted rows leave empty counts in no error."""

import numpy as np
import pandas as pd
import pytest
from support import run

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
