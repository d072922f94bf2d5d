"""Terms that hold a category of many levels, kept as codes.

On any row, only one of the terms `x*g=a`, `x*g=b`, ... is not 0. Together they are a slot: for each row a cell, which
says which term it is, and a value. A row costs as much as its slots, however many levels they have.
"""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from fitline.support.devices import Array
from fitline.support.extended import Real, each_part, rounded
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Coded, Layout
from fitline.terms.terms import Product, Terms

# With fewer terms, a slot is quicker to expand a block of rows at a time than to look up by code.
_LEAST_TERMS = 12
_MOST_CELLS_PER_TERM = 8


@dataclass(frozen=True, eq=False)
class Slot:
    columns: tuple[int, ...]  # of its categories
    sizes: tuple[int, ...]  # the levels of each, and one more for the average level
    numbers: Product  # the variables that its value multiplies
    places: Array  # of its terms among the coefficients
    cells: Array  # of those terms
    blended: Array  # the cells in which some category is at its average level
    blend: Array  # terms × those cells: each term's indicator there

    @staticmethod
    def of(layout: Layout, columns: tuple[int, ...], numbers: Product, places: Array, codes: Array) -> "Slot":
        """`codes` has a row for each category, and a column for each term."""
        sizes = tuple(len(layout.shares[column]) + 1 for column in columns)
        cells, parts = [], []
        for averaged in product((False, True), repeat=len(columns)):
            cells.append(
                np.ravel_multi_index(tuple(np.where(np.array(averaged)[:, None], AVERAGE, codes)), sizes, "wrap")
            )
            shares = [
                layout.shares[column][own] for column, own, used in zip(columns, codes, averaged, strict=True) if used
            ]
            parts.append(np.prod(shares, axis=0))
        blended, at = np.unique(cells[1:], return_inverse=True)
        blend = np.zeros((len(places), len(blended)))
        blend[np.arange(len(places)), at.reshape(-1, len(places))] = parts[1:]
        return Slot(columns, sizes, numbers, places, cells[0], blended, blend)

    @property
    def size(self) -> int:
        return prod(self.sizes)

    def cells_of(self, values: Coded) -> Array:
        return np.asarray(np.ravel_multi_index([values.codes(column) for column in self.columns], self.sizes, "wrap"))

    def by_cell(self, by_coefficient: Array) -> Array:
        """From a row for each coefficient to one for each cell."""
        own = by_coefficient[self.places]
        found = np.zeros((self.size, *own.shape[1:]))
        found[self.cells], found[self.blended] = own, self.blend.T @ own
        return found

    def by_term(self, sums: Real) -> Real:
        """From a row of sums for each cell to one for each of its terms."""
        if not rounded(sums[self.blended]).any():
            return sums[self.cells]
        return each_part(sums, lambda part: part[self.cells] + self.blend @ part[self.blended])


def find_slots(terms: Terms, layout: Layout) -> tuple[Slot, ...]:
    if np.count_nonzero(layout.codes >= 0) < 4:
        return ()
    sources, codes = layout.sources.tolist(), layout.codes.tolist()
    members: dict[tuple[tuple[int, ...], Product], list[list[int]]] = {}
    for place, variables in enumerate(terms.products, 1):
        if levels := [each for each in variables if codes[each] >= 0]:
            key = (tuple(sources[each] for each in levels), tuple(each for each in variables if codes[each] < 0))
            members.setdefault(key, []).append([place, *(codes[each] for each in levels)])
    slots = []
    for (columns, numbers), own in members.items():
        cells = prod(len(layout.shares[column]) + 1 for column in columns)
        if len(own) >= _LEAST_TERMS and cells <= _MOST_CELLS_PER_TERM * len(own):
            table = np.array(own).T
            slots.append(Slot.of(layout, columns, numbers, table[0], table[1:]))
    return tuple(slots)


@dataclass(frozen=True)
class Slotted:
    """Working terms of some rows, with a column for each row, as `Basis.expand` would give them without slots."""

    places: Array  # of the terms that are in no slot, the constant first, among the coefficients
    dense: Real  # those terms, and then any targets
    slots: tuple[Slot, ...]
    cells: list[Array]  # for each slot
    values: list[Real | None]  # likewise; None is 1

    def times(self, coefficients: Array) -> Array:
        """A row for each column of `coefficients`."""
        total = coefficients[self.places].T @ self.dense[: len(self.places)]
        for slot, cells, values in zip(self.slots, self.cells, self.values, strict=True):
            total += scaled(slot.by_cell(coefficients).T.take(cells, axis=1), values)
        return np.asarray(total)

    def sums(self, weights: Array, size: int) -> Array:
        """The weighted sum of each of the `size` terms."""
        total = np.zeros(size)
        total[self.places] = self.dense[: len(self.places)] @ weights
        for slot, cells, values in zip(self.slots, self.cells, self.values, strict=True):
            total[slot.places] = slot.by_term(np.bincount(cells, scaled(weights, values), slot.size))
        return total


@dataclass(frozen=True)
class SlottedProduct:
    """The transpose of a matrix times such rows. It is multiplied by vectors without being formed."""

    matrix: Array
    rows: Slotted
    __array_ufunc__ = None  # NumPy leaves `vector @ product` to the method below

    def __matmul__(self, weights: Array) -> Array:
        return np.asarray(self.rows.sums(weights, len(self.matrix)) @ self.matrix)

    def __rmatmul__(self, vector: Array) -> Array:
        return np.asarray(self.rows.times(self.matrix @ vector[:, None])[0])

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.rows.times(self.matrix)


def scaled(values: Real, *factors: Real | None) -> Real:
    for factor in factors:
        values = values if factor is None else values * factor
    return values


class SlottedNorms:
    """The squared norm of each row times a matrix, from tables by cell.

    The terms in no slot are taken to an orthonormal basis first, so that their own near-dependencies cost no digits.
    """

    def __init__(self, matrix: Array, places: Array, slots: tuple[Slot, ...]) -> None:
        directions, self.triangle = np.linalg.qr(matrix[places].T)
        self.with_dense = [2 * slot.by_cell(matrix @ directions) for slot in slots]
        self.pairs: dict[tuple[int, int], Array] = {}
        for first, slot in enumerate(slots):
            rows = slot.by_cell(matrix)
            for second, other in enumerate(slots[: first + 1]):
                others = rows if other is slot else other.by_cell(matrix)
                # Slots of the same categories are in the same cell on every row.
                table = np.vecdot(rows, others) if other.columns == slot.columns else rows @ others.T
                self.pairs[first, second] = table if other is slot else 2 * table

    def __call__(self, rows: Slotted) -> Array:
        orthonormal = self.triangle @ rows.dense[: len(rows.places)]
        total = np.einsum("ij,ij->j", orthonormal, orthonormal)
        for table, cells, values in zip(self.with_dense, rows.cells, rows.values, strict=True):
            total += scaled(np.einsum("ji,ij->j", table.take(cells, axis=0), orthonormal), values)
        for (first, second), table in self.pairs.items():
            cells = rows.cells[first] if table.ndim == 1 else rows.cells[first] * table.shape[1] + rows.cells[second]
            total += scaled(table.take(cells), rows.values[first], rows.values[second])
        return np.asarray(np.maximum(total, 0.0))
