"""Whether dates such as 21/01/05 make more sense with the year first. Each reading is a set of days since 1970."""

import math
from collections.abc import Set

import numpy as np

_MONTH_LIKE = 24  # days of the month spread at least this widely, and years of two digits seldom do
_CLOSER = 1.25  # a smaller gain in span comes from the range of the years alone
_ODDS = 1000  # against so many dates lying so much closer together by chance


def fits_far_better(days: Set[int], rival: Set[int]) -> bool:
    """Swapping day and year turns a run of days into a run of years, and a monthly series into bursts of days."""
    if len(days) < max(3, 0.9 * len(rival)) or len(rival) < 3:
        return False
    if _is_monthly(rival):
        return _is_monthly(days) and _range_in_month(days) == 1 < _range_in_month(rival)
    gain = (max(rival) - min(rival)) / (max(days) - min(days))
    are_month_starts = _range_in_month(days) == 1 and np.datetime64(min(days), "D").item().day == 1
    is_bunched = len(rival) >= 10 and _range_in_month(rival) < _MONTH_LIKE
    if (_is_monthly(days) or (are_month_starts and is_bunched)) and max(rival) - min(rival) > 31:
        return True
    is_closer = gain >= _MONTH_LIKE or (gain >= _CLOSER and _range_in_month(days) >= _MONTH_LIKE)
    return is_closer and gain > math.pow(_ODDS, 1 / (len(days) - 1))


def _range_in_month(days: Set[int]) -> int:
    """How many days of the month the dates range over."""
    dates = np.array(list(days), "datetime64[D]")
    return int(np.ptp((dates - dates.astype("datetime64[M]")).astype(int))) + 1


def _is_monthly(days: Set[int]) -> bool:
    """One date in every month, quarter or half-year."""
    steps = set(np.diff(np.array(sorted(days), "datetime64[D]").astype("datetime64[M]")).astype(int))
    return len(steps) == 1 and 0 < min(steps) < 12
