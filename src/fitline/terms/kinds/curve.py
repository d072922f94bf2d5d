"""`curve(a)`: waves of rising frequency over a's range, which level off beyond it. `--auto` builds it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.support import sql
from fitline.support.devices import Array, beside, to_host
from fitline.terms.kinds.expression import Expression


@dataclass(frozen=True)
class Curve(Expression):
    """Term k is cos(k π u) less its mean, where u rises from 0 to 1 in straight lines through the knots' positions.

    Without their means, the products of two columns' waves hold nothing of either column's own effect.
    """

    means: tuple[float, ...]
    knots: tuple[float, ...]
    positions: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"curve({self.arguments[0].name})"

    @property
    def width(self) -> int:
        return len(self.means)

    def first_wave(self, values: Array) -> Array:
        return np.asarray(np.cos(np.pi * np.interp(values, self.knots, self.positions)))

    def compute(self, *arguments: Any) -> Any:
        values = waves(self.first_wave(to_host(arguments[0])), self.width)
        values -= np.array(self.means)[:, None]
        return beside(arguments[0], values.T)

    def partial(self, place: int, *arguments: Any) -> Any:
        """At a knot, the mean of the slopes on its two sides."""
        x, slopes = to_host(arguments[0]), np.pad(np.diff(self.positions) / np.diff(self.knots), 1)
        below = np.searchsorted(self.knots, x)
        above = below + (np.append(self.knots, np.nan).take(below) == x)
        slope, angles = (slopes.take(below) + slopes.take(above)) / 2, np.pi * np.interp(x, self.knots, self.positions)
        sines = _recurring(np.cos(angles), 0.0, np.sin(angles) * slope, self.width)
        sines *= -np.pi * np.arange(1, self.width + 1)[:, None]
        return beside(arguments[0], sines.T)

    def sql(self, *arguments: str) -> str:
        return self.sql_of_parts(np.ones(1), self.sql_shared(*arguments))

    def sql_shared(self, *arguments: str) -> str:
        """The angle, π u."""
        (x,), knots, angles = arguments, self.knots, np.pi * np.array(self.positions)
        slopes = np.diff(angles) / np.diff(knots)
        lines = (
            f"{sql.number(angle)} + {sql.number(slope)} * {sql.less(x, knot)}"
            for angle, slope, knot in zip(angles, slopes, knots, strict=False)
        )
        pieces = zip((f"{x} < {sql.number(knot)}" for knot in knots), [sql.number(0), *lines], strict=True)
        return sql.as_float(sql.case([*pieces, (f"{x} IS NOT NULL", sql.number(np.pi))]))

    def sql_of_parts(self, weights: Array, shared: str) -> str:
        cosines = (f"{sql.number(weights[part])} * COS({part + 1} * {shared})" for part in np.flatnonzero(weights))
        return sql.total([*cosines, sql.number(-float(np.dot(weights, self.means)))])


def waves(first: Array, count: int) -> Array:
    """From cos t, a row for each of cos t, cos 2t, ..."""
    return _recurring(first, 1.0, first, count)


def _recurring(cosine: Array, zeroth: float, first: Array, count: int) -> Array:
    """By Chebyshev's recurrence, which the sines of an angle's multiples obey as its cosines do."""
    found, twice = np.empty((count + 1, len(first))), 2 * cosine
    found[0], found[1] = zeroth, first
    for wave in range(2, count + 1):
        np.multiply(twice, found[wave - 1], out=found[wave])
        found[wave] -= found[wave - 2]
    return found[1:]
