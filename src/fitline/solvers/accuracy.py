"""How many digits a solution has lost, and how much rounding the data itself carries."""

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary.rounding import DOUBLE_ERROR
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.terms import Product, without

_TINY = 1e-300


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
    design = _design(estimates.size, rows)
    yardstick = np.maximum(sizes, chance if extended else np.where(sizes >= chance * design, chance, 0.0))
    doubled = [(spread * np.sqrt(4 * reach) / (yardstick + _TINY)).ravel(), (spread / root_variance)[:, 0] ** 2]
    if of_rss:
        doubled.append(reach / (np.where(solution.rss, solution.rss, np.inf) if extended else rss + _TINY))
    return float(np.concatenate(doubled).max()) / 2 * precision


def is_within(solution: Solution, precision: Precision, allowed: float) -> bool:
    """Whether a float64 solution's `error` is at most `allowed`. For one target a cheap bound usually shows that."""
    is_simple = solution.summary.targets == 1 and solution.summary.size <= 200
    return (is_simple and _bound(solution) * precision <= allowed) or error(solution, precision) <= allowed


def _bound(solution: Solution) -> float:
    """Of `error`, for each unit of precision. With W the whitener, |V D| is at most |D W| times V's root diagonal."""
    summary, rows, rss = solution.summary, solution.summary.rows, solution.rss.item()
    both = np.concatenate((rounded(solution.whitener), solution.coefficients), axis=1)
    *inflations, moved = (summary.norms[:-1] ** 2).dot(both * both).tolist()
    raw = solution.basis.to_raw(both, overwrite=True)
    raw[0, -1] += solution.basis.target_shifts[0]
    raw *= raw
    least = min((raw[:, -1] / (np.add.reduce(raw[:, :-1], axis=1) + _TINY)).tolist())
    inflation, reach, chance = sum(inflations), moved + summary.norms.item(-1) ** 2, rss / min(rows, 100_000)
    if least >= chance * _design(len(raw), rows) ** 2:
        least = max(least, chance)
    return float(max(2 * (inflation * reach / (least + _TINY)) ** 0.5, inflation, reach / (rss + _TINY)) / 2)


def _design(estimates: int, rows: int) -> float:
    return float(0.02 / estimates * min(1, (100_000 / rows) ** 0.5))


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
    faint = np.abs(basis.centres) * (summary.norms[0] * 1e-10) > norms
    return bool(np.count_nonzero(faint) and norms[faint].any())


def data_noise(summary: Summary, basis: Basis) -> Array | None:
    """The cross-products of how the terms move when each variable is off by the rounding that it may carry.

    With a combination of terms on both sides, this gives the squared residual that such rounding can explain.
    """
    if summary.rounding is None or not (errors := summary.rounding.errors()).any():
        return None
    gram, size = rounded(summary.sums), summary.size
    spreads = np.sqrt(summary.centred_squares()) if basis.intercept else summary.norms
    if basis.absorbed:  # a value is rounded with its level's effect in it
        gram, spreads = gram + np.diag((summary.norms**2 - gram.diagonal()).clip(min=0)), summary.norms
    if basis.terms.plain:
        squares = gram.diagonal()[1:size] + basis.shifts * (2 * gram[0, 1:size] + basis.shifts * gram[0, 0])
        return np.diag(np.append(0.0, capped(errors, spreads[1:size], squares) ** 2 * squares))
    noise = np.zeros((size, size))
    for variable, (terms, places, moves) in _derivatives(basis, np.flatnonzero(errors)).items():
        products = moves @ gram[np.ix_(places, places)] @ moves.T
        noise[np.ix_(terms, terms)] += capped(errors[variable], spreads[terms[0]], products[0, 0]) ** 2 * products
    return noise


def capped(errors: Array, spreads: Array, squares: Array) -> Array:
    """Float32's error is held to 1e-4 of the spread, so that a column is never lost for being stored coarsely."""
    caps = 1e-4 * spreads / (np.sqrt(np.abs(squares)) + _TINY)
    return np.where(errors > DOUBLE_ERROR, np.minimum(errors, caps), errors)


def _derivatives(basis: Basis, variables: Array) -> dict[int, tuple[list[int], list[int], Array]]:
    """For each variable x: the terms that it is in, and x times each one's derivative as a mix of working terms."""
    place = {product: index for index, product in enumerate([(), *basis.terms.products])}
    users: dict[int, list[Product]] = {}
    for product in place:
        for variable in set(product):
            users.setdefault(variable, []).append(product)
    offsets, found = np.append(0.0, basis.offsets), {}
    for variable in users.keys() & set(variables.tolist()):
        terms, shift = [place[each] for each in users[variable]], basis.shifts[variable]
        # x (x - shift)^(k-1) is (x - shift)^k + shift (x - shift)^(k-1), and a shifted variable has its lower terms.
        lower = [place.get(without(each, variable), 0) for each in users[variable]]
        constants = offsets[terms] + shift * offsets[lower]
        moves = np.column_stack([constants, np.eye(len(terms)), shift * np.eye(len(terms))])
        powers = np.array([each.count(variable) for each in users[variable]])
        found[variable] = terms, [0, *terms, *lower], powers[:, None] * moves
    return found
