"""Least squares from a summary by symmetric elimination, at the summary's own precision. It finds dependent terms.

Eliminating the rows of [gram | identity] in order turns the right half into the combinations of terms that leave each
term's residual on the earlier ones. For a target that combination is the solution; for a dependent term, the
dependency.
"""

from dataclasses import replace

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import Real, each_part, inverse_root, like, rounded, unit_scales
from fitline.terms.basis import Basis

PANEL = 48  # rows eliminated one by one before a matrix product updates the rest
_DOUBLE_PANEL = 16  # in float64, where a matrix product costs far less
_FEW_ROWS = 4
# The share of a term's sum of squares below which what is left of it cannot be told from 0.
UNRESOLVED = {Precision.DOUBLE: 1e-13, Precision.EXTENDED: 1e-26}


def solve(basis: Basis, summary: Summary, candidates: Array, noise: Array | None) -> Solution:
    """`noise` is from `accuracy.data_noise`. A residual that it can explain is a dependency."""
    order = basis.precedence
    if (order[1:] > order[:-1]).all():
        return _in_order(basis, summary, candidates, noise)
    places, back = np.append(order, np.arange(summary.size, summary.size + summary.targets)), np.argsort(order)
    ordered = replace(summary, sums=summary.sums[np.ix_(places, places)], gross_norms=summary.norms[places])
    found = _in_order(basis, ordered, candidates[order], None if noise is None else noise[np.ix_(order, order)])
    whitener: Real = found.whitener
    null = np.asarray(found.null)[back][:, np.argsort(order[candidates[order] & ~found.kept])]
    return replace(
        found,
        summary=summary,
        coefficients=found.coefficients[back],
        kept=found.kept[back],
        whitener=whitener[back],
        null=null,
    )


def _in_order(basis: Basis, summary: Summary, candidates: Array, noise: Array | None) -> Solution:
    size, width, scales = summary.size, summary.size + summary.targets, unit_scales(summary.norms)
    work = like(summary.gram, np.eye(width, 2 * width, width))
    work[:, :width] = each_part(summary.gram, lambda part: part * scales[:, None] * scales)
    norms = summary.norms * scales
    noise = None if noise is None else noise * scales[:size, None] * scales[:size]
    wide = summary.rows < np.count_nonzero(candidates)
    blurs = np.zeros(size)
    kept = np.zeros(size, dtype=bool)
    is_short = size > PANEL and summary.precision is not Precision.EXTENDED
    height = _DOUBLE_PANEL if is_short else PANEL
    for start in range(0, size, height):
        end = min(start + height, size)
        # The last panel carries the targets along, which spares a small problem the matrix product.
        last = width if end == size and summary.targets <= PANEL else end
        for row in filter(candidates.__getitem__, range(start, end)):
            pivot, combination = rounded(work)[row, row], rounded(work)[row, width : width + row + 1]
            moved = combination * norms[: row + 1]
            floor = UNRESOLVED[summary.precision] * moved.dot(moved)
            # As the terms use up the last rows, what is left of a term may be small by chance.
            if noise is not None and pivot > floor and not (wide and summary.rows - kept.sum() < _FEW_ROWS):
                blurs[row] = _blur(combination, noise[: row + 1, : row + 1], pivot)
            if pivot > max(floor, blurs[row] ** 2):
                kept[row] = True
                live = slice(row, width + row + 1)
                work[row, live] = pivot_row = work[row, live] * inverse_root(work[row, row])
                work[row + 1 : last, live] -= pivot_row[1 : last - row, None] * pivot_row[None, :]
        if last < width:
            panel = work[start + np.flatnonzero(kept[start:end]), end : width + end]
            work[end:, end : width + end] -= panel[:, : width - end].T @ panel

    combinations = (work[:, width : width + size] * scales[:size]).T
    rss = rounded(work).diagonal()[size:]
    reach = np.sum((rounded(work)[size:, width:] * norms) ** 2, axis=1)
    dependent = np.flatnonzero(candidates & ~kept)
    # What a dependency takes from unrelated terms is rounding error.
    shares = np.abs(rounded(work)[dependent, width : width + size].T)
    faint = shares <= (100 * blurs[dependent]).clip(1e-10, 1e-3)
    return Solution(
        basis,
        summary,
        coefficients=-combinations[:, size:] * (1 / scales[size:]),
        kept=kept,
        rss=np.where(rss > summary.error_factor * summary.precision * reach, rss, 0.0) / scales[size:] ** 2,
        whitener=combinations[:, np.flatnonzero(kept)],
        projections=work[np.flatnonzero(kept), size:width] * (1 / scales[size:]),
        null=np.where(faint, 0.0, rounded(combinations)[:, dependent]) / scales[dependent],
    )


def _blur(combination: Array, noise: Array, pivot: float) -> float:
    """The residual that rounding can explain, or 0 where a quick bound shows it to be less than this one."""
    bound = np.abs(combination) @ np.sqrt(np.abs(noise.diagonal()))
    return float(np.sqrt(abs(combination @ noise @ combination))) if bound**2 >= pivot else 0.0
