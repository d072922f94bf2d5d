"""The rows that the search holds: a bounded, seeded sample, with its columns as axes."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fitline.inference.residuals import Sampler
from fitline.search.auto import blocks
from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis, date_parts
from fitline.search.auto.blocks import TermBlock
from fitline.support.devices import Array
from fitline.tables.table import Text
from fitline.terms.clocks import clock_key
from fitline.terms.design import Design
from fitline.terms.encoding import Encoding
from fitline.terms.kinds.expression import ColumnName, Expression
from fitline.terms.kinds.missing import Missing
from fitline.terms.request import is_named_like_identifier
from fitline.terms.rows import Rows, columns_of, dense, joined, weights_of
from fitline.terms.splits import FOLDS
from fitline.terms.terms import Product, Terms, Variable

# So many rows show any effect worth a line of the summary. A wide table gets fewer, to bound the memory.
_MOST_ROWS, _MOST_CELLS, _LEAST_ROWS = 16_000, 10_000_000, 4000
_CLOCK = 0.999  # a correlation with a time, from which a number such as a row counter is that time


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows
    target: Array  # in its own units
    axes: tuple[ColumnAxis, ...]
    given: TermBlock | None = None  # the terms that the options add
    given_terms: Sequence[Product] = ()  # those, as products of the design's variables
    least: float = 0.0  # of the targets in the whole table

    @cached_property
    def weights(self) -> Array:
        weights = weights_of(self.rows)
        return np.asarray(weights / self.unit_weight)

    @cached_property
    def unit_weight(self) -> float:
        return float(weights_of(self.rows)[self.training].mean())

    @cached_property
    def training(self) -> Array:
        groups = self.rows.groups
        return np.arange(len(self.rows)) if groups is None else np.flatnonzero(groups < FOLDS)


def draw(design: Design) -> Sample:
    """With held-out rows too. This takes a pass."""
    encoding, expansion, data = design.encoding, design.expansion, design.data
    columns = tuple(
        each if each.kind == "text" or each.fill is None else each._replace(fill=np.nan) for each in encoding.columns
    )
    unfilled = replace(encoding, columns=columns, variables=tuple(map(Variable, encoding.names)))
    size = np.clip(_MOST_CELLS // max(len(columns), 1), _LEAST_ROWS, _MOST_ROWS)
    step = partial(_some, Sampler(data.training_rows() / size, design.options.seed))
    dates = tuple(each.name for each in columns if each.kind == "date")
    pieces, least = zip(*design.encoded(unfilled, dates).reduce(step, operator.add), strict=True)
    rows = joined(pieces)
    cells = np.asarray(columns_of(rows.values), dtype=np.float64)
    filled = np.where(np.isnan(cells), np.array([each.fill for each in encoding.columns], dtype=np.float64), cells)
    target = rows.target[:, 0].astype(np.float64)
    own_units = np.exp(target) if encoding.log_target else target

    single = [expansion.factors[place] for place in (*expansion.numbers, *expansion.groups)]
    factors = [each for each in single if each.width == 1]
    axes = axes_of(encoding, factors, cells, filled, design.dependence.time, rows.keys)
    sample = Sample(rows, own_units, tuple(axes), least=math.exp(min(least)) if encoding.log_target else min(least))
    splines = [place for place, each in enumerate(encoding.variables) if each.expression and each.expression.width > 1]
    asked = {each.name for each in single}
    products = [*((each,) for each in splines if encoding.variables[each].column in asked), *expansion.added]
    if terms := Terms.of(len(encoding.variables), products):
        values = terms.multiply(np.array(dense(encoding.variables_of(replace(rows, values=filled))).T, np.float64))
        sample = replace(sample, given=blocks.given(values), given_terms=terms.products)
    return sample


def _some(sampler: Sampler, rows: Rows) -> list[tuple[Rows, float]]:
    taken = rows.take(sampler.chosen(replace(rows, groups=None))).on_host()
    return [(taken, float(rows.target.min()) if len(rows) else np.inf)]


def axes_of(
    encoding: Encoding,
    factors: Sequence[Expression],
    cells: Array,
    filled: Array,
    time: str | None,
    keys: Mapping[str, Array] | None = None,
) -> Iterator[ColumnAxis]:
    """Those that vary: the factors, and what their dates and missing values give. `keys` may hold the dates' clocks."""
    every = (axis for factor in factors for axis in _of_factor(encoding, factor, cells, filled, time, keys or {}))
    varying = {axis.name: axis for axis in every if axis.size > (1 if isinstance(axis, LevelAxis) else 0)}
    times = [axis.values for axis in varying.values() if isinstance(axis, NumberAxis) and axis.is_time]
    for axis in varying.values():
        if isinstance(axis, NumberAxis) and any(abs(np.corrcoef(axis.values, each)[0, 1]) > _CLOCK for each in times):
            yield replace(axis, is_time=True)
        else:
            yield axis


def _of_factor(
    encoding: Encoding, factor: Expression, cells: Array, filled: Array, time: str | None, keys: Mapping[str, Array]
) -> Iterator[ColumnAxis]:
    place = encoding.places.get(factor.name) if factor.reads_cells else None
    if place is None:
        values = np.asarray(encoding.evaluate(factor, filled, range(len(filled))), dtype=np.float64)
        yield NumberAxis(factor, values, is_time=time in factor.sources())
        return
    column, own = encoding.columns[place], np.ascontiguousarray(cells[:, place])
    if column.kind == "text":
        yield LevelAxis.of(factor, Text(own.astype(np.intp), column.levels))
        return
    is_column, is_time = isinstance(factor, ColumnName), column.kind == "date" or column.name == time
    axis = NumberAxis(factor, np.ascontiguousarray(filled[:, place]), is_time, own if is_column else None)
    yield axis.as_levels if is_named_like_identifier(column.name) and axis.codes is not None else axis
    if column.kind == "date":
        yield from date_parts(factor, keys.get(clock_key(column.name), own))
    if is_column and np.isnan(own).any():
        yield NumberAxis(Missing(arguments=(factor,)), np.isnan(own).astype(np.float64))
