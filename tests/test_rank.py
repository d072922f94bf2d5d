"""Which terms depend on others is judged from all the rows, and from the digits that their values really have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import column, digits, exact_fit, left_out

import fitline


def orders(random, rows):
    return [np.arange(rows), np.arange(rows)[::-1], random.permutation(rows)]


@pytest.mark.parametrize("early", ["whole", "float32", "zero"])
@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"intercept": False}])
def test_row_order_changes_no_dependency(random, small_parts, early, options):
    start, length = 1.7e6 + random.uniform(0, 1e5, 3000).round(3), random.uniform(0, 60, 3000).round(3)
    plain = {"whole": np.round, "float32": lambda values: np.float32(values.round()) + 0.5, "zero": np.zeros_like}[
        early
    ]
    # Only a few late rows, which no regular sample meets, have their decimals.
    rounded = ~np.isin(np.arange(3000), [2002, 2500, 2996])
    start, length = (
        np.where(rounded, plain(start) + random.integers(0, 999, 3000), start),
        length.round() + ~rounded / 10,
    )
    table = {"start": start, "length": length, "end": (start + length).round(3), "y": length + random.normal(size=3000)}
    right = column(fitline.fit(table, exclude="end", checks=False, **options))
    for order in orders(random, 3000):
        model = fitline.fit({name: values[order] for name, values in table.items()}, checks=False, **options)
        assert all("end" in name for name in left_out(model))
        assert_allclose(column(model), right, rtol=1e-6)


def test_one_value_that_float32_cannot_hold_makes_a_column_double(random, small_parts):
    a = random.normal(30, 4, 400).astype(np.float32)
    X, y = np.column_stack([a, a * np.float32(1.8)]).astype(float), random.normal(size=400)
    X[398] += 1e-11
    right = exact_fit(X, y).coefficients
    for order in orders(random, 400):
        assert digits(column(fitline.fit(X[order], y[order], checks=False)), right) >= 11


@pytest.mark.parametrize(
    ("base", "step"),
    [(2_450_000, 1 / 4), (1_200_000, 1 / 4), (5e6, 1 / 2), (40_000, 1 / 256), (1.7e15, 1), (1e15, 1 / 8)],
)
@pytest.mark.parametrize("share", [0.5, 0.05])
def test_values_on_a_grid_of_their_own_are_exact(random, base, step, share):
    start = base + random.integers(0, 40_000, 500) * step
    X = np.column_stack([start, start + (random.random(500) < share) * step])
    y = 10 * (X[:, 1] - X[:, 0]) / step + random.normal(size=500)
    right = exact_fit(X, y).coefficients
    assert digits(column(fitline.fit(X, y, checks=False)), right) >= 11
    assert digits(fitline.LinearRegression().fit(X, y).coef_, right[1:]) >= 11


def test_exact_quarters_that_came_as_float32_stay(random):
    start = 2_450_000 + random.integers(0, 40_000, 500) / 4
    X, y = np.column_stack([start, start + random.integers(0, 3, 500) / 4]), random.normal(size=500)
    assert digits(column(fitline.fit(X.astype(np.float32), y, checks=False)), exact_fit(X, y).coefficients) >= 11


@pytest.mark.parametrize(
    ("low", "high", "kind"),
    [
        *((low, high, kind) for low, high in [(-1, 1), (70, 120), (5e4, 9e5), (1e-9, 1e-8)] for kind in ("f4", "f8")),
        (7e4, 1.1e5, "f4"),
        (1.1e6, 1.6e6, "f4"),
    ],
)
def test_columns_that_were_rounded_to_float32_are_still_found_dependent(random, low, high, kind):
    a = random.uniform(low, high, 300)
    X, y = np.column_stack([a, 1.1 * a, random.normal(size=300)]).astype("f4").astype(kind), random.normal(size=300)
    assert list(left_out(fitline.fit(X, y, checks=False))) == ["x2"]
    assert fitline.LinearRegression().fit(sparse.csr_array(X), y).rank_ == 2


def test_a_dependency_within_a_rare_level_is_found(random):
    a, b = random.normal(50, 3, (2, 5000)).astype(np.float32)
    rare = np.isin(np.arange(5000), 1001 + 2 * np.arange(12))
    table = {
        "a": a,
        "b": np.where(rare, a * np.float32(0.3), b),
        "g": np.where(rare, "z", "c"),
        "y": random.random(5000),
    }
    assert list(left_out(fitline.fit(table, add=["a*g", "b*g"], checks=False))) == ["b*g=z"]


def test_batches_of_one_row_find_a_float32_dependency(random):
    a = random.normal(30, 4, 40).astype(np.float32)
    X, y, estimator = np.column_stack([a, a * np.float32(1.8)]), random.normal(size=40), fitline.LinearRegression()
    for row in range(40):
        assert estimator.partial_fit(X[row : row + 1], y[row : row + 1]).rank_ == 1 or row < 4
    assert_allclose(estimator.coef_, fitline.LinearRegression().fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("shape", [(20, 21), (60, 90), (40, 300)])
@pytest.mark.parametrize("intercept", [False, True])
def test_wide_float32_gives_the_minimum_norm_of_its_very_values(random, shape, intercept):
    for _ in range(15):
        X = (random.normal(size=shape) * 10.0 ** random.integers(-1, 2, shape[1]) + 20).astype(np.float32)
        y = random.normal(size=shape[0]).astype(np.float32)
        same = X - X.mean(axis=0, dtype=float) if intercept else X.astype(float)
        right = np.linalg.pinv(same, 1e-11) @ y
        found = fitline.LinearRegression(fit_intercept=intercept).fit(X, y).coef_
        assert_allclose(found, right, atol=1e-9 * abs(right).max())


def test_torch_judges_rank_as_numpy_does(random):
    torch = pytest.importorskip("torch")
    a, count = random.normal(30, 4, 5000).astype(np.float32), random.integers(0, 9, 5000).astype(np.float32)
    X, y = np.column_stack([a, a * np.float32(1.8), count]), random.normal(size=5000)
    for kind in (np.float32, np.float64):
        assert fitline.LinearRegression().fit(torch.from_numpy(X.astype(kind)), torch.from_numpy(y)).rank_ == 2
