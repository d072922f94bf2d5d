"""A panel for each feature, with the data as it is."""

from collections.abc import Iterator

import numpy as np

from fitline.model.result import Fitted
from fitline.render.charts.chart import Axis, Chart, Detail, Layer, Panel, first_of
from fitline.render.charts.cloud import Cloud
from fitline.render.charts.feature import Feature
from fitline.render.charts.held import by_importance
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.terms.encoding import Column, Encoding
from fitline.terms.rows import Rows


def features(fitted: Fitted, detail: Detail) -> Chart:
    encoding, cloud = fitted.predictor.encoding, Cloud.of(fitted, detail.points)
    # A column that selection dropped may not have been read.
    places = [
        place
        for place in by_importance(fitted)
        if encoding.names[place] not in encoding.idle or np.ptp(cloud.column(place))
    ]
    return _scatter(encoding, Cloud.of(fitted, detail.points_each(len(places))), places, detail, "most important")


def before_fit(encoding: Encoding, rows: Rows, total: int, detail: Detail) -> Chart:
    if not len(rows):
        raise FitlineError("No row has a value in every column. Leave out the emptiest columns with --exclude.")
    cloud = Cloud(rows.on_host(), total, detail.points_each(len(encoding.columns)))
    target = cloud.target(log_target=False)
    shares = [_explained(column, cloud.column(place), target) for place, column in enumerate(encoding.columns)]
    places = np.argsort(-np.nan_to_num(shares), kind="stable").tolist()
    return _scatter(encoding, cloud, places, detail, "most closely related")


def _scatter(encoding: Encoding, cloud: Cloud, places: list[int], detail: Detail, ranking: str) -> Chart:
    if not places:
        raise FitlineError('The model uses no column, so there is no feature to plot. Plot "fit" or "residuals".')
    target, panels = cloud.target(encoding.log_target), []
    for place in places[: detail.panels]:
        feature = Feature.of(encoding, place, cloud.column(place))
        layers = (*cloud.dots(feature.scattered(), target), *_outline(feature, cloud, target))
        panels.append(Panel(feature.axis, Axis(encoding.target), layers))
    return Chart(
        "Each feature against the target",
        "When healthy: a straight or flat cloud. A bend asks for a curve, and a lone point for a second look.",
        tuple(panels),
        (*first_of(len(panels), len(places), ranking, "columns"), *cloud.notes),
    )


def _outline(feature: Feature, cloud: Cloud, target: Array) -> Iterator[Layer]:
    if feature.codes is None:
        yield cloud.trend(feature.x, target)
        return
    groups = (target[feature.x == place] for place in range(len(feature.codes)))
    low, median, high = np.array([np.quantile(group, [0.25, 0.5, 0.75]) for group in groups]).T
    yield feature.layer("inner", "middle half", feature.codes, low, high)
    yield feature.layer("line", "median", feature.codes, median)


def _explained(column: Column, values: Array, target: Array) -> float:
    """The adjusted R² of the target on this column alone."""
    centred = target - target.mean()
    if column.kind == "text":
        _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
        explained, terms = (np.bincount(groups, centred) ** 2 / counts).sum(), len(counts)
    else:
        values = values - values.mean()
        explained, terms = (values @ centred) ** 2 / (values @ values), 2
    return float(1 - (1 - explained / (centred @ centred)) * (len(target) - 1) / max(len(target) - terms, 1))
