"""A fit for each group or window equals `fit` on its rows, and exact arithmetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import exact_fit

import fitline
from fitline import FitlineError

OFFSETS = [0.0, 1.0, -3e4, 1e9, 1.7e12]


@pytest.fixture(params=["numpy", "compiled"])
def loops(request, monkeypatch):
    monkeypatch.setattr("fitline.summary.summarise.COMPILED_CELLS", 1 if request.param == "compiled" else 1e18)


def assert_is_fit(fits, place, rows, formula, **options):
    """Gives the single model, or None if there is none."""
    found = dict(zip(fits.terms, zip(fits.coefficients[place], fits.std_errors[place], strict=True), strict=True))
    used = rows.dropna()
    used = used[used[options["weights"]] > 0] if options.get("weights") else used
    assert fits.rows[place] == len(used)
    try:
        model = fitline.fit(used, formula, checks=False, **options)
    except FitlineError:
        assert np.isnan(fits.coefficients[place]).all()
        return None
    statistics = model.result.statistics
    if model.result.left_out and not statistics.df_residual:
        return None
    for term, estimate, error, *_ in model.result.coefficients:
        own, own_error = found.pop(term)
        assert own == pytest.approx(estimate, rel=1e-9, abs=1e-10 * (error or 0.0)), term
        assert own_error == pytest.approx(np.nan if error is None else error, rel=1e-9, nan_ok=True), term
    assert np.isnan(list(found.values())).all()
    right = np.array([statistics.r2, statistics.residual_sd], dtype=float)
    assert_allclose([fits.r2[place], fits.residual_sd[place]], right, rtol=1e-9, atol=1e-300)
    return model


def hostile(random, sizes, *, gaps=False):
    """Each group has offsets and scales of its own, and weights that span twelve orders of magnitude."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    a, b, noise = random.normal(size=(3, len(group))) * 10.0 ** random.integers(-1, 4, (3, len(sizes)))[:, group]
    at = random.choice(OFFSETS, (3, len(sizes)))[:, group]
    w = 10.0 ** (random.uniform(-6, 6, len(group)) * random.integers(0, 2, len(sizes))[group])
    frame = pd.DataFrame({"g": group, "a": a + at[0], "b": b + at[1], "w": w, "y": 2 * a - b + noise + at[2]})
    if gaps:
        frame.loc[random.random(len(frame)) < 0.1, "w"] = 0.0
        frame.loc[random.random(len(frame)) < 0.1, "a"] = np.nan
        frame.loc[len(frame) // 2 : len(frame) // 2 + 9, "y"] = np.nan
    return frame


FORMULAS = st.sampled_from(["y ~ a", "y ~ a + b", "y ~ a*b", "y ~ a + I(a**2) + b", "y ~ a + b - 1", "y ~ a + a:b"])


@settings(max_examples=15)
@given(st.integers(0, 10**6), FORMULAS, st.sampled_from([None, "w"]), st.booleans())
def test_each_group_is_the_fit_of_its_rows(loops, small_parts, seed, formula, weights, gaps):
    random = np.random.default_rng(seed)
    frame = hostile(random, random.integers(1, 40, 7), gaps=gaps).sample(frac=1, random_state=seed)
    frame = frame if "b" in formula else frame.drop(columns="b")
    fits = fitline.fit_each(frame, formula, by="g", weights=weights)
    assert_array_equal(fits.keys["g"], range(7))
    for group, rows in frame.groupby("g"):
        assert_is_fit(fits, group, rows, formula, weights=weights)


@settings(max_examples=8)
@given(st.integers(0, 10**6), FORMULAS, st.sampled_from([None, "w"]), st.sampled_from([6, 9, "12d", "expanding"]))
def test_each_window_is_the_fit_of_its_rows(loops, small_parts, seed, formula, weights, window):
    random = np.random.default_rng(seed)
    frame = hostile(random, [25, 14], gaps=True).assign(g=np.repeat([5, 2], [30, 9]))  # the offsets jump within a group
    frame["t"] = pd.Timestamp("2024-02-20") + pd.to_timedelta(np.cumsum(random.integers(1, 4, 39)), "D")
    frame.loc[7, ["a", "y"]] = 1e13
    frame = (frame if "b" in formula else frame.drop(columns="b")).sample(frac=1, random_state=seed)
    fits = fitline.fit_each(frame, formula, by="g", window=window, time="t", weights=weights)
    assert_array_equal(fits.keys["t"], frame["t"].to_numpy())
    for place, (group, time) in enumerate(zip(frame["g"], frame["t"], strict=True)):
        earlier = frame[(frame["g"] == group) & (frame["t"] <= time)].sort_values("t")
        rows = earlier[earlier["t"] > time - pd.Timedelta(days=12)] if window == "12d" else earlier
        rows = rows.tail(window) if isinstance(window, int) else rows
        if len(rows) < window if isinstance(window, int) else window == "12d" and len(rows) == len(earlier):
            assert fits.notes[place] == "the window is not yet full"
            assert np.isnan(fits.coefficients[place]).all()
        else:
            assert_is_fit(fits, place, rows, formula, weights=weights)


@pytest.mark.parametrize("window", [250, 5000, "expanding"])
def test_long_windows_of_timestamps_are_exact_after_a_huge_value(loops, random, window):
    t = 1.7e9 + np.cumsum(random.integers(1, 60, 12_000))
    x, y = random.normal(size=(2, len(t)))
    y += 1e-3 * (t - t[0])
    y[100] = x[101] = 1e30 if window != "expanding" else 1e6
    fits = fitline.fit_each({"t": t, "x": x, "y": y}, "y", window=window)
    for last in (5101, 8191, 8192, 11_999)[:: {250: 1, 5000: 3}.get(window, 4)]:
        rows = slice(0 if window == "expanding" else last + 1 - window, last + 1)
        right = exact_fit(np.column_stack([t, x])[rows], y[rows])
        assert_allclose(fits.coefficients[last], np.array(right.coefficients, dtype=float), rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_huge_row_on_the_line_hides_no_residuals(random, monkeypatch, intercept):
    monkeypatch.setattr("fitline.support.limits.REFINED_WINDOW", 0)
    x, y = random.normal(size=(2, 3000))
    x[[0, 3, -1]], y[[0, 3, -1]] = (0, 1e15, 0), (0, 2e15, 0)
    fits = fitline.fit_each(x, y, window="expanding", intercept=intercept)
    for last in (20, 2999):
        right = exact_fit(x[: last + 1, None], y[: last + 1], intercept=intercept)
        assert_allclose(fits.std_errors[last], right.errors, rtol=1e-9)


@pytest.mark.parametrize("scales", [(1e-170, 1), (1e-140, 1), (1, 1e-170), (1e200, 1)])
def test_values_that_floats_cannot_square_leave_a_fit_empty(loops, random, scales):
    x, y = random.normal(size=(2, 2, 20))
    fits = fitline.fit_each(
        np.append(x[0], x[1] * scales[0]), np.append(y[0], y[1] * scales[1]), by=np.arange(40) // 20
    )
    assert_allclose(fits.coefficients, [np.polyfit(x[0], y[0], 1)[::-1], [np.nan] * 2])
    assert "too large or small" in fits.notes[1]


def test_a_row_is_predicted_by_the_window_before_it(loops, random):
    frame = pd.DataFrame(
        {"g": random.integers(0, 2, 60), "x": 1e9 + random.normal(size=60), "y": random.normal(size=60)}
    )
    frame.loc[40, "y"] = frame.loc[50, "x"] = np.nan
    fits = fitline.fit_each(frame, "y", by="g", window=8, degree=2)
    for row in range(60):
        earlier = frame[:row][frame["g"][:row] == frame["g"][row]].tail(8)
        right = np.nan
        if len(earlier) == 8 and row != 50:
            known = earlier.dropna()
            right = np.polyval(np.polyfit(known["x"] - 1e9, known["y"], 2), frame["x"][row] - 1e9)
        assert fits.predictions[row] == pytest.approx(right, rel=1e-8, nan_ok=True)


def test_a_span_has_no_rounding_at_its_edge(random):
    hours = np.datetime64("2023-11-05T00:00:00.000001") + np.arange(400) * np.timedelta64(20, "m")
    fits = fitline.fit_each(
        {"t": hours, "x": random.normal(size=400), "y": random.normal(size=400)}, window="7h", time="t"
    )
    assert fits.terms == ["(intercept)", "x"]
    assert set(fits.rows[20:]) == {21}
    assert_array_equal(fits.keys["t"], hours)


def test_a_bad_group_is_noted_and_stops_no_other(loops, random):
    x, z, y = random.normal(size=(3, 7, 10))
    x[1], y[2], z[3], y[4], x[5, 3:], x[6, 2:] = 0.1, np.nan, 3 * x[3] + 0.7, 2.5, np.nan, np.nan
    frame = pd.DataFrame({"g": np.arange(7).repeat(10), "x": x.ravel(), "z": z.ravel(), "y": y.ravel()})
    fits = fitline.fit_each(frame, by="g")
    assert fits.notes == [
        "",
        '"x" is constant',
        "every row has a missing value or a weight of 0",
        '"z" depends on other terms',
        "the target is constant",
        "as many coefficients as rows, which leaves none for their errors",
        "too few rows for the terms",
    ]
    for group, rows in frame.groupby("g"):
        assert_is_fit(fits, group, rows, "y ~ x + z")
    assert '1 group (at g 1): "x" is constant.' in str(fits)

    new = {"g": [1, 1, 3, 3, 6, 9], "x": [0.1, 0.2, 5, 5, 0, 0], "z": [1, 1, 15.7, 15, 0, 0]}
    with pytest.warns(fitline.FitlineWarning, match=r'row 6\): no group was fitted for that "g" \(9\)'):
        assert_array_equal(np.isnan(fits.predict(new)), [False, True, False, True, True, True])
    assert "too few rows" in fits.row_notes(new)[4]


def test_a_level_that_a_group_lacks_is_never_scored_as_the_reference(loops, random):
    frame = pd.DataFrame({"g": np.arange(3).repeat(30), "x": random.normal(size=90), "y": random.normal(size=90)})
    frame["kind"] = [*"abc" * 10, *"ab" * 15, *"bc" * 15]
    fits = fitline.fit_each(frame, "y", by="g")
    for group, rows in frame.groupby("g"):
        assert_allclose(fits.predict(rows), fitline.fit(rows, "y ~ x + kind").predict(rows), rtol=1e-10)
        assert_is_fit(fits, group, rows, "y ~ x + kind")
    assert fits.notes == ["", '"kind=c" is constant', '"kind=b" is the reference level here']
    with pytest.warns(fitline.FitlineWarning):
        assert np.isnan(fits.predict({"g": [1, 2], "x": [0, 0], "kind": ["c", "a"]})).all()


def test_rounded_data_has_the_rank_that_fit_gives_it(loops, random):
    a, b, y = random.uniform(1, 2, (3, 60)).astype(np.float32)
    frame = pd.DataFrame({"g": np.arange(3).repeat(20), "a": a, "b": b, "c": a / 3 + b / 7, "y": y})
    fits = fitline.fit_each(frame, by="g")
    assert set(fits.notes) == {'"c" depends on other terms'}
    assert_is_fit(fits, 0, frame[:20], "y ~ a + b + c")


def test_only_the_groups_that_need_it_are_summed_again(random, monkeypatch):
    from fitline.pipeline.each import groups

    summed, original = [], groups._Summariser.total
    monkeypatch.setattr(
        groups._Summariser, "total", lambda self, data: summed.append(self.groups) or original(self, data)
    )
    monkeypatch.setattr(groups, "_HELD_CELLS", 0)
    x, y = random.normal(size=(2, 50, 20))
    x[7] += 1e9
    y[9] = 3 * x[9]
    fits = fitline.fit_each(x.ravel(), y.ravel(), by=np.arange(50).repeat(20))
    assert summed == [50, 2, 1, 1]
    assert fits.coefficients[9, 1] == pytest.approx(3, rel=1e-15)


def test_threads_change_no_bit(small_parts, random):
    frame = hostile(random, [50] * 8).sample(frac=1, random_state=0)
    for options in ({}, {"window": 10}):
        one, two = (fitline.fit_each(frame, "y", by="g", threads=each, **options) for each in (1, 2))
        assert_array_equal(one.coefficients, two.coefficients)
