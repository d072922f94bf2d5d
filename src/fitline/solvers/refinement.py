"""One more pass, for a solution that has lost digits even in extended precision.

The rows are taken to the basis in which that solution makes the terms nearly orthonormal and the target its residual.
Cross-products square the condition number, but there it is near 1, so float64 finds the correction to full accuracy.
This is the idea of CholeskyQR2 (Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014).
"""

import operator
from dataclasses import replace

import numpy as np

from fitline.solvers.cholesky import whitener_of
from fitline.solvers.solution import Solution
from fitline.summary.products import block_rows, weighted_terms
from fitline.support.devices import Array, to_host
from fitline.support.extended import Extended, moved_beside, scaled_product
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN


def refine(solution: Solution, data: Dataset) -> Solution | None:
    """None if the solution is too far off to be mended."""
    summary, size, targets = solution.summary, solution.summary.size, solution.summary.targets
    whitener = Extended.of(solution.whitener)
    rank = int(solution.kept.sum())
    change = Extended.of(np.eye(size + targets, rank + targets, rank - size))
    change[:size, :rank], change[:size, rank:] = whitener, -solution.coefficients

    def products(rows: Rows) -> Array:
        total = np.zeros((rank + targets, rank + targets))
        for block in rows.part(TRAIN).blocks(block_rows(rows, 4 * len(total))):
            expanded = weighted_terms(solution.basis, block, precise=True)
            changed = scaled_product(moved_beside(block.target, change).T, expanded, summary.norms).high
            total += to_host(changed @ changed.T)
        return total

    gram = data.reduce(products, operator.add)
    if not np.abs(gram[:rank, :rank] - np.eye(rank)).sum(axis=0).max(initial=0.0) < 0.5:
        return None
    mending = whitener_of(gram[:rank, :rank])
    steps = mending.T @ gram[:rank, rank:]
    whitener = whitener @ mending
    return replace(
        solution,
        coefficients=solution.coefficients + whitener @ steps,
        rss=np.where(solution.rss > 0, (gram.diagonal()[rank:] - np.sum(steps**2, axis=0)).clip(min=0), 0.0),
        whitener=whitener,
        is_refined=True,
        projections=mending.T @ gram[:rank, :rank] @ Extended.of(solution.projections).high + steps,
    )
