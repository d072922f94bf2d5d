"""Columns that are a monotone function of the target: its logarithm, its rank, or bands of it.

A strong cause can put a few rows in the target's order too. What marks a function is that it has no noise.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtr

from fitline.checks.case import Case
from fitline.support.devices import Array

_SCREENED_ROWS = 64  # evenly spaced in the target's order; few columns are in order even on those
_LEAST_ROWS = 10
_RANK_CORRELATION = 0.9995  # leaves room for rounding, and for a stray row among thousands
_ROUGHNESS = 0.01  # of a typical row from the line between its neighbours, over the target's typical deviation
# Bands cut through the target's values, where groups that truly differ have a gap between them. Telling the two apart
# takes so many values on each side of a cut, and so many in an average band.
_SIDE, _BAND, _NEAR = 40, 4, 5
_GAP_AT_CUT, _GAP_NEAR_CUT = 6.0, 1.75  # the most that chance gives, over the usual gap further away


def functions_of_target(case: Case) -> Iterator[tuple[str, float, float]]:
    """Each such column's name, its rank correlation with the target, and the p-value of that."""
    order = np.argsort(case.target)
    target = case.target[order]
    if len(target) < _LEAST_ROWS:
        return
    screened = order[:: max(len(order) // _SCREENED_ROWS, 1)]
    at_screened = case.columns[:, screened]
    for place in case.used_columns:
        column, values = case.encoding.columns[place], case.columns[place]
        if column.kind == "text":
            codes = values.astype(np.intp) + 1
            values = (np.bincount(codes, case.target) / np.bincount(codes).clip(min=1))[codes]
            at_screened[place] = values[screened]
        steps = np.diff(at_screened[place])
        rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if rises == falls or min(rises, falls) > 2:
            continue
        values = values[order] if rises > falls else -values[order]
        correlation = float(np.corrcoef(_ranks(values), _ranks(target))[0, 1])
        is_curve = column.kind != "text" and correlation >= _RANK_CORRELATION and _is_smooth(values, target)
        if is_curve or _is_banded(values, target):
            t = correlation * np.sqrt((len(target) - 2) / max(1 - correlation**2, 1e-16))
            yield column.name, correlation if rises > falls else -correlation, float(2 * stdtr(len(target) - 2, -t))


def _ranks(values: Array) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse])


def _is_smooth(values: Array, target: Array) -> bool:
    x, first = np.unique(values, return_index=True)
    if len(x) < _LEAST_ROWS:
        return False
    y = target[first]
    between = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    among_ties = np.mean(np.abs(target - y[np.searchsorted(x, values)]))
    roughness = max(np.median(np.abs(y[1:-1] - between)), among_ties)
    return bool(roughness <= _ROUGHNESS * np.mean(np.abs(y - y.mean())))


def _is_banded(values: Array, target: Array) -> bool:
    """`target` is in rising order."""
    y, first, inverse = np.unique(target, return_index=True, return_inverse=True)
    bands = values[first]
    if (values != bands[inverse]).any() or (np.diff(bands) < 0).any():
        return False
    cuts, gaps = np.flatnonzero(np.diff(bands)), np.diff(y)
    if len(cuts) * _BAND > len(y):
        return False
    cuts = cuts[(cuts >= _SIDE) & (cuts < len(gaps) - _SIDE)]
    if not len(cuts):
        return False
    around = gaps[cuts[:, None] + np.arange(-_SIDE, _SIDE + 1)]
    at_cut = gaps[cuts] / np.median(around, axis=1)
    near_cut = around[:, _SIDE - _NEAR : _SIDE + _NEAR + 1].mean(axis=1) / around.mean(axis=1)
    return bool(np.median(at_cut) <= _GAP_AT_CUT and np.median(near_cut) <= _GAP_NEAR_CUT)
