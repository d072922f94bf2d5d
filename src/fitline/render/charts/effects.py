"""Each column's average effect, with its interval."""

import numpy as np

from fitline.model.result import Fitted, Result
from fitline.render.charts.chart import Axis, Chart, Detail, Layer, Panel, Style, first_of
from fitline.render.effects import ShownEffect, shown_effects, size
from fitline.support.devices import Array
from fitline.support.errors import FitlineError

_MOST_LINES = 30


def effects(fitted: Fitted, _: Detail) -> Chart:
    result = fitted.result
    known = [line for line in shown_effects(result) if line.estimate is not None or line.span]
    if not known:
        raise FitlineError(
            "This model has no effects to plot: it uses no column, or was saved before fitline gave them. Plot "
            '"importance", or fit it again.'
        )
    shown = known[:_MOST_LINES]
    places = np.arange(len(shown), dtype=np.float64)
    estimates = np.array([line.estimate for line in shown], dtype=np.float64)
    intervals = np.array([(line.low, line.high) for line in shown], dtype=np.float64)
    spans = np.array([_span(result, line) for line in shown], dtype=np.float64)
    layers = (
        Layer("estimate", estimates[np.isfinite(estimates)], places[np.isfinite(estimates)], "effect"),
        strokes("range", intervals, "95% interval"),
        strokes("span", spans, "lowest to highest level"),
        Layer("guide", np.zeros(2), np.array([-1.0, len(shown)])),
    )
    x = Axis(f"Change in {result.target}, in %" if result.log_target else f"Change in {result.target}")
    if np.isfinite(intervals).any():
        reading = "Where an interval crosses the dashed line, the rows do not show which way the effect goes."
    else:
        reading = "This fit has no intervals, so these are the estimates alone."
    return Chart(
        "Average effects",
        reading,
        (Panel(x, Axis("", levels=tuple(line.label for line in shown)), layers),),
        first_of(len(shown), len(known), "most important", "effects"),
    )


def _span(result: Result, line: ShownEffect) -> list[float | None]:
    """The reference level is one of the levels, and its effect is 0."""
    if line.span is None:
        return [None, None]
    low, high = (size(result, each) or 0.0 for each in line.span)
    return [min(low, 0.0), max(high, 0.0)]


def strokes(style: Style, ends: Array, label: str) -> Layer:
    """One from end to end, for each line that has both."""
    places = np.flatnonzero(np.isfinite(ends).all(axis=1))
    x = np.column_stack([ends[places], np.full(len(places), np.nan)])
    return Layer(style, x.ravel(), places.repeat(3).astype(np.float64), label)
