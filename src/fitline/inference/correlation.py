"""Whether the residuals correlate along a time or within groups, from their sums by key."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.scored import Scored
from fitline.inference.walks import autocorrelation
from fitline.support.devices import Array, to_host
from fitline.terms.splits import scrambled
from fitline.terms.tally import Tallies, Tally, distinct

KEYS = 2048  # the first so many times or groups tell a correlation to within about 0.02
ROWS = 50_000  # and so many rows tell one within the keys
_ROWS_PER_KEY = 1.2  # in a part's thinned rows, from which its keys count as repeating
LEAST_TIMES = 8
LEAST_GROUPS = 5
# The least that matter. The first moves a standard error by about a fifth, and so does the second's inflation.
_CORRELATION, _INFLATION = 0.2, 1.5
_SHARE = 0.02  # of the variance, that the groups must explain however large they are


@dataclass(frozen=True)
class KeySums:
    """Of the residuals, their squares, the shifted target and its squares, at the first `KEYS` keys of a column."""

    tally: Tally

    @staticmethod
    def of(column: str, stride: int, shift: float, _: Scored, fitted: Scored) -> "KeySums":
        """Where keys repeat, one row in a `stride` will do."""
        assert fitted.rows.keys is not None
        keys = fitted.rows.keys[column]
        chosen = np.arange(0, len(keys) - stride + 1, stride)
        if stride > 1:
            chosen += (scrambled(chosen, 0) % np.uint64(stride)).astype(np.intp)
        own = keys.take(chosen)
        seen = distinct(own[own == own])
        if len(chosen) < _ROWS_PER_KEY * len(seen):
            chosen = np.flatnonzero(keys <= _last_of_first(seen))
            seen = distinct(own := keys.take(chosen))
        is_first = own <= _last_of_first(seen)
        own, chosen = own[is_first], chosen[is_first]
        residuals, target = (to_host(each)[chosen] for each in (fitted.weighted, fitted.rows.target[:, 0]))
        target = target.astype(np.float64) - shift
        return KeySums(Tally.of(own, [residuals, residuals**2, target, target**2]))

    def __add__(self, later: "KeySums") -> "KeySums":
        if len(self.tally) == KEYS and (later.tally.keys[:1] > self.tally.keys[-1]).all():
            return self
        return KeySums(Tallies((self.tally, later.tally)).total().first(KEYS))


def _last_of_first(keys: Array) -> float:
    return float(keys[KEYS - 1]) if len(keys) >= KEYS else np.inf


@dataclass(frozen=True)
class CorrelationTest:
    correlation: float | None  # None where the residuals cannot show it
    p: float
    matters: bool  # whether it is large enough to


NO_EVIDENCE = CorrelationTest(0.0, 1.0, False)


def along_time(seen: Tally) -> CorrelationTest:
    """Of each time's residuals with those of the next."""
    from scipy.special import ndtr

    if len(seen) < LEAST_TIMES:
        return NO_EVIDENCE
    mean = seen.sums[:, 0].sum() / seen.counts.sum()
    correlation = autocorrelation((seen.sums[:, 0] - mean * seen.counts) / np.sqrt(seen.counts))
    p = ndtr(-(correlation + 1 / len(seen)) * len(seen) ** 0.5)
    return CorrelationTest(correlation, float(p), correlation >= _CORRELATION)


def within_keys(seen: Tally, *, of_target: bool = False) -> CorrelationTest:
    """Of the residuals with the same key, by the analysis of variance."""
    from scipy.special import fdtrc

    rows, keys = int(seen.counts.sum()), len(seen)
    if keys < LEAST_GROUPS or rows - keys < LEAST_GROUPS:
        return NO_EVIDENCE
    first = 2 if of_target else 0
    sums, squares = seen.sums[:, first], seen.sums[:, first + 1].sum()
    by_key = sums**2 @ (1 / seen.counts)
    between = max(by_key - sums.sum() ** 2 / rows, 0.0) / (keys - 1)
    within = max(squares - by_key, 1e-15 * squares, 1e-300) / (rows - keys)
    size = seen.counts @ (seen.counts / rows)  # of a row's group, on average
    correlation = float((between - within) / (between + ((rows - size) / (keys - 1) - 1) * within))
    is_large = correlation >= _CORRELATION or (correlation >= _SHARE and 1 + (size - 1) * correlation >= _INFLATION)
    return CorrelationTest(correlation, float(fdtrc(keys - 1, rows - keys, between / within)), bool(is_large))
