"""From a block's columns to a model's variables. The encoding is plain data, learned once and replayed."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from fitline.support.devices import AnyArray, Array, as_real, beside, namespace, where_true
from fitline.support.errors import RowError, SurpriseError, listed, quoted
from fitline.tables.sources.arrays import stacked
from fitline.tables.table import Block, Reader, Text
from fitline.terms.rows import Coded, Rows, all_finite, checked_weights, first_cell
from fitline.terms.terms import Variable

MISSING_LEVEL = "(missing)"
_UNSEEN = -1.0


class Column(NamedTuple):
    name: str
    kind: Literal["number", "date", "text"] = "number"
    levels: tuple[str, ...] = ()  # of a category; a level's code is its place here
    fill: float | None = None  # what stands in for a missing value; with None the row is dropped


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: tuple[Column, ...]
    variables: tuple[Variable, ...]
    target: str
    weights: str | None = None
    log_target: bool = False
    # Columns that no term uses, as after selection. They are not read; a constant stands in for each.
    idle: frozenset[str] = frozenset()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The columns that a fit reads."""
        return tuple(dict.fromkeys((*self.needed_for(target=False), self.target, self.weights or self.target)))

    def needed_for(self, *, target: bool) -> tuple[str, ...]:
        if target:
            return self.needed
        return tuple(name for name in self.names if name not in self.idle) if self.idle else self.names

    def needing(self, names: frozenset[str]) -> "Encoding":
        return self if len(names) == len(self.columns) else replace(self, idle=frozenset(self.names) - names)

    def respelled(self, names: Mapping[str, str], target: str, weights: str | None) -> "Encoding":
        """The same encoding for a table that spells these columns otherwise."""
        if (target, weights) == (self.target, self.weights) and all(map(operator.eq, names, names.values())):
            return self
        columns = tuple(each._replace(name=names.get(each.name, each.name)) for each in self.columns)
        variables = tuple(each._replace(column=names.get(each.column, each.column)) for each in self.variables)
        return replace(self, columns=columns, variables=variables, target=target, weights=weights)

    def load(self, reader: Reader, guessed: bool, payload: Any, screen: bool) -> tuple[int, Rows]:
        """With its first two arguments given, a dataset's `Load`."""
        block = reader(payload, self.needed)
        return block.rows, self.rows(block, screen=screen, guessed=guessed)

    @cached_property
    def _categories(self) -> dict[int, dict[str, int]]:
        texts = [(place, column) for place, column in enumerate(self.columns) if column.kind == "text"]
        return {place: {level: code for code, level in enumerate(column.levels)} for place, column in texts}

    @cached_property
    def _fills(self) -> tuple[Array, Array]:
        """Each column's fill, and whether it has none."""
        fills = [column.fill for column in self.columns]
        return np.array(fills, dtype=np.float64), np.array([fill is None for fill in fills], dtype=bool)

    @cached_property
    def _layout(self) -> tuple[list[int], Array, Array] | None:
        """The columns whose logarithms are appended, then each variable's source and level. None if all are plain."""
        if not self._categories and self.variables == tuple(map(Variable, self.names)):
            return None
        place = {name: index for index, name in enumerate(self.names)}
        logs = [place[variable.column] for variable in self.variables if variable.log]
        sources = [len(place) + logs.index(place[v.column]) if v.log else place[v.column] for v in self.variables]
        levels = [-1 if v.level is None else self._categories[place[v.column]][v.level] for v in self.variables]
        return logs, np.array(sources, dtype=np.int64), np.array(levels, dtype=np.int64)

    @cached_property
    def plain(self) -> bool:
        """Whether the variables are the columns as they are."""
        return self._layout is None and bool(self._fills[1].all())

    def rows(self, block: Block, *, target: bool = True, screen: bool = True, guessed: bool = False) -> Rows:
        """The usable rows of a block. Without `target`, neither target nor weights are read.

        With `guessed` the levels are those of the first rows only, and another one is a surprise, not an error.
        """
        matrix = self._matrix(block)
        y = as_real(block.column(self.target))[:, None] if target else matrix[:, :0]
        weights = checked_weights(block.column(self.weights), self.weights) if target and self.weights else None
        screen = screen or not self.plain or self.log_target
        rows = Rows(matrix, y, weights, range(block.rows), screened=screen).weighed()
        if screen and not (all_finite(rows.values) and all_finite(rows.target)):
            rows = self._complete(rows)
        self._refuse_unseen(rows, block, guessed)
        if self.log_target and target:
            rows.target = _logarithms(rows.target, rows, [self.target], "--log-target")
        rows.values = self.variables_of(rows)
        return rows

    def variables_of(self, rows: Rows) -> AnyArray:
        """The variables of rows whose values are still the columns, with categories as codes."""
        if self._layout is None:
            return rows.values
        (logs, sources, levels), matrix = self._layout, rows.values
        if logs:
            added = _logarithms(matrix[:, logs], rows, [self.names[place] for place in logs], "the log term")
            matrix = namespace(matrix).concat([matrix, added], axis=1)
        return Coded(matrix, sources, levels)

    def _matrix(self, block: Block) -> AnyArray:
        if not self._categories and not self.idle:
            return numbers(block, self.names)
        columns = [np.ones(block.rows) if name in self.idle else block.column(name) for name in self.names]
        for place, codes in self._categories.items():
            if self.names[place] in self.idle:
                continue
            text = block.column(self.names[place])
            lookup = np.array([*(codes.get(label, _UNSEEN) for label in text.labels), np.nan], dtype=np.float32)
            columns[place] = lookup[text.codes]
        return stacked(columns, block.rows)

    def _complete(self, rows: Rows) -> Rows:
        """Fill or drop missing values, and refuse infinite ones."""
        xp, (fills, required) = namespace(rows.values), self._fills
        for array, names in ((rows.values, self.names), (rows.target, [self.target])):
            if cell := first_cell(xp.isinf(array)):
                before, after = f"Column {quoted(names[cell[1]])} holds infinity in ", ". Fix the cell, or empty it."
                raise RowError(before, int(rows.places[cell[0]]), after)
        missing = xp.isnan(rows.values)
        if not required.all():
            rows.values = xp.where(missing, beside(missing, fills), rows.values)
            missing &= beside(missing, required)
        return rows.take(where_true(~(xp.any(missing, axis=1) | xp.any(xp.isnan(rows.target), axis=1))))

    def _refuse_unseen(self, rows: Rows, block: Block, guessed: bool) -> None:
        for place in self._categories:
            if len(unseen := where_true(rows.values[:, place] == _UNSEEN)):
                if guessed:
                    raise SurpriseError
                column, row = self.columns[place], int(rows.places[unseen[0]])
                text: Text = block.column(column.name)
                raise RowError(
                    f"Column {quoted(column.name)} holds {quoted(text.labels[text.codes[row]])} in ",
                    row,
                    f", a level that the model was not fitted on. It knows {listed(map(quoted, column.levels))}. "
                    "Fix the cell, or fit again on rows that have this level.",
                )


def numbers(block: Block, names: tuple[str, ...]) -> AnyArray:
    """Numeric columns as one matrix."""
    matrix = block.matrix(names)
    return stacked([block.column(name) for name in names], block.rows) if matrix is None else matrix


def _logarithms(values: AnyArray, rows: Rows, names: Sequence[str], remedy: str) -> AnyArray:
    if cell := first_cell(values <= 0):
        raise RowError(
            f"The logarithm of {quoted(names[cell[1]])} needs values above 0, but ",
            int(rows.places[cell[0]]),
            f" holds {float(values[cell]):g}. Fix the value, or leave out {remedy}.",
        )
    xp = namespace(values)
    return xp.log(xp.asarray(values, dtype=xp.float64))
