"""A column along an axis: where its rows stand, and the values at which to predict."""

from dataclasses import dataclass

import numpy as np

from fitline.render.charts.chart import Axis, Layer, Style
from fitline.support.devices import Array
from fitline.terms.encoding import Encoding
from fitline.terms.kinds.date_part import DatePart
from fitline.terms.levels import AVERAGE

_MOST_LEVELS = 12
_HALF_BOX = 0.36


@dataclass(frozen=True)
class Feature:
    axis: Axis
    x: Array  # each row's place; NaN for a level that is not shown
    codes: Array | None = None  # of the levels shown

    @staticmethod
    def of(encoding: Encoding, place: int, values: Array, most_levels: int = _MOST_LEVELS) -> "Feature":
        column = encoding.columns[place]
        if column.kind != "text":
            whole = column.kind == "number" and bool((values == values.round()).all())
            return Feature(Axis(column.name, "count" if whole else column.kind), values)
        if isinstance(encoding.derived.get(column.name), DatePart) and most_levels == _MOST_LEVELS:
            most_levels = len(column.levels)  # a day with half its hours would mislead
        counts = level_counts(values, len(column.levels))
        codes = np.sort(np.argsort(-counts, kind="stable")[: min(most_levels, np.count_nonzero(counts))])
        places = np.full(len(counts) + 1, np.nan)  # the last is that of the average level
        places[codes] = np.arange(len(codes))
        cut = f" ({len(codes)} of {len(counts):,} levels)" if len(codes) < len(counts) else ""
        axis = Axis(column.name + cut, levels=tuple(column.levels[code] for code in codes))
        return Feature(axis, places[values.astype(np.int64)], codes)

    def scattered(self, series: Array | int = 0, among: int = 1) -> Array:
        """A level's rows are spread sideways, so that they do not hide each other. Each series has its own strip."""
        if self.codes is None:
            return self.x
        jitter = np.random.default_rng(0).uniform(-0.7, 0.7, len(self.x))
        return np.asarray(self.x + _strip(series, among) + jitter * _HALF_BOX / among)

    def grid(self, rows: Array) -> Array:
        """Values at which to predict, over the range of these rows: evenly spaced, and closer where they crowd."""
        x = self.x[rows]
        if self.codes is not None:
            return np.asarray(self.codes[np.unique(x[np.isfinite(x)]).astype(np.int64)], dtype=np.float64)
        if self.axis.scale == "count" and np.ptp(x) <= 1:
            return np.asarray(np.unique(x))
        even = np.linspace(x.min(), x.max(), 60)
        return np.union1d(even, np.quantile(x, np.linspace(0, 1, 30), method="nearest"))

    def layer(
        self, style: Style, label: str, grid: Array, y: Array, top: Array | None = None, strip: tuple[int, int] = (0, 1)
    ) -> Layer:
        """A line or band with these values on the grid. For a category it is a step in each level's `strip`."""
        if self.codes is None:
            return Layer(style, grid, y, label, top)
        middles, half = np.searchsorted(self.codes, grid) + _strip(*strip), _HALF_BOX / strip[1]
        x = (middles[:, None] + [-half, half, np.nan]).ravel()
        return Layer(style, x, y.repeat(3), label, None if top is None else top.repeat(3))


def level_counts(codes: Array, levels: int) -> Array:
    """A row at the average level counts for none."""
    return np.bincount(codes[codes != AVERAGE].astype(np.int64), minlength=levels)


def _strip(series: Array | int, among: int) -> Array:
    return np.asarray(_HALF_BOX * (2 * series + 1 - among) / among)
