"""A round step in each number, and what it does to the terms. On a curve that is not the slope times the step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.inference.changes import ChangedTerm, Derivative
from fitline.support.devices import AnyArray, Array, namespace
from fitline.support.errors import RowError
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.encoding import Column, Encoding
from fitline.terms.kinds.expression import Expression
from fitline.terms.products import Products, combined, summed
from fitline.terms.rows import Rows, columns_of, weights_of
from fitline.terms.splits import TRAIN
from fitline.terms.terms import without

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


def measured_variances(data: Dataset, encoding: Encoding, names: Sequence[str]) -> dict[str, float]:
    """Of these columns in the training rows. It takes a pass."""
    means = {encoding.places[name]: encoding.columns[encoding.places[name]].mean or 0.0 for name in names}

    def sums(rows: Rows) -> Array:
        rows = rows.part(TRAIN)
        columns, weights = columns_of(rows.values), weights_of(rows)
        with np.errstate(over="ignore"):
            squares = [float((weights * (columns[:, place] - mean) ** 2).sum()) for place, mean in means.items()]
        return np.array([float(weights.sum()), *squares])

    weight, *squares = data.reduce(sums, lambda early, late: early + late).tolist()
    return {name: each / weight for name, each in zip(names, squares, strict=True)}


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


@dataclass(frozen=True)
class Moved:
    """What a step adds, as weighted sums over rows. They are NaN if it takes a row to where a term is undefined."""

    fitted: float
    exponentials: float  # of the fitted values, under a log target
    terms: Array  # in the order of the move's places

    def __add__(self, later: "Moved") -> "Moved":
        return Moved(self.fitted + later.fitted, self.exponentials + later.exponentials, self.terms + later.terms)


@dataclass(frozen=True, eq=False)
class Move:
    """A step that is measured by taking it in every row."""

    column: int
    size: float
    expressions: dict[Expression, int]  # of the column, each with its first place in the matrix
    products: Products  # the terms that move
    places: list[int]  # of the constant's coefficient, and then of theirs

    @staticmethod
    def of(encoding: Encoding, basis: Basis, kept: Array, name: str, size: float) -> "Move":
        moving = {index for index, each in enumerate(encoding.variables) if name in each.columns}
        places = {
            product: place
            for place, product in enumerate(basis.terms.products, 1)
            if kept[place] and not moving.isdisjoint(product)
        }
        products, used = Products(encoding, basis.shifts, places), moving.intersection(set().union(*places))
        expressions = {
            expression: int(products.layout.sources[index]) - encoding.variables[index].part
            for index in used
            if (expression := encoding.variables[index].expression)
        }
        return Move(encoding.places[name], size, expressions, products, [places.get(x, 0) for x in products.places])

    def taken(self, rows: Rows, coefficients: Array, fitted: AnyArray, ceiling: float) -> Moved:
        """`rows` have a matrix of their own, which is changed and put back. `fitted` is not yet held to the ceiling."""
        xp, weights = namespace(fitted), weights_of(rows)
        own, matrix = coefficients[self.places, None], columns_of(rows.values)

        def measured() -> tuple[AnyArray, Array]:
            expanded = self.products.expand(rows)[0]
            return combined(expanded, own)[0], summed(expanded, weights[None], len(self.places))[:, 0]

        spans = [slice(self.column, self.column + 1), *(slice(at, at + x.width) for x, at in self.expressions.items())]
        originals = [xp.asarray(matrix[:, span], copy=True) for span in spans]
        before, sums_before = measured()
        try:
            matrix[:, self.column] += self.size
            for expression, span in zip(self.expressions, spans[1:], strict=True):
                values = self.products.encoding.evaluate(expression, matrix, rows.places)
                matrix[:, span] = xp.reshape(values, (len(rows), expression.width))
            after, sums_after = measured()
        except RowError:
            return Moved(math.nan, math.nan, np.full(len(self.places), np.nan))
        finally:
            for span, values in zip(spans, originals, strict=True):
                matrix[:, span] = values
        added = after - before
        if ceiling < math.inf:
            moved, fitted = xp.clip(fitted + added, None, ceiling), xp.clip(fitted, None, ceiling)
            added = moved - fitted
        grown = weights @ (xp.exp(fitted) * xp.expm1(added)) if self.products.encoding.log_target else 0.0
        return Moved(float(weights @ added), float(grown), sums_after - sums_before)
