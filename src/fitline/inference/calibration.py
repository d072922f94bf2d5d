"""The distribution of a new row's error given its prediction, learned from held-out residuals.

An error is centre + spread × shape. The centre and the spread are broken lines along the prediction. The shape is a
table of quantiles at a few predictions, since quantiles need more rows than those two do. The spread also falls with a
power of the row's weight.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.inference.held_out import HeldOut, joined_held_out
from fitline.support.devices import Array
from fitline.terms.splits import FOLDS

LEAST_ROWS = 10
# The log-odds of the table's probabilities. Along them an exponential tail is a straight line, which is how it goes on.
LOG_ODDS = np.linspace(-9, 9, 37)
_MOST_KNOTS = 40
_SHAPE_ROWS, _MOST_SHAPES = 400, 16  # 400 rows put 20 beyond each end of a 90% interval
_TAIL_ROWS = 5  # with fewer beyond a quantile, a table follows the tail of all the rows together
# Leaving a row out moves its prediction away from its own value. Knots are this many large such moves apart, so that
# the lines cannot trace that.
_RESOLUTION = 5
_WILD = 10  # times the usual residual: no row counts for more in the centre and the spread
_PRECISE = 0.5  # the power for weights that are precisions; it is 0 for those that say nothing of a row's error
_SURE = 2.0  # standard errors, from which another power is taken


@dataclass(frozen=True, eq=False)
class Calibration:
    knots: Array  # predictions, rising
    centres: Array  # at the knots
    root_spreads: Array  # likewise; roots are averaged, since a few large errors sway them little
    shape_knots: Array
    shapes: Array  # a row for each of those, and a column for each of `LOG_ODDS`
    weight_power: float = _PRECISE

    @staticmethod
    def of(alike: Sequence[HeldOut], strangers: Sequence[HeldOut] = ()) -> "Calibration":
        """Of kinds of rows, with at least `LEAST_ROWS` each: those like the fitted ones, and later ones or new groups.

        A bias among `strangers` is that of a few periods or groups, and will not come again. So with them no centre is
        learned, and an interval is wide enough for each kind.
        """
        kinds = [*alike, *strangers]
        held_out = joined_held_out(kinds)
        predicted, residuals = held_out.predicted, held_out.residuals
        knots = _knots(held_out)
        lines = _BrokenLines(knots, predicted)

        middle = 0.0 if strangers else _quantile(residuals, 0.5)
        distances, root_slack = np.abs(residuals - middle), np.sqrt(1 - held_out.leverage)
        power = _weight_power(distances * root_slack, held_out.weights, lines)
        precision = held_out.weights**power * root_slack
        sizes = distances * precision
        most = _WILD * (_quantile(sizes, 0.8) or sizes.mean())
        if not most:
            return Calibration(knots[:1], np.array([middle]), np.ones(1), knots[:1], np.zeros((1, len(LOG_ODDS))))
        rough = lines.at_rows(lines.positive_fit(np.sqrt(sizes.clip(max=most)))) ** 2 / precision
        tamed = (residuals - middle).clip(-4 * rough, 4 * rough)
        centres = np.zeros(len(knots)) if strangers else middle + lines.fit(tamed, (rough.min() / rough) ** 2)
        errors = (residuals - lines.at_rows(centres)) * precision
        root_spreads = lines.positive_fit(np.sqrt(np.abs(errors).clip(1e-9 * most, most)))

        # The two lines were fitted to these errors, which makes them a little smaller than new ones.
        optimism = 1 + len(knots) / len(errors)
        shape = optimism * errors / lines.at_rows(root_spreads) ** 2
        if strangers:
            by_kind = np.split(shape, np.cumsum([len(each) for each in kinds])[:-1])
            table = _widest(by_kind[: len(alike)], by_kind[len(alike) :])
            return Calibration(knots, centres, root_spreads, knots[:1], table[None], power)
        count = min(len(knots), len(shape) // _SHAPE_ROWS, _MOST_SHAPES)
        shape_knots = knots[np.linspace(0, len(knots) - 1, max(count, 1)).round().astype(int)]
        return Calibration(knots, centres, root_spreads, shape_knots, _tables(shape, predicted, shape_knots), power)

    def reach(self, predicted: Array, weights: Array, level: float) -> tuple[Array, Array, Array]:
        """The median error at each prediction and weight, and how far below and above it the interval ends."""
        log_odds = math.log((1 + level) / (1 - level))
        low, middle, high = (
            np.interp(predicted, self.shape_knots, self._shapes_at(each)) for each in (-log_odds, 0.0, log_odds)
        )
        spread = self._spread(predicted) / weights**self.weight_power
        centre = np.interp(predicted, self.knots, self.centres)
        return centre + spread * middle, spread * (middle - low), spread * (high - middle)

    def _shapes_at(self, log_odds: float) -> Array:
        left = int(np.clip(np.searchsorted(LOG_ODDS, log_odds) - 1, 0, len(LOG_ODDS) - 2))
        share = (log_odds - LOG_ODDS[left]) / (LOG_ODDS[left + 1] - LOG_ODDS[left])
        return np.asarray(self.shapes[:, left] + share * (self.shapes[:, left + 1] - self.shapes[:, left]))

    def _spread(self, predicted: Array) -> Array:
        """Past an end towards which it grows, it keeps growing. It never shrinks there."""
        knots, spreads = self.knots, self.root_spreads**2
        spread = np.interp(predicted, knots, self.root_spreads) ** 2
        if len(knots) > 1:
            slope = (spreads[-1] - spreads[0]) / (knots[-1] - knots[0])
            spread += np.maximum(slope * (predicted - predicted.clip(knots[0], knots[-1])), 0.0)
        return np.asarray(spread)


def _quantile(values: Array, share: float) -> float:
    place = int(share * len(values))
    return float(np.partition(values, place)[place])


def _knots(held_out: HeldOut) -> Array:
    """Evenly spaced in rank. Each is a mean of neighbours, so none is a row's own prediction."""
    ordered, sizes = np.sort(held_out.predicted), np.abs(held_out.residuals)
    rows = len(ordered)
    count, run = min(max(round(math.sqrt(rows) / 4), 2), _MOST_KNOTS), max(rows // 200, 3)
    starts = np.linspace(0, rows - run, count).astype(int)
    wanted = ordered[starts[:, None] + np.arange(run)].mean(axis=1).tolist()
    moves = sizes * held_out.leverage.clip(min=(FOLDS * rows) ** -0.5)  # a fold moves its model's mean by that much
    gap = _RESOLUTION * _quantile(moves, 0.95) + 1e-12 * np.abs(wanted).max()
    knots = wanted[:1]
    for knot in wanted:
        if knot > knots[-1] + gap:
            knots.append(knot)
    return np.array(knots)


class _BrokenLines:
    """Least squares for a function of the prediction that is straight between knots, and level beyond them."""

    def __init__(self, knots: Array, predicted: Array) -> None:
        self.count = len(knots)
        position = np.interp(predicted, knots, np.arange(self.count))
        self.left = position.astype(np.intp)  # the knot at or before each row
        self.share = position - self.left  # how far the row is towards the next

    def at_rows(self, heights: Array) -> Array:
        return np.asarray(heights[self.left] + self.share * np.diff(heights, append=0.0)[self.left])

    def fit(self, values: Array, weights: Array) -> Array:
        """The heights at the knots, drawn towards their mean as far as chance explains them (James and Stein)."""
        mean = weights @ values / weights.sum()
        if self.count == 1:
            return np.array([mean])
        values = values - mean
        between = np.bincount(self.left, weights * self.share * (1 - self.share), self.count)[:-1]
        gram = np.diag(between, 1) + np.diag(between, -1)
        gram += np.diag(self._sums(weights) * (1 + 1e-9) + 1e-300 - gram.sum(axis=1))
        sums = self._sums(weights * values)
        heights = np.linalg.solve(gram, sums)
        explained = heights @ sums
        by_chance = (weights @ values**2 - explained) * (self.count - 1) / (len(values) - self.count)
        return np.asarray(mean + heights * (1 - by_chance / explained if explained > max(by_chance, 0) else 0.0))

    def positive_fit(self, values: Array) -> Array:
        """A steep line could cross 0, so no height falls below half of its neighbourhood's mean."""
        weights = np.ones(len(values))
        floor = 0.5 * self._sums(values) / (self._sums(weights) + 1e-300) + 1e-4 * values.mean()
        return np.asarray(np.maximum(self.fit(values, weights), floor))

    def _sums(self, values: Array) -> Array:
        """For each knot, over the rows beside it, each by its nearness."""
        onward = np.bincount(self.left, values * self.share, self.count)
        sums = np.bincount(self.left, values, self.count) - onward
        sums[1:] += onward[:-1]
        return sums


def _weight_power(sizes: Array, weights: Array, lines: _BrokenLines) -> float:
    """By a regression of logarithms at a like prediction. It leaves that of precisions as far as the rows show."""
    weighted = sizes * np.sqrt(weights)
    if not np.ptp(weights) or not (usual := _quantile(weighted, 0.8)):
        return _PRECISE
    ones, logarithms = np.ones(len(sizes)), np.log(weights)
    logs_of_sizes = np.log(np.maximum(weighted, 0.01 * usual))
    x, y = (each - lines.at_rows(lines.fit(each, ones)) for each in (logarithms, logs_of_sizes))
    explained, by_chance = (x @ y) ** 2 / (x @ x + 1e-300), _SURE**2 * (y @ y) / len(y)
    if explained <= by_chance:
        return _PRECISE
    return float(np.clip(_PRECISE - (x @ y) / (x @ x) * (1 - by_chance / explained), -_PRECISE, 2 * _PRECISE))


def _widest(alike: Sequence[Array], strangers: Sequence[Array]) -> Array:
    """The outermost quantiles of any kind. The next strangers may err the other way, so both signs count."""
    mirrored = [np.concatenate([shape, -shape]) for shape in strangers]
    tables = [_pooled(np.sort(shape)) for shape in (*alike, *mirrored)]
    lowest, highest = np.min(tables, axis=0), np.max(tables, axis=0)
    return np.asarray(np.select([LOG_ODDS < 0, LOG_ODDS > 0], [lowest, highest], 0.0))


def _tables(shape: Array, predicted: Array, knots: Array) -> Array:
    if len(knots) == 1:
        return _pooled(np.sort(shape))[None]
    order = np.argsort(shape)
    ordered, position = shape[order], np.interp(predicted, knots, np.arange(len(knots)))[order]
    pooled, tables = _pooled(ordered), []
    for knot in range(len(knots)):
        nearness = 1 - np.abs(position - knot)
        near = np.flatnonzero(nearness > 0)
        weights = nearness[near]
        rows = weights.sum() ** 2 / (weights @ weights + 1e-300)
        if rows < _SHAPE_ROWS / 4:
            tables.append(pooled)
            continue
        # Of n values, the k-th has the share k / (n + 1) of new ones below it.
        below = (np.cumsum(weights) - weights / 2) / weights.sum()
        below = (below * rows + 0.5) / (rows + 1)
        known = LOG_ODDS.clip(-math.log(rows / _TAIL_ROWS), math.log(rows / _TAIL_ROWS))
        own = np.interp(1 / (1 + np.exp(-known)), below, ordered[near])
        tables.append(own + pooled - np.interp(known, LOG_ODDS, pooled))
    return np.array(tables)


def _pooled(ordered: Array) -> Array:
    """The quantiles of all the rows. Past the extremes each tail is exponential, with its outer rows' mean excess."""
    rows = len(ordered)
    outer = max(round(math.sqrt(rows) / 2), 3)
    table = np.interp((rows + 1) / (1 + np.exp(-LOG_ODDS)), np.arange(1, rows + 1), ordered)
    beyond = LOG_ODDS - LOG_ODDS.clip(-math.log(rows), math.log(rows))
    falls, rises = ordered[outer] - ordered[:outer].mean(), ordered[-outer:].mean() - ordered[-outer - 1]
    return np.asarray(table + beyond * np.where(beyond < 0, falls, rises))
