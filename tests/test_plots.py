"""Plots show the right values, for every kind of model, and leave matplotlib as they found it."""

import io
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import NormalDist
from typing import Any
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.font_manager import findfont, fontManager, get_font
from numpy.testing import assert_allclose
from plotted import drawn, words

import fitline
from fitline.render import plots

ROW_KINDS = ("features", "fit", "predicted", "residuals", "order", "spread", "quantiles", "influence")


def line(rows: int = 60, seed: int = 0) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    x = random.uniform(1, 10, rows)
    return {"x": x, "y": 20 + 2 * x + random.normal(size=rows)}


def least_squares(x: Any, y: Any) -> tuple[Any, Any, Any, float]:
    """Coefficients, residuals, leverage and the residual SD."""
    design = np.column_stack([np.ones(len(y)), x])
    coefficients = np.linalg.lstsq(design, y)[0]
    residuals = y - design @ coefficients
    leverage = (np.linalg.qr(design)[0] ** 2).sum(axis=1)
    return coefficients, residuals, leverage, float(np.sqrt(residuals @ residuals / (len(y) - design.shape[1])))


def test_residual_plots_hold_the_textbook_values() -> None:
    data = line()
    x, y, model = data["x"], data["y"], fitline.fit(data)
    _, residuals, leverage, sd = least_squares(x, y)
    standardised = residuals / sd / np.sqrt(1 - leverage)
    normal = [NormalDist().inv_cdf((rank + 0.5) / len(y)) for rank in standardised.argsort().argsort()]
    expected = {
        "features": (x, y),
        "fit": (x, y),
        "predicted": (y - residuals, y),
        "residuals": (y - residuals, residuals),
        "order": (np.arange(1, len(y) + 1), residuals),
        "spread": (y - residuals, np.abs(standardised) ** 0.5),
        "quantiles": (normal, standardised),
        "influence": (leverage, standardised),
    }
    for kind, points in expected.items():
        figure = model.plot(kind)
        assert_allclose(drawn(figure, "dots"), points, atol=1e-9, err_msg=kind)
        assert "When healthy:" in words(figure)
        assert "sample" not in words(figure)


def test_the_fit_has_the_textbook_line_and_bands() -> None:
    data = line(22)
    (intercept, slope), _, _, sd = least_squares(data["x"], data["y"])
    figure, centred = fitline.fit(data).plot("fit"), data["x"] - data["x"].mean()
    x, y = drawn(figure, "line")
    assert_allclose(y, intercept + slope * x)
    for style, own_error in (("inner", 0), ("outer", 1)):
        x, y = next(each for each in figure.axes[0].collections if each.get_gid() == style).get_paths()[0].vertices.T
        variance = own_error + 1 / 22 + (x - data["x"].mean()) ** 2 / (centred @ centred)
        assert_allclose(np.abs(y - intercept - slope * x), 2.0859634473 * sd * np.sqrt(variance))  # t on 20 df


def test_several_features_show_partial_residuals_with_the_most_important_first() -> None:
    weak, strong, noise = np.random.default_rng(1).normal(size=(3, 80))
    y = weak + 5 * strong + noise
    (intercept, a, b), residuals, _, _ = least_squares(np.column_stack([weak, strong]), y)
    figure = fitline.fit({"weak": weak, "strong": strong, "y": y}, checks=False).plot("fit")
    assert [axes.get_xlabel() for axes in figure.axes] == ["strong", "weak"]
    assert_allclose(drawn(figure, "dots"), [strong, intercept + a * np.median(weak) + b * strong + residuals])


def test_a_log_target_is_drawn_in_its_own_units_and_weights_scale_the_residuals() -> None:
    data = line()
    assert_allclose(drawn(fitline.fit(data, log_target=True).plot("predicted"), "dots")[1], data["y"])
    weights = np.linspace(1, 2, 60)
    residuals = data["y"] - np.polyval(np.polyfit(data["x"], data["y"], 1, w=weights**0.5), data["x"])
    figure = fitline.fit(data | {"w": weights}, "y", weights="w").plot("residuals")
    assert_allclose(drawn(figure, "dots")[1], residuals * weights**0.5)


