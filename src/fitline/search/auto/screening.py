"""Cheap looks at the residuals, which say what is worth offering to a trial."""

from collections.abc import Iterator, Sequence

import numpy as np

from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.search.auto.blocks import LISTED_LEVELS
from fitline.search.auto.evidence import best_penalty
from fitline.search.auto.trial import Trial
from fitline.support.devices import Array

_LEAST_SIDE = 5  # rows on each side of a step
_WAVES, _LEVELS = 3, 12  # of an axis, in the look at pairs
_PENALTIES = (0.003, 0.03, 0.3)  # for each row
_NEARBY, _MARGIN = 0.003, 1.1  # over this share of the rows, the finest curve changes by about this factor
_SURE = 3.0  # standard errors
_PLAIN, _FEW_VALUES = 20.0, 3  # a squared t, and the values that must reach it; an amount may have one or two, as at 0


def of_levels(trial: Trial, codes: Array) -> tuple[float, float]:
    """The evidence and the penalty for a category, as if it were unrelated to the model's terms."""
    own = codes[trial.rows]
    sums = np.bincount(own, trial.residuals * trial.roots)
    return best_penalty(np.bincount(own, trial.weights), sums, trial.rss, trial.df)


def likely_codes(trial: Trial, numbers: Sequence[NumberAxis], least: float) -> list[LevelAxis]:
    """The whole numbers that have at least this evidence as categories, the likeliest first."""
    looks = {axis: of_levels(trial, axis.codes)[0] for axis in numbers if axis.codes is not None}
    likely = (axis for axis in sorted(looks, key=lambda axis: -looks[axis]) if looks[axis] >= least)
    return [axis.as_levels for axis in likely if len(axis.distinct) <= LISTED_LEVELS or _are_codes(trial, axis)]


def _are_codes(trial: Trial, axis: NumberAxis) -> bool:
    """Whether rows of the same value agree more than rows of nearby values do: all along, or plainly at a few values.

    Evidence alone takes a count for codes: its rare values are its large ones, where the noise is often larger.
    """
    _, codes, counts = np.unique(axis.values[trial.rows], return_inverse=True, return_counts=True)
    means, squares = (np.bincount(codes, each) / counts for each in (trial.residuals, trial.residuals**2))
    ends, gap = np.cumsum(counts), _NEARBY * len(codes)
    nearby = np.searchsorted(ends, [ends - counts - gap, ends + gap]).clip(max=len(counts) - 1)
    # A row's products with the others of its value, and what those would be along a curve.
    products, along_curve = counts * means**2 - squares, (counts - 1) * means * means[nearby].mean(axis=0)
    noise = (squares + squares[nearby].mean(axis=0)) / 2
    excess = (products - _MARGIN * along_curve) / np.maximum(noise, 1e-300)  # by chance, about a squared t less 1
    error = np.sqrt(2 * np.sum(1 - 1 / counts))
    return bool(excess.clip(-_PLAIN, _PLAIN).sum() > _SURE * error or np.sum(excess > _PLAIN) >= _FEW_VALUES)


def likely_curves(trial: Trial, numbers: Sequence[NumberAxis], most: int) -> Sequence[NumberAxis]:
    return numbers if len(numbers) <= most else sorted(numbers, key=lambda axis: -of_curve(trial, axis))[:most]


def of_curve(trial: Trial, axis: NumberAxis) -> float:
    """The largest squared t of a wave, once the column's straight line is taken from it."""
    waves = axis.take(np.arange(min(axis.size, 2 * _WAVES)), trial.rows) * trial.roots
    line = axis.values[trial.rows]
    line = (line - line.mean()) * trial.roots
    squares = np.vecdot(waves, waves) - (waves @ line) ** 2 / (line @ line or 1.0)
    return float(((waves @ trial.residuals) ** 2 / np.maximum(squares, 1e-9)).max() * len(line) / trial.rss)


def likely_cut(trial: Trial, axis: NumberAxis, least: float = 1.0) -> list[float]:
    """The cut at which the residuals' mean changes most, if its squared t is over `least`."""
    sums, weights = np.zeros((2, len(axis.values)))
    sums[trial.rows], weights[trial.rows] = trial.residuals * trial.roots, trial.weights
    below, weight = np.cumsum(sums[axis.order])[:-1], np.cumsum(weights[axis.order])[:-1]
    total = trial.weights.sum()
    low, high = axis.bounds(without_tails=True)
    is_cut = (axis.ordered[1:] > axis.ordered[:-1]) & (axis.ordered[:-1] >= low) & (axis.ordered[1:] <= high)
    places = np.flatnonzero(is_cut & (weight >= _LEAST_SIDE) & (weight <= total - _LEAST_SIDE))
    if not len(places):
        return []
    gains = below[places] ** 2 / (weight[places] * (1 - weight[places] / total))
    best = places[gains.argmax()]
    is_likely = gains.max() * len(trial.rows) / trial.rss > least
    return [_plainest(*axis.ordered[best : best + 2].tolist())] if is_likely else []


def _plainest(low: float, high: float) -> float:
    """A number of few digits from `low` to below `high`."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if low <= each < high), low)


class Pairs:
    """Ranks every pair of axes at once, by how the residuals follow the products of their first waves and levels."""

    def __init__(self, axes: Sequence[ColumnAxis], trial: Trial) -> None:
        self.axes = axes
        pieces = [
            axis.take(axis.commonest(_LEVELS if axis.size > 2 else 1), trial.rows)
            if isinstance(axis, LevelAxis)
            else axis.take(np.arange(min(axis.size, _WAVES)), trial.rows)
            / np.arange(1, min(axis.size, _WAVES) + 1)[:, None]
            for axis in axes
        ]
        self.starts = np.cumsum([0, *map(len, pieces)])[:-1]
        self.vectors = np.concatenate(pieces, dtype=np.float32)
        self.vectors -= self.vectors.mean(axis=1, keepdims=True)
        squares = self.vectors**2 * trial.roots.astype(np.float32)
        self.squares = squares @ squares.T

    def ranked(self, trial: Trial) -> Iterator[tuple[ColumnAxis, ColumnAxis]]:
        count = len(trial.rows)
        scaled = (trial.residuals * trial.roots / np.sqrt(trial.rss / count)).astype(np.float32)
        products = ((self.vectors * scaled) @ self.vectors.T) ** 2
        # The model holds part of each product already, so a term costs less than its whole sum of squares suggests.
        by_penalty = (
            products / (self.squares + each * count) - 0.5 * np.log1p(self.squares / (each * count))
            for each in _PENALTIES
        )
        scores = np.max([np.add.reduceat(np.add.reduceat(each, self.starts), self.starts, 1) for each in by_penalty], 0)
        firsts, seconds = np.triu_indices(len(self.axes), 1)
        order = np.argsort(-scores[firsts, seconds], kind="stable")
        pairs = (
            (self.axes[first], self.axes[second]) for first, second in zip(firsts[order], seconds[order], strict=True)
        )
        return (pair for pair in pairs if not is_one_column(*pair))


def is_one_column(first: ColumnAxis, second: ColumnAxis) -> bool:
    """Two parts of a date are a real pair."""
    are_levels = isinstance(first, LevelAxis) and isinstance(second, LevelAxis)
    return not are_levels and first.expression.sources() == second.expression.sources()
