"""A panel for each feature: the data as it is, and the fit over it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.model.result import Fitted
from fitline.render.charts.chart import Axis, Chart, Detail, Layer, Panel, Style
from fitline.render.charts.cloud import Cloud, sample_of
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.terms.encoding import Column, Encoding
from fitline.terms.rows import Rows, columns_of

_MOST_LEVELS, _MOST_FIT_PANELS = 12, 6
_HALF_BOX = 0.36


@dataclass(frozen=True)
class _Feature:
    """A column along a horizontal axis."""

    axis: Axis
    x: Array  # each row's place; NaN for a level that is not shown
    codes: Array | None = None  # of the levels shown

    @staticmethod
    def of(column: Column, values: Array) -> "_Feature":
        if column.kind != "text":
            whole = column.kind == "number" and bool((values == values.round()).all())
            return _Feature(Axis(column.name, "count" if whole else column.kind), values)
        counts = np.bincount(values.astype(np.int64), minlength=len(column.levels))
        codes = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(counts))])
        places = np.full(len(counts), np.nan)
        places[codes] = np.arange(len(codes))
        cut = f" ({len(codes)} of {len(counts):,} levels)" if len(codes) < len(counts) else ""
        axis = Axis(column.name + cut, levels=tuple(column.levels[code] for code in codes))
        return _Feature(axis, places[values.astype(np.int64)], codes)

    @property
    def scattered(self) -> Array:
        """A level's rows are spread sideways, so that they do not hide each other."""
        if self.codes is None:
            return self.x
        return self.x + np.random.default_rng(0).uniform(-0.7, 0.7, len(self.x)) * _HALF_BOX

    @property
    def grid(self) -> Array:
        """Values at which to predict: evenly spaced, and closer where the rows crowd."""
        if self.codes is not None:
            return self.codes.astype(np.float64)
        even = np.linspace(self.x.min(), self.x.max(), 60)
        return np.union1d(even, np.quantile(self.x, np.linspace(0, 1, 30), method="nearest"))

    def at_rows(self, curve: Array) -> Array:
        return np.asarray(np.interp(self.x, self.grid if self.codes is None else np.arange(len(curve)), curve))

    def layer(self, style: Style, label: str, y: Array, top: Array | None = None) -> Layer:
        """A line or band with these values on the grid. For a category it is a step at each level."""
        if self.codes is None:
            return Layer(style, self.grid, y, label, top)
        x = (np.arange(len(y))[:, None] + [-_HALF_BOX, _HALF_BOX, np.nan]).ravel()
        return Layer(style, x, y.repeat(3), label, None if top is None else top.repeat(3))


