"""The summary of dense rows, in either precision.

Rows are copied a tile at a time into a buffer that stays in the cache, as one vector for each term. Cross-products
are then dot products of vectors, taken four by four so that each load serves four sums.
"""

import numpy as np

from fitline.summary.compiled.machinery import dot, index, prefetch, reordered, run, strict
from fitline.support.devices import Array
from fitline.support.extended import Extended, add, leading, multiply, square_root
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, dense

_PANEL = 128


@strict
def _load(source: Array, shifts: Array, vectors: Array) -> None:
    """Transpose rows into vectors, less their shifts, while the next tile is fetched."""
    rows, columns = source.shape
    down, across = source.strides
    ahead = np.intp(source.ctypes.data) + rows * down
    done = 0
    if columns > 4 and down > across:
        done = rows // 8 * 8
        for first in range(0, done, 8):
            for column in range(columns):
                prefetch(ahead + first * down + column * 8 * across)
                vector, shift = vectors[index(column)], shifts[column]
                for row in range(8):
                    vector[index(first + row)] = source[index(first + row), column] - shift
    for column in range(columns):
        vector, shift = vectors[column], shifts[column]
        if not done:
            start = ahead + column * (rows * across if down > across else across)
            for step in range(0, rows * min(down, across) if columns > 1 else rows * source.itemsize, 64):
                prefetch(start + step)
        for row in range(rows - done):
            vector[index(done + row)] = source[index(done + row), column] - shift


@reordered
def _products(left: Array, right: Array, rows: int, out: Array, upper: bool) -> None:
    """Add the dot product of each pair of vectors to `out`; if `upper`, skip the 4 × 4 tiles below the diagonal."""
    skipped = len(left) % 4  # 0, or 1 where the constant's vector would otherwise cost a row of tiles
    for i in range(skipped):
        for j in range(len(right)):
            out[i, j] += dot(left[i], right[j], rows)
            if j and not upper:
                out[j, i] += dot(left[j], right[i], rows)
    # The right-hand vectors are taken a panel at a time, so that they stay in the cache while the others pass.
    for panel in range(skipped, len(right), _PANEL):
        _tiles(left, right, rows, out, upper, panel)


