"""The quantiles of any number of values, in bounded memory, whatever their order and however they are cut up."""

from dataclasses import dataclass

import numpy as np

from fitline.support.devices import Array

_MOST_VALUES = 2**17


@dataclass(frozen=True)
class Distribution:
    """Each distinct value with its count. Past `_MOST_VALUES`, values that differ only in their last bits count as
    the least of them, with as few bits given up as will do."""

    values: Array
    counts: Array
    greatest: float
    lost_bits: int = 0

    @staticmethod
    def of(values: Array) -> "Distribution":
        distinct, counts = np.unique(values[~np.isnan(values)].astype(np.float64), return_counts=True)
        return Distribution(distinct, counts, float(distinct.max(initial=-np.inf)))._bounded()

    def __add__(self, other: "Distribution") -> "Distribution":
        values, counts = np.concatenate([self.values, other.values]), np.concatenate([self.counts, other.counts])
        order = np.argsort(values, kind="stable")
        greatest, lost_bits = max(self.greatest, other.greatest), max(self.lost_bits, other.lost_bits)
        return Distribution(values[order], counts[order], greatest, lost_bits)._bounded()

    def _bounded(self) -> "Distribution":
        bits = (self.values + 0.0).view(np.uint64)
        changes, lost_bits = bits[1:] ^ bits[:-1], self.lost_bits
        if len(changes) >= _MOST_VALUES:
            lost_bits = max(lost_bits, int(np.partition(changes, -_MOST_VALUES)[-_MOST_VALUES]).bit_length())
        starts = np.flatnonzero(np.append(True, changes >> np.uint64(lost_bits) > 0)[: len(bits)])
        return Distribution(self.values[starts], np.add.reduceat(self.counts, starts), self.greatest, lost_bits)

    def quantiles(self, shares: Array) -> Array:
        """With linear interpolation, as in R and NumPy."""
        ends = np.cumsum(self.counts)
        ranks = shares * (ends[-1] - 1)
        below, above = (self.values[np.searchsorted(ends, each, "right")] for each in (np.floor(ranks), np.ceil(ranks)))
        return np.where(shares < 1, below + (above - below) * (ranks % 1), self.greatest)
