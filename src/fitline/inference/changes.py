"""How a model's terms change with each column: their derivatives by a number, and their values at each level."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.encoding import Encoding
from fitline.terms.kinds.comparison import Comparison
from fitline.terms.kinds.missing import Missing
from fitline.terms.products import Slope
from fitline.terms.terms import Product, Variable, without


class ChangedTerm(NamedTuple):
    """What one term becomes: `factor` times a product of shifted variables."""

    place: int  # of the term's coefficient
    product: Product
    factor: float = 1.0


@dataclass(frozen=True, eq=False, slots=True)
class Derivative:
    name: str
    pieces: list[ChangedTerm]  # of the derivative

    @property
    def is_constant(self) -> bool:
        return not any(piece.product for piece in self.pieces)


@dataclass(frozen=True, eq=False, slots=True)
class Switch:
    """A category, or a variable that is 0 or 1 by its kind, such as `a>30`."""

    name: str
    levels: dict[str, list[ChangedTerm]]  # the reference first
    terms: list[ChangedTerm]  # that hold it, as they are

    @property
    def is_additive(self) -> bool:
        return not any(piece.product for pieces in self.levels.values() for piece in pieces)


@dataclass(frozen=True, eq=False)
class Changes:
    numbers: list[Derivative]
    switches: list[Switch]
    slopes: list[Slope]

    @staticmethod
    def of(encoding: Encoding, basis: Basis, kept: Array) -> "Changes":
        """For the columns that have an estimated term. A number's leaves out the terms that are not estimated."""
        variables, is_kept = encoding.variables, kept.tolist()
        numbers: dict[str, list[ChangedTerm]] = defaultdict(list)
        switches: dict[str, Switch] = {}
        slopes = _Slopes(len(variables))
        for place, product in enumerate(basis.terms.products, 1):
            for index in dict.fromkeys(product):
                variable, power = variables[index], product.count(index)
                if variable.level is not None or _is_step(encoding, variable):
                    _add_to_switch(switches, encoding, ChangedTerm(place, product), index, float(basis.shifts[index]))
                elif is_kept[place] and variable.expression is None:
                    numbers[variable.column].append(ChangedTerm(place, without(product, index), power))
                elif is_kept[place]:
                    for name in variable.columns:
                        numbers[name].append(
                            ChangedTerm(place, (*without(product, index), slopes.of(variable, name)), power)
                        )
        estimated = (each for each in switches.values() if any(is_kept[term.place] for term in each.terms))
        return Changes(
            [Derivative(name, pieces) for name, pieces in numbers.items()],
            [each for each in estimated if each.name not in encoding.absorbed],
            list(slopes.starts),
        )

    def products(self) -> set[Product]:
        at_levels = (pieces for switch in self.switches for pieces in switch.levels.values())
        return {piece.product for pieces in (*(each.pieces for each in self.numbers), *at_levels) for piece in pieces}


class _Slopes:
    """Numbers the derivatives as further variables."""

    def __init__(self, variables: int) -> None:
        self.starts: dict[Slope, int] = {}
        self.end = variables

    def of(self, variable: Variable, column: str) -> int:
        assert variable.expression is not None
        slope = Slope(variable.expression, column)
        if slope not in self.starts:
            self.starts[slope], self.end = self.end, self.end + variable.expression.width
        return self.starts[slope] + variable.part


def _is_step(encoding: Encoding, variable: Variable) -> bool:
    return isinstance(variable.expression or encoding.derived.get(variable.column), Comparison | Missing)


def _add_to_switch(
    switches: dict[str, Switch], encoding: Encoding, term: ChangedTerm, index: int, shift: float
) -> None:
    name, level = encoding.variables[index][:2]
    if name not in switches:
        levels = ("False", "True") if level is None else encoding.columns[encoding.places[name]].levels
        switches[name] = Switch(name, {each: [] for each in levels}, [])
    switch, others = switches[name], tuple(each for each in term.product if each != index)
    switch.terms.append(term)
    if level is not None:
        switch.levels[level].append(ChangedTerm(term.place, others))
    else:
        for value, pieces in enumerate(switch.levels.values()):
            pieces.append(ChangedTerm(term.place, others, (value - shift) ** term.product.count(index)))
