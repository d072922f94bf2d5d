"""Least squares from a summary by LAPACK's Cholesky factorisation: quick, and for terms of full rank."""

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis

_PANEL = 96  # rows or columns of a triangle in one product; BLAS slows on fewer


def whitener_of(gram: Array) -> Array:
    """The upper triangular W with W' gram W = I. Raises `LinAlgError` unless `gram` is positive definite."""
    return _inverse(np.linalg.cholesky(gram).T)


def _inverse(upper: Array) -> Array:
    """By halves, since NumPy's inverse does not know that the matrix is triangular."""
    if len(upper) <= 40:
        return np.asarray(np.linalg.inv(upper))
    half = len(upper) // 2
    inverse = np.zeros(upper.shape)
    inverse[:half, :half] = top = _inverse(upper[:half, :half])
    inverse[half:, half:] = bottom = _inverse(upper[half:, half:])
    inverse[:half, half:] = _times_upper(-_upper_times(top, upper[:half, half:]), bottom)
    return inverse


def _upper_times(upper: Array, matrix: Array) -> Array:
    """By panels, which leave out most of the zeros."""
    starts = range(0, len(upper), _PANEL)
    return np.concatenate([upper[start : start + _PANEL, start:] @ matrix[start:] for start in starts])


def _times_upper(matrix: Array, upper: Array) -> Array:
    ends = range(_PANEL, len(upper) + _PANEL, _PANEL)
    return np.concatenate([matrix[:, :end] @ upper[:end, end - _PANEL : end] for end in ends], axis=1)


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
