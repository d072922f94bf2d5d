"""The model as some columns vary and the others are held at typical values, and which columns interact in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.model.result import Fitted
from fitline.render.charts.cloud import sample_of
from fitline.render.charts.feature import level_counts
from fitline.support.devices import Array
from fitline.terms.encoding import Encoding
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.expression import Expression
from fitline.terms.rows import Rows, columns_of

_MOST_PARTNERS, _TRIED_ROWS = 20, 200
_ROUNDING = 1e-9  # an interaction below this share of the predictions' spread is none


def by_importance(fitted: Fitted) -> list[int]:
    """The places of the columns."""
    names = fitted.predictor.encoding.names
    ranks = {each.column: rank for rank, each in enumerate(fitted.result.importance)}
    return sorted(range(len(names)), key=lambda place: ranks.get(names[place], len(ranks)))


@dataclass(frozen=True)
class Supposed:
    """Rows that are made up. One for which a term has no value, as log(a - b) may not, gives NaN."""

    predictor: Predictor
    rows: Rows  # a real one stands in for each that is undefined
    is_defined: Array

    def fitted(self) -> Array:
        """On the scale that is fitted."""
        return np.where(self.is_defined, self.predictor.equation.predict(self.rows)[:, 0], np.nan)

    def predicted(self) -> Array:
        return np.where(self.is_defined, self.predictor.predict(self.rows), np.nan)

    def interval(self, kind: str) -> tuple[Array, Array]:
        low, high = np.where(self.is_defined, self.predictor.interval(self.rows, kind, 0.95), np.nan)
        return low, high


@dataclass(frozen=True)
class Held:
    fitted: Fitted

    @property
    def encoding(self) -> Encoding:
        return self.fitted.predictor.encoding

    @cached_property
    def columns(self) -> Array:
        """Of the sample."""
        return np.asarray(columns_of(sample_of(self.fitted).rows.values)[:, : len(self.encoding.columns)])

    @cached_property
    def _terms(self) -> dict[int, set[int]]:
        """For each column that the model uses, its terms. A number has those of its twin too."""
        encoding, terms = self.encoding, self.fitted.predictor.equation.basis.terms
        dropped = {each.column for each in self.fitted.result.importance if each.direction == "none"}
        used = terms.by_column(encoding.variables)
        names = {*used, *encoding.absorbed} - encoding.idle - dropped
        found = {encoding.places[name]: set(used.get(name, ())) for name in names}
        for number, twin in self._twins.items():
            if number in found:
                found[number] |= found.pop(twin, set())
        return found

    @cached_property
    def _twins(self) -> dict[int, int]:
        """For each number that is in the model as a category too, the category. The two must vary together."""
        encoding = self.encoding
        return {
            encoding.places[each.arguments[0].name]: encoding.places[name]
            for name, each in encoding.derived.items()
            if isinstance(each, Category) and {name, each.arguments[0].name} <= encoding.places.keys() - encoding.idle
        }

    @cached_property
    def active(self) -> list[int]:
        """The columns that move a prediction, the most important first."""
        return [place for place in by_importance(self.fitted) if place in self._terms]

    @cached_property
    def _typical(self) -> Array:
        """Medians, and each category's commonest level."""
        step = 1 + self.columns.size // 2_000_000
        typical = np.asarray(np.median(self.columns[::step], axis=0), dtype=np.float64)
        for place, column in enumerate(self.encoding.columns):
            if column.kind == "text":
                typical[place] = level_counts(self.columns[:, place], len(column.levels)).argmax()
        return typical

    def at(self, count: int, varied: Mapping[int, Array | float]) -> Supposed:
        """Typical rows, but for these columns."""
        matrix = np.tile(self._typical, (count, 1))
        for place, values in varied.items():
            matrix[:, place] = values
        for number, twin in self._twins.items():
            values, first = np.unique(self.columns[:, number], return_index=True)
            nearest = np.searchsorted((values[1:] + values[:-1]) / 2, matrix[:, number])
            matrix[:, number], matrix[:, twin] = values[nearest], self.columns[first[nearest], twin]
        is_defined = np.ones(count, dtype=bool)
        for expression in dict.fromkeys(each.expression for each in self.encoding.variables):
            if expression and self.encoding.idle.isdisjoint(each.name for each in expression.inputs()):
                is_defined &= np.isfinite(self._computed(expression, matrix)).reshape(count, -1).all(axis=1)
        matrix[~is_defined] = self.columns[0]
        rows = Rows(matrix, matrix[:, :0], None, range(count))
        rows.values = self.encoding.variables_of(rows)
        return Supposed(self.fitted.predictor, rows, is_defined)

    def _computed(self, expression: Expression, matrix: Array) -> Array:
        """As the encoding computes it, but an undefined value is no error."""
        if expression.reads_cells:
            return matrix[:, self.encoding.places[expression.name]]
        return cast(Array, expression.compute(*(self._computed(each, matrix) for each in expression.arguments)))

    def partners(self, place: int) -> dict[int, float]:
        """The columns that change what this one does, the strongest first, each with the RMS of that change."""
        sharing = [other for other in self.active if other != place and self._terms[other] & self._terms[place]]
        if not sharing:
            return {}
        tried = self.columns[np.random.default_rng(0).permutation(len(self.columns))[:_TRIED_ROWS]]
        # Each row is set against the next, in this column, in the other, and in both.
        this, following = tried, np.roll(tried, 1, axis=0)
        own = np.concatenate([this[:, place], following[:, place]] * 2)
        found = {}
        for other in sharing[:_MOST_PARTNERS]:
            theirs = np.concatenate([this[:, other]] * 2 + [following[:, other]] * 2)
            corners = self.at(len(own), {place: own, other: theirs}).fitted().reshape(4, -1)
            corners = corners[:, np.isfinite(corners).all(axis=0)]
            if not corners.size:
                continue
            strength = float(np.sqrt(np.mean(([1, -1, -1, 1] @ corners) ** 2)))
            if strength > _ROUNDING * np.ptp(corners):
                found[other] = strength
        return dict(sorted(found.items(), key=lambda each: -each[1]))