def features(fitted: Fitted, detail: Detail) -> Chart:
    encoding, cloud = fitted.predictor.encoding, Cloud.of(fitted, detail.points)
    # A column that selection dropped may not have been read.
    places = [
        place
        for place in _by_importance(fitted)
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


def fit(fitted: Fitted, detail: Detail) -> Chart:
    predictor, encoding = fitted.predictor, fitted.predictor.encoding
    used = predictor.equation.basis.terms.by_column(encoding.variables)
    dropped = {each.column for each in fitted.result.importance if each.direction == "none"}
    active = used.keys() - encoding.idle - dropped
    places = [place for place in _by_importance(fitted) if encoding.names[place] in active]
    shown = places[: min(detail.panels, _MOST_FIT_PANELS)]
    cloud = Cloud.of(fitted, detail.points_each(max(len(shown), 1)))
    typical, partial = _typical_row(encoding, cloud.rows), len(places) > 1
    varied: list[int | None] = [*shown] or [None]
    panels = tuple(_fit_panel(fitted, cloud, typical, place, partial) for place in varied)

    method = predictor.default_method()
    band = ", 95% inside the pale band" if method else ""
    healthy = f"When healthy: the points scatter evenly around the line{band}."
    notes = [*_cut(len(shown), len(places), "most important"), *cloud.notes]
    if method == "calibrated":
        notes.insert(0, "The prediction band comes from the errors on held-out rows.")
    if not method:
        notes.insert(0, "This fit has no intervals, so there are no bands.")
    elif encoding.weights:
        notes.insert(0, "The prediction band is for a row of weight 1.")
    if partial:
        notes.insert(0, "The other columns are held at typical values; a point is the line plus that row's residual.")
    elif not places:
        notes.insert(0, "The model uses no column, so it predicts the same for every row.")
    return Chart("The fit", healthy, panels, tuple(notes))


def _scatter(encoding: Encoding, cloud: Cloud, places: list[int], detail: Detail, ranking: str) -> Chart:
    if not places:
        raise FitlineError('The model uses no column, so there is no feature to plot. Plot "fit" or "residuals".')
    target, panels = cloud.target(encoding.log_target), []
    for place in places[: detail.panels]:
        feature = _Feature.of(encoding.columns[place], cloud.column(place))
        layers = (*cloud.dots(feature.scattered, target), *_outline(feature, cloud, target))
        panels.append(Panel(feature.axis, Axis(encoding.target), layers))
    return Chart(
        "Each feature against the target",
        "When healthy: a straight or flat cloud. A bend asks for a curve, and a lone point for a second look.",
        tuple(panels),
        (*_cut(len(panels), len(places), ranking), *cloud.notes),
    )


def _outline(feature: _Feature, cloud: Cloud, target: Array) -> Iterator[Layer]:
    if feature.codes is None:
        yield cloud.trend(feature.x, target)
        return
    groups = (target[feature.x == place] for place in range(len(feature.codes)))
    low, median, high = np.array([np.quantile(group, [0.25, 0.5, 0.75]) for group in groups]).T
    yield feature.layer("inner", "middle half", low, high)
    yield feature.layer("line", "median", median)


def _fit_panel(fitted: Fitted, cloud: Cloud, typical: Array, place: int | None, partial: bool) -> Panel:
    """With no column to vary, the rows stand in their order."""
    predictor, encoding = fitted.predictor, fitted.predictor.encoding
    if place is None:
        feature = _Feature(Axis("Row", "count"), cloud.rows.numbers.astype(np.float64))
    else:
        feature = _Feature.of(encoding.columns[place], cloud.column(place))
    matrix = np.tile(typical, (len(feature.grid), 1))
    if place is not None:
        matrix[:, place] = feature.grid
    grid = Rows(matrix, matrix[:, :0], None, range(len(matrix)))
    grid.values = encoding.variables_of(grid)

    if partial:
        points = feature.at_rows(predictor.equation.predict(grid)[:, 0]) + sample_of(fitted).residuals
        points = np.exp(points) if encoding.log_target else points
    else:
        points = cloud.target(encoding.log_target)
    layers = [*cloud.dots(feature.scattered, points), feature.layer("line", "fit", predictor.predict(grid))]
    if predictor.default_method("confidence"):
        layers.append(feature.layer("inner", "95% for the mean", *predictor.interval(grid, "confidence", 0.95)))
    if predictor.default_method("prediction"):
        layers.append(feature.layer("outer", "95% for a new row", *predictor.interval(grid, "prediction", 0.95)))
    return Panel(feature.axis, Axis(encoding.target), tuple(layers))


def _typical_row(encoding: Encoding, rows: Rows) -> Array:
    """Medians, and each category's commonest level."""
    columns = columns_of(rows.values)[:, : len(encoding.columns)]
    step = 1 + columns.size // 2_000_000
    typical = np.asarray(np.median(columns[::step], axis=0), dtype=np.float64)
    for place, column in enumerate(encoding.columns):
        if column.kind == "text":
            typical[place] = np.bincount(columns[:, place].astype(np.int64)).argmax()
    return typical


def _by_importance(fitted: Fitted) -> list[int]:
    names = fitted.predictor.encoding.names
    ranks = {each.column: rank for rank, each in enumerate(fitted.result.importance)}
    return sorted(range(len(names)), key=lambda place: ranks.get(names[place], len(ranks)))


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


def _cut(shown: int, total: int, ranking: str) -> tuple[str, ...]:
    return (f"These are the {shown} {ranking} of {total:,} columns.",) if shown < total else ()
