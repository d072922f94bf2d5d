"""The rows behind a plot: which are drawn, which are marked, and what each stands for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.inference.scored import Scored
from fitline.model.result import Fitted
from fitline.render.charts.chart import Layer
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted
from fitline.terms.rows import Rows, columns_of

_MOST_TAGGED = 6
_POINTS_FOR_ONE_OF_THE_WORST = 200  # so that those drawn beyond their share are at most 0.5% of the points
_FEWEST_FOR_TREND = 25


def sample_of(fitted: Fitted) -> Scored:
    if fitted.sample is None:
        raise FitlineError(
            "This plot needs rows, and a model from a file, an estimator or a cluster holds none. "
            'Pass them with rows=, as in model.plot("residuals", rows="data.csv").'
        )
    if not len(fitted.sample.value):
        raise FitlineError("No row has a value in every column that the model uses. Pass others with rows=.")
    return fitted.sample.value.on_host()


def _evenly(places: Array, count: int) -> Array:
    """The middle one of each of `count` equal runs."""
    return np.asarray(places[((np.arange(count) + 0.5) * len(places) / max(count, 1)).astype(np.int64)])


@dataclass(frozen=True)
class Cloud:
    rows: Rows
    total: int  # the rows that these were drawn from
    most: int  # the rows to draw
    outliers: tuple[int, ...] = ()  # row numbers, worst first

    @staticmethod
    def of(fitted: Fitted, most: int) -> "Cloud":
        return Cloud(sample_of(fitted).rows, fitted.sampled_from, most, fitted.marked)

    @cached_property
    def named(self) -> Array:
        """The places of the outliers, worst first."""
        places = {number: place for place, number in enumerate(self.rows.numbers.tolist())}
        return np.array([places[number] for number in self.outliers if number in places], dtype=np.int64)

    @cached_property
    def ordinary(self) -> Array:
        return np.setdiff1d(np.arange(len(self.rows)), self.named)

    @cached_property
    def stands_for(self) -> Array:
        """A sample holds every outlier, so an outlier stands for itself and any other row for many."""
        counts = np.ones(len(self.rows))
        counts[self.ordinary] = max((self.total - len(self.named)) / max(len(self.ordinary), 1), 1.0)
        return counts

    @property
    def _population(self) -> int:
        return max(self.total, len(self.rows))

    @cached_property
    def _fair_count(self) -> int:
        """How many outliers a sample of the rows that are drawn would hold."""
        others = self._population - len(self.named)
        share = min(self.most / self._population, len(self.ordinary) / others if others else 1.0)
        return round(len(self.named) * share)

    @cached_property
    def _marked(self) -> Array:
        """The worst few, then as many others as make up the outliers' share, from the whole range of severity."""
        worst = min(_MOST_TAGGED, self.most // _POINTS_FOR_ONE_OF_THE_WORST)
        return np.append(self.named[:worst], _evenly(self.named[worst:], max(self._fair_count - worst, 0)))

    @cached_property
    def _drawn(self) -> Array:
        """A random choice, since evenly spaced rows could fall in step with a season."""
        room = self.most - len(self._marked)
        return np.sort(np.random.default_rng(0).permutation(self.ordinary)[:room])

    @property
    def shown(self) -> Array:
        """The places of all the rows that are drawn."""
        return np.append(self._drawn, self._marked)

    @property
    def is_shown(self) -> Array:
        return np.isin(np.arange(len(self.rows)), self.shown)

    @property
    def fair(self) -> Array:
        """The places of rows that stand for all: the ordinary ones, and no more outliers than their share."""
        return np.union1d(self.ordinary, _evenly(self.named, self._fair_count))

    @property
    def notes(self) -> tuple[str, ...]:
        if len(self.shown) == self._population:
            return ()
        sample = f"Shows a sample: {len(self.shown):,} of {self._population:,} rows"
        if not len(self.named):
            return (f"{sample}.",)
        share = "more than their share, to show the worst" if len(self._marked) > self._fair_count else "their share"
        return (f"{sample}, with {len(self._marked):,} of {counted(len(self.named), 'outlier')}: {share}.",)

    def column(self, place: int) -> Array:
        return np.asarray(columns_of(self.rows.values)[:, place], dtype=np.float64)

    def target(self, log_target: bool) -> Array:
        """In its own units."""
        values = np.asarray(self.rows.target[:, 0], dtype=np.float64)
        return np.exp(values) if log_target else values

    def dots(self, x: Array, y: Array, label: str = "") -> tuple[Layer, Layer]:
        """The ordinary rows, then the outliers. Rows with no place on the axes are left out."""
        placed = np.isfinite(x) & np.isfinite(y)
        drawn, marked = (places[placed[places]] for places in (self._drawn, self._marked))
        tags = tuple(map(str, self.rows.numbers[marked[:_MOST_TAGGED]]))
        return (
            Layer("dots", x[drawn], y[drawn], label),
            Layer("marked", x[marked], y[marked], "outlier, by row", tags=tags),
        )

    def trend(self, x: Array, y: Array) -> Layer:
        """Local straight lines through the nearest half of the ordinary rows (Cleveland, 1979)."""
        usable = self.ordinary[np.isfinite(x + y)[self.ordinary]]
        x, y = x[usable], y[usable]
        if len(x) < _FEWEST_FOR_TREND or len(np.unique(x)) < 8:
            return Layer("trend", x[:0], y[:0])
        grid = np.linspace(np.quantile(x, 0.01), np.quantile(x, 0.99), 30)
        offsets = (x - grid[:, None]) / np.ptp(x)
        distances = np.abs(offsets)
        reach = np.maximum(np.median(distances, axis=1, keepdims=True) * 1.001, 0.05)
        near = np.minimum(distances / reach, 1.0)
        weights = 1 - near * near * near
        weights *= weights * weights
        weights /= weights.sum(axis=1, keepdims=True)
        centres = (weights * offsets).sum(axis=1)
        offsets -= centres[:, None]
        slopes = (weights * offsets) @ y / ((weights * offsets**2).sum(axis=1) + 1e-3 * reach[:, 0] ** 2)
        return Layer("trend", grid, weights @ y - slopes * centres, "trend")
