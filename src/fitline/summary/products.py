"""The cross-products of one run of rows, by the means that suits where they live and how many they are."""

import operator
import sys
from functools import partial, reduce
from typing import Any

import numpy as np

from fitline.summary.sparse import has_exact_products, sparse_gram, whole_number_gram
from fitline.summary.summary import Precision, merged
from fitline.support.devices import Array, is_a, namespace, on_device
from fitline.support.extended import Real, Slices, moved_to_host, roots
from fitline.terms.basis import Basis
from fitline.terms.rows import Coded, Rows, columns_of

COMPILED_WIDTH = 260  # past this BLAS is as quick, given the same instructions
_fusion_failed: list[Exception] = []


def block_rows(rows: Rows, width: int, copies: int = 1) -> int:
    """How many rows to expand at a time: a cache's worth on the host. On a GPU, `copies` fill a quarter part."""
    if on_device(rows.target) and str(rows.target.device) == "cpu":
        return max(2**19 // width, 2048)
    if on_device(rows.target):
        return max(min(len(rows) * rows.values.shape[1] // (4 * copies), 2**27), 2**20) // width + 1
    return max(2**16 // width, min(4 * width, 2048))


def cross_products(basis: Basis, rows: Rows, precision: Precision, compiled: bool) -> Real:
    width = 1 + len(basis.terms) + rows.target.shape[1]
    precise = precision is Precision.EXTENDED
    # Targets are dense, so beside many of them sparse terms save nothing.
    few_targets = rows.target.shape[1] <= max(len(basis.terms) // 10, 4)
    if basis.terms.stay_sparse(rows.values) and not basis.shifts.any() and few_targets:
        if compiled and not precise:
            from fitline.summary.compiled.sparse import sparse_products

            return sparse_products(rows.values, rows.target - basis.target_shifts, rows.weights)
        if compiled and has_exact_products(rows):
            return whole_number_gram(basis, rows)
        # SciPy sums each entry in one run, so long runs would lose digits.
        return _total(sparse_gram(basis, block, precise) for block in rows.blocks(max(2048, width**2 // 8)))
    if precision is Precision.SINGLE:
        from fitline.summary.mlx import single_products

        return _total(single_products(weighted_terms(basis, block)) for block in rows.blocks(2**20 // width + 1))
    if compiled and width <= 2500 and _compilable(rows) and not basis.absorbed:
        from fitline.summary.compiled.dense import dense_products
        from fitline.summary.compiled.machinery import outruns_blas

        if width <= COMPILED_WIDTH or outruns_blas():
            # A call cannot be interrupted, so its work is bounded. Rows that must be copied go a cacheful at a time.
            copied = isinstance(rows.values, Coded) or not rows.values.flags.aligned
            size = max(2**18 // width, 2048) if copied else min(2**33 // width**2, 2**18)
            return _total(dense_products(basis, block, precise) for block in rows.blocks(size))
    if not precise and _fusable(basis, rows) and (fused := _fused(basis, rows)) is not None:
        return fused
    size = block_rows(rows, width)
    if precise:
        # Shorter sums leave each slice more bits.
        size = min(size // 8, 2**17) if on_device(rows.target) else min(size, 2048)
    blocks = (_dense(basis, block, precise) for block in rows.blocks(size + 1))
    many_small = width < 64 and not on_device(rows.target)
    return moved_to_host(reduce(merged if precise or many_small else operator.add, blocks))


def _fusable(basis: Basis, rows: Rows) -> bool:
    """Triton needs torch to launch a kernel, also for CuPy's arrays, and repays its start only on many rows."""
    if len(rows) < 2**16 or not on_device(rows.values) or "torch" not in sys.modules or _fusion_failed:
        return False
    narrow = basis.terms.plain and len(basis.terms) <= 62 and rows.target.shape[1] == 1
    return narrow and rows.values.dtype == rows.target.dtype and "cuda" in str(rows.values.device).lower()


def _fused(basis: Basis, rows: Rows) -> Array | None:
    try:
        from fitline.summary.fused import fused_products

        return fused_products(basis, rows)
    except ImportError as error:
        # Triton is missing, or cannot build the kernel here. Array operations do the same sums.
        _fusion_failed.append(error)
        return None


def _total(pieces: Any) -> Real:
    return reduce(merged, pieces)


def _compilable(rows: Rows) -> bool:
    return all(type(each) is np.ndarray and each.itemsize <= 8 for each in (columns_of(rows.values), rows.target))


def longest_extended_sum(basis: Basis, rows: Rows, compiled: bool) -> int:
    """How many rows' least slices the extended kernel sums in float64: a tile of the compiled one, or a block."""
    tiled = (
        compiled
        and len(basis.terms) + rows.target.shape[1] < COMPILED_WIDTH
        and _compilable(rows)
        and not basis.absorbed
    )
    return 256 if tiled else min(len(rows), 2048)


def weighted_terms(basis: Basis, rows: Rows, precise: bool = False) -> Real:
    """The working values, each row scaled by the root of its weight."""
    expanded = basis.expand(rows.values, rows.target, extended=precise)
    if rows.weights is not None:
        expanded *= roots(rows.weights, precise)
    return expanded


def _dense(basis: Basis, rows: Rows, precise: bool) -> Real:
    expanded = weighted_terms(basis, rows, precise)
    if rows.target.shape[1] > 16 and not on_device(rows.target):
        product = partial(_without_target_pairs, len(basis.terms) + 1)
        return Slices.of_rows(expanded).gram(product) if precise else product(expanded, expanded)
    if precise:
        return Slices.of_rows(expanded).gram()
    if len(expanded) < 384 or not is_a(expanded, "torch", "Tensor"):
        return expanded @ expanded.T
    # torch does not know that the result is symmetric, so a quarter of it is spared by hand.
    xp, half = namespace(expanded), (len(expanded) + 128) // 256 * 128
    top, corner = expanded[:half] @ expanded.T, expanded[half:] @ expanded[half:].T
    return xp.concat([top, xp.concat([top[:, half:].T, corner], axis=1)])


def _without_target_pairs(size: int, left: Array, right: Array) -> Array:
    """`left @ right.T`, with 0 for the product of one target with another, which no solver reads."""
    product = np.diag(np.vecdot(left, right))
    product[:size] = left[:size] @ right.T
    product[size:, :size] = product[:size, size:].T if left is right else left[size:] @ right[:size].T
    return product
