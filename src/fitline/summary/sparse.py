"""Cross-products of sparse rows through SciPy, in either precision."""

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
