"""How far each column may go before a new row counts as far outside the fitted ones."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.ranges import Ranges, extremes
from fitline.support.devices import AnyArray, Array, beside, where_true

_MARGIN = 0.5  # of a range's width, on each side
# A new row passes a range of n rows about once in n, in each column. So the margin grows with columns over rows.
_MARGIN_BY_CHANCE, _MOST_MARGIN = 10, 3.0
_DEVIATIONS = 10  # where only the moments are known: by Chebyshev's bound at most 1% of any column lies further out


@dataclass(frozen=True, eq=False)
class Limits:
    places: Array  # among the columns and the expressions of them
    allowed: Array  # the lower limits, and in a second row the upper
    seen: Array  # likewise the fitted ranges, rounded outwards so that they give no row away; empty if not known

    @staticmethod
    def of(ranges: Ranges, places: Array, rows: int) -> "Limits":
        """`ranges` are those of so many rows."""
        low, high = ranges.low[places].astype(np.float64), ranges.high[places].astype(np.float64)
        sizes = np.where(high > low, high - low, np.abs(low) + (low == 0))
        steps = 10 ** (np.floor(np.log10(sizes)) - 1)
        low, high = np.floor(low / steps + 1e-9) * steps, np.ceil(high / steps - 1e-9) * steps
        share = min(_MARGIN + _MARGIN_BY_CHANCE * len(places) / rows, _MOST_MARGIN)
        margin = share * np.maximum(high - low, steps)
        return Limits(places, np.array([low - margin, high + margin]), np.array([low, high]))

    @staticmethod
    def of_moments(places: Array, means: Array, deviations: Array) -> "Limits":
        margin = _DEVIATIONS * deviations
        return Limits(places, np.array([means - margin, means + margin]), np.zeros(0))

    def passed(self, columns: AnyArray) -> dict[int, Array]:
        """For each limit that some rows pass, by its number, their places."""
        found, (low, high) = extremes(columns), self.allowed
        passed = {}
        for at in np.flatnonzero((found.low[self.places] < low) | (found.high[self.places] > high)).tolist():
            values, limits = columns[:, int(self.places[at])], beside(columns, self.allowed[:, at])
            passed[at] = where_true((values < limits[0]) | (values > limits[1]))
        return passed
