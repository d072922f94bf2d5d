"""A round step in each number, and what it does to the terms. On a curve that is not the slope times the step."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.inference.changes import ChangedTerm, Derivative
from fitline.solvers.equation import Equation
from fitline.summary.products import block_rows
from fitline.support.devices import Array
from fitline.support.errors import RowError
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.encoding import Column, Encoding
from fitline.terms.products import Products, combined, summed
from fitline.terms.rows import Rows, columns_of, dense, weights_of
from fitline.terms.terms import without

# A step is taken in at most about so many rows, which tell its mean to within a percent or two; and in so many cells.
MOVED_ROWS, MOVED_CELLS = 20_000, 4_000_000
_DAYS = (1.0, 7.0, 30.0, 365.0)


def step_size(column: Column, variance: float, *, is_curved: bool) -> float:
    """The power of ten, or for a date the period, nearest to the SD. A column of 0 and 1 moves by 1.

    A curve is known only near the fitted rows, so its step stays below the SD.
    """
    mean = column.mean or 0.0
    if not 0 < variance < math.inf or math.isclose(variance, mean * (1 - mean), rel_tol=1e-6):
        return 1.0
    if column.kind == "date" and variance > 0.1:
        return min(_DAYS, key=lambda days: abs(math.log(days**2 / variance)))
    exponent = math.log10(variance) / 2
    return float(f"1e{math.floor(exponent - 0.2) if is_curved else round(exponent)}")


def binomial_pieces(encoding: Encoding, basis: Basis, number: Derivative, size: float) -> list[ChangedTerm]:
    """What a step adds to the terms of a number that is in no expression."""
    pieces = []
    for place, _, _ in number.pieces:
        product = basis.terms.products[place - 1]
        index = next(each for each in product if encoding.variables[each].column == number.name)
        power, factor = product.count(index), 1.0
        for taken in range(1, power + 1):
            product, factor = without(product, index), factor * size
            pieces.append(ChangedTerm(place, product, math.comb(power, taken) * factor))
    return pieces


class Moved(NamedTuple):
    """What a step adds, as means over the rows."""

    fitted: float
    exponentials: float  # of the fitted values, under a log target
    terms: dict[int, float]  # by the places of their coefficients


class Mover:
    """Measures a step by taking it in each of some rows, which are on the host."""

    def __init__(self, encoding: Encoding, equation: Equation, kept: Array, rows: Rows) -> None:
        self.encoding, self.equation, self.kept = encoding, equation, kept
        self.fitted = replace(equation, ceiling=math.inf).predict(rows)[:, 0]
        self.shares = weights_of(rows) / weights_of(rows).sum()
        # A matrix of their own, which a step changes and puts back.
        self.rows = replace(rows, values=np.array(dense(columns_of(rows.values)), dtype=np.float64, order="F"))

    def moved(self, name: str, size: float) -> Moved | None:
        """None if the step takes a row to where a term is undefined."""
        encoding, basis, matrix = self.encoding, self.equation.basis, self.rows.values
        moving = {index for index, each in enumerate(encoding.variables) if name in each.columns}
        terms = enumerate(basis.terms.products, 1)
        place_of = {product: place for place, product in terms if self.kept[place] and not moving.isdisjoint(product)}
        products = Products(encoding, basis.shifts, place_of)
        places = [place_of.get(each, 0) for each in products.places]  # the constant comes first, and does not move
        spans = {}
        for index in moving.intersection(set().union(*place_of)):
            if expression := encoding.variables[index].expression:
                start = int(products.layout.sources[index]) - encoding.variables[index].part
                spans[expression] = slice(start, start + expression.width)

        column = encoding.places[name]
        originals = [(span, matrix[:, span].copy()) for span in (slice(column, column + 1), *spans.values())]
        before, means_before = self._measured(products, places)
        try:
            matrix[:, column] += size
            for expression, span in spans.items():
                matrix[:, span] = encoding.evaluate(expression, matrix, self.rows.places).reshape(len(matrix), -1)
            after, means_after = self._measured(products, places)
        except RowError:
            return None
        finally:
            for span, values in originals:
                matrix[:, span] = values
        return Moved(
            *self._means(after - before), dict(zip(places, (means_after - means_before).tolist(), strict=True))
        )

    def _measured(self, products: Products, places: list[int]) -> tuple[Array, Array]:
        """What these terms add to each row's fitted value, and each term's mean."""
        coefficients, added, means, start = rounded(self.equation.coefficients)[places], [], np.zeros(len(places)), 0
        for block in self.rows.blocks(block_rows(self.rows, len(places))):
            expanded = products.expand(block)[0]
            added.append(combined(expanded, coefficients)[0])
            means += summed(expanded, self.shares[None, start : start + len(block)], len(places))[:, 0]
            start += len(block)
        return np.concatenate(added), means

    def _means(self, added: Array) -> tuple[float, float]:
        """Of the change in the fitted values, which are held to their ceiling, and of that in their exponentials."""
        fitted, ceiling = self.fitted, self.equation.ceiling
        if ceiling < math.inf:
            added, fitted = (
                np.minimum(fitted + added, ceiling) - np.minimum(fitted, ceiling),
                np.minimum(fitted, ceiling),
            )
        grown = self.shares @ (np.exp(fitted) * np.expm1(added)) if self.encoding.log_target else 0.0
        return float(self.shares @ added), float(grown)
