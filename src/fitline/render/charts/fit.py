"""The fit along each column. One that interacts has a line for each level, or for three values, of its partner."""

from dataclasses import dataclass

import numpy as np

from fitline.model.result import Fitted
from fitline.render.charts.chart import SERIES, Axis, Chart, Detail, Layer, Legend, Panel, first_of
from fitline.render.charts.cloud import Cloud, sample_of
from fitline.render.charts.feature import Feature
from fitline.render.charts.held import Held
from fitline.render.wording import grouped
from fitline.support.devices import Array

_LOW_MIDDLE_HIGH = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class _Series:
    """The values of a partner at which lines are drawn."""

    place: int
    legend: Legend
    values: Array
    of_rows: Array  # the line that each row goes with; -1 for a level that has none

    @staticmethod
    def of(held: Held, place: int, cloud: Cloud) -> "_Series":
        column = cloud.column(place)
        feature = Feature.of(held.encoding, place, column, most_levels=len(SERIES))
        if feature.codes is not None:
            values, labels, of_rows = feature.codes, feature.axis.levels, np.nan_to_num(feature.x, nan=-1)
        else:
            values = _few_values(column)
            labels = _labels(values, feature.axis)
            of_rows = np.searchsorted((values[1:] + values[:-1]) / 2, column)
        legend = Legend(feature.axis.label, tuple(zip(labels, SERIES, strict=False)))
        return _Series(place, legend, values.astype(np.float64), of_rows.astype(np.int64))


def fit(fitted: Fitted, detail: Detail) -> Chart:
    held, predictor = Held(fitted), fitted.predictor
    places = held.active
    shown = places[: detail.fit_panels]
    cloud = Cloud.of(fitted, detail.points_each(max(len(shown), 1)))
    panels = [_panel(held, cloud, place) for place in shown] or [_alone(held, cloud, None)]

    method, notes = predictor.default_method(), []
    has_band = method is not None and any(panel.legend is None for panel in panels)
    if len(places) > 1:
        notes.append("The other columns are held at typical values; a point is the line plus that row's residual.")
    elif not places:
        notes.append("The model uses no column, so it predicts the same for every row.")
    if any(panel.legend for panel in panels):
        notes.append(
            "Where another column changes the effect, there is a line for each of its levels, or for a low, middle "
            "and high value, as far as it has rows."
        )
    if not method:
        notes.append("This fit has no intervals, so there are no bands.")
    if has_band and predictor.encoding.weights:
        notes.append(f"The prediction band is for a row of weight {predictor.typical_weight or 1:.3g}.")
    if has_band and method == "calibrated":
        notes.append("The prediction band comes from the errors on held-out rows.")
    band = ", 95% inside the pale band" if has_band else ""
    return Chart(
        "The fit",
        f"When healthy: the points scatter evenly around the line{band}.",
        tuple(panels),
        (*notes, *first_of(len(shown), len(places), "most important", "columns"), *cloud.notes),
    )


def _panel(held: Held, cloud: Cloud, place: int) -> Panel:
    strongest = next(iter(held.partners(place)), None)
    if strongest is None:
        return _alone(held, cloud, place)
    return _by_partner(held, cloud, place, _Series.of(held, strongest, cloud))


def _alone(held: Held, cloud: Cloud, place: int | None) -> Panel:
    """With no column to vary, the rows stand in their order."""
    predictor, encoding = held.fitted.predictor, held.encoding
    if place is None:
        feature = Feature(Axis("Row", "count"), cloud.rows.numbers.astype(np.float64))
    else:
        feature = Feature.of(encoding, place, cloud.column(place))
    grid = feature.grid(cloud.is_shown)
    rows = held.at(len(grid), {} if place is None else {place: grid})
    if place is not None and len(held.active) > 1:
        points = _partial_residuals(held, cloud, {place: cloud.column(place)})
    else:
        points = cloud.target(encoding.log_target)
    layers = [*cloud.dots(feature.scattered(), points), feature.layer("line", "fit", grid, rows.predicted())]
    if predictor.default_method("confidence"):
        layers.append(feature.layer("inner", "95% for the mean", grid, *rows.interval("confidence")))
    if predictor.default_method("prediction"):
        layers.append(feature.layer("outer", "95% for a new row", grid, *rows.interval("prediction")))
    return Panel(feature.axis, Axis(encoding.target), tuple(layers))


def _by_partner(held: Held, cloud: Cloud, place: int, series: _Series) -> Panel:
    """Bands for a new row would hide each other, so there are only those for the mean."""
    predictor, among = held.fitted.predictor, len(series.values)
    feature = Feature.of(held.encoding, place, cloud.column(place))
    x = np.where(series.of_rows >= 0, feature.scattered(series.of_rows, among), np.nan)
    y = _partial_residuals(held, cloud, {place: cloud.column(place), series.place: series.values[series.of_rows]})
    layers = [cloud.dots(x, y)[1]]
    for line, value in enumerate(series.values):
        members = (series.of_rows == line) & np.isfinite(x) & cloud.is_shown
        if not members.any():
            continue
        grid = feature.grid(members)
        rows = held.at(len(grid), {place: grid, series.place: value})
        own: list[Layer] = [
            cloud.dots(np.where(members, x, np.nan), y)[0],
            feature.layer("line", "fit", grid, rows.predicted(), strip=(line, among)),
        ]
        if predictor.default_method("confidence"):
            low, high = rows.interval("confidence")
            own.append(feature.layer("inner", "95% for the mean", grid, low, high, strip=(line, among)))
        layers += (each._replace(colour=SERIES[line]) for each in own)
    return Panel(feature.axis, Axis(held.encoding.target), tuple(layers), series.legend)


def _partial_residuals(held: Held, cloud: Cloud, varied: dict[int, Array]) -> Array:
    """In the target's own units, for the rows that are drawn."""
    shown, points = cloud.shown, np.full(len(cloud.rows), np.nan)
    on_line = held.at(len(shown), {place: values[shown] for place, values in varied.items()}).fitted()
    points[shown] = on_line + sample_of(held.fitted).residuals[shown]
    return np.exp(points) if held.encoding.log_target else points


def _few_values(column: Array) -> Array:
    """Low, middle and high. Where most rows share one value, the quantiles are those of the different values."""
    different = np.unique(column)
    if len(different) <= len(_LOW_MIDDLE_HIGH):
        return different
    values = np.unique(np.quantile(column, _LOW_MIDDLE_HIGH, method="nearest"))
    if len(values) == 1:
        return np.union1d(values, np.quantile(different, _LOW_MIDDLE_HIGH[::2], method="nearest"))
    return values


def _labels(values: Array, axis: Axis) -> tuple[str, ...]:
    """With as few digits as tell them apart."""
    if axis.scale == "date":
        moments = (values * 86_400).astype("datetime64[s]")
        return tuple(np.datetime_as_string(moments, unit="D" if np.diff(values).min(initial=1) >= 1 else "s").tolist())
    if axis.scale == "count" and np.abs(values).max() < 10_000:
        return tuple(f"{value:.0f}" for value in values)  # a year has no separator
    written = (tuple(grouped(value, digits) for value in values) for digits in range(3, 18))
    return next(labels for labels in written if len(set(labels)) == len(labels))
