"""From the winning candidate to an ordinary design: its columns, variables and terms, each term with its penalty."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.search.auto.blocks import LISTED_LEVELS, TermBlock
from fitline.search.auto.candidate import Candidate
from fitline.support.devices import Array
from fitline.terms.clocks import learn_clocks
from fitline.terms.derived import deriving
from fitline.terms.design import Design
from fitline.terms.encoding import Column
from fitline.terms.kinds.clip import Clip
from fitline.terms.kinds.comparison import Comparison
from fitline.terms.kinds.expression import Expression, Number
from fitline.terms.levels import AVERAGE, MISSING_LEVEL
from fitline.terms.terms import Terms, Variable


def assemble(design: Design, winner: Candidate) -> tuple[Design, Terms, Array]:
    """The penalties are what is added to each term's sum of squares."""
    trial, encoding = winner.plain, design.encoding
    parts = _Parts(design, winner)
    # A term that two blocks share has the sum of their variances.
    variances: dict[tuple[Variable, ...], float] = defaultdict(float)
    for block, penalty in zip(trial.every_block, [*trial.penalties, trial.wide_penalty], strict=False):
        for term, scale in zip(parts.terms(block), block.scales.tolist(), strict=True):
            if scale and all(each.level is None or each.level in parts.levels(each.column) for each in term):
                variances[term] += scale**2 / penalty

    used = dict.fromkeys(variable for term in variances for variable in term)
    names = dict.fromkeys(name for variable in used for name in variable.columns)
    columns = {name: parts.column(name) for name in dict.fromkeys([*encoding.names, *names]) if name in names}
    kin = {(variable.column, variable.expression): variable for variable in used}
    variables = tuple(each for variable in kin.values() for each in _with_siblings(variable, columns))
    places = {variable: place for place, variable in enumerate(variables)}
    by_product: dict[tuple[int, ...], float] = defaultdict(float)
    for term, variance in variances.items():
        by_product[tuple(sorted(places[each] for each in term))] += variance
    terms = Terms.of(len(variables), by_product)

    derived = {name: parts.axes[name].expression for name in columns if name not in encoding.places}
    kinds = {source: design.reader.kinds[source] for each in derived.values() for source in each.sources()}
    encoding = replace(
        encoding,
        columns=tuple(columns.values()),
        variables=variables,
        log_target=winner.log_target,
        derived={**encoding.derived, **derived},
        source_kinds={**encoding.source_kinds, **kinds},
        clocks={**encoding.clocks, **learn_clocks(design.table, design.reader, derived.values())},
    )
    design = replace(
        design,
        options=replace(design.options, log_target=winner.log_target),
        encoding=encoding,
        reader=deriving(design.reader, derived, {}),
        census=replace(design.census, sums={k: v for k, v in design.census.sums.items() if k in columns}),
    )
    design = replace(design, data=replace(design.encoded(encoding), labels=encoding.labels))
    return design, terms, np.array([winner.sample.unit_weight / by_product[each] for each in terms.products])


def _with_siblings(variable: Variable, columns: dict[str, Column]) -> Iterator[Variable]:
    """Every level of its category, or every part of its expression, in order."""
    if variable.level is not None:
        yield from (Variable(variable.column, level) for level in columns[variable.column].levels)
    else:
        yield from (
            variable._replace(part=part) for part in range(variable.expression.width if variable.expression else 1)
        )


class _Parts:
    """The variables and columns that stand for the axes."""

    def __init__(self, design: Design, winner: Candidate) -> None:
        self.encoding, self.winner, every = design.encoding, winner, winner.trial.every_block
        self.axes: dict[str, ColumnAxis] = {axis.name: axis for block in every for axis in block.axes}
        self.unbounded = winner.unbounded()
        waves: dict[NumberAxis, int] = defaultdict(int)
        for block in every:
            for axis, parts in zip(block.axes, block.parts, strict=False):
                if isinstance(axis, NumberAxis):
                    waves[axis] = max(waves[axis], int(parts.max()) + 1)
        self.curves = {
            axis: replace(axis.curve, means=tuple(axis.means(count).tolist())) for axis, count in waves.items()
        }
        self._levels: dict[str, frozenset[str]] = {}

    def terms(self, block: TermBlock) -> list[tuple[Variable, ...]]:
        if block.kind == "given":
            return [tuple(self.encoding.variables[each] for each in term) for term in self.winner.sample.given_terms]
        if block.parts:
            return list(zip(*map(self._variables, block.axes, block.parts), strict=True))
        axis = block.axes[0]
        if block.kind == "step":
            return [(_variable(Comparison(">", arguments=(axis.expression, Number(block.limits[0])))),)]
        if block in self.unbounded:
            return [(_variable(axis.expression),)]
        return [(_variable(Clip(*block.limits, arguments=(axis.expression,))),)]

    def _variables(self, axis: ColumnAxis, parts: Array) -> list[Variable]:
        if isinstance(axis, LevelAxis):
            return [Variable(axis.name, axis.levels[code]) for code in parts.tolist()]
        return [Variable(self.curves[axis].name, None, self.curves[axis], part) for part in parts.tolist()]

    def levels(self, name: str) -> frozenset[str]:
        if name not in self._levels:
            self._levels[name] = frozenset(self.column(name).levels)
        return self._levels[name]

    def column(self, name: str) -> Column:
        """A category keeps the levels that were common enough for a term. Any other counts as the average level."""
        axis, sample = self.axes.get(name), self.winner.sample
        known = self.encoding.columns[self.encoding.places[name]] if name in self.encoding.places else None
        if not isinstance(axis, LevelAxis):
            if known:
                return known
            assert axis is not None
            return Column(name, fill=0.0, mean=float(np.average(axis.values, weights=sample.weights)))
        if known and len(known.levels) <= LISTED_LEVELS:
            return known
        wide = self.winner.trial.wide
        weights = np.bincount(axis.codes[sample.training], sample.weights[sample.training], axis.size)
        codes = wide.parts[0] if wide and axis in wide.axes else axis.commonest(LISTED_LEVELS)
        codes = codes[weights[codes] > 0]
        levels = tuple(axis.levels[code] for code in codes)
        fill = levels.index(MISSING_LEVEL) if MISSING_LEVEL in levels else AVERAGE
        return Column(name, "text", levels, fill, shares=tuple((weights[codes] / weights[codes].sum()).tolist()))


def _variable(expression: Expression) -> Variable:
    return Variable(expression.name, None, None if expression.reads_cells else expression)