def test_categories_show_their_medians_and_dates_their_years() -> None:
    y, group = line()["y"], np.array(["b", "a", "c"] * 20)
    figure = fitline.fit({"group": group, "y": y}).plot("features")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["a", "b", "c"]
    assert_allclose(drawn(figure, "line")[1][::3], [np.median(y[group == level]) for level in "abc"])
    figure = fitline.fit({"day": np.datetime64("2019-06-01") + 20 * np.arange(60), "y": y}).plot("fit")
    assert "2021" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


def test_a_sample_is_declared_and_holds_the_outlier_at_its_true_quantile() -> None:
    data = line(50_000)
    data["y"][31_415] += 30
    model = fitline.fit(data)
    figure = model.plot("fit")
    assert_allclose(drawn(figure, "marked").ravel(), [data["x"][31_415], data["y"][31_415]])
    assert [tag.get_text() for tag in figure.axes[0].texts] == ["31416"]
    assert f"{len(drawn(figure, 'dots')[0]) + 1:,} of 50,000 rows" in words(figure)
    assert_allclose(drawn(model.plot("qq"), "marked")[0], NormalDist().inv_cdf(1 - 0.5 / 50_000))


def test_plots_of_the_result_need_no_rows() -> None:
    data = line()
    data["y"] += data["x"] ** 2
    fitted = replace(fitline.fit(data, degree="auto", solver="gd")._fitted, sample=None)
    result = fitted.result
    assert_allclose(drawn(plots.figure(fitted, "history"), "line")[1], result.history)
    figure = plots.figure(fitted, "degrees")
    assert_allclose(drawn(figure, "trend")[1], [each.held_out_rmse for each in result.degrees])
    assert drawn(figure, "marked")[0] == [result.degree]
    bars = plots.figure(fitted, "importance").axes[0].patches
    assert_allclose([bar.get_width() for bar in bars], [each.r2_loss for each in result.importance])

    long = replace(fitted, result=replace(result, history=tuple((1 / np.arange(1, 1_000_001)).tolist())))
    epochs, costs = drawn(plots.figure(long, "cost"), "line")
    assert len(epochs) < 1000
    assert (epochs[0], epochs[-1]) == (1, 1_000_000)
    assert_allclose(costs, 1 / epochs)


def test_before_a_fit_the_closest_features_come_first_and_panels_are_bounded() -> None:
    X = np.random.default_rng(0).normal(size=(100, 30))
    fitted = fitline.fit(X, X[:, 17] + 0.1 * X[:, 0] ** 2, checks=False)._fitted
    figure = plots.scatter_figure(fitted.predictor.encoding, fitted.sample.value.rows, 5000)
    assert figure.axes[0].get_xlabel() == "x18"
    assert len(figure.axes) == 12
    assert "of 30 columns" in words(figure)
    assert "100 of 5,000 rows" in words(figure)


def test_errors_name_the_cause_and_the_fix(tmp_path: Any) -> None:
    model = fitline.fit(line())
    for kind, fix in (("pie", "residuals"), ("cost", 'solver="gd"'), ("degrees", 'degree="auto"')):
        with pytest.raises(fitline.FitlineError, match=fix):
            model.plot(kind)
    with pytest.raises(fitline.FitlineError, match=r"\.gif.*\.png"):
        plots.image(model.plot(), ".gif")
    model.save(tmp_path / "model.json")
    loaded = fitline.load(tmp_path / "model.json")
    with pytest.raises(fitline.FitlineError, match="rows="):
        loaded.plot("residuals")
    assert_allclose(drawn(loaded.plot("residuals", rows=line()), "dots"), drawn(model.plot("residuals"), "dots"))


