"""Residuals of rows that their model was not fitted on. Any scheme that gives these can calibrate intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, to_host
from fitline.terms.rows import Rows

# A sample of so many puts the coverage in a fifth of the predictions within about half a point of its level.
CALIBRATION_ROWS = 20_000
# The golden ratio in units of 2⁻⁶⁴. Its multiples fall evenly, and in step with no period that the rows may have.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class HeldOut:
    """On the host, and on the scale that was fitted."""

    predicted: Array
    residuals: Array
    weights: Array
    leverage: Array  # in the fit to all rows, where a row was left out on its own; otherwise 0

    @staticmethod
    def of(rows: Rows, residuals: AnyArray, places: Array, leverage: AnyArray | None = None) -> "HeldOut":
        """Of the rows at these `places`. With their `leverage`, the residuals are those of the fit to all rows."""

        def taken(values: AnyArray) -> Array:
            return to_host(values[beside(residuals, places)]).astype(np.float64, copy=False)

        own = np.zeros(len(places)) if leverage is None else taken(leverage)
        with np.errstate(all="ignore"):
            errors = taken(residuals) / (1 - own)
        weights = np.ones(len(places)) if rows.weights is None else taken(rows.weights)
        return HeldOut(taken(rows.target[:, 0]) - errors, errors, weights, own)

    def __len__(self) -> int:
        return len(self.residuals)

    def take(self, which: Array) -> "HeldOut":
        return HeldOut(*(each[which] for each in vars(self).values()))

    def as_copies(self) -> "HeldOut":
        """Where a weight counts copies of a row, and says nothing of its error: as many rows, drawn by weight."""
        marks = (np.arange(len(self)) + 0.5) * self.weights.sum() / max(len(self), 1)
        return replace(self.take(np.searchsorted(np.cumsum(self.weights), marks)), weights=np.ones(len(self)))


def thinned(rows: Rows, share: float) -> Array:
    """The places of about this share of the rows. Their numbers decide, so that parts make no difference."""
    if share >= 1:
        return np.arange(len(rows))
    return np.flatnonzero(rows.numbers.view(np.uint64) * _GOLDEN < np.uint64(share * 2.0**64))


def joined_held_out(pieces: Sequence[HeldOut]) -> HeldOut:
    return HeldOut(*map(np.concatenate, zip(*(vars(each).values() for each in pieces), strict=True)))