@reordered
def _tiles(left: Array, right: Array, rows: int, out: Array, upper: bool, panel: int) -> None:
    end = min(panel + _PANEL, len(right))
    for i in range(len(left) % 4, end if upper else len(left), 4):
        a0, a1, a2, a3 = left[i], left[i + 1], left[i + 2], left[i + 3]
        for j in range(max(i, panel) if upper else panel, end, 4):
            b0, b1, b2, b3 = right[j], right[j + 1], right[j + 2], right[j + 3]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
            for row in range(rows):
                x0, x1, x2, x3 = a0[row], a1[row], a2[row], a3[row]
                y0, y1, y2, y3 = b0[row], b1[row], b2[row], b3[row]
                s00, s01, s02, s03 = s00 + x0 * y0, s01 + x0 * y1, s02 + x0 * y2, s03 + x0 * y3
                s10, s11, s12, s13 = s10 + x1 * y0, s11 + x1 * y1, s12 + x1 * y2, s13 + x1 * y3
                s20, s21, s22, s23 = s20 + x2 * y0, s21 + x2 * y1, s22 + x2 * y2, s23 + x2 * y3
                s30, s31, s32, s33 = s30 + x3 * y0, s31 + x3 * y1, s32 + x3 * y2, s33 + x3 * y3
            sums = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
            for place in range(16):
                out[index(i + place // 4), index(j + place % 4)] += sums[place]


@strict
def _fill(vector: Array, value: float, rows: int) -> None:
    for row in range(rows):
        vector[row] = value


@strict
def _mirror(upper: Array) -> None:
    """Fill the lower triangle, eight rows at a time, so that each cache line of a column is read once."""
    for top in range(0, len(upper), 8):
        for j in range(min(top + 8, len(upper))):
            for i in range(max(top, j + 1), min(top + 8, len(upper))):
                upper[i, j] = upper[j, i]


def _ordinary(
    values: Array, target: Array, weights: Array, shifts: Array, factors: Array, offsets: Array, work: Array, out: Array
) -> None:
    """`offsets` are those of the terms and then of the targets. With no `factors` the terms are the variables."""
    width, tile = out.shape[1], work.shape[1] - 8
    vectors, variables = work[:width], work[width:]
    terms = len(offsets) - target.shape[1]
    _fill(vectors[0], 1.0, tile)
    for start in range(0, len(values), tile):
        rows = min(tile, len(values) - start)
        _load(values[start : start + rows], shifts, variables if len(factors) else vectors[1:])
        _load(target[start : start + rows], offsets[terms:], vectors[1 + terms :])
        for term in range(len(factors)):
            vector = vectors[1 + term]
            _fill(vector, 1.0, rows)
            for factor in factors[term]:
                if factor >= 0:
                    variable = variables[factor]
                    for row in range(rows):
                        vector[row] *= variable[row]
            offset = offsets[term]
            if offset:
                for row in range(rows):
                    vector[row] -= offset
        if len(weights):
            roots, part = vectors[0], weights[start : start + rows]
            for row in range(rows):
                roots[row] = np.sqrt(part[row])
            for term in range(len(offsets)):
                vector = vectors[1 + term]
                for row in range(rows):
                    vector[row] *= roots[row]
        _products(vectors, vectors, rows, out[0], True)
    _mirror(out[0])


@strict
def _subtract(high: Array, low: Array, shift: float, rows: int) -> None:
    for row in range(rows):
        high[row], low[row] = add(high[row], low[row], -shift, 0.0)


@strict
def _scale(high: Array, low: Array, by_high: Array, by_low: Array, rows: int) -> None:
    for row in range(rows):
        high[row], low[row] = multiply(high[row], low[row], by_high[row], by_low[row])


@strict
def _slice(high: Array, low: Array, first: Array, second: Array, rows: int) -> None:
    """`Slices.of` in place: `high` becomes what follows the first slice, and `low` what follows the second."""
    norm = np.sqrt(dot(high, high, rows))
    for row in range(rows):
        first[row] = leading(high[row], norm)
        high[row] -= first[row]
    norm = np.sqrt(dot(high, high, rows))
    for row in range(rows):
        rest, tail = high[row], low[row]
        second[row] = leading(rest, norm)
        high[row], low[row] = rest + tail, (rest - second[row]) + tail


@strict
def _carry(tile: Array, high: Array, low: Array) -> None:
    """Move a tile's exact sums into a running extended total."""
    for i in range(len(tile)):
        for j in range(len(tile)):
            high[i, j], low[i, j] = add(high[i, j], low[i, j], tile[i, j], 0.0)
            tile[i, j] = 0.0


def _extended(
    values: Array, target: Array, weights: Array, shifts: Array, factors: Array, offsets: Array, work: Array, out: Array
) -> None:
    """`out` gets the high and low parts of the symmetric products, then those of the others."""
    width, tile, count = out.shape[1], work.shape[1] - 8, len(shifts)
    high, low, first, second = (
        work[:width],
        work[width : 2 * width],
        work[2 * width : 3 * width],
        work[3 * width : 4 * width],
    )
    raw_high = work[4 * width : 4 * width + count] if len(factors) else high[1:]
    raw_low = work[4 * width + count :] if len(factors) else low[1:]
    terms, zeros = len(offsets) - target.shape[1], np.zeros(width + count)
    for start in range(0, len(values), tile):
        rows = min(tile, len(values) - start)
        for vector in range(width):
            _fill(low[vector], 0.0, rows)
        _fill(high[0], 1.0, rows)
        _load(values[start : start + rows], zeros, raw_high)
        _load(target[start : start + rows], zeros, high[1 + terms :])
        for variable in range(count):
            _fill(raw_low[variable], 0.0, rows)
            _subtract(raw_high[variable], raw_low[variable], shifts[variable], rows)
        for term in range(len(factors)):
            _fill(high[1 + term], 1.0, rows)
            for factor in factors[term]:
                if factor >= 0:
                    _scale(high[1 + term], low[1 + term], raw_high[factor], raw_low[factor], rows)
        if len(weights):
            for row in range(rows):
                high[0, row], low[0, row] = square_root(weights[start + row], 0.0)
        for vector in range(len(offsets), -1, -1):
            if vector and offsets[vector - 1]:
                _subtract(high[vector], low[vector], offsets[vector - 1], rows)
            if vector and len(weights):
                _scale(high[vector], low[vector], high[0], low[0], rows)
            _slice(high[vector], low[vector], first[vector], second[vector], rows)
        for left, right, place in ((first, first, 0), (first, second, 2), (high, high, 0), (first, low, 2)):
            _products(left, right, rows, out[4], place == 0)
            _carry(out[4], out[place], out[place + 1])
    _mirror(out[0])
    _mirror(out[1])


def dense_products(basis: Basis, rows: Rows, precise: bool) -> Array | Extended:
    size = 1 + len(basis.terms) + rows.target.shape[1]
    width = size if size % 4 == 1 else -(-size // 4) * 4
    tile = 256 if precise or 12 < size < 200 else 512
    vectors = (width * 4 + 2 * basis.terms.variables) if precise else width + basis.terms.variables
    # Vectors start on cache lines, and are longer than a tile so that they do not compete for cache sets.
    memory = np.zeros(vectors * (tile + 8) + 8)
    work = memory[-memory.ctypes.data % 64 // 8 :][: vectors * (tile + 8)].reshape(vectors, tile + 8)
    out = np.zeros((5 if precise else 1, width, width))
    inputs = (
        dense(rows.values),
        rows.target.astype(np.float64, copy=False),
        np.empty(0) if rows.weights is None else rows.weights,
        basis.shifts,
        basis.terms.factors[: 0 if basis.terms.plain else None],
        np.concatenate([basis.offsets, basis.target_shifts]),
    )
    run(_extended if precise else _ordinary, inputs, (work, out))
    out = out[:, :size, :size]
    if not precise:
        return np.ascontiguousarray(out[0])
    others = Extended(out[2], out[3])
    return Extended(out[0], out[1]) + others + others.T
