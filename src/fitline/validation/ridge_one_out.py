"""Leave-one-out for ridge at several strengths: without row i of leverage h, its residual e becomes e / (1 - h)."""

from collections.abc import Iterator

import numpy as np

from fitline.solvers.problem import RowsProblem, SummaryProblem
from fitline.summary.bordered import Bordered
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows

_BLOCK_CELLS = 2**15

# Some rows at a time, with their residuals as rows × strengths × targets, each times the root of its row's weight.
Deleted = Iterator[tuple[slice, Array]]


def by_terms(rows: Rows, basis: Basis, summary: Bordered, l2: Array) -> Deleted:
    """For more rows than coefficients."""
    size, first = summary.size, summary.of_targets(np.arange(1)).square()
    problem, cross = SummaryProblem(first, basis.intercept, standardise=False), summary.sums[:, size:]
    directions, gains = problem.inverses(l2)
    directions = directions * (problem.diagonal > 0)[:, None]
    means = basis.intercept * cross[0] / summary.weight
    along = directions.T @ (cross[1:] - np.outer(problem.centres, cross[0]))
    shrunk = (gains[:, :, None] * along[:, None, :]).reshape(len(gains), -1)
    is_sparse = basis.terms.stay_sparse(rows.values)
    for places in _blocks(len(rows), size + shrunk.shape[1]):
        values, weights = rows.values[places], 1.0 if rows.weights is None else rows.weights[places, None]
        if is_sparse:
            turned = values @ directions - problem.centres @ directions
        else:
            turned = np.asarray(values - (basis.shifts + problem.centres), dtype=np.float64) @ directions
        residuals = (turned @ shrunk).reshape(len(turned), len(l2), -1)
        np.subtract((rows.target[places] - basis.target_shifts - means)[:, None, :], residuals, out=residuals)
        leverage = weights * (np.square(turned, out=turned) @ gains + basis.intercept / summary.weight)
        residuals *= (np.sqrt(weights) / (1 - leverage))[:, :, None]
        yield places, residuals


def by_rows(problem: RowsProblem, l2: Array) -> Deleted:
    """For fewer. Here e and 1 - h may both be near 0, so each is a sum over the rows' directions, and no difference."""
    intercept, targets = problem.basis.intercept, np.atleast_2d(problem.target).T
    kernel, constant = problem.kernel, problem.roots / np.sqrt(problem.weight)
    if intercept:
        # The constant's direction is fitted with no penalty. A large value sets it apart, as the last.
        kernel = kernel + (2 * kernel.trace() or 1.0) * np.outer(constant, constant)
    values, vectors = np.linalg.eigh(kernel)
    if intercept:
        values, vectors = values[:-1], vectors[:, :-1]
    gains = 1 / (values.clip(min=0)[:, None] + l2)
    shrunk = (gains[:, :, None] * (vectors.T @ targets)[:, None, :]).reshape(len(gains), -1)
    for places in _blocks(problem.rows, len(gains) + shrunk.shape[1]):
        own = vectors[places]
        yield places, (own @ shrunk).reshape(len(own), len(l2), -1) / (own**2 @ gains)[:, :, None]


def _blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(_BLOCK_CELLS // width, 512)
    return (slice(start, start + size) for start in range(0, rows, size))
