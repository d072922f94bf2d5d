"""Whether the residuals correlate along a time or within groups, from their sums by key."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.scored import Scored
from fitline.inference.walks import autocorrelation
from fitline.support.devices import Array, to_host
from fitline.terms.tally import Tallies, Tally

KEYS = 2048  # the first so many times or groups tell a correlation to within about 0.02
LEAST_TIMES = 8
LEAST_GROUPS = 5
# The least that matter. The first moves a standard error by about a fifth, and so does the second's inflation.
_CORRELATION, _INFLATION = 0.2, 1.5
_SHARE = 0.02  # of the variance, that the groups must explain however large they are


@dataclass(frozen=True)
class Sums:
    """Of the residuals, their squares and the target, at the first `KEYS` keys of a column."""

    tally: Tally

    @staticmethod
    def of(column: str, _: Scored, fitted: Scored) -> "Sums":
        assert fitted.rows.keys is not None
        keys, residuals = fitted.rows.keys[column], to_host(fitted.weighted)
        target = to_host(fitted.rows.target[:, 0])
        if (last := _last_key(keys)) is not None:
            chosen = np.flatnonzero(keys <= last)
            keys, residuals, target = keys[chosen], residuals[chosen], target[chosen]
        return Sums(Tally.of(keys, [residuals, residuals**2, target]))

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(Tallies((self.tally, later.tally)).total().first(KEYS))


def _last_key(keys: Array) -> float | None:
    """None where there are no more than `KEYS`."""
    ordered = keys if (keys[1:] >= keys[:-1]).all() else np.sort(keys)
    ends = np.flatnonzero(ordered[1:] > ordered[:-1])
    return float(ordered[ends[KEYS - 1]]) if len(ends) >= KEYS else None


@dataclass(frozen=True)
class Evidence:
    correlation: float
    p: float
    matters: bool  # whether it is large enough to


NO_EVIDENCE = Evidence(0.0, 1.0, False)


def along_time(seen: Tally) -> Evidence:
    """Of each time's residuals with those of the next."""
    from scipy.special import ndtr

    if len(seen) < LEAST_TIMES:
        return NO_EVIDENCE
    mean = seen.sums[:, 0].sum() / seen.counts.sum()
    correlation = autocorrelation((seen.sums[:, 0] - mean * seen.counts) / np.sqrt(seen.counts))
    p = ndtr(-(correlation + 1 / len(seen)) * len(seen) ** 0.5)
    return Evidence(correlation, float(p), correlation >= _CORRELATION)


def within_keys(seen: Tally) -> Evidence:
    """Of the residuals with the same key, by the analysis of variance. One that is negative has a p near 1."""
    from scipy.special import fdtrc

    rows, keys = int(seen.counts.sum()), len(seen)
    if keys < LEAST_GROUPS or rows - keys < LEAST_GROUPS:
        return NO_EVIDENCE
    sums, squares = seen.sums[:, 0], seen.sums[:, 1].sum()
    by_key = sums**2 @ (1 / seen.counts)
    between = max(by_key - sums.sum() ** 2 / rows, 0.0) / (keys - 1)
    within = max(squares - by_key, 1e-15 * squares, 1e-300) / (rows - keys)
    size = seen.counts @ (seen.counts / rows)  # of a row's group, on average
    correlation = float((between - within) / (between + ((rows - size) / (keys - 1) - 1) * within))
    is_large = correlation >= _CORRELATION or (correlation >= _SHARE and 1 + (size - 1) * correlation >= _INFLATION)
    return Evidence(correlation, float(fdtrc(keys - 1, rows - keys, between / within)), bool(is_large))
