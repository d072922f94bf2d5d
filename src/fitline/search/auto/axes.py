"""The sample's columns as the search sees them: each a number or a category."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fitline.support.devices import Array
from fitline.tables.table import Text
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.curve import Curve, waves
from fitline.terms.kinds.date_part import PARTS, DatePart
from fitline.terms.kinds.expression import ColumnName, Expression
from fitline.terms.levels import MISSING_LEVEL

_KNOTS = 17
# A curve's scale is a blend of the values and their ranks: it can bend where rows crowd, and in a long tail too.
_VALUE_SHARE = 0.35
_ROWS_PER_CODE = 2  # whole numbers that repeat less than this on average cannot be told from noise as levels
# Curves and pairs are level over this share of the rows at each end, so that a few extreme rows cannot steer them.
_TAIL, _TAIL_ROWS = 0.01, 10


@dataclass(frozen=True, eq=False)
class _Named:
    expression: Expression

    @property
    def name(self) -> str:
        return self.expression.name

    @property
    def is_derived(self) -> bool:
        """Whether it is an expression of the table's columns, and not one of them."""
        return not isinstance(self.expression, ColumnName)


@dataclass(frozen=True, eq=False)
class NumberAxis(_Named):
    values: Array
    is_time: bool = False  # then it is never more than a straight line
    cells: Array | None = None  # the values before missing ones were filled, where it is a column of the table
    _means: list[float] = field(default_factory=list)  # as many as were asked for

    @cached_property
    def order(self) -> Array:
        return np.argsort(self.values)

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.values)

    @cached_property
    def distinct(self) -> Array:
        return np.asarray(self.ordered[np.append(True, self.ordered[1:] > self.ordered[:-1])])

    @cached_property
    def _inner(self) -> Array:
        low, high = self.bounds(without_tails=True)
        return np.asarray(self.distinct[(self.distinct >= low) & (self.distinct <= high)])

    @property
    def size(self) -> int:
        """The waves that its values can tell apart."""
        return len(self._inner) - 1

    def bounds(self, *, without_tails: bool) -> tuple[float, float]:
        cut = min(int(_TAIL * len(self.values)), _TAIL_ROWS) if without_tails else 0
        if self.ordered[cut] == self.ordered[-1 - cut]:
            cut = 0
        return float(self.ordered[cut]), float(self.ordered[-1 - cut])

    def held_within(self, known: Array, rows: Array) -> Array:
        """These rows, with each that lies beyond the known ones replaced by the nearest of those."""
        low, high = known[self.values[known].argmin()], known[self.values[known].argmax()]
        own = self.values[rows]
        return np.where(own < self.values[low], low, np.where(own > self.values[high], high, rows))

    @cached_property
    def curve(self) -> Curve:
        knots = self._inner
        if len(knots) > _KNOTS:
            # Where one value holds most of the rows, the others still get knots.
            pool = np.sort(np.concatenate([self.ordered.clip(knots[0], knots[-1]), knots]))
            knots = np.unique(pool[np.linspace(0, len(pool) - 1, _KNOTS).round().astype(int)])
        by_value = (knots - knots[0]) / (knots[-1] - knots[0])
        positions = _VALUE_SHARE * by_value + (1 - _VALUE_SHARE) * np.linspace(0, 1, len(knots))
        return Curve((), tuple(knots.tolist()), tuple(positions.tolist()), arguments=(self.expression,))

    @cached_property
    def _first_wave(self) -> Array:
        return self.curve.first_wave(self.values)

    def take(self, parts: Array, rows: Array) -> Array:
        """A row for each of these waves, counted from 0."""
        count = int(parts.max()) + 1
        return np.asarray((waves(self._first_wave[rows], count) - self.means(count)[:, None])[parts])

    def means(self, count: int) -> Array:
        """Of the first so many waves."""
        if len(self._means) < count:
            self._means[:] = waves(self._first_wave, count).mean(axis=1).tolist()
        return np.array(self._means[:count])

    @cached_property
    def codes(self) -> Array | None:
        """Each row's place among the distinct values, if those are whole numbers that repeat."""
        repeats = 3 <= len(self.distinct) <= len(self.values) / _ROWS_PER_CODE
        if self.cells is None or self.is_time or not repeats or (self.cells % 1 > 0).any():
            return None
        return np.searchsorted(self.distinct, self.values)

    @cached_property
    def as_levels(self) -> "LevelAxis":
        category = Category(arguments=(self.expression,))
        return LevelAxis.of(category, category.compute(self.cells))


@dataclass(frozen=True, eq=False)
class LevelAxis(_Named):
    codes: Array
    levels: tuple[str, ...]

    @staticmethod
    def of(expression: Expression, text: Text) -> "LevelAxis":
        """With only the levels that occur. A missing value is one of them."""
        labels = (*text.labels, MISSING_LEVEL)
        missing = labels.index(MISSING_LEVEL)
        present, codes = np.unique(np.where(text.codes < 0, missing, text.codes), return_inverse=True)
        return LevelAxis(expression, codes, tuple(labels[each] for each in present))

    @property
    def size(self) -> int:
        return len(self.levels)

    @cached_property
    def _by_count(self) -> Array:
        return np.argsort(-np.bincount(self.codes, minlength=self.size), kind="stable")

    def commonest(self, most: int) -> Array:
        return np.sort(self._by_count[:most])

    def take(self, parts: Array, rows: Array) -> Array:
        """A row for each of these levels."""
        return np.asarray(parts[:, None] == self.codes[rows], dtype=np.float64)


ColumnAxis = NumberAxis | LevelAxis


def is_time(axis: ColumnAxis) -> bool:
    return isinstance(axis, NumberAxis) and axis.is_time


def date_parts(date: Expression, days: Array) -> Iterator[LevelAxis]:
    for part in PARTS:
        expression = DatePart(part, arguments=(date,))
        yield LevelAxis.of(expression, expression.compute(days))
