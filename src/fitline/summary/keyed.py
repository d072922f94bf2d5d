"""Sums by key, for keys of any number: a level, a pair of levels, a cluster."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, Slices

# A table with this many keys for each row is mostly zeros, and would cost more to merge than the rows to add.
_SPARSE = 2


def block_length(keys: int) -> int:
    """Rows to sum at a time: enough to repay a table of these keys, and so few that a long sum rounds little."""
    return max(8192, 4 * keys)


@dataclass
class KeyedSums:
    """A sum takes the place of both its addends, which lets it reuse their memory."""

    size: int
    width: int
    table: Real | None = None  # width × size
    waiting: list[tuple[Array, Array]] = field(default_factory=list)  # keys and values that are not in the table

    @staticmethod
    def of(keys: Array, values: Real, size: int) -> "KeyedSums":
        """`values` has a column for each key, which is from 0 to below `size`."""
        width = values.shape[0]
        if isinstance(values, Extended):
            # The first two slices are whole numbers on a grid, whose sums are exact.
            slices = Slices.of_rows(values)
            first, second, rest = (
                _summed(keys, each, size) for each in (slices.first, slices.second, slices.after_second)
            )
            return KeyedSums(size, width, Extended.of(first) + second + rest)
        if size > _SPARSE * len(keys):
            return KeyedSums(size, width, None, [(keys, values)])
        return KeyedSums(size, width, _summed(keys, values, size))

    def __add__(self, later: "KeyedSums") -> "KeyedSums":
        total = KeyedSums(self.size, self.width, self.table, self.waiting + later.waiting)
        if total.table is None:
            total.table = later.table
        elif later.table is not None:
            total.table += later.table
        if _SPARSE * sum(len(keys) for keys, _ in total.waiting) > self.size:
            total.sums()
        return total

    def sums(self) -> Real:
        """A row for each key."""
        if self.waiting:
            keys, values = zip(*self.waiting, strict=True)
            table = _summed(np.concatenate(keys), np.concatenate(values, axis=1), self.size)
            self.table, self.waiting = table if self.table is None else self.table + table, []
        return np.zeros((self.size, self.width)) if self.table is None else self.table.T


def _summed(keys: Array, values: Array, size: int) -> Array:
    table = np.empty((len(values), size))
    for sums, row in zip(table, values, strict=True):
        sums[:] = np.bincount(keys, row, size)
    return table


@dataclass(frozen=True)
class PairWeights:
    """The weight at each pair of levels that occurs, as sparse matrices that add up to the whole.

    Matrices of like size are added as they come, so each entry is copied only a logarithmic number of times.
    """

    matrices: tuple[Any, ...]

    @staticmethod
    def of(first: Array, second: Array, weights: Array, shape: tuple[int, int]) -> "PairWeights":
        from scipy.sparse import csr_array

        return PairWeights((csr_array((weights, (first.astype(np.int32), second.astype(np.int32))), shape=shape),))

    def __add__(self, later: "PairWeights") -> "PairWeights":
        matrices = [*self.matrices, *later.matrices]
        while len(matrices) > 1 and matrices[-2].nnz < 1.5 * matrices[-1].nnz + 1:
            matrices[-2:] = [matrices[-2] + matrices[-1]]
        return PairWeights(tuple(matrices))

    def matrix(self) -> Any:
        return sum(reversed(self.matrices[:-1]), self.matrices[-1])
