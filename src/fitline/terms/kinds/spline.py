"""`spline(a)`: a natural cubic spline on quantile knots, which runs straight beyond them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.support import sql
from fitline.support.devices import Array, beside, to_host
from fitline.support.errors import FitlineError, counted, quoted
from fitline.terms.kinds.expression import Expression
from fitline.terms.quantiles import Distribution

DEFAULT_TERMS, MOST_TERMS = 4, 100


@dataclass(frozen=True)
class Spline(Expression):
    """Term k is 1 at knot k and 0 at the others, so its coefficient is the curve's height there above knot 0."""

    terms: int = DEFAULT_TERMS
    knots: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        count = "" if self.terms == DEFAULT_TERMS else f", {self.terms}"
        return f"spline({self.arguments[0].name}{count})"

    @property
    def width(self) -> int:
        return self.terms

    def with_knots(self, seen: Distribution) -> "Spline":
        """At even quantiles, from the least value to the greatest. Where ties merge some, each value counts once."""
        shares = np.linspace(0, 1, self.terms + 1)
        if len(seen.values) <= self.terms:
            raise FitlineError(
                f"The term {quoted(self.name)} needs {self.terms + 1} distinct values, but "
                f"{quoted(self.arguments[0].name)} has {counted(len(seen.values), 'value')} in the rows that are "
                "fitted. Ask for fewer terms, as in spline(a, 2), or use --categorical."
            )
        knots = seen.quantiles(shares)
        if not (np.diff(knots) > 0).all():
            knots = np.quantile(seen.values, shares)
        return replace(self, knots=tuple(knots.tolist()))

    @cached_property
    def pieces(self) -> tuple[Array, Array]:
        """Where each piece of the curve starts, and each term's cubic in the distance from there, constant first.

        The first and last pieces are the straight ends. The curvatures solve the usual tridiagonal system, and are 0
        at the outer knots (Green and Silverman, 1994, section 2.1).
        """
        knots = np.array(self.knots)
        gaps, heights = np.diff(knots)[:, None], np.eye(len(knots))[:, 1:]
        chords = np.diff(heights, axis=0) / gaps
        inner = gaps[1:-1, 0]
        system = np.diag(2 * (gaps[:-1, 0] + gaps[1:, 0])) + (np.diag(inner, 1) + np.diag(inner, -1))[: len(gaps) - 1]
        curvatures = np.zeros(heights.shape)
        if len(gaps) > 1:
            curvatures[1:-1] = np.linalg.solve(system, 6 * np.diff(chords, axis=0))

        cubics = np.zeros((4, len(knots) + 1, self.terms))
        cubics[0] = np.vstack([heights[:1], heights])
        cubics[1, 1:-1] = chords - gaps * (2 * curvatures[:-1] + curvatures[1:]) / 6
        cubics[1, 0], cubics[1, -1] = cubics[1, 1], chords[-1] + gaps[-1] * curvatures[-2] / 6
        cubics[2, 1:-1] = curvatures[:-1] / 2
        cubics[3, 1:-1] = np.diff(curvatures, axis=0) / (6 * gaps)
        return np.append(knots[0], knots), cubics

    def compute(self, *arguments: Any) -> Any:
        return self._evaluated(self.pieces[1], arguments[0])

    def partial(self, place: int, *arguments: Any) -> Any:
        _, linear, square, cube = self.pieces[1]
        return self._evaluated(np.stack([linear, 2 * square, 3 * cube, np.zeros_like(cube)]), arguments[0])

    def _evaluated(self, cubics: Array, argument: Any) -> Any:
        x, starts = to_host(argument), self.pieces[0]
        piece = np.searchsorted(starts[1:], x, side="right")
        distance = x - starts[piece]
        values = np.empty((self.terms, len(x)))
        for term, row in enumerate(values):
            constant, linear, square, cube = cubics[:, :, term].take(piece, axis=1)
            row[:] = constant + distance * (linear + distance * (square + distance * cube))
        return beside(argument, values.T)

    def sql(self, *arguments: str) -> str:
        return self.sql_of_parts(np.ones(1), self.sql_shared(*arguments))

    def sql_of_parts(self, weights: Array, shared: str) -> str:
        x, (starts, cubics) = shared, self.pieces
        pieces = []
        for start, cubic in zip(starts, (cubics @ weights).T, strict=True):
            *lower, highest = cubic if cubic[2:].any() else cubic[:2]
            piece = sql.number(highest)
            for coefficient in reversed(lower):
                piece = f"({sql.number(coefficient)} + {sql.less(x, start)} * {piece})"
            pieces.append(piece)
        return sql.case(zip((f"{x} < {sql.number(knot)}" for knot in self.knots), pieces, strict=False), pieces[-1])