_X, _Y = line().values()
AWKWARD: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "exact": ({"x": _X, "y": 3 * _X + 0.1}, {}),
    "constant target": ({"x": _X, "y": np.full(60, 7.0)}, {}),
    "two rows": ({"x": [1.0, 2.0], "y": [3.0, 5.5]}, {}),
    "leverage 1": ({"x": _X, "g": ["rare"] + ["a"] * 59, "y": _Y}, {}),
    "no terms": ({"x": line(seed=5)["x"], "y": _Y}, {"select": True}),
    "all zero": ({"x": _X, "y": _Y}, {"penalty": "lasso", "alpha": 1000.0}),
    "no intercept": ({"x": _X, "y": _Y}, {"intercept": False, "checks": False}),
    "logs": ({"x": _X, "g": ["a", "b"] * 30, "y": _Y}, {"log_target": True, "add": ["log(x)", "x*g"]}),
    "extreme units": ({"x": 1e15 + 8 * _X, "y": _Y * 1e-100}, {"loss": "huber"}),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_models_are_drawn_without_a_warning_or_a_lost_row(name: str) -> None:
    data, options = AWKWARD[name]
    model = fitline.fit(data, **options)
    for kind in ROW_KINDS:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            figure = model.plot(kind) if (name, kind) != ("no terms", "features") else model.plot()
        axes = figure.axes[0]
        points = [point for each in axes.lines if each.get_gid() in ("dots", "marked") for point in each.get_xydata()]
        assert all(axes.viewLim.contains(*point) for point in points), kind
        assert len(points) == len(data["y"]) or "of leverage 1" in words(figure), kind


def test_rounding_errors_are_not_shown_as_a_pattern() -> None:
    figure = fitline.fit(AWKWARD["exact"][0]).plot("residuals")
    assert not drawn(figure, "dots")[1].any()
    assert "exact" in words(figure)


@pytest.mark.parametrize("name", ["<b>a</b> & $x$", r"_$\frac{$", "ราคา 가격", "bell\a"])
def test_names_appear_as_typed(name: str, caplog: pytest.LogCaptureFixture) -> None:
    figure = fitline.fit({name: [name, "other"] * 30, "y": _Y}, checks=False).plot("fit")
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure.savefig(stream, format="svg")
        plots.image(figure, ".png")
    texts = [each.text for each in ElementTree.fromstring(stream.getvalue()).findall(".//{*}text")]
    assert texts.count(name.replace("\a", r"\x07")) == 2
    assert not caplog.records


@pytest.mark.parametrize("letter", ["ก", "가"])
def test_a_font_with_the_letters_is_used_where_one_is_installed(letter: str) -> None:
    def has_letter(path: str) -> bool:
        return "LastResort" not in path and bool(get_font(path).get_char_index(ord(letter)))

    if not any(has_letter(font.fname) for font in fontManager.ttflist if "Emoji" not in font.name):
        pytest.skip(f"No installed font has {letter}.")
    label = fitline.fit({letter: _X, "y": _Y}, checks=False).plot().axes[0].xaxis.label
    assert any(has_letter(findfont(family)) for family in label.get_fontfamily())


def test_long_names_and_many_levels_stay_inside_the_figure() -> None:
    levels = [f"{'W' * 90} {level}" for level in range(30)] * 2
    model = fitline.fit({"G" * 300: levels, "x" * 300: _X, "Y" * 300: _Y * 1e6}, checks=False)
    for kind in ("fit", "importance"):
        figure = model.plot(kind)
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert (box.min >= 0).all()
        assert (box.max <= figure.get_size_inches()).all()


def test_images_are_the_same_from_threads_and_under_any_settings() -> None:
    model = fitline.fit(line())
    expected = {suffix: plots.image(model.plot(), suffix) for suffix in (".png", ".svg", ".pdf", ".jpg")}
    assert [each[:4] for each in expected.values()] == [b"\x89PNG", b"<?xm", b"%PDF", b"\xff\xd8\xff\xe0"]
    assert model.plot()._repr_png_().startswith(b"\x89PNG")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(4) as pool:
            images = list(pool.map(lambda suffix: plots.image(model.plot(), suffix), expected))
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert images == list(expected.values())


def test_pyplot_is_never_imported() -> None:
    script = (
        "import sys, fitline; model = fitline.fit({'x': [1, 2, 3, 5], 'y': [1, 3, 2, 6]}, checks=False);"
        "model._repr_html_(); assert 'matplotlib' not in sys.modules;"
        "model.plot()._repr_png_(); assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_estimators_model_draws_the_rows_it_is_given() -> None:
    X, y = _X[:, None].astype(np.float32), _Y.astype(np.float32)
    model = fitline.LinearRegression().fit(X, y).model_
    assert_allclose(drawn(model.plot("fit", X, y), "dots"), [X[:, 0], y])
