"""How many digits a solution has lost, and how much rounding the data itself carries."""

import numpy as np

from fitline.devices import Array
from fitline.extended import rounded
from fitline.solvers.solution import Solution
from fitline.summary.summary import Precision, Summary
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, dense

_TINY = 1e-300


def tolerance(summary: Summary, careful: bool) -> float:
    """The relative error that a pass may keep. It tightens for small inputs, which can afford another pass."""
    cells = summary.rows * summary.size
    if summary.precision is Precision.SINGLE:
        return 4e-6
    if careful and cells <= 100_000 and summary.size <= 200:
        return 2e-14
    return min(max(cells * 2e-16, 1e-13), 3e-11)


def error(summary: Summary, basis: Basis, solution: Solution) -> float:
    """A first-order estimate of the worst relative error in a raw coefficient, a standard error or the residual SD.

    A coefficient that is 0 within its standard error is judged against that error.
    """
    extended, rows = summary.precision is Precision.EXTENDED, summary.rows
    estimates, root_variance, spread, reach = _sensitivities(summary, basis, solution)
    # An exact fit has no standard errors to judge by; the last resort asks for absolute accuracy there.
    rss = np.maximum(solution.rss, 1e-10 * summary.norms[summary.size :] ** 2) if extended else solution.rss
    sizes, chance = np.abs(estimates), root_variance * np.sqrt(rss / min(rows, 100_000))
    # One that is far nearer to 0 than chance would put it is there by design, and is judged by its own size.
    design = 0.003 / summary.size * min(1, (100_000 / rows) ** 0.5)
    yardstick = np.maximum(sizes, chance if extended else chance * (sizes >= chance * design))
    doubled = [(spread * np.sqrt(4 * reach) / (yardstick + _TINY)).ravel(), (spread / root_variance)[:, 0] ** 2]
    return (
        float(np.concatenate(doubled if extended else [*doubled, reach / (rss + _TINY)]).max()) / 2 * summary.precision
    )


def zeros(summary: Summary, basis: Basis, solution: Solution) -> Array:
    """The raw coefficients that are no larger than their own rounding error."""
    estimates, _, spread, reach = _sensitivities(summary, basis, solution)
    return np.asarray(np.abs(estimates) <= 4 * summary.precision * spread * np.sqrt(reach))


def _sensitivities(summary: Summary, basis: Basis, solution: Solution) -> tuple[Array, Array, Array, Array]:
    """The raw coefficients, the roots of V's diagonal, |V D| for each coefficient, and |D v|² for each target.

    Each cross-product is off by about the precision times the norms D of its factors. With V the inverse of the
    cross-products and v the coefficients and -1, the coefficients then move by about the precision times
    |V D| |D v|, and the residual sum of squares by the precision times |D v|².
    """
    size, norms = summary.size, summary.norms
    whitener, working = rounded(solution.whitener), rounded(solution.coefficients)
    raw, rank = basis.to_raw(np.concatenate((whitener, working), axis=1)), whitener.shape[1]
    raw[0, rank:] += basis.target_shifts
    roots = raw[:, :rank]
    scaled = whitener.T * norms[:size]
    if size > 200:
        # Norms survive a projection onto a few random directions, to well within the estimate's own roughness.
        scaled = scaled @ (np.random.default_rng(0).standard_normal((size, 36)) / 6)
    spread = roots.dot(scaled)
    moved = working.T * norms[:size]
    reach = np.vecdot(moved, moved) + norms[size:] ** 2
    return (
        raw[:, rank:],
        np.sqrt(np.vecdot(roots, roots))[:, None] + _TINY,
        np.sqrt(np.vecdot(spread, spread))[:, None],
        reach,
    )


def barely_varies(summary: Summary, basis: Basis) -> bool:
    """Whether some term's spread is so small beside its level that it may be the data's own rounding."""
    norms = summary.norms[1 : summary.size]
    faint = np.abs(basis.levels) * (summary.norms[0] * 1e-10) > norms
    return bool(np.count_nonzero(faint) and norms[faint].any())


def data_noise(summary: Summary, basis: Basis, glimpse: Rows) -> Array:
    """The rounding error that each term's values may carry from how they were computed, relative to its norm."""
    values = np.abs(dense(glimpse.values))
    whole = ((values == np.rint(values)) & (values < (2.0**53 if values.itemsize <= 8 else np.inf))).all(axis=0)
    single = values.astype(np.float32)
    # Values that need all of float32's digits and no more were once rounded to it.
    was_single = (single == values).all(axis=0) & (single.view(np.uint32) & 3 != 0).any(axis=0)
    terms, norms = basis.terms, summary.norms[1 : summary.size]

    def magnified(levels: Array) -> Array:
        return np.asarray(np.hypot(1.0, levels * summary.norms[0] / np.where(norms > 0, norms, np.inf)))

    linear = (terms.factors[:, 1:] < 0).all(axis=1)
    growth = np.ones(terms.variables)
    growth[terms.factors[linear, 0]] = magnified(basis.shifts[terms.factors[:, 0]])[linear]
    # Float32 noise is capped, so that a column is never lost merely for being stored coarsely.
    each = np.where(whole, 0.0, np.where(was_single, np.minimum(2.0**-23 * growth, 1e-4), 2.0**-49 * growth))
    return np.append(0.0, np.append(each, 0.0)[terms.factors].sum(axis=1) * magnified(basis.offsets))
