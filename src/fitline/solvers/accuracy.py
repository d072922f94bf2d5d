"""How many digits a solution has lost, and how much rounding the data itself carries."""

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import Extended, rounded
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, dense

_TINY = 1e-300
_DRAWS = 64


def tolerance(summary: Summary, strict: bool) -> float:
    """The relative error that a pass may keep. It tightens for small inputs, which can afford another pass."""
    cells = summary.rows * summary.size
    if summary.precision is Precision.SINGLE:
        return 4e-6
    if strict and cells <= 100_000 and summary.size <= 200:
        return 2e-14
    return min(max(cells * 2e-16, 1e-13), 3e-11)


def error(solution: Solution, precision: Precision, *, of_rss: bool = True) -> float:
    """A first-order estimate of the worst relative error in a raw coefficient, a standard error or the residual SD.

    A coefficient that is 0 within its standard error is judged against that error.
    """
    summary, extended, rows = solution.summary, precision is Precision.EXTENDED, solution.summary.rows
    estimates, root_variance, spread, reach = _sensitivities(solution)
    # An exact fit has no standard errors to judge by, so extended precision asks for absolute accuracy there.
    rss = np.maximum(solution.rss, 1e-14 * summary.norms[summary.size :] ** 2) if extended else solution.rss
    sizes, chance = np.abs(estimates), root_variance * np.sqrt(rss / min(rows, 100_000))
    # One that is far nearer to 0 than chance would put it is there by design, and is judged by its own size.
    design = 0.02 / summary.size * min(1, (100_000 / rows) ** 0.5)
    yardstick = np.maximum(sizes, chance if extended else np.where(sizes >= chance * design, chance, 0.0))
    doubled = [(spread * np.sqrt(4 * reach) / (yardstick + _TINY)).ravel(), (spread / root_variance)[:, 0] ** 2]
    if of_rss:
        doubled.append(reach / (np.where(solution.rss, solution.rss, np.inf) if extended else rss + _TINY))
    return float(np.concatenate(doubled).max()) / 2 * precision


def zeros(solution: Solution) -> Array:
    """The raw coefficients of an exact fit that are within their own rounding error of 0, and too small to matter."""
    estimates, _, spread, reach = _sensitivities(solution)
    summary = solution.summary
    negligible = 1e-13 / (summary.norms[: summary.size, None] + _TINY)
    bounds = np.minimum(summary.error_factor * summary.precision * spread, negligible)
    return np.asarray((np.abs(estimates) <= bounds * np.sqrt(reach)) & (solution.rss == 0))


def _sensitivities(solution: Solution) -> tuple[Array, Array, Array, Array]:
    """The raw coefficients, the roots of V's diagonal, |V D| for each coefficient, and |D v|² for each target.

    Each cross-product is off by about the precision times the norms D of its factors. With V the inverse of the
    cross-products and v the coefficients and -1, the coefficients then move by about the precision times
    |V D| |D v|, and the residual sum of squares by the precision times |D v|².
    """
    basis, size, norms = solution.basis, solution.summary.size, solution.summary.norms
    whitener, working = rounded(solution.whitener), rounded(solution.coefficients)
    raw, rank = basis.to_raw(np.concatenate((whitener, working), axis=1), overwrite=True), whitener.shape[1]
    raw[0, rank:] += basis.target_shifts
    roots = raw[:, :rank]
    if size <= 200:
        spread = roots.dot(whitener.T * norms[:size])
    else:
        # Norms survive a projection onto a few random directions, to well within the estimate's own roughness.
        spread = roots @ (whitener.T @ (np.random.default_rng(0).standard_normal((size, 25)) * norms[:size, None] / 5))
    moved = working.T * norms[:size]
    reach = np.vecdot(moved, moved) + norms[size:] ** 2
    return (
        raw[:, rank:],
        np.sqrt(np.vecdot(roots, roots))[:, None] + _TINY,
        np.sqrt(np.vecdot(spread, spread))[:, None],
        reach,
    )


def barely_varies(summary: Summary, basis: Basis) -> bool:
    """Whether some term's spread is so small beside its mean that it may be the data's own rounding."""
    norms = summary.norms[1 : summary.size]
    faint = np.abs(basis.levels) * (summary.norms[0] * 1e-10) > norms
    return bool(np.count_nonzero(faint) and norms[faint].any())


def data_noise(summary: Summary, basis: Basis, preview: Rows) -> Array:
    """How each term moves when the data is jogged by the rounding that it may carry: a line for each term.

    The norm of a combination of these lines is the size of residual that such rounding can explain.
    """
    values, terms = dense(preview.values).T, basis.terms
    sizes = np.abs(values)
    whole = ((sizes == np.rint(sizes)) & (sizes < (2.0**53 if sizes.itemsize <= 8 else np.inf))).all(axis=1)
    single = np.ascontiguousarray(sizes, dtype=np.float32)
    # Values that need all of float32's digits and no more were once rounded to it.
    was_single = (single == sizes).all(axis=1) & (single.view(np.uint32) & 3 != 0).any(axis=1)

    # A variable's size over all rows is known where it is a term; the preview may have missed its large values.
    spreads = np.sqrt(np.mean((values - basis.shifts[:, None]).astype(np.float64) ** 2, axis=1))
    linear = np.flatnonzero((terms.factors[:, 1:] < 0).all(axis=1))
    spreads[terms.factors[linear, 0]] = summary.norms[1 + linear] / summary.norms[0]
    centres = basis.shifts.copy()
    centres[terms.factors[linear, 0]] += basis.offsets[linear]
    magnitudes = np.hypot(spreads, centres)
    # Float32's is capped, so that a column is never lost merely for being stored coarsely.
    jogs = np.where(was_single, np.minimum(2.0**-23 * magnitudes, 1e-4 * spreads), 2.0**-49 * magnitudes) * ~whole

    shifted = Extended.of(values[:, np.arange(_DRAWS) % values.shape[1]]) - basis.shifts[:, None]
    jogged = shifted + jogs[:, None] * np.random.default_rng(0).standard_normal(shifted.shape)
    moves = (terms.multiply(jogged) - terms.multiply(shifted)).high * (summary.norms[0] / _DRAWS**0.5)
    return np.vstack([np.zeros(_DRAWS), moves])
