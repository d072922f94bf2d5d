"""The summary of terms that are kept as codes: sums by cell, which become a matrix only once all are in."""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np

from fitline.summary.keyed import KeyedSums, block_length
from fitline.summary.summary import Precision, Summary
from fitline.support.extended import Extended, Real, each_part
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows
from fitline.terms.slots import Slot, scaled


@dataclass(frozen=True)
class SlotSums:
    basis: Basis
    dense: Summary  # of the terms that are in no slot
    with_dense: list[KeyedSums]  # of each slot's value times those terms and the target
    pairs: list[KeyedSums]  # of the product of two slots' values, for each pair in order

    @staticmethod
    def of(basis: Basis, rows: Rows, dense: Summary) -> "SlotSums":
        precise = dense.precision is Precision.EXTENDED
        blocks = rows.blocks(block_length(max(slot.size for slot in basis.slots)))
        sums = reduce(_added, (_of_block(basis, block, precise) for block in blocks))
        return SlotSums(basis, dense, sums[: len(basis.slots)], sums[len(basis.slots) :])

    def __add__(self, later: "SlotSums") -> "SlotSums":
        with_dense, pairs = _added(self.with_dense, later.with_dense), _added(self.pairs, later.pairs)
        return SlotSums(self.basis, self.dense + later.dense, with_dense, pairs)

    def summary(self) -> Summary:
        slots, size = self.basis.slots, len(self.basis.terms) + 2
        sums: Real = np.zeros((size, size))
        if self.dense.precision is Precision.EXTENDED:
            sums = Extended(sums, np.zeros((size, size)))
        dense = np.append(self.basis.unslotted_places, size - 1)

        def put(rows: np.ndarray, columns: np.ndarray, block: Real) -> None:
            sums[np.ix_(rows, columns)], sums[np.ix_(columns, rows)] = block, block.T

        put(dense, dense, self.dense.gram)
        for slot, each in zip(slots, self.with_dense, strict=True):
            put(slot.places, dense, slot.by_term(each.sums()))
        for (first, second), each in zip(combinations_with_replacement(slots, 2), self.pairs, strict=True):
            put(first.places, second.places, _between(first, second, each.sums()[:, 0]))
        return replace(self.dense, sums=sums)


def _of_block(basis: Basis, rows: Rows, precise: bool) -> list[KeyedSums]:
    expanded = basis.slotted(rows.values, rows.target, extended=precise)
    weights: Real = np.ones((1, len(rows))) if rows.weights is None else rows.weights[None]
    weights = Extended.of(weights) if precise else weights
    weighted = scaled(expanded.dense, rows.weights)
    own = list(zip(expanded.slots, expanded.cells, expanded.values, strict=True))
    sums = [KeyedSums.of(cells, scaled(weighted, values), slot.size) for slot, cells, values in own]
    for (slot, cells, values), (other, other_cells, other_values) in combinations_with_replacement(own, 2):
        products = scaled(weights, values, other_values)
        if slot.columns == other.columns:
            sums.append(KeyedSums.of(cells, products, slot.size))
        else:
            sums.append(KeyedSums.of(cells * other.size + other_cells, products, slot.size * other.size))
    return sums


def _between(first: Slot, second: Slot, sums: Real) -> Real:
    """The cross-products of two slots' terms. Slots of the same categories are in the same cell on every row."""
    is_diagonal = first.columns == second.columns
    table = each_part(sums, lambda part: np.diag(part) if is_diagonal else part.reshape(first.size, -1))
    return second.by_term(first.by_term(table).T).T


def _added(left: list[KeyedSums], right: list[KeyedSums]) -> list[KeyedSums]:
    return list(map(operator.add, left, right))
