"""The least and the greatest value of each column."""

from dataclasses import dataclass

import numpy as np

from fitline.summary import compiled
from fitline.support.devices import AnyArray, Array, namespace, to_host
from fitline.terms.rows import Rows, columns_of

_RUN_CELLS = 1024  # NumPy reduces short rows slowly, so several are taken as one of about this length
_COMPILED_CELLS = 200_000  # fewer stay in the cache between NumPy's two readings


@dataclass(frozen=True)
class Ranges:
    low: Array
    high: Array

    @staticmethod
    def of(rows: Rows) -> "Ranges":
        """Of the columns, any expressions of them, and last the target."""
        columns, target = extremes(columns_of(rows.values)), extremes(rows.target)
        return Ranges(np.append(columns.low, target.low), np.append(columns.high, target.high))

    def __add__(self, other: "Ranges") -> "Ranges":
        return Ranges(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def extremes(matrix: AnyArray) -> Ranges:
    rows, columns = matrix.shape
    if not rows or not columns:
        return Ranges(np.full(columns, np.inf), np.full(columns, -np.inf))
    xp, run = namespace(matrix), max(_RUN_CELLS // columns, 1)
    if xp is np and matrix.flags.c_contiguous and rows >= 8 * run:
        whole = rows - rows % run
        low, high = _of_long_rows(matrix[:whole].reshape(-1, run * columns))
        matrix = np.vstack([low.reshape(run, -1), high.reshape(run, -1), matrix[whole:]])
    return Ranges(to_host(xp.min(matrix, axis=0)), to_host(xp.max(matrix, axis=0)))


def _of_long_rows(matrix: Array) -> tuple[Array, Array]:
    if matrix.size >= _COMPILED_CELLS and matrix.dtype == np.float64 and compiled.is_loaded():
        from fitline.summary.compiled.extremes import column_extremes

        return column_extremes(matrix)
    return matrix.min(axis=0), matrix.max(axis=0)
