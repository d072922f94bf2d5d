"""What the used rows teach the encoding: the levels that occur, and the means that fill missing values."""

import re
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fitline.support.devices import Array
from fitline.support.errors import FitlineError, quoted
from fitline.terms.encoding import MISSING_LEVEL, Column, Encoding
from fitline.terms.rows import Rows, columns_of
from fitline.terms.splits import FOLDS

_GROUPS = 3 * FOLDS
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


@dataclass(frozen=True)
class Census:
    """Each array has a row for each group of the split."""

    levels: dict[str, Array]  # the rows at each level
    sums: dict[str, Array]  # of a column that is filled: its weighted sum, that weight, and the count of missing values

    @staticmethod
    def of(encoding: Encoding, rows: Rows) -> "Census":
        rows = rows.on_host()
        census, matrix = Census({}, {}), columns_of(rows.values)
        weights = 1.0 if rows.weights is None else rows.weights
        groups = np.zeros(len(rows), dtype=np.int64) if rows.groups is None else rows.groups.astype(np.int64)
        for column, values in zip(encoding.columns, matrix.T, strict=False):
            if column.kind == "text":
                size = len(column.levels)
                counts = np.bincount(groups * size + values.astype(np.int64), minlength=_GROUPS * size)
                census.levels[column.name] = counts.reshape(_GROUPS, size)
            elif column.fill is not None:
                missing = np.isnan(values)
                parts = (np.where(missing, 0.0, values) * weights, ~missing * weights, missing)
                sums = [np.bincount(groups, part.astype(np.float64), _GROUPS) for part in parts]
                census.sums[column.name] = np.stack(sums, axis=1)
        return census

    @staticmethod
    def of_labels(categories: list[Column]) -> "Census":
        """Where every label is known to have a training row, none need be counted."""
        return Census({column.name: np.ones((_GROUPS, len(column.levels))) for column in categories}, {})

    def __add__(self, other: "Census") -> "Census":
        return Census(
            {name: counts + other.levels[name] for name, counts in self.levels.items()},
            {name: sums + other.sums[name] for name, sums in self.sums.items()},
        )

    @property
    def filled(self) -> dict[str, int]:
        """The missing numbers of each column that has any."""
        return {name: count for name, sums in self.sums.items() if (count := int(sums[:, 2].sum()))}

    def taught(self, column: Column) -> Column:
        """The column with the levels that occur, or with its fill."""
        if column.kind != "text":
            return self._with_mean(column, None)
        levels = tuple(compress(column.levels, self.levels[column.name].sum(axis=0)))
        fill = float(levels.index(MISSING_LEVEL)) if column.fill is not None and MISSING_LEVEL in levels else None
        return column._replace(levels=levels, fill=fill)

    def levels_of(self, column: Column) -> tuple[list[str], list[str]]:
        """Those that have training rows, and those that occur only in held-out rows."""
        counts = self.levels[column.name]
        trained = counts[:FOLDS].sum(axis=0) > 0
        return list(compress(column.levels, trained)), list(compress(column.levels, counts.any(axis=0) & ~trained))

    def without_fold(self, encoding: Encoding, fold: int) -> Encoding:
        """The encoding whose fills come from the other folds alone."""
        return replace(encoding, columns=tuple(self._with_mean(column, fold) for column in encoding.columns))

    def _with_mean(self, column: Column, held_out: int | None) -> Column:
        if column.name not in self.sums:
            return column
        total, count, _ = self.sums[column.name][[fold for fold in range(FOLDS) if fold != held_out]].sum(axis=0)
        if not count and held_out is None:
            raise FitlineError(
                f"Column {quoted(column.name)} has no value in the training rows, so it has no mean to fill with. "
                "Leave it out with --exclude."
            )
        return column._replace(fill=float(total / (count or 1)))


def sorted_levels(labels: set[str]) -> tuple[str, ...]:
    """Numbers by value, text by its characters, and the level for missing values last."""
    known = labels - {MISSING_LEVEL}
    ordered = sorted(sorted(known), key=float) if all(map(_NUMBER.fullmatch, known)) else sorted(known)
    return (*ordered, *(labels - known))
