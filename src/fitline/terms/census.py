"""What the used rows teach the encoding: the levels that occur and their shares, means, and the knots of splines."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from fitline.support.devices import Array
from fitline.support.errors import FitlineError, quoted
from fitline.terms.encoding import Column, Encoding
from fitline.terms.kinds.expression import Expression
from fitline.terms.levels import AVERAGE, MISSING_LEVEL
from fitline.terms.quantiles import Distribution
from fitline.terms.rows import Rows, columns_of
from fitline.terms.splits import FOLDS, TRAIN


@dataclass(frozen=True)
class Census:
    weights: dict[str, Array] = field(default_factory=dict)  # of the training rows at each level
    held_out: dict[str, Array] = field(default_factory=dict)  # the other rows at each level
    # Of each number, for each fold and then for the rows held out: its weighted sum, that weight, its missing values.
    sums: dict[str, Array] = field(default_factory=dict)
    distributions: dict[Expression, Distribution] = field(default_factory=dict)

    @staticmethod
    def of(encoding: Encoding, curved: Sequence[Expression], rows: Rows) -> "Census":
        """`curved` are the expressions whose quantiles are wanted."""
        rows = rows.on_host()
        census, training = Census(), rows.part(TRAIN)
        folds = np.zeros(len(rows), np.intp) if rows.groups is None else np.minimum(rows.groups, FOLDS).astype(np.intp)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        trained = np.where(folds < FOLDS, weights, 0.0)
        for column, values in zip(encoding.columns, columns_of(rows.values).T, strict=False):
            if column.kind == "text":
                codes, size = values.astype(np.intp) - AVERAGE, len(column.levels) + 1
                census.weights[column.name] = np.bincount(codes, trained, size)[1:]
                census.held_out[column.name] = np.bincount(codes[folds == FOLDS], minlength=size)[1:]
            elif column.fill is None:
                census.sums[column.name] = np.array([[values @ trained, trained.sum(), 0.0]])
            else:
                missing = np.isnan(values)
                parts = (np.where(missing, 0.0, values) * weights, ~missing * weights, missing)
                sums = [np.bincount(folds, part.astype(np.float64), FOLDS + 1) for part in parts]
                census.sums[column.name] = np.stack(sums, axis=1)
        for expression in curved:
            values = encoding.evaluate(expression, columns_of(training.values), training.places)
            census.distributions[expression] = Distribution.of(values)
        return census

    def __add__(self, other: "Census") -> "Census":
        def added(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
            return {key: operator.add(value, right[key]) for key, value in left.items()}

        return Census(*map(added, vars(self).values(), vars(other).values()))

    @property
    def filled(self) -> dict[str, int]:
        """The missing numbers of each column that has any."""
        return {name: count for name, sums in self.sums.items() if (count := int(sums[:, 2].sum()))}

    def taught(self, column: Column) -> Column:
        """The column with the levels that have training rows and their shares, or with its mean."""
        if column.name in self.sums:
            return self._with_mean(column, None)
        if column.name not in self.weights:
            return column
        weights = self.weights[column.name]
        levels = tuple(compress(column.levels, (weights > 0).tolist()))
        fill = None if column.fill is None else levels.index(MISSING_LEVEL) if MISSING_LEVEL in levels else AVERAGE
        return column._replace(levels=levels, fill=fill, shares=tuple((weights[weights > 0] / weights.sum()).tolist()))

    def untrained(self, column: Column) -> list[str]:
        """The levels that occur only in held-out rows."""
        if column.name not in self.weights:
            return []
        return [
            column.levels[at] for at in np.flatnonzero(self.held_out[column.name] * (self.weights[column.name] == 0))
        ]

    def of_folds(self, encoding: Encoding, folds: Sequence[int]) -> Encoding:
        """The encoding whose fills come from these folds alone."""
        columns = (self._with_mean(each, folds) if each.name in self.filled else each for each in encoding.columns)
        return replace(encoding, columns=tuple(columns))

    def _with_mean(self, column: Column, chosen: Sequence[int] | None) -> Column:
        folds = self.sums[column.name][:FOLDS]
        total, weight, _ = (folds if chosen is None else folds[list(chosen)]).sum(axis=0)
        if not weight and chosen is None:
            raise FitlineError(
                f"Column {quoted(column.name)} has no value in the training rows, so it has no mean to fill with. "
                "Leave it out with --exclude."
            )
        mean = float(total / (weight or 1))
        return column._replace(mean=mean, fill=None if column.fill is None else mean)
