"""Sums by key, for keys of any number: a level, a pair of levels, a cluster."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitline.summary import compiled
from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, Slices

# A table with this many keys for each row is mostly zeros, and would cost more to merge than the rows to add.
_SPARSE = 2
_COMPILED_VALUES = 50_000
_DENSE_PAIRS = 2**22


def block_length(keys: int) -> int:
    """Rows to sum at a time: enough to repay a table of these keys, and so few that a long sum rounds little."""
    return max(8000, 4 * keys)


@dataclass
class KeyedSums:
    """A sum takes the place of both its addends, which lets it reuse their memory."""

    size: int
    width: int
    table: Real | None = None  # size × width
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
        return np.zeros((self.size, self.width)) if self.table is None else self.table


def _summed(keys: Array, values: Array, size: int) -> Array:
    """Both ways add in the same order, so the loop is used whenever a large input has loaded its compiler."""
    table = np.zeros((size, len(values)))
    if values.size >= _COMPILED_VALUES and compiled.is_loaded():
        from fitline.summary.compiled.keyed import add_by_key

        add_by_key(keys, values, table)
    else:
        for sums, row in zip(table.T, values, strict=True):
            sums[:] = np.bincount(keys, row, size)
    return table


def pair_weights(first: Array, second: Array, weights: Array, shape: tuple[int, int]) -> "DensePairs | SparsePairs":
    """The weight at each pair of two categories' levels."""
    if shape[0] * shape[1] <= _DENSE_PAIRS:
        return DensePairs(KeyedSums.of(first * shape[1] + second, weights[None], shape[0] * shape[1]), shape)
    from scipy.sparse import csr_array

    return SparsePairs((csr_array((weights, (first.astype(np.int32), second.astype(np.int32))), shape=shape),))


@dataclass(frozen=True)
class DensePairs:
    weights: KeyedSums
    shape: tuple[int, int]

    def __add__(self, later: "DensePairs") -> "DensePairs":
        return DensePairs(self.weights + later.weights, self.shape)

    def matrix(self) -> Any:
        """Sparse after all, if few pairs occur."""
        from scipy.sparse import csr_array

        table = self.weights.sums().reshape(self.shape)
        return table if np.count_nonzero(table) > table.size / 10 else csr_array(table)


@dataclass(frozen=True)
class SparsePairs:
    """Sparse matrices that add up to the whole.

    Matrices of like size are added as they come, so each entry is copied only a logarithmic number of times.
    """

    matrices: tuple[Any, ...]

    def __add__(self, later: "SparsePairs") -> "SparsePairs":
        matrices = [*self.matrices, *later.matrices]
        while len(matrices) > 1 and matrices[-2].nnz < 1.5 * matrices[-1].nnz + 1:
            matrices[-2:] = [matrices[-2] + matrices[-1]]
        return SparsePairs(tuple(matrices))

    def matrix(self) -> Any:
        return sum(reversed(self.matrices[:-1]), self.matrices[-1])
