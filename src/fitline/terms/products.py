"""Products of a model's shifted variables that need not be among its terms, and the slopes of its expressions."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, namespace, on_device, to_host
from fitline.support.extended import Real, rounded
from fitline.terms.basis import Basis
from fitline.terms.encoding import Encoding
from fitline.terms.kinds.expression import Expression, derivative
from fitline.terms.rows import Coded, Layout, Rows, columns_of, dense
from fitline.terms.slots import Slotted
from fitline.terms.terms import Product, Terms


class Slope(NamedTuple):
    """An expression's derivative by one column. Each of its parts is a further variable, after the model's own."""

    expression: Expression
    column: str


class Products:
    def __init__(
        self, encoding: Encoding, shifts: Array, products: Iterable[Product], slopes: Sequence[Slope] = ()
    ) -> None:
        self.encoding, self.slopes = encoding, slopes
        own = encoding.layout or Layout(np.arange(len(shifts)), np.full(len(shifts), -1), {})
        further = sum(each.expression.width for each in slopes)
        start = max(len(encoding.columns), own.sources.max(initial=-1) + 1)
        sources = np.append(own.sources, start + np.arange(further))
        self.layout = Layout(sources, np.append(own.codes, np.full(further, -1)), own.shares)
        terms = Terms.of(len(sources), filter(None, products))
        self.places = {product: place for place, product in enumerate([(), *terms.products])}
        whole = Basis(terms, True, np.append(shifts, np.zeros(further)), np.zeros(len(terms)), np.zeros(0), self.layout)
        self.basis = whole.part(np.ones(len(terms), dtype=bool))

    def expand(self, rows: Rows) -> tuple[Real, Array]:
        """A row for the constant and each product; and for each slope, whether it is infinite on some row."""
        matrix = dense(columns_of(rows.values))
        xp, columns, is_infinite = namespace(matrix), [matrix.T], []
        value_of = cache(partial(self.encoding.evaluate, matrix=matrix, places=rows.places))
        for expression, column in self.slopes:
            values = derivative(expression, column, value_of)
            if isinstance(values, float):
                values = beside(matrix, np.full((len(rows), expression.width), values))
            values = xp.reshape(values, (len(rows), expression.width)).T
            is_infinite.append(not xp.all(xp.isfinite(values)))
            columns.append(xp.zeros_like(values) if is_infinite[-1] else values)
        coded = self.basis.view(Coded(xp.concat(columns).T if self.slopes else matrix, self.layout))
        has_slots = self.basis.slots and not on_device(matrix)
        return self.basis.slotted(coded) if has_slots else self.basis.expand(coded), np.array(is_infinite, dtype=bool)


def combined(expanded: Real, coefficients: Array) -> AnyArray:
    """A row for each column of `coefficients`."""
    if isinstance(expanded, Slotted):
        return expanded.times(coefficients)
    return beside(expanded, coefficients).T @ expanded


def summed(expanded: Real, weights: AnyArray, size: int) -> Array:
    """The sum of each of the `size` expanded terms under each row of `weights`: terms × those."""
    if isinstance(expanded, Slotted):
        return np.column_stack([expanded.sums(each, size) for each in weights])
    return to_host(rounded(expanded) @ weights.T)
