"""The plots that explain a model: columns that interact, the errors by alpha and by rows, and outliers' share."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose
from plotted import drawn, every, panel_of, words
from sklearn.linear_model import Ridge
from statsmodels.regression.linear_model import OLS

import fitline
from fitline.render.charts.chart import Detail
from fitline.render.charts.kinds import chart

_RANDOM = np.random.default_rng(0)
A, B, C = _RANDOM.uniform(1, 9, (3, 300))
NOISE = _RANDOM.normal(size=300)
GROUP = np.array(["no", "no", "yes"] * 100)


def coefficients(y: Any, *terms: Any) -> Any:
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *terms]), y)[0]


def test_a_number_is_drawn_by_the_levels_of_its_partner_as_far_as_each_has_rows() -> None:
    x = np.where(GROUP == "yes", A + 4, A)
    y = np.where(GROUP == "yes", 5 * x - 20, 0.1 * x) + NOISE
    figure = fitline.fit({"x": x, "g": GROUP, "y": y}, add=["x*g"], checks=False).plot("fit")
    panel = panel_of(figure, "x")
    for level, line, dots in zip(
        ("no", "yes"), every(figure, "line", panel), every(figure, "dots", panel), strict=True
    ):
        own = level == GROUP
        assert_allclose(line[1], np.polyval(np.polyfit(x[own], y[own], 1), line[0]))
        assert_allclose(line[0][[0, -1]], [x[own].min(), x[own].max()])
        assert_allclose(dots, [x[own], y[own]])
    assert "g: ● no ● yes" in words(figure)


def test_a_number_is_drawn_at_three_values_of_its_strongest_partner_and_the_pair_is_mapped() -> None:
    y = A * B + 0.05 * A * C + NOISE
    model = fitline.fit({"a": A, "c": C, "b": B, "y": y}, add=["a*c", "a*b"], checks=False)
    found = coefficients(y, A, B, C, A * B, A * C)

    def predicted(a: Any, b: Any) -> Any:
        return found @ np.broadcast_arrays(1, a, b, np.median(C), a * b, a * np.median(C))

    figure = model.plot("fit")
    values = np.quantile(B, [0.1, 0.5, 0.9], method="nearest")
    for value, (x, line) in zip(values, every(figure, "line", panel_of(figure, "a")), strict=True):
        assert_allclose(line, predicted(x, value))

    maps = model.plot("contours").axes
    assert [{each.get_xlabel(), each.get_ylabel()} for each in maps] == [{"a", "b"}, {"a", "c"}]
    contours = next(each for each in maps[0].collections if each.get_gid() == "contours")
    assert len(contours.levels) > 3
    for height, path in zip(contours.levels, contours.get_paths(), strict=True):
        points = dict(zip((maps[0].get_xlabel(), maps[0].get_ylabel()), path.vertices.T, strict=True))
        assert_allclose(predicted(**points), height, atol=0.05)


def test_a_ratio_is_mapped_only_where_there_are_rows_and_a_sum_has_no_map() -> None:
    data = {"a": A, "b": A + 0.2 * B, "y": A / (A + 0.2 * B) + 0.01 * NOISE}
    surface = (
        chart(fitline.fit(data, add=["a/b"], checks=False)._fitted, "contours", Detail(6, 600, 600)).panels[0].surface
    )
    assert np.isfinite(surface.heights.diagonal()).all()
    assert np.isnan(surface.heights[[0, -1], [-1, 0]]).all()
    with pytest.raises(fitline.FitlineError, match="No two numbers interact"):
        fitline.fit(data, add=["a^2"], checks=False).plot("contours")


def test_a_mix_of_values_for_which_a_term_is_undefined_is_a_gap() -> None:
    fitted = fitline.fit({"a": A + B, "b": B, "y": np.log(A) + 0.1 * NOISE}, add=["log(a-b)"], checks=False)._fitted
    assert len(chart(fitted, "fit", Detail(6, 600, 600)).panels) == 2
    (panel,) = chart(fitted, "contours", Detail(6, 600, 600)).panels
    grid = dict(zip((panel.x.label, panel.y.label), np.meshgrid(panel.surface.x, panel.surface.y), strict=True))
    assert np.isnan(panel.surface.heights[grid["a"] <= grid["b"]]).all()
    assert np.isfinite(panel.surface.heights).mean() > 0.3


def test_an_absorbed_category_and_every_hour_of_the_day_are_drawn() -> None:
    hours = np.arange(300) % 24
    y = np.sin(hours / 4) + 3 * (GROUP == "yes") + NOISE
    figure = fitline.fit({"a": A, "g": GROUP, "y": y}, absorb=["g"], checks=False).plot("fit")
    intercept, slope, step = coefficients(y, A, GROUP == "yes")
    assert_allclose(drawn(figure, "line", panel_of(figure, "g"))[1][::3], intercept + slope * np.median(A) + [0, step])
    times = np.datetime64("2024-01-01T00", "s") + np.arange(300).astype("timedelta64[h]")
    figure = fitline.fit({"t": times, "y": y}, "y ~ hour(t)", checks=False).plot("fit")
    assert_allclose(drawn(figure, "line")[1][::3], [y[hours == hour].mean() for hour in range(24)])


def test_a_point_beside_a_step_is_on_its_own_side() -> None:
    y = 10 * (A > 5) + B + NOISE
    figure = fitline.fit({"a": A, "b": B, "y": y}, add=["a>5"], checks=False).plot("fit")
    slope = coefficients(y, B, A, A > 5)[1]
    assert_allclose(drawn(figure, "dots", panel_of(figure, "a")), [A, y - slope * (B - np.median(B))])


def test_effects_are_drawn_in_their_steps_with_intervals_and_a_large_category_as_a_span() -> None:
    area, town = 100 * A, np.arange(300) % 10
    y = 0.05 * area + 0.1 * town + NOISE
    data = {"area": area, "town": [f"t{each}" for each in town], "y": y}
    figure = fitline.fit(data, checks=False).plot("effects")
    peer = OLS(y, np.column_stack([area, np.ones(300), np.eye(10)[town, 1:]])).fit()
    assert [each.get_text() for each in figure.axes[0].get_yticklabels()] == ["each 100 more area", "town (10 levels)"]
    assert_allclose(drawn(figure, "estimate").ravel(), [100 * peer.params[0], 0])
    assert_allclose(drawn(figure, "range")[0][:2], 100 * peer.conf_int()[0])
    levels = np.append(peer.params[2:], 0.0)
    assert_allclose(drawn(figure, "span")[:, :2], [[levels.min(), levels.max()], [1, 1]])
    shrunk = fitline.fit(data, penalty="ridge", alpha=1.0, checks=False).plot("effects")
    assert not every(shrunk, "range")
    assert "estimates alone" in words(shrunk)


def test_outliers_keep_their_share_of_a_sampled_panel() -> None:
    random = np.random.default_rng(1)
    x, y = random.normal(size=(2, 30_000))
    y[::100] += random.uniform(15, 30, 300)
    fitted = fitline.fit({"x": x, "y": x + y})._fitted
    assert len(fitted.marked) == 300
    for points in (600, 1200):
        found = chart(fitted, "residuals", Detail(6, points, points))
        dots, marked = found.panels[0].layers[:2]
        assert (len(dots.x), len(marked.x)) == (0.99 * points, 0.01 * points)
        assert marked.tags[0] == str(y.argmax() + 1)
        assert marked.y.min() < 20
        assert f"with {len(marked.x)} of 300 outliers: their share" in found.notes[0]
    # Were all 300 in its sample of 5,000, the error would be twice as large.
    learning = chart(fitted, "learning", Detail(6, 600, 600))
    assert learning.panels[0].layers[1].y[-1] == pytest.approx(y.std(), rel=0.05)
    assert "of the 30,000 rows" in learning.notes[0]


def test_the_errors_by_alpha_are_those_of_the_search_and_are_saved(tmp_path: Path) -> None:
    data = {"a": A[:40], "b": B[:40], "c": C[:40], "y": 0.2 * A[:40] + NOISE[:40]}
    fitline.fit(data, penalty="ridge").save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    figure = model.plot("alphas")
    alphas, errors = drawn(figure, "trend")
    assert_allclose(drawn(figure, "marked").ravel(), [model.result.alpha, errors.min()])
    given = fitline.fit(data, penalty="ridge", alpha=alphas[5])
    assert errors[5] == pytest.approx(given.result.metrics["cross_validated"].rmse)
    with pytest.raises(fitline.FitlineError, match="leave alpha to be chosen"):
        given.plot("alphas")


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge", "alpha": 30.0}, {"log_target": True}, {"absorb": ["g"]}])
def test_the_learning_curve_is_that_of_real_refits(options: dict[str, Any], tmp_path: Path) -> None:
    y = 30 + A + 2 * (GROUP == "yes") + NOISE
    data, X = {"a": A, "g": GROUP, "y": y}, np.column_stack([A, GROUP == "yes"])
    fitline.fit(data, checks=False, **options).save(tmp_path / "model.json")
    figure = fitline.load(tmp_path / "model.json").plot("learning", rows=data)
    (sizes, train), (_, held_out) = drawn(figure, "line"), drawn(figure, "trend")
    assert "all 300 rows" in words(figure)
    assert sizes[-1] == 240

    random, size, errors = np.random.default_rng(0), int(sizes[2]), []
    folds, target = random.permutation(300) % 5, np.log(y) if "log_target" in options else y
    for fold in range(5):
        own = random.permutation(np.flatnonzero(folds != fold))[:size]
        scaled = X / X[own].std(axis=0)
        predicted = Ridge(options.get("alpha", 0.0)).fit(scaled[own], target[own]).predict(scaled)
        if "log_target" in options:
            predicted = np.exp(predicted) * np.exp(target - predicted)[own].mean()
        errors.append([np.mean((y - predicted)[rows] ** 2) for rows in (own, folds == fold)])
    assert_allclose([train[2], held_out[2]], np.mean(errors, axis=0) ** 0.5)


def test_a_learning_curve_says_what_it_lacks() -> None:
    with pytest.raises(fitline.FitlineError, match="it has 10 rows"):
        fitline.fit({"a": A[:10], "y": B[:10]}, checks=False).plot("learning")
    old = fitline.load(Path(__file__).parent / "fixtures" / "format-1-houses.json")
    with pytest.raises(fitline.FitlineError, match="rows="):
        old.plot("learning")


@pytest.mark.parametrize("kind", ["contours", "fit"])
@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0.0), (1e-7, 0.0), (10.0, 1.7e9)])
def test_what_ticks_have_in_common_covers_no_key_or_label(kind: str, scale: float, shift: float) -> None:
    columns = {"a" * 90: A, "b" * 90: B, "y": A * B + NOISE}
    model = fitline.fit({name: shift + scale * each for name, each in columns.items()}, "y", degree=2, checks=False)
    figure = model.plot(kind)
    FigureCanvasAgg(figure).draw()
    for axes in figure.axes:
        for offset in (axes.xaxis.offsetText, axes.yaxis.offsetText):
            assert offset.get_text()
            others = (*figure.texts, axes.xaxis.label, axes.yaxis.label)
            assert not any(offset.get_window_extent().overlaps(each.get_window_extent()) for each in others)


@pytest.mark.parametrize("formula", ["y ~ a + g", "y ~ a | g"])
def test_the_line_of_cooks_distance_counts_absorbed_levels(formula: str) -> None:
    a, y = A.copy(), A + NOISE
    a[0], y[0] = 60.0, 0.0
    figure = fitline.fit({"a": a, "g": [f"g{row % 5}" for row in range(300)], "y": y}, formula).plot("influence")
    leverage, residual = drawn(figure, "guide")
    assert_allclose(residual**2 * leverage / (1 - leverage) / 6, 1.0)
