"""The singular values of the terms, from what a fit has at hand."""

import numpy as np

from fitline.solvers.problem import Problem, RowsProblem
from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.support.extended import rounded

_RESOLVED = 1e-14  # the share of the largest eigenvalue under which one is rounding


def of_summary(solution: Solution) -> Array:
    """The cross-products times the whitener are a triangular factor, whose singular values are those of the rows."""
    summary, values = solution.summary, np.zeros(min(solution.summary.rows, len(solution.basis.terms)))
    factor = rounded(summary.times(solution.whitener)).T
    # The constant is whitened first, so without its row the terms are centred.
    found = np.linalg.svd(factor[int(solution.basis.intercept) :, 1:], compute_uv=False)
    values[: len(found)] = found
    return values


def of_held_rows(problem: Problem | None) -> Array | None:
    """None for sparse rows, whose products would be dense."""
    if not isinstance(problem, RowsProblem) or problem.sparse:
        return None
    terms = len(problem.diagonal)
    squares = np.linalg.eigvalsh(problem.kernel if problem.rows <= terms else problem.block(np.arange(terms)))[::-1]
    return np.asarray(np.sqrt(np.where(squares > _RESOLVED * squares[0], squares, 0.0)))
