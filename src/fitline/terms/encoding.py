"""From a block's columns to a model's variables. The encoding is plain data, learned once and replayed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from fitline.support.devices import AnyArray, Array, as_real, beside, namespace, to_host, where_true
from fitline.support.errors import RowError, SurpriseError, quoted
from fitline.tables.sources.arrays import Columns, stacked
from fitline.tables.table import Block, Kind, Reader, Text
from fitline.terms.clocks import Clocks, clock_key, on_clock
from fitline.terms.keys import KeyColumn
from fitline.terms.kinds.expression import Expression, evaluate
from fitline.terms.levels import AVERAGE, UNSEEN, LevelCodes
from fitline.terms.rows import Coded, Layout, Rows, all_finite, checked_weights, first_cell
from fitline.terms.terms import Variable

# What a label that is no level means: that the levels were guessed from too few rows; the average level, as in a row
# that a fit holds out; or a missing value, which a column that is filled scores as the average level.
Unseen = Literal["surprise", "average", "missing"]


class Column(NamedTuple):
    name: str
    kind: Literal["number", "date", "text"] = "number"
    levels: tuple[str, ...] = ()  # of a category; a level's code is its place here
    fill: float | None = None  # what stands in for a missing value; with None the row is dropped
    mean: float | None = None  # of a number in the training rows, once known
    shares: tuple[float, ...] = ()  # each level's share of the training rows' weight, once known

    def with_mean(self, mean: float) -> "Column":
        return Column(self.name, self.kind, self.levels, self.fill, mean, self.shares)

    def imputing(self) -> "Column":
        """Filled with its average, where that is known."""
        average = AVERAGE if self.shares else self.mean
        return self._replace(fill=average) if self.fill is None else self


@dataclass(frozen=True, eq=False)
class Encoding:
    columns: tuple[Column, ...]
    variables: tuple[Variable, ...]
    target: str
    weights: str | None = None
    log_target: bool = False
    absorbed: tuple[str, ...] = ()  # categories among the columns
    # Those of the columns, the target and the weights that the reader computes, and the kinds of what they come from.
    derived: Mapping[str, Expression] = field(default_factory=dict)
    source_kinds: Mapping[str, Kind] = field(default_factory=dict)
    clocks: Clocks = field(default_factory=dict)  # the offsets from UTC that a date whose parts are taken may have
    # Columns that no term uses, as after selection. They are not read; a constant stands in for each.
    idle: frozenset[str] = frozenset()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @property
    def labels(self) -> tuple[str, ...]:
        """Names for messages: those of the variables, of the target and of the weights."""
        return (*(variable.column for variable in self.variables), self.target, self.weights or "weights")

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The columns that a fit reads."""
        return tuple(dict.fromkeys((*self.needed_for(target=False), self.target, self.weights or self.target)))

    def needed_for(self, *, target: bool) -> tuple[str, ...]:
        if target:
            return self.needed
        return tuple(name for name in self.names if name not in self.idle) if self.idle else self.names

    def sources(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The table's columns that these come from."""
        if not self.derived:
            return names
        each = (self.derived[name].sources() if name in self.derived else (name,) for name in names)
        return tuple(dict.fromkeys(source for sources in each for source in sources))

    def needing(self, names: frozenset[str]) -> "Encoding":
        idle = frozenset(self.names).difference(names, self.absorbed)
        return replace(self, idle=idle) if idle else self

    def filling(self, missing: str | None) -> "Encoding":
        """With "impute" every column is filled, with "drop" none, and with None those that were in the fit."""
        if missing is None:
            return self
        columns = (each.imputing() if missing == "impute" else each._replace(fill=None) for each in self.columns)
        return replace(self, columns=tuple(columns))

    def load(
        self,
        reader: Reader,
        unseen: Unseen,
        payload: Any,
        screen: bool,
        keys: tuple[KeyColumn, ...] = (),
        dates: tuple[str, ...] = (),
    ) -> tuple[int, Rows]:
        """With its first two arguments given, a dataset's `Load`. The rows carry the clocks of `dates` as keys too."""
        further = (each.name for each in keys if each.name not in self.needed)
        block = reader(payload, (*self.needed, *further))
        rows = self.rows(block, screen=screen, unseen=unseen)
        if keys or dates:
            clocks = {clock_key(name): on_clock(block, name)[rows.places] for name in dates}
            rows.keys = {each.name: each.of(block, rows, self.target) for each in keys} | clocks
        return block.rows, rows

    @cached_property
    def categories(self) -> dict[int, LevelCodes]:
        """By their places among the columns."""
        return {place: LevelCodes(each.levels) for place, each in enumerate(self.columns) if each.kind == "text"}

    @cached_property
    def _fills(self) -> tuple[Array, Array]:
        """Each column's fill, and whether it has none."""
        fills = [column.fill for column in self.columns]
        return np.array(fills, dtype=np.float64), np.array([fill is None for fill in fills], dtype=bool)

    @cached_property
    def _computed(self) -> dict[Expression, int]:
        """The expressions whose values follow the columns in the matrix, each with its first place there."""
        starts, end = {}, len(self.columns)
        for variable in self.variables:
            if variable.expression and not variable.part:
                starts[variable.expression], end = end, end + variable.expression.width
        return starts

    @cached_property
    def layout(self) -> Layout | None:
        """None where the variables are the columns as they are."""
        if (
            not self.categories
            and [each.column for each in self.variables if not each.expression] == list(self.names)
            and len(self.variables) == len(self.names)
        ):
            return None
        sources = [
            self._computed[each.expression] + each.part if each.expression else self.places[each.column]
            for each in self.variables
        ]
        codes = [
            -1 if each.level is None else self.categories[source].code(each.level)
            for each, source in zip(self.variables, sources, strict=True)
        ]
        columns = {place: self.columns[place] for place in self.categories}
        shares = {
            place: np.array(each.shares) if each.shares else np.zeros(len(each.levels))
            for place, each in columns.items()
        }
        absorbed = tuple(self.places[name] for name in self.absorbed)
        return Layout(np.array(sources, dtype=np.int64), np.array(codes, dtype=np.int64), shares, absorbed)

    @cached_property
    def plain(self) -> bool:
        """Whether the variables are the columns as they are, and none is filled."""
        return self.layout is None and bool(self._fills[1].all())

    def rows(self, block: Block, *, target: bool = True, screen: bool = True, unseen: Unseen = "missing") -> Rows:
        """The usable rows of a block. Without `target`, neither target nor weights are read."""
        matrix, surprising = self._matrix(block, unseen)
        y = as_real(block.column(self.target))[:, None] if target else matrix[:, :0]
        weights = checked_weights(block.column(self.weights), self.weights) if target and self.weights else None
        screen = screen or not self.plain or self.log_target
        rows = Rows(matrix, y, weights, range(block.rows), screened=screen).weighed()
        if screen and not (all_finite(rows.values) and all_finite(rows.target)):
            rows = self._complete(rows)
        if any(len(where_true(rows.values[:, place] == UNSEEN)) for place in surprising):
            raise SurpriseError
        if self.log_target and target:
            rows.target = self._logarithms(rows)
        rows.values = self.variables_of(rows)
        return rows

    def unstacked(self, block: Block) -> Rows | None:
        """As `rows` with no screen, but with the columns left apart, which spares a copy. None if that cannot be."""
        if not self.plain or self.weights or self.log_target or not self.names or block.matrix(self.names) is not None:
            return None
        *columns, target = (as_real(to_host(block.column(name))) for name in (*self.names, self.target))
        return Rows(Columns(columns), target[:, None], None, range(block.rows), screened=False)

    def variables_of(self, rows: Rows) -> AnyArray:
        """The variables of rows whose values are still the columns, with categories as codes."""
        if self.layout is None:
            return rows.values
        matrix, xp = rows.values, namespace(rows.values)
        computed = []
        for expression in self._computed:
            if self.idle.isdisjoint(each.name for each in expression.inputs()):
                values = self.evaluate(expression, matrix, rows.places)
                computed.append(xp.reshape(values, (len(rows), expression.width)).T)
            else:
                computed.append(beside(matrix, np.zeros((expression.width, len(rows)))))
        return Coded(xp.concat([matrix.T, *computed]).T if computed else matrix, self.layout)

    def evaluate(self, expression: Expression, matrix: AnyArray, places: range | Array) -> AnyArray:
        return evaluate(
            expression, lambda each: matrix[:, self.places[each.name]] if each.reads_cells else None, places
        )

    def _matrix(self, block: Block, unseen: Unseen) -> tuple[AnyArray, list[int]]:
        """The columns as numbers, and the places of the categories that may hold a surprise."""
        if not self.categories and not self.idle:
            return numbers(block, self.names), []
        columns = [np.zeros(block.rows) if name in self.idle else block.column(name) for name in self.names]
        surprising = []
        for place, levels in self.categories.items():
            if isinstance(text := columns[place], Text):
                codes = levels.of_labels(text.labels, loosely=unseen != "surprise")
                by_label = np.append(codes, np.nan).astype(np.float32)
                if codes.min(initial=0) == UNSEEN and unseen == "surprise":
                    surprising.append(place)
                else:
                    is_dropped = unseen == "missing" and self.columns[place].fill is None
                    by_label[by_label == UNSEEN] = np.nan if is_dropped else AVERAGE
                columns[place] = by_label.take(text.codes, mode="wrap")
        return stacked(columns, block.rows), surprising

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
        missing = xp.concat([missing, xp.isnan(rows.target)], axis=1)
        dropped = xp.any(missing, axis=1)
        counts = to_host(xp.sum(missing[dropped], axis=0)).tolist()
        complete = rows.take(where_true(~dropped))
        complete.incomplete = len(rows) - len(complete)
        complete.missing = +Counter(dict(zip((*self.names, self.target), counts, strict=False)))
        return complete

    def _logarithms(self, rows: Rows) -> AnyArray:
        if cell := first_cell(rows.target <= 0):
            raise RowError(
                f"The logarithm of {quoted(self.target)} needs values above 0, but ",
                int(rows.places[cell[0]]),
                f" holds {float(rows.target[cell]):g}. Fix the value, or leave out --log-target.",
            )
        xp = namespace(rows.target)
        return xp.log(xp.asarray(rows.target, dtype=xp.float64))


def numbers(block: Block, names: tuple[str, ...]) -> AnyArray:
    """Numeric columns as one matrix."""
    matrix = block.matrix(names)
    return stacked([block.column(name) for name in names], block.rows) if matrix is None else matrix
