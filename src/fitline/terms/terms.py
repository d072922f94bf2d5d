"""A model's terms, each a product of variables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, groupby
from math import comb
from typing import NamedTuple

import numpy as np

from fitline.support import limits
from fitline.support.devices import AnyArray, Array, beside, is_sparse
from fitline.support.extended import Real, rounded
from fitline.terms.kinds.expression import ATOM, Expression

INTERCEPT = "(intercept)"

# The variables that a term multiplies, by index and in ascending order. A power repeats its variable.
Product = tuple[int, ...]


class Variable(NamedTuple):
    """A number for each row: a column, 1 where a category has this level, or an expression of columns."""

    column: str  # or the expression's name
    level: str | None = None
    expression: Expression | None = None
    part: int = 0  # which of the expression's values, where it has several

    @property
    def name(self) -> str:
        if self.level is not None:
            return f"{self.column}={self.level}"
        return f"{self.column}[{self.part + 1}]" if self.expression and self.expression.width > 1 else self.column

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the encoding that it depends on."""
        return tuple(each.name for each in self.expression.inputs()) if self.expression else (self.column,)


class LeftOut(NamedTuple):
    """A column or a term that is not in the model."""

    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Terms:
    variables: int  # how many there are; a term need not use each
    factors: Array  # a row for each term, in order of degree: its product, padded with -1

    @staticmethod
    def of(variables: int, products: Iterable[Product]) -> "Terms":
        ordered = sorted(dict.fromkeys(products), key=len)
        depth = len(ordered[-1]) if ordered else 1
        padded = [product + (-1,) * (depth - len(product)) for product in ordered]
        return Terms(variables, np.array(padded, dtype=np.int64).reshape(len(ordered), depth))

    @staticmethod
    @lru_cache(maxsize=8)
    def complete(variables: int, degree: int) -> "Terms":
        if degree == 1:
            return Terms(variables, np.arange(variables)[:, None])
        return Terms.of(variables, polynomial(range(variables), [], degree, limits.SUMMARY_TERMS))

    def __len__(self) -> int:
        return len(self.factors)

    @cached_property
    def products(self) -> list[Product]:
        depths = (self.factors >= 0).sum(axis=1).tolist()
        return [tuple(row[:depth]) for row, depth in zip(self.factors.tolist(), depths, strict=True)]

    @cached_property
    def plain(self) -> bool:
        """Whether the terms are just the variables, in order."""
        return self.factors.shape == (self.variables, 1) and bool((self.factors[:, 0] == np.arange(len(self))).all())

    def stay_sparse(self, values: AnyArray) -> bool:
        """Whether these values are sparse and serve as the terms without being expanded."""
        return is_sparse(values) and self.plain

    def subset(self, keep: Array) -> "Terms":
        factors = self.factors[keep]
        return Terms(self.variables, factors[:, : max(int((factors >= 0).any(axis=0).sum()), 1)])

    def multiply(self, variables: Real) -> Real:
        """From a row for each variable to a row for each term."""
        home = rounded(variables)
        values = variables[beside(home, self.factors[:, 0])]
        for column in self.factors.T[1:]:
            start = int((column < 0).sum())
            values[start:] *= variables[beside(home, column[start:])]
        return values

    def shiftable(self) -> Array:
        """The variables that can be shifted without changing what the terms and an intercept can fit."""
        allowed = np.ones(self.variables, dtype=bool)
        if self.factors.shape[1] > 1:
            present = {(), *self.products}
            for product in self.products:
                for variable in set(product):
                    allowed[variable] &= without(product, variable) in present
        return allowed

    def horner(self, shifted: Iterable[int]) -> list[tuple[Array, Array, int]]:
        """The steps that undo these variables' shifts in the coefficients, each `lower -= shift * upper`.

        A step has the places of the lower and the upper coefficients, and the variable.
        """
        place, wanted = {product: index for index, product in enumerate([(), *self.products])}, set(shifted)
        users: dict[int, dict[int, list[tuple[int, int]]]] = {}
        for product in self.products:
            for variable in wanted.intersection(product):
                pair = (place[without(product, variable)], place[product])
                users.setdefault(variable, {}).setdefault(product.count(variable), []).append(pair)
        steps = []
        for variable, by_power in users.items():
            pairs = {power: np.array(each).T for power, each in by_power.items()}
            for lowest in range(1, len(pairs) + 1):
                steps += [(pairs[power][0], pairs[power][1], variable) for power in range(len(pairs), lowest - 1, -1)]
        return steps

    def names(self, variables: Sequence[Variable]) -> list[str]:
        """No two are the same: a column whose name reads as another term is set in backticks."""
        names = (
            [each.name for each in variables]
            if self.plain
            else [product_name(each, variables) for each in self.products]
        )
        if len({INTERCEPT, *names}) > len(names):
            return names
        counts = Counter([INTERCEPT, *names])
        marked = [
            each if each.expression or each.column.isidentifier() else each._replace(column=f"`{each.column}`")
            for each in variables
        ]
        taken = {INTERCEPT} | {name for name in names if counts[name] == 1}
        for place, product in enumerate(self.products):
            if counts[names[place]] > 1:
                names[place] = product_name(product, marked)
                while names[place] in taken:
                    names[place] += "'"
                taken.add(names[place])
        return names

    def by_column(self, variables: Sequence[Variable]) -> dict[str, list[int]]:
        """For each column, the terms that it takes part in."""
        places: dict[str, list[int]] = {}
        for place, product in enumerate(self.products):
            for variable in product:
                for column in variables[variable].columns:
                    own = places.setdefault(column, [place])
                    if own[-1] != place:
                        own.append(place)
        return places


def without(product: Product, variable: int) -> Product:
    """The product with one power of `variable` less."""
    place = product.index(variable)
    return product[:place] + product[place + 1 :]


def product_name(product: Product, variables: Sequence[Variable]) -> str:
    if len(product) == 1:
        return variables[product[0]].name
    numbers_first = sorted(product, key=lambda variable: variables[variable].level is not None)
    powers = [(_as_factor(variables[variable]), len(list(run))) for variable, run in groupby(numbers_first)]
    return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers)


def _as_factor(variable: Variable) -> str:
    return f"({variable.name})" if variable.expression and variable.expression.binding < ATOM else variable.name


def polynomial_size(numbers: int, levels: int, degree: int) -> int:
    return comb(numbers + degree, degree) - 1 + levels * comb(numbers + degree - 1, degree - 1)


def polynomial(numbers: Sequence[int], levels: Sequence[int], degree: int, most: int) -> list[Product]:
    """Every product up to `degree` in which at most one factor is a category's level."""
    limits.check_terms(polynomial_size(len(numbers), len(levels), degree), most)
    products: list[Product] = [(variable,) for variable in sorted([*numbers, *levels])]
    for power in range(2, degree + 1):
        products += combinations_with_replacement(numbers, power)
        lower = combinations_with_replacement(numbers, power - 1)
        products += (tuple(sorted((*product, level))) for product in lower for level in levels)
    return products
