"""An axis's range and ticks."""

import re
from datetime import UTC

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axis import Axis as Drawn

from fitline.render.charts.chart import Axis
from fitline.support.devices import Array

_FIRST_DAY, _LAST_DAY = -700_000, 2_900_000  # safely within the years 1 to 9999


class _Grouped(ticker.ScalarFormatter):
    """With separators between thousands."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return re.sub(r"\d+", lambda whole: f"{int(whole[0]):,}", super().__call__(x, pos), count=1)


def limits(axis: Axis, values: Array) -> tuple[float, float]:
    if axis.levels:
        return -0.6, len(axis.levels) - 0.4
    with np.errstate(all="ignore"):
        values = np.log10(values) if axis.scale == "log" else values
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    margin = 0.05 * (high - low)
    if margin <= 1e-15 * abs(high):
        margin = (0.1 * abs(high) if axis.scale in ("number", "count") else 0.0) or 1.0
    low, high = low - margin, high + margin
    return (10**low, 10**high) if axis.scale == "log" else (low, high)


def set_ticks(drawn: Drawn, axis: Axis, most: int) -> list[str]:
    """Give an axis whose range is set about `most` ticks, and return their labels."""
    low, high = drawn.get_view_interval()
    locator: ticker.Locator
    may_be_years = axis.scale == "count" and low > 1000 and high < 2500
    formatter: ticker.Formatter = ticker.ScalarFormatter() if may_be_years else _Grouped()
    if axis.scale == "date" and low > _FIRST_DAY and high < _LAST_DAY:
        locator = dates.AutoDateLocator(UTC, minticks=2, maxticks=max(most + 1, 6))  # type: ignore[no-untyped-call]
        formatter = dates.ConciseDateFormatter(locator, UTC)  # type: ignore[no-untyped-call]
    elif axis.scale == "log":
        steps = (1.0, 2.0, 5.0) if high < 300 * low else (1.0,)
        locator, formatter = ticker.LogLocator(subs=steps, numticks=most + 1), ticker.StrMethodFormatter("{x:,.8g}")
        drawn.set_minor_locator(ticker.NullLocator())
    else:
        locator = ticker.MaxNLocator(
            most, steps=[1, 2, 5, 10], integer=axis.scale == "count", min_n_ticks=1 if axis.scale == "count" else 2
        )
    drawn.set_major_locator(locator)
    drawn.set_major_formatter(formatter)
    return formatter.format_ticks(list(locator()))
