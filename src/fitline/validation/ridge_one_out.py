"""Leave-one-out for ridge at several strengths: without row i of leverage h, its residual e becomes e / (1 - h)."""

from collections.abc import Iterator

import numpy as np

from fitline.solvers.problem import RowsProblem
from fitline.support.devices import Array

_BLOCK_CELLS = 2**18


def deleted_residuals(problem: RowsProblem, l2: Array, intercept: bool) -> Iterator[tuple[slice, Array]]:
    """Some rows at a time, as rows × strengths × targets. Each is times the root of its row's weight."""
    targets = np.atleast_2d(problem.target).T
    is_wide = len(problem.diagonal) + intercept >= problem.rows
    yield from (_by_rows if is_wide else _by_terms)(problem, targets, l2, intercept)


def _by_terms(problem: RowsProblem, targets: Array, l2: Array, intercept: bool) -> Iterator[tuple[slice, Array]]:
    directions, gains = problem.inverses(l2)
    along = (np.atleast_2d(problem.correlations) @ directions).T
    shrunk = (gains[:, :, None] * along[:, None, :]).reshape(len(gains), -1)
    directions = directions * problem.factors[:, None]
    for rows in _blocks(problem.rows, len(gains) + shrunk.shape[1]):
        roots = problem.roots[rows]
        turned = problem.transposed[:, rows].T @ directions
        if problem.sparse:
            turned -= np.outer(roots, problem.pending @ directions)
        residuals = (turned @ shrunk).reshape(len(roots), len(l2), -1)
        np.subtract(targets[rows, None, :], residuals, out=residuals)
        slack = (1 - intercept * roots**2 / problem.weight)[:, None] - np.square(turned, out=turned) @ gains
        residuals /= slack[:, :, None]
        yield rows, residuals


def _by_rows(problem: RowsProblem, targets: Array, l2: Array, intercept: bool) -> Iterator[tuple[slice, Array]]:
    """Here e and 1 - h may both be near 0, so each is a sum over the rows' own directions, and no difference."""
    kernel, constant = problem.kernel, problem.roots / np.sqrt(problem.weight)
    if intercept:
        # The constant's direction is fitted with no penalty. A large value sets it apart, as the last.
        kernel = kernel + (2 * kernel.trace() or 1.0) * np.outer(constant, constant)
    values, vectors = np.linalg.eigh(kernel)
    if intercept:
        values, vectors = values[:-1], vectors[:, :-1]
    gains = 1 / (values.clip(min=0)[:, None] + l2)
    shrunk = (gains[:, :, None] * (vectors.T @ targets)[:, None, :]).reshape(len(gains), -1)
    for rows in _blocks(problem.rows, len(gains) + shrunk.shape[1]):
        own = vectors[rows]
        yield rows, (own @ shrunk).reshape(len(own), len(l2), -1) / (own**2 @ gains)[:, :, None]


def _blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(_BLOCK_CELLS // width, 256)
    return (slice(start, start + size) for start in range(0, rows, size))
