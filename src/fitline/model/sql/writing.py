"""A model's equation in SQL, on the working basis, whose shifts keep the digits that raw coefficients would cancel.

Terms that share a factor are gathered under it, so that a category is one CASE and a spline one curve.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from fitline.model.result import Fitted
from fitline.model.scoring import trimmed
from fitline.model.sql.cells import Cells
from fitline.model.sql.lookup import lookup
from fitline.model.sql.shared import SharedValues
from fitline.solvers.equation import Equation
from fitline.support import limits, sql
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.encoding import Column, Encoding
from fitline.terms.kinds.expression import ColumnName, Expression
from fitline.terms.levels import AVERAGE, MISSING_LEVEL
from fitline.terms.terms import Product, Variable, without

# Each product's coefficient. The empty product is the constant.
Polynomial = dict[Product, float]


def to_sql(fitted: Fitted, missing: str | None = None) -> str:
    """`missing` is as in `predict`."""
    encoding, predictor = trimmed(fitted).filling(missing), fitted.predictor
    cells = Cells(encoding, fitted.inputs)
    polynomial, shifts = _polynomial(predictor.equation, encoding)
    shared = SharedValues()
    writer = _Writer(cells, encoding.variables, shifts, shared)

    # Every category that is read has a CASE of its own, which is NULL for a new level.
    by_level = []
    for name in encoding.needed_for(target=False):
        if (column := encoding.columns[encoding.places[name]]).kind == "text":
            by_level.append(writer.by_level(column, _take_effects(polynomial, predictor.equation, encoding, column)))

    text = sql.chain([*writer.addends(polynomial), *by_level] or [sql.number(0)], "\n  + ")
    if (ceiling := predictor.equation.ceiling) < math.inf:
        text = sql.case([(f"{text} > {sql.number(ceiling)}", sql.number(ceiling))], text)
    if encoding.log_target:
        text = f"({sql.number(predictor.smearing)} * EXP({text}))"
    text = shared.resolved(text)
    if conditions := cells.conditions():
        text = f"CASE WHEN {sql.chain(conditions, ' AND ')} THEN\n  {text}\nEND"
    text = sql.as_float(text)
    limits.check_sql(len(text))
    return text


def _polynomial(equation: Equation, encoding: Encoding) -> tuple[Polynomial, Array]:
    """And the variables' shifts. Those of levels and of a curve's parts, which are small, are multiplied out."""
    basis, (constant, *slopes) = equation.basis, rounded(equation.coefficients)[:, 0].tolist()
    polynomial = {product: slope for product, slope in zip(basis.terms.products, slopes, strict=True) if slope}
    polynomial[()] = math.fsum([constant, basis.target_shifts[0], *(-basis.offsets * slopes)])
    shifts = basis.shifts.copy()
    for place in np.flatnonzero(shifts).tolist():
        if _is_one_of_several(encoding.variables[place]):
            for product in [each for each in polynomial if place in each]:
                lower = without(product, place)
                polynomial[lower] = polynomial.get(lower, 0.0) - shifts[place] * polynomial[product]
            shifts[place] = 0.0
    return polynomial, shifts


def _is_one_of_several(variable: Variable) -> bool:
    return variable.level is not None or (variable.expression is not None and variable.expression.width > 1)


def _take_effects(
    polynomial: Polynomial, equation: Equation, encoding: Encoding, column: Column
) -> dict[str, Polynomial]:
    """What each level adds by itself. Its terms leave the polynomial."""
    if column.name in encoding.absorbed:
        effects = equation.level_effects(encoding.places[column.name]).tolist()
        return {level: {(): effect} for level, effect in zip(column.levels, effects, strict=False)}
    return {
        variable.level: {(): polynomial.pop((place,), 0.0)}
        for place, variable in enumerate(encoding.variables)
        if variable.column == column.name and variable.level is not None
    }


@dataclass(frozen=True)
class _Writer:
    cells: Cells
    variables: tuple[Variable, ...]
    shifts: Array
    shared: SharedValues

    def total(self, polynomial: Polynomial) -> str:
        return sql.total(self.addends(polynomial))

    def addends(self, polynomial: Polynomial) -> list[str]:
        # By the source of each product's first factor, and then by that factor and its power: what multiplies it.
        gathered: dict[str | Expression, dict[tuple[int, int], Polynomial]] = defaultdict(lambda: defaultdict(dict))
        for product, coefficient in polynomial.items():
            if product and coefficient:
                first = min(product, key=self._precedence)
                variable, rest = self.variables[first], tuple(each for each in product if each != first)
                gathered[variable.expression or variable.column][first, product.count(first)][rest] = coefficient
        found = [sql.number(polynomial[()])] if polynomial.get(()) else []
        for factors in gathered.values():
            found += self._of_one_source(factors)
            limits.check_sql(sum(map(len, found)))
        return found

    def by_level(self, column: Column, polynomials: dict[str, Polynomial]) -> str:
        """A level that has no polynomial adds nothing. A column that is filled takes a new level as the average."""
        values = {level: self.total(polynomials.get(level, {})) for level in column.levels}
        otherwise, of_missing = sql.NULL, values.pop(MISSING_LEVEL, sql.NULL)
        if column.fill is not None:
            average: Polynomial = defaultdict(float)
            for level, share in zip(column.levels, column.shares, strict=False):
                for product, coefficient in polynomials.get(level, {}).items():
                    average[product] += share * coefficient
            otherwise = self.total(average)
        if column.fill not in (None, AVERAGE):
            otherwise = sql.case([(f"{self.cells.cell(column.name)} IS NULL", of_missing)], otherwise)
        return lookup(self.cells.label(column.name), list(values), list(values.values()), otherwise)

    def _precedence(self, place: int) -> tuple[bool, bool, int]:
        """An inner factor is written once for each outer one, so curves, which are long, come first."""
        variable = self.variables[place]
        return variable.level is not None, not _is_one_of_several(variable), place

    def _of_one_source(self, factors: dict[tuple[int, int], Polynomial]) -> list[str]:
        encoding, variable = self.cells.encoding, self.variables[next(iter(factors))[0]]
        if variable.level is not None:
            polynomials = {str(self.variables[place].level): rest for (place, _), rest in factors.items()}
            return [self.by_level(encoding.columns[encoding.places[variable.column]], polynomials)]
        expression = variable.expression or ColumnName(variable.column)
        found, weights = [], np.zeros(expression.width)
        for (place, power), rest in factors.items():
            part = self.variables[place].part
            if expression.width > 1 and power == 1 and () in rest:
                weights[part] = rest.pop(())
            if rest:
                value = self._variable(expression, part, self.shifts[place])
                found.append(f"{self.total(rest)} * {value if power == 1 else f'POWER({value}, {power})'}")
        return [self._sum_of_parts(expression, weights), *found] if weights.any() else found

    def _variable(self, expression: Expression, part: int, shift: float) -> str:
        if expression.width > 1:
            return self._sum_of_parts(expression, np.eye(expression.width)[part])
        return sql.less(self.shared.name(self.cells.value(expression)), shift)

    def _sum_of_parts(self, expression: Expression, weights: Array) -> str:
        common = expression.sql_shared(*map(self.cells.value, expression.arguments))
        return expression.sql_of_parts(weights, self.shared.name(common))
