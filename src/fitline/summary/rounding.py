"""What the digits of each variable's values say of the rounding that they carry.

A value that was rounded needs all the bits of its format, or nearly all. So a variable is exact unless its longest
values need 23 or 24 bits, as those of float32 do, or over 50, as those of float64 do. Those are exact too if they
share one coarse grid, as whole numbers and quarters do: rounding would have left the smaller ones a finer grid.
"""

from dataclasses import dataclass

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, is_sparse, namespace, to_host, where_true
from fitline.terms.rows import Coded, columns_of

SINGLE_ERROR, DOUBLE_ERROR = 2.0**-23, 2.0**-49  # relative, and enough for a few operations
_SHORT, _SINGLE, _MEDIUM = 22, 24, 50  # bits
_COARSE = 2.0**-8  # the finest grid that is taken to be the data's own


@dataclass(frozen=True, eq=False)
class Rounding:
    """Each array has a row for the values of over 22 bits, one for those of over 24, and one for those of over 50."""

    least: Array  # for each variable, the least size of such a value; infinite if there is none
    greatest: Array
    format_bits: int  # of the type in which the values came

    @staticmethod
    def of(values: AnyArray, block: int) -> "Rounding":
        matrix = columns_of(values)
        if is_sparse(matrix):
            return _of_sparse(matrix)
        # Most columns are settled by their first rows. The others are looked at closely only where it would matter.
        found = _of_dense(matrix[:16])
        bits = found._telling_bits()
        for start in range(16, len(matrix), block):
            if (bits >= found.format_bits).all():
                break
            rows = matrix[start : start + block]
            if len(telling := where_true(_longer(_overlaid(rows), bits).any(axis=0))):
                more = _of_dense(rows[:, beside(rows, telling)])
                found.least[:, telling] = np.minimum(found.least[:, telling], more.least)
                found.greatest[:, telling] = np.maximum(found.greatest[:, telling], more.greatest)
                bits = found._telling_bits()
        sources = values.layout.sources if isinstance(values, Coded) else slice(None)
        return Rounding(found.least[:, sources], found.greatest[:, sources], found.format_bits)

    def __add__(self, other: "Rounding") -> "Rounding":
        least, greatest = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return Rounding(least, greatest, max(self.format_bits, other.format_bits))

    def _telling_bits(self) -> Array:
        """For each variable, how many bits a further value must exceed to change its verdict."""
        fine_single, fine_double = self.least[0] < _COARSE * 2.0**_SHORT, self.least[2] < _COARSE * 2.0**_MEDIUM
        unless_double = np.where(self.greatest[1] > 0, _MEDIUM, np.where(fine_single, _SINGLE, _SHORT))
        return np.where(fine_double, np.inf, unless_double)

    @np.errstate(all="ignore")
    def errors(self) -> Array:
        """The relative error that each variable may carry."""
        least, greatest = self.least, self.greatest
        single, double = (greatest[0] > 0) & (greatest[1] == 0) & (least[0] < 2.0**_SHORT), greatest[2] > 0
        single_grid = (least[0] >= _COARSE * 2.0**_SHORT) & (greatest[0] < 4 * least[0])
        double_grid = (least[2] >= _COARSE * 2.0**_MEDIUM) & (greatest[2] < 8 * least[2])
        double_grid &= greatest[2] < 2.0**self.format_bits
        # On a grid that may be float32's own, a value is off by no more than one rounding to it.
        once = 0.35 * np.spacing(greatest[0].astype(np.float32)) / np.sqrt(least[0] * greatest[0])
        cases = [double & ~double_grid, single & ~single_grid, single & (self.format_bits == _SINGLE)]
        return np.select(cases, [DOUBLE_ERROR, SINGLE_ERROR, once], 0.0)


def _format_bits(values: AnyArray) -> int:
    return 1 - int(np.log2(float(namespace(values).finfo(values.dtype).eps)))


def _longer(values: AnyArray, bits: Array) -> AnyArray:
    """Which values need more than so many bits, by Veltkamp's splitting."""
    splitter = beside(values, 2.0 ** (max(_format_bits(values), 53) - bits) + 1)
    spread = values * splitter
    return spread - (spread - values) != values


def _overlaid(rows: AnyArray) -> AnyArray:
    """Where that is quick, one row whose values are as long as the longest of each column. Otherwise the rows."""
    if type(rows) is not np.ndarray or rows.dtype != np.float64:
        return rows
    bits = np.bitwise_or.reduce(rows.view(np.uint64), axis=0, keepdims=True)
    return (bits % np.uint64(2**52) + np.uint64(2**52)).astype(np.float64)


def _of_dense(rows: AnyArray) -> Rounding:
    xp, shape = namespace(rows), (3, rows.shape[1])
    if not len(rows):
        return Rounding(np.full(shape, np.inf), np.zeros(shape), _format_bits(rows))
    long, sizes = _longer(rows, np.array([_SHORT, _SINGLE, _MEDIUM])[:, None, None]), xp.abs(rows)
    least, greatest = xp.min(xp.where(long, sizes, xp.inf), axis=1), xp.max(xp.where(long, sizes, 0.0), axis=1)
    return Rounding(to_host(least).astype(np.float64), to_host(greatest).astype(np.float64), _format_bits(rows))


def _of_sparse(matrix: AnyArray) -> Rounding:
    found = _of_dense(np.empty((0, matrix.shape[1]), matrix.dtype))
    if not _longer(_overlaid(matrix.data[:, None]), np.array([_SHORT])).any():
        return found
    for place, bits in enumerate((_SHORT, _SINGLE, _MEDIUM)):
        long = _longer(matrix.data, np.array([bits]))
        np.minimum.at(found.least[place], matrix.indices[long], np.abs(matrix.data[long]))
        np.maximum.at(found.greatest[place], matrix.indices[long], np.abs(matrix.data[long]))
    return found
