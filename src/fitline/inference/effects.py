"""What each column does to the target, averaged over the fitted rows."""

from typing import NamedTuple


class Effect(NamedTuple):
    """A number's slope for one unit, or a level against the reference, in the target's own units."""

    column: str
    level: str | None  # None for a number
    estimate: float | None
    std_error: float | None
    low: float | None
    high: float | None
    p: float | None = None
    reference: str | None = None  # the level that it is measured against
    step: float | None = None  # a round change that suits the number, for a reader: "each 100 more"
    # Under a log target, the percentage by which one unit, or the level, changes the target.
    percent: float | None = None
    percent_low: float | None = None
    percent_high: float | None = None
