"""Cross-products of sparse rows in either precision: through SciPy, or by the compiled loop where that is exact."""

from typing import Any

import numpy as np

from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, Slices, roots
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows


def sparse_gram(basis: Basis, rows: Rows, precise: bool) -> Real:
    from scipy import sparse

    # Ones hold the targets' places, so that a target of 0 is stored and shifted like any other.
    blocks = [np.ones((len(rows), 1)), rows.values, np.ones(rows.target.shape)]
    joint = sparse.hstack([sparse.csr_array(each) for each in blocks], format="csr", dtype=np.float64)
    joint.sum_duplicates()
    joint.data[joint.indices > len(basis.terms)] = rows.target.ravel()
    shifts = np.concatenate([np.zeros(1 + len(basis.terms)), basis.target_shifts])[joint.indices]
    counts = np.diff(joint.indptr)

    def matrix(data: Array) -> Any:
        shaped = sparse.csr_array((data, joint.indices, joint.indptr), shape=joint.shape, copy=True)
        shaped.eliminate_zeros()
        return shaped

    def product(left: Array, right: Array) -> Any:
        return (matrix(left).T @ matrix(right)).toarray()

    values = (Extended.of(joint.data) if precise else joint.data) - shifts
    if rows.weights is not None:
        values *= roots(np.repeat(rows.weights, counts), precise)
    if not precise:
        return product(values, values)
    return Slices.of(values, lambda data: np.sqrt(np.bincount(joint.indices, data * data))[joint.indices]).gram(product)


def has_exact_products(rows: Rows) -> bool:
    """Whether the values are small whole numbers, as indicators are, so that float64 sums their products exactly."""
    values = rows.values.data.astype(np.float64, copy=False)
    is_whole = bool((values == np.rint(values)).all()) and values @ values < 2.0**50
    return is_whole and rows.weights is None and rows.target.shape[1] == 1


def whole_number_gram(basis: Basis, rows: Rows) -> Extended:
    """In extended precision. Only the target needs it, and goes in as three slices, two of which are summed exactly."""
    from fitline.summary.compiled.sparse import sparse_products

    slices = Slices.of_rows(Extended.of(rows.target.T) - basis.target_shifts[:, None])
    sums = Extended.of(
        sparse_products(rows.values, np.vstack([slices.first, slices.second, slices.after_second]).T, None)
    )
    end = len(basis.terms) + 1
    sums[end] = sums[end] + sums[end + 1] + sums[end + 2]
    sums[:, end] = sums[:, end] + sums[:, end + 1] + sums[:, end + 2]
    return sums[: end + 1, : end + 1]
