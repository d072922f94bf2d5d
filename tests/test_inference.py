"""Statistics by R's definitions, against statsmodels and R's own figures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import column, finding, linear_data, run

import fitline
from fitline import FitlineError


@pytest.mark.parametrize("parts", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("robust", [False, True])
def test_everything_agrees_with_statsmodels(request, random, tmp_path, parts, intercept, weighted, robust):
    if parts:
        request.getfixturevalue("small_parts")
    X, y = linear_data(random, noise=5)
    weights = random.uniform(0.2, 4, len(y)) if weighted else None
    design = sm.add_constant(X) if intercept else X
    plain = sm.WLS(y, design, 1.0 if weights is None else weights).fit()
    right = plain.get_robustcov_results("HC3", use_t=True) if robust else plain
    fitline.fit(X, y, weights=weights, intercept=intercept, robust_errors=robust).save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")

    for key, values in zip(
        ("estimate", "std_error", "t", "p", "low", "high"),
        (right.params, right.bse, right.tvalues, right.pvalues, *right.conf_int().T),
        strict=True,
    ):
        assert_allclose(column(model, key), values, rtol=1e-9)
    found = model.to_dict()["statistics"]
    assert found["r2_kind"] == ("centred" if intercept else "uncentred")
    # R counts the residual variance as a parameter, and statsmodels does not.
    expected = [
        plain.rsquared,
        plain.rsquared_adj,
        plain.scale**0.5,
        plain.df_resid,
        plain.fvalue,
        plain.f_pvalue,
        plain.aic + 2,
        plain.bic + np.log(len(y)),
    ]
    assert_allclose(
        [found[key] for key in ("r2", "adjusted_r2", "residual_sd", "df_residual", "f", "f_p", "aic", "bic")],
        expected,
        rtol=1e-9,
    )
    predicted = right.get_prediction(design[:9] * 1.0, weights=np.median(right.model.weights))
    for kind in ("prediction", "confidence"):
        assert_allclose(
            np.transpose(model.predict_interval(X[:9], kind, 0.9, method="classical" if weighted else "auto")),
            predicted.conf_int(kind == "prediction", 0.1),
            rtol=1e-9,
        )


def test_influence_and_leave_one_out_match_refits(random):
    X, y = linear_data(random, 40)
    weights = random.uniform(0.5, 2, 40)
    frame = pd.DataFrame(X, columns=list("abc")).assign(w=weights, y=y)
    model, roots = fitline.fit(frame, weights="w"), np.sqrt(weights)
    design = sm.add_constant(X) * roots[:, None]
    right, found = sm.OLS(y * roots, design).fit().get_influence(), model.influence(frame)
    assert_allclose(found["leverage"], right.hat_matrix_diag)
    assert_allclose(found["studentised_residual"], right.resid_studentized_external)
    assert_allclose(found["cooks_distance"], right.cooks_distance[0])
    refits = [np.linalg.lstsq(np.delete(design, row, 0), np.delete(y * roots, row))[0] for row in range(40)]
    errors = y - np.einsum("ij,ij->i", sm.add_constant(X), refits)
    unseen = model.to_dict()["metrics"]["cross_validated"]
    assert_allclose([unseen["mae"], unseen["mse"]], np.average([abs(errors), errors**2], axis=1, weights=weights))


def test_headbrain_gives_the_values_from_r(public_data):
    path = public_data / "real" / "headbrain.csv"
    model, robust = fitline.fit(path), fitline.fit(path, robust_errors=True)
    assert_allclose(column(model), [464.5628108858, -22.5432536985, -23.9684454328, 0.2442117491], rtol=1e-9)
    assert_allclose(
        column(model, "std_error"), [68.98182868666, 11.05788900151, 9.48064825802, 0.01506340105], rtol=1e-9
    )
    assert_allclose(
        column(robust, "std_error"), [71.40577506919, 10.86800121380, 9.73448758139, 0.01563548984], rtol=1e-9
    )
    found, cooks = model.to_dict(), model.influence(path)["cooks_distance"]
    assert_allclose([found["statistics"]["aic"], found["statistics"]["bic"]], [2701.453578, 2718.793879], rtol=1e-9)
    assert (cooks.argmax() + 1, cooks.max()) == (19, pytest.approx(0.0577379841))
    assert found["metrics"]["cross_validated"]["rmse"] == pytest.approx(71.97574864)
    assert finding(model, "variance")["evidence"]["statistic"] == pytest.approx(5.925681185)
    assert finding(model, "independence")["evidence"]["statistic"] == pytest.approx(1.922423206)


def test_weight_zero_is_deletion_and_whole_weights_are_repeats(random):
    X, y = linear_data(random, 60)
    weights = random.integers(0, 4, 60)
    X[weights == 0] = 1e300
    model, deleted = (
        fitline.fit(X, y, weights=weights),
        fitline.fit(X[weights > 0], y[weights > 0], weights=weights[weights > 0]),
    )
    assert model.to_dict()["statistics"] == pytest.approx(deleted.to_dict()["statistics"])
    assert_allclose(column(model), column(fitline.fit(X.repeat(weights, 0), y.repeat(weights))), rtol=1e-12)


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_a_bad_weight_names_its_column_and_row(random, small_parts, bad):
    X, y = linear_data(random)
    weights = np.where(np.arange(200) == 150, bad, 1.0)
    with pytest.raises(FitlineError, match=r'"w" row 151 '):
        fitline.fit({"x": X[:, 0], "w": weights, "y": y}, weights="w")


def test_weights_that_are_all_zero_are_refused(random):
    X, y = linear_data(random)
    with pytest.raises(FitlineError, match=r'"w" are all zero'):
        fitline.fit({"x": X[:, 0], "w": 0 * y, "y": y}, weights="w")


def test_a_row_of_leverage_one_is_counted_and_nothing_else_is_undefined(random):
    X, y = linear_data(random, 50)
    model = fitline.fit({"x": X[:, 0], "g": ["a"] * 30 + ["b"] * 19 + ["c"], "y": y}, robust_errors=True)
    unseen = model.to_dict()["metrics"]["cross_validated"]
    assert (unseen["rows"], unseen["left_out"]) == (50, 0)
    assert np.isfinite(column(model, "p")).all()
    assert 50 in finding(model, "outliers")["rows"]


def test_what_is_undefined_is_null_with_a_reason(tmp_path):
    (tmp_path / "flat.csv").write_text("x,y\n1,0.1\n2,0.1\n4,0.1\n")
    (tmp_path / "two.csv").write_text("x,y\n1,3\n2,5\n")
    flat, two = (run("fit", tmp_path / name, "--json", "--robust-errors").json() for name in ("flat.csv", "two.csv"))
    assert column(flat).tolist() == [0.1, 0]
    assert flat["statistics"]["r2"] is None
    assert "constant" in flat["statistics"]["undefined"]
    assert column(two).tolist() == [1, 2]
    assert two["coefficients"][1]["std_error"] is two["statistics"]["residual_sd"] is None
    assert "as many coefficients as rows" in two["statistics"]["undefined"]


def test_influence_and_hc3_need_no_matrix_of_rows_by_rows(random):
    X, y = linear_data(random, 100_000)
    model = fitline.fit(X, y, robust_errors=True, checks=False)
    assert model.influence(X, y)["leverage"].sum() == pytest.approx(4)
    assert_allclose(column(model, "std_error"), sm.OLS(y, sm.add_constant(X)).fit().HC3_se, rtol=1e-9)


def test_a_log_target_is_reported_in_its_own_units(random):
    X, y = linear_data(random, noise=3)
    y = np.exp(y / 6)
    right, model = sm.OLS(np.log(y), sm.add_constant(X)).fit(), fitline.fit(X, y, log_target=True)
    predicted = np.exp(right.fittedvalues) * np.exp(right.resid).mean()
    assert_allclose(column(model), right.params)
    assert_allclose(model.predict(X), predicted)
    assert_allclose(np.transpose(model.predict_interval(X)), np.exp(right.get_prediction().conf_int(True)))
    assert model.to_dict()["metrics"]["train"]["mae"] == pytest.approx(np.abs(y - predicted).mean())
    assert model.evaluate(X, y)["mse"] == pytest.approx(np.mean((y - predicted) ** 2))


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"add": "a*b"}, {"penalty": "ridge", "alpha": 30, "degree": 2}])
def test_importance_is_the_r2_lost_by_a_refit(random, options):
    a, b = random.normal(10, 1, (2, 300))
    group = random.choice(list("pqr"), 300)
    frame = {"a": a, "b": b + a, "g": group, "y": 3 * a - b + (group == "q") + random.normal(size=300)}
    found = fitline.fit(frame, **options).to_dict()
    for each in found["importance"]:
        kept = {key: value for key, value in options.items() if key != "add" or each["column"] == "g"}
        rest = fitline.fit(frame, exclude=each["column"], **kept).to_dict()
        assert each["r2_loss"] == pytest.approx(found["statistics"]["r2"] - rest["statistics"]["r2"], abs=1e-10)
    first = found["importance"][0]
    assert (first["column"], first["direction"]) == ("a", "varies" if options else "up")
    assert first["correlation"] == pytest.approx(np.corrcoef(a, frame["y"])[0, 1])


def test_rows_of_weight_zero_play_no_part_in_choosing_columns_or_fills(random):
    x, y = random.normal(size=(2, 100))
    weights = np.where(np.arange(100) < 30, np.arange(100) % 3 + 1, 0)
    x[5], x[40:] = np.nan, np.nan
    table = pd.DataFrame({"x": x, "g": ["a", "b"] * 15 + [f"n{each}" for each in range(70)], "y": y})
    for missing in ("drop", "impute"):
        repeated = fitline.fit(table.loc[table.index.repeat(weights)], missing=missing)
        assert_allclose(column(fitline.fit(table, weights=weights, missing=missing)), column(repeated))


def test_importance_is_worked_out_when_it_is_read_and_survives_pickling(random, monkeypatch):
    import pickle

    from fitline.pipeline import describing

    calls, original = [], describing.importance
    monkeypatch.setattr(describing, "importance", lambda *given: calls.append(1) or original(*given))
    X, y = random.normal(size=(50, 2)), random.normal(size=50)
    model, right = fitline.fit(X, y, checks=False), np.corrcoef(X[:, 0], y)[0, 1]
    X[:] = 0
    assert not calls
    copied = {each.column: each.correlation for each in pickle.loads(pickle.dumps(model)).result.importance}
    assert (copied["x1"], len(model.result.importance), calls) == (pytest.approx(right), 2, [1])
