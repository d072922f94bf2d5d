"""Least squares from a summary by LAPACK's Cholesky factorisation: quick, and for terms of full rank."""

from functools import cached_property

import numpy as np

from fitline.passes import blas
from fitline.solvers.solution import Solution
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis

_LARGE = 64  # terms, from which SciPy's routines for a triangle repay the time that importing them takes


def whitener_of(gram: Array) -> Array:
    """The upper triangular W with W' gram W = I. Raises `LinAlgError` unless `gram` is positive definite."""
    return _whitener(_lower(gram))


def _lower(gram: Array) -> Array:
    if len(gram) < _LARGE:
        return np.linalg.cholesky(gram)
    from scipy.linalg.lapack import dpotrf

    with blas.single_threaded_for(len(gram)):  # SciPy has a BLAS of its own, which may only now be loaded
        lower, failure = dpotrf(gram.T, lower=True)
    if failure:
        raise np.linalg.LinAlgError("The cross-products are not positive definite.")
    return np.asarray(lower)


def _whitener(lower: Array, *, overwrite: bool = True) -> Array:
    if len(lower) < _LARGE:
        return np.asarray(np.linalg.inv(lower.T))
    from scipy.linalg.lapack import dtrtri

    with blas.single_threaded_for(len(lower)):
        return np.asarray(dtrtri(lower, lower=True, overwrite_c=overwrite)[0].T)


class Factor:
    """Of cross-products whose whitener may never be read. That costs as much again."""

    def __init__(self, gram: Array) -> None:
        self.lower = _lower(gram)

    @cached_property
    def whitener(self) -> Array:
        return _whitener(self.lower, overwrite=False)

    def solve(self, products: Array) -> Array:
        if len(self.lower) < _LARGE:
            return np.asarray(self.whitener @ (products @ self.whitener))
        from scipy.linalg.lapack import dpotrs

        return np.asarray(dpotrs(self.lower, products, lower=True)[0])


def solve(basis: Basis, summary: Summary, candidates: Array) -> Solution | None:
    """None where the candidates are too nearly dependent to factorise. Terms that are 0 on every row are left out."""
    gram, size = rounded(summary.sums), summary.size
    kept = candidates & (summary.norms[:size] > 0)
    null = None
    try:
        if np.count_nonzero(kept) == size:
            whitener = whitener_of(gram[:size, :size])
        else:
            whitener = np.zeros((size, kept.sum()))
            whitener[kept] = whitener_of(gram[:size, :size][np.ix_(kept, kept)])
            null = np.eye(size)[:, candidates & ~kept]
    except np.linalg.LinAlgError:
        return None
    projections = whitener.T.dot(gram[:size, size:])
    rss = np.maximum(summary.squares[size:] - np.vecdot(projections.T, projections.T), 0.0)
    return Solution(basis, summary, whitener.dot(projections), kept, rss, whitener, projections, null)
