"""Among very many numbers, those whose effect is likeliest to bend. It is a quick look, at every row of the sample."""

import numpy as np

from fitline.checks.case import Case
from fitline.support.devices import Array

_WAVES = 6  # as many as the closer look takes
_QUARTILE_ROWS = 256
_FARTHEST = 1e6  # in interquartile ranges; float32 then has room for any sum of squares


def likely_curved(case: Case, places: list[int], residuals: Array, most: int) -> list[int]:
    """Of the columns at these places. The residuals are scaled by the roots of the weights."""
    roots = (case.refits.whole.roots / case.refits.whole.roots.max()).astype(np.float32)
    scaled = (residuals / np.linalg.norm(residuals)).astype(np.float32)
    looks = np.concatenate([_bends(block, roots, scaled) for _, block in case.column_blocks(places)])
    return [places[each] for each in np.argsort(-looks, kind="stable")[:most]]


def _bends(columns: Array, roots: Array, residuals: Array) -> Array:
    """For each column, the largest share of the residuals that a wave explains beyond the straight line.

    A wave is the cosine of a multiple of an angle that stands in for the rank: the arctangent of the scaled value.
    """
    some = np.sort(columns[:, :: max(columns.shape[1] // _QUARTILE_ROWS, 1)], axis=1)
    low, middle, high = (some[:, some.shape[1] * quarter // 4, None] for quarter in (1, 2, 3))
    spread = high - low
    if not spread.all():
        spread = np.where(spread > 0, spread, np.ptp(columns, axis=1, keepdims=True))
    line = ((columns - middle) * (1 / np.where(spread > 0, spread, 1.0))).astype(np.float32).clip(-_FARTHEST, _FARTHEST)
    first = line / np.sqrt(1 + line * line)
    line -= line.mean(axis=1, keepdims=True)
    line *= roots
    before, wave, twice = roots, first * roots, 2 * first
    looks, of_line, of_constant = np.zeros(len(columns)), np.vecdot(line, line) + 1e-30, roots @ roots
    for _ in range(_WAVES):
        whole = np.vecdot(wave, wave)
        squares = whole - (wave @ roots) ** 2 / of_constant - np.vecdot(wave, line) ** 2 / of_line
        # The floor is above float32's rounding, which is all that the line leaves of a 0/1 column's waves.
        looks = np.fmax(looks, (wave @ residuals) ** 2 / np.maximum(squares, 1e-4 * whole))
        before, wave = wave, twice * wave - before
    return looks
