"""Blocks: sets of terms that enter the model together, and are shrunk together. Their scales say what is likely."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

import numpy as np

from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.support.devices import Array

BlockKind = Literal["given", "line", "step", "curve", "levels", "pair"]

LISTED_LEVELS = 300  # of a category that is not the model's widest; rarer ones fall back to the average
_PAIR_LEVELS, _PAIR_CELLS = 24, 100
# A wave's likely size falls with this power of its frequency, as in a smoothing spline and as in a random walk.
_SMOOTH, _ROUGH = 1.25, 1.0
_SMOOTH_WAVES, _ROUGH_WAVES = 8, 48
_PRODUCTS, _FINE_PRODUCTS = 26, 60  # of two numbers' waves, the lowest frequencies first
_PAIR_WAVES, _FINE_PAIR_WAVES = 4, 24  # of one number in a pair
_ROWS_PER_WAVE = 40


@dataclass(frozen=True, eq=False)
class TermBlock:
    kind: BlockKind
    axes: tuple[ColumnAxis, ...]
    scales: Array  # of the terms: their likely sizes, relative to each other
    parts: tuple[Array, ...] = ()  # for each axis, the wave or level in each term
    fixed: Array | None = None  # in place of parts: a row of values for each term
    limits: tuple[float, ...] = ()  # where a step rises, or between which a line does
    is_fine: bool = False

    def __len__(self) -> int:
        return len(self.scales)

    @property
    def key(self) -> tuple[object, ...]:
        return self.kind, frozenset(self.axes), self.is_fine, self.limits

    def coarser(self, frequency: float) -> "TermBlock":
        """A smooth block, without its terms of higher frequency."""
        kept = self.scales >= frequency**-_SMOOTH
        return replace(self, scales=self.scales[kept], parts=tuple(each[kept] for each in self.parts))

    def values(self, rows: Array, known: Array | None = None) -> Array:
        """A row for each term, times its scale. They are level beyond the `known` rows."""
        at = [
            axis.held_within(known, rows) if known is not None and isinstance(axis, NumberAxis) else rows
            for axis in self.axes
        ] or [rows]
        found = self.axes[0].take(self.parts[0], at[0]) if self.fixed is None else self.fixed[:, at[0]]
        if len(self.axes) > 1:
            found *= self.axes[1].take(self.parts[1], at[1])
        found *= self.scales[:, None]
        return found


def given(values: Array) -> TermBlock:
    """Terms that the model has whatever the search finds."""
    spreads = values.std(axis=1)
    return TermBlock("given", (), 1 / np.where(spreads > 0, spreads, np.inf), fixed=values)


def line(axis: NumberAxis, limits: tuple[float, float] | None = None) -> TermBlock:
    """Level beyond the limits, which by default hold every row."""
    limits = limits or axis.bounds(without_tails=False)
    values = axis.values.clip(*limits)[None]
    return TermBlock("line", (axis,), 1 / values.std(axis=1), fixed=values, limits=limits)


def step(axis: NumberAxis, cut: float) -> TermBlock:
    return TermBlock("step", (axis,), np.ones(1), fixed=(axis.values[None] > cut).astype(np.float64), limits=(cut,))


def levels(axis: LevelAxis, most: int = LISTED_LEVELS) -> TermBlock:
    codes = axis.commonest(most)
    return TermBlock("levels", (axis,), np.ones(len(codes)), (codes,))


def curve(axis: NumberAxis, *, is_fine: bool) -> TermBlock:
    most = np.clip(len(axis.values) // _ROWS_PER_WAVE, 12, _ROUGH_WAVES) if is_fine else _SMOOTH_WAVES
    parts = np.arange(min(axis.size, most))
    return TermBlock("curve", (axis,), (1.0 + parts) ** -(_ROUGH if is_fine else _SMOOTH), (parts,), is_fine=is_fine)


def pair(first: ColumnAxis, second: ColumnAxis, *, is_fine: bool) -> TermBlock:
    """A number comes before a category."""
    if isinstance(first, LevelAxis) and isinstance(second, NumberAxis):
        first, second = second, first
    if isinstance(first, LevelAxis) and isinstance(second, LevelAxis):
        cells, counts = np.unique(first.codes * second.size + second.codes, return_counts=True)
        cells = np.sort(cells[np.argsort(-counts, kind="stable")[:_PAIR_CELLS]])
        return TermBlock("pair", (first, second), np.ones(len(cells)), np.divmod(cells, second.size))
    if isinstance(second, LevelAxis):
        others = second.commonest(_PAIR_LEVELS)
        count = min(first.size, *((_FINE_PAIR_WAVES, _PAIR_CELLS // len(others)) if is_fine else (_PAIR_WAVES,)))
        left, right = np.repeat(np.arange(count), len(others)), np.tile(others, count)
        frequencies = 1.0 + left
    else:
        left, right = np.indices((min(first.size, _FINE_PAIR_WAVES), min(second.size, _FINE_PAIR_WAVES))).reshape(2, -1)
        frequencies = np.hypot(1.0 + left, 1.0 + right) / np.sqrt(2)
        lowest = np.argsort(frequencies, kind="stable")[: _FINE_PRODUCTS if is_fine else _PRODUCTS]
        left, right, frequencies = left[lowest], right[lowest], frequencies[lowest]
    scales = frequencies ** -(_ROUGH if is_fine else _SMOOTH)
    return TermBlock("pair", (first, second), scales, (left, right), is_fine=is_fine)


def spans_of(blocks: Sequence[TermBlock]) -> list[slice]:
    """Where each block's terms stand among all of theirs."""
    ends = accumulate(map(len, blocks))
    return [slice(end - len(block), end) for block, end in zip(blocks, ends, strict=True)]
