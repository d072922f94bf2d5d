"""The least and the greatest value of each column."""

from dataclasses import dataclass

import numpy as np

from fitline.support.devices import AnyArray, Array, namespace, to_host
from fitline.terms.rows import Rows, columns_of

_RUN_CELLS = 1024  # NumPy reduces short rows slowly, so several are taken as one of about this length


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
    xp, run = namespace(matrix), _RUN_CELLS // columns
    if xp is np and matrix.flags.c_contiguous and rows >= 4 * run > 4:
        whole = rows - rows % run
        runs = matrix[:whole].reshape(-1, run * columns)
        matrix = np.vstack([runs.min(axis=0).reshape(run, -1), runs.max(axis=0).reshape(run, -1), matrix[whole:]])
    return Ranges(to_host(xp.min(matrix, axis=0)), to_host(xp.max(matrix, axis=0)))
