"""The answer is that of exact arithmetic on the values as given."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, digits, exact_fit, fraction, left_out, linear_data, run, terms

import fitline
from fitline import FitlineError
from fitline.summary.summary import Precision
from fitline.support.extended import Extended, Slices

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


def estimates(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def nist(public_data, name):
    certified = json.loads((public_data / "nist" / "certified.json").read_text())[name]
    return public_data / "nist" / f"{name}.csv", certified


@pytest.mark.parametrize("name", NIST)
def test_nist_has_13_digits_through_the_command_line(public_data, name):
    path, certified = nist(public_data, name)
    options = ["--degree", certified["degree"], *["--no-intercept"] * (not certified["intercept"])]
    found = run("fit", path, "--target", "y", *options, "--json").json()
    assert digits(column(found), [Fraction(each) for each in certified["coef"]]) >= 13
    assert digits(column(found, "std_error"), [Fraction(each) for each in certified["stderr"]]) >= 13
    for key in ("residual_sd", "r2"):
        assert digits(found["statistics"][key], Fraction(certified[key])) >= 13


@pytest.mark.parametrize("name", NIST)
def test_nist_has_13_digits_through_an_estimator(public_data, name):
    path, certified = nist(public_data, name)
    frame = pd.read_csv(path, converters={"x": float, "y": float})
    estimator = fitline.PolynomialRegression(certified["degree"], fit_intercept=certified["intercept"])
    found = estimates(estimator.fit(frame.drop(columns="y"), frame.y))[not certified["intercept"] :]
    assert digits(found, [Fraction(each) for each in certified["coef"]]) >= 13


def test_filip_expanded_by_the_user_keeps_all_terms_and_predicts_exactly(public_data, tmp_path):
    y, x = np.loadtxt(public_data / "nist" / "Filip.csv", delimiter=",", skiprows=1).T
    X = x[:, None] ** np.arange(1, 11)
    right, model, estimator = exact_fit(X, y), fitline.fit(X, y), fitline.LinearRegression().fit(X, y)
    assert digits(column(model), right.coefficients) >= 12
    assert digits(column(model, "std_error"), right.errors) >= 12
    assert digits(estimates(estimator), right.coefficients) >= 12
    model.save(tmp_path / "m.json")
    for predict in (model.predict, fitline.load(tmp_path / "m.json").predict, estimator.predict):
        assert digits(predict(X), right.fitted) >= 13
        assert digits(predict(X[:1]), right.fitted[:1]) >= 13
    assert model.influence(X, y)["leverage"].sum() == pytest.approx(11, abs=1e-9)


@st.composite
def awkward_problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**31)))
    rows, count = draw(st.integers(12, 90)), draw(st.integers(1, 4))
    kind = draw(st.sampled_from([np.float64, np.float32, np.int64, np.int32]))
    X = random.normal(size=(rows, count))
    if count > 1 and kind is np.float64:
        X[:, 1] = X[:, 0] + 10.0 ** -draw(st.integers(0, 7)) * X[:, 1]
    y = X @ random.normal(size=count) + 10.0 ** -draw(st.integers(0, 7)) * random.normal(size=rows)
    reach = {np.float64: 5, np.float32: 3, np.int64: 13, np.int32: 6}[kind]
    X += [10.0 ** draw(st.integers(0, reach)) for _ in range(count)]
    X *= [100 if np.dtype(kind).kind == "i" else 10.0 ** draw(st.integers(-12, 12)) for _ in range(count)]
    weights = 10.0 ** random.uniform(-3, 3, rows) if draw(st.booleans()) else None
    return (
        X.astype(kind),
        (y + 10.0 ** draw(st.integers(0, 6))) * 10.0 ** draw(st.integers(-9, 9)),
        weights,
        draw(st.booleans()),
    )


@settings(max_examples=120)
@given(awkward_problems())
def test_any_offset_scale_type_weight_or_near_dependency_gives_the_exact_answer(problem):
    X, y, weights, intercept = problem
    right = exact_fit(X, y, weights, intercept)
    model = fitline.fit(X, y, weights=weights, intercept=intercept, checks=False)
    assert digits(column(model), right.coefficients) >= 12
    assert digits(column(model, "std_error"), right.errors) >= 12
    np.testing.assert_allclose(model.predict(X), np.array(right.fitted, float), rtol=0, atol=1e-12 * np.abs(y).max())
    estimator = fitline.LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert digits(estimates(estimator)[not intercept :], right.coefficients) >= 12


@settings(max_examples=40)
@given(st.integers(0, 2**31), st.integers(2, 6), st.integers(0, 8), st.booleans())
def test_polynomials_far_from_zero_are_exact(seed, degree, offset, weighted):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, 40)
    y = np.polyval(random.normal(size=degree + 1), x) + random.normal(0, 0.01, 40)
    x, weights = x + 10.0**offset, random.uniform(0.1, 9, 40) if weighted else None
    right = exact_fit([[fraction(each) ** power for power in range(1, degree + 1)] for each in x], y, weights)
    model = fitline.fit({"x": x, "y": y}, degree=degree, weights=weights, checks=False)
    assert digits(column(model), right.coefficients) >= 12.5
    assert digits(column(model, "std_error"), right.errors) >= 12.5
    np.testing.assert_allclose(model.predict({"x": x}), np.array(right.fitted, dtype=float), rtol=0, atol=1e-12)


@pytest.mark.parametrize("how", ["small_parts", "compiled"])
@pytest.mark.parametrize("gap", [1.0, 1e-7])
@pytest.mark.parametrize("layout", ["C", "F", "strided", "float32"])
def test_parts_kernels_layout_order_and_threads_do_not_matter(request, random, how, gap, layout):
    request.getfixturevalue(how)
    X, y = linear_data(random, 301, 6)
    X[:, 1] = X[:, 0] + (max(gap, 1e-3) if layout == "float32" else gap) * X[:, 1]
    X = {"C": X, "F": np.asfortranarray(X), "strided": np.repeat(X, 2, axis=1)[:, ::2], "float32": X.astype("f")}[
        layout
    ]
    weights, order = random.uniform(0.5, 2, len(y)), random.permutation(len(y))
    right = exact_fit(X, y, weights).coefficients
    one, two = (estimates(fitline.LinearRegression(n_jobs=jobs).fit(X, y, weights)) for jobs in (1, 2))
    assert one.tolist() == two.tolist()
    assert digits(one, right) >= 11.5
    assert digits(estimates(fitline.LinearRegression().fit(X[order], y[order], weights[order])), right) >= 11.5


@pytest.mark.parametrize("noise", [1.0, 1e-9])
@pytest.mark.parametrize(
    "options", [{"degree": 3}, {"features": "x1", "add": "x1*x2^2"}, {"degree": 2, "intercept": False}]
)
def test_compiled_polynomials_agree_with_the_plain_path(request, random, options, noise):
    X = random.normal(50, 3, (700, 2))
    y = X[:, 0] + (X[:, 0] * X[:, 1] ** 2 if "add" in options else X[:, 0] * X[:, 1]) + noise * random.normal(size=700)
    plain = fitline.fit(X, y, checks=False, **options)
    request.getfixturevalue("compiled")
    assert digits(column(fitline.fit(X, y, checks=False, **options), "std_error"), column(plain, "std_error")) >= 11
    np.testing.assert_allclose(fitline.fit(X, y, checks=False, **options).predict(X), plain.predict(X), rtol=1e-13)


def test_extended_products_carry_30_digits(random):
    A, B = random.normal(size=(3, 200)) * [[1e-9], [1], [1e20]], random.normal(size=(200, 2))
    for found, left, right in ((Extended.of(A) @ B, A, B), (Slices.of_rows(Extended.of(A)).gram(), A, A.T)):
        for i, j in np.ndindex(found.shape):
            error = (
                fraction(found.high[i, j])
                + fraction(found.low[i, j])
                - sum(fraction(a) * fraction(b) for a, b in zip(left[i], right[:, j], strict=True))
            )
            assert abs(error) < 1e-29 * np.linalg.norm(left[i]) * np.linalg.norm(right[:, j])


def test_many_terms_cross_the_panels_of_the_extended_solver(random):
    X = random.integers(-50, 50, (400, 130)).astype(float)
    X[:, 70] = X[:, 3] - X[:, 60] + 2
    slopes = random.integers(1, 9, 130) * (np.arange(130) != 70)
    model = fitline.fit(X, X @ slopes + 7, checks=False)
    assert column(model).tolist() == [7, *np.delete(slopes, 70)]
    assert left_out(model) == {"x71": "depends on earlier terms: x71 = x4 - x61 + 2"}


@pytest.mark.parametrize("columns", [3, 20, 100])
def test_ordinary_data_stays_in_ordinary_precision(random, columns):
    rows = 4_000_000 // columns
    X = 100 + 0.9**0.5 * random.normal(size=(rows, 1)) + 0.1**0.5 * random.normal(size=(rows, columns))
    signal = X @ (random.normal(size=columns) * (np.arange(columns) > 0))
    estimator = fitline.LinearRegression().fit(X, signal + 0.1 * signal.std() * random.normal(size=rows))
    assert estimator._state.final[0].summary.precision is Precision.DOUBLE


def test_a_large_badly_conditioned_input_keeps_ten_digits(random):
    # Each row stands twice with opposite errors, so the exact answer is known without solving.
    half = random.integers(0, 2**30, (150_000, 1)) + random.integers(0, 8, (150_000, 8))
    X, errors = np.vstack([half, half]).astype(float), random.integers(0, 100, 150_000)
    y = 5 + X @ np.arange(1, 9) + np.concatenate([errors, -errors])
    assert digits(estimates(fitline.LinearRegression().fit(X, y)), [5, *range(1, 9)]) >= 10


def test_units_do_not_hide_a_small_column(random):
    X = np.column_stack([random.normal(0, 1e7, 500), random.integers(0, 2, 500)])
    assert fitline.LinearRegression().fit(X, X @ [2, 5]).coef_[1] == pytest.approx(5, rel=1e-8)


def test_a_quadratic_in_years_fits_as_with_centred_years(random):
    years = np.arange(1990, 2026)
    y = 0.3 * (years - 2000) ** 2 + random.normal(size=36)
    right = np.polyval(np.polyfit(years - 2007.5, y, 2), years - 2007.5)
    np.testing.assert_allclose(fitline.fit(years, y, degree=2).predict(years), right, atol=1e-11)


@pytest.mark.parametrize("start", [1.7e9, 1_700_000_000_000_000_000])
def test_timestamps_keep_their_slope(start):
    x, y = start + np.arange(100), 2.0 * np.arange(100)
    assert fitline.LinearRegression().fit(x[:, None], y).coef_[0] == pytest.approx(2, rel=1e-14)
    model = fitline.fit({"x": x, "y": y})
    assert column(model)[1] == pytest.approx(2, rel=1e-14)
    np.testing.assert_allclose(model.predict({"x": x}), y, atol=1e-10)


def test_the_same_integers_give_the_same_answer_in_any_type(random):
    X = random.integers(0, 30_000, (1_000_000, 2))
    y = X @ [3, -2] + random.integers(0, 1000, len(X))
    found = [
        estimates(fitline.LinearRegression().fit(X.astype(kind), y.astype(kind))).tolist()
        for kind in ("f4", "i4", "f8")
    ]
    assert found[0] == found[1] == found[2]


def test_powers_of_integers_do_not_overflow():
    x = np.arange(100_000, 100_030, dtype=np.int32)
    y = (x - 100_015.0) ** 5
    assert column(fitline.fit(x, y, degree=5))[-1] == pytest.approx(1, rel=1e-13)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_column_plus_two_is_left_out_and_changes_no_interval(random, kind):
    a, c = random.normal(size=(2, 80)).astype(kind)
    frame = {"a": a, "b": a + kind(2), "c": c, "y": a + c + random.normal(size=80)}
    model, smaller = fitline.fit(frame), fitline.fit(frame, exclude="b")
    assert left_out(model) == {"b": "depends on earlier terms: b = a + 2"}
    np.testing.assert_allclose(column(model, "low"), column(smaller, "low"), rtol=1e-12)
    np.testing.assert_allclose(model.predict_interval(frame), smaller.predict_interval(frame), rtol=1e-12)


def test_a_kept_product_of_a_dependent_column_has_the_raw_coefficients(random):
    a, c = random.normal(9, 1, (2, 60))
    frame = {"a": a, "b": a + 2, "c": c, "y": random.normal(size=60)}
    model = fitline.fit(frame, add="b*c")
    assert terms(model) == ["(intercept)", "a", "c", "b*c"]
    rows = [[fraction(i), fraction(k), fraction(j) * fraction(k)] for i, j, k in zip(a, a + 2, c, strict=True)]
    assert digits(column(model), exact_fit(rows, frame["y"]).coefficients) >= 12


@pytest.mark.parametrize("gap", [1e-8, 1e-10, 1e-12])
@pytest.mark.parametrize("noise", [1, 1e-10])
def test_repeated_values_that_are_all_but_dependent_keep_twelve_digits(random, gap, noise):
    X, weights = random.choice([0.1, 0.3, 0.7, 1.9], (3000, 3)), random.choice([1, 0.3], 3000)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    y = X.sum(axis=1) + noise * random.choice([-0.3, 0.3], 3000)
    right, model = exact_fit(X, y, weights), fitline.fit(X, y, weights=weights)
    assert digits(column(model), right.coefficients) >= 12
    assert digits(column(model, "std_error"), right.errors) >= 12
    assert model.to_dict()["statistics"]["r2"] == pytest.approx(model.to_dict()["metrics"]["train"]["r2"], abs=1e-12)


def test_what_extended_precision_cannot_vouch_for_is_an_error(random):
    a = random.normal(size=50)
    X, y = np.column_stack([a, a + 1e-12 * random.normal(size=50)]), random.normal(size=50)
    # Earlier batches cannot be read again, so the answer cannot be refined.
    with pytest.raises(FitlineError, match=r'Even extended precision.*"x1" and "x2".*exclude='):
        fitline.LinearRegression().partial_fit(X[:25], y[:25]).partial_fit(X[25:], y[25:])


@pytest.mark.parametrize(("value", "degree"), [(1e200, 1), (1e60, 3)])
def test_overflow_names_the_column_and_the_row(random, value, degree):
    X, y = linear_data(random, 3000)
    X[1234, 1] = value
    with pytest.raises(FitlineError, match=r'"x2".*row 1235.*overflow'):
        fitline.fit(X, y, degree=degree)


@pytest.mark.parametrize(("size", "degree"), [(1e-200, 1), (1e-100, 4), (1e-170, 2)])
def test_underflow_is_an_error_and_not_a_constant_column(random, size, degree):
    X, y = linear_data(random)
    with pytest.raises(FitlineError, match=r'"x1".*so small'):
        fitline.fit(X * [size, 1, 1], y, degree=degree)


def test_the_powers_of_a_float32_column_are_not_taken_for_its_rounding(random):
    x = random.uniform(1990, 2025, 300).astype(np.float32)
    right = exact_fit(
        [[fraction(each) ** power for power in range(1, 5)] for each in x], np.sin(x / 4), intercept=False
    )
    assert digits(column(fitline.fit(x, np.sin(x / 4), degree=4, intercept=False)), right.coefficients) >= 10


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_the_products_of_a_dependent_column_are_dependent(random, kind):
    a, c = random.normal(30, 4, (2, 200)).astype(kind)
    model = fitline.fit(
        {"a": a, "b": a * kind(1.8) + kind(32), "c": c, "ac": a * c, "y": random.normal(size=200)}, degree=2
    )
    assert set(left_out(model)) == {"b", "a*b", "a*c", "b^2", "b*c", "b*ac"}
