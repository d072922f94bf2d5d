"""Least squares by factorising in float64, and polishing the answer against an extended summary.

Elimination in extended precision costs many times as much, and is needed only where float64 loses most of its digits.
"""

from dataclasses import replace

import numpy as np

from fitline.solvers import accuracy, cholesky, elimination
from fitline.solvers.solution import Solution
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array, column_dots
from fitline.support.extended import (
    Extended,
    each_part,
    rounded,
    scaled_product,
    short_product,
    shortened,
    two_sum,
    unit_scales,
)
from fitline.terms.basis import Basis

LEAST_TERMS = 100  # below this, extended elimination is quick enough
_WORST_ERROR = 2e-9  # a bound on that of a standard error, which is not polished
_NEARLY_RIGHT = 1e-9
_SETTLED = 1e-12  # a relative step; it leaves at most `_WORST_ERROR` of itself, which is far below rounding
_ROUNDS, _ROWS = 3, 128


def polished(rough: Solution) -> Solution | None:
    """Solve again in the basis that the rough solution makes orthonormal. None unless that is sure to be near enough.

    Any basis near that one will do, so its vectors are cut short, which makes their products cheap to take exactly.
    """
    if rough.null is not None or not accuracy.is_within(rough, Precision.DOUBLE, _NEARLY_RIGHT):
        return None
    summary, size = rough.summary, rough.summary.size
    # The whitened terms and the residual, on terms of about unit norm.
    vectors, units = np.eye(size + 1), unit_scales(summary.norms)[:, None]
    vectors[:size, :size], vectors[:size, size:] = rough.whitener, -rough.coefficients
    short = shortened(vectors / units)
    halfway = short_product(short, each_part(summary.gram, lambda part: part * units * units.T))
    products = short_product(short, halfway.T).high
    vectors = short * units
    mending = cholesky.whitener_of(products[:size, :size])
    whitener, steps = vectors[:size, :size], mending.T @ products[:size, size:]
    return replace(
        rough,
        coefficients=Extended(*two_sum(-vectors[:size, size:], whitener @ (mending @ steps))),
        rss=products[size, size:] - np.vecdot(steps.T, steps.T),
        whitener=Extended(*two_sum(whitener, whitener @ (mending - np.eye(size)))),
        projections=mending.T @ halfway.high[:size, size:] / units[size],
    )


def of_indicators(basis: Basis, summary: Summary, candidates: Array, noise: Array | None) -> Solution | None:
    """None where the terms are too nearly dependent for float64 to tell which are.

    Indicators are rarely close to dependent without being so. Float64 finds their rank, and each dependency is then
    verified as a target that fits exactly.
    """
    plain = replace(summary, sums=rounded(summary.sums), precision=Precision.DOUBLE)
    rough = cholesky.solve(basis, plain, candidates)
    if rough is None or not _is_sound(rough) or (noise is not None and _is_blurred(rough, noise)):
        rough = elimination.solve(basis, plain, candidates, noise)
    if not _is_sound(rough):
        return None

    size, null = summary.size, np.zeros((summary.size, 0)) if rough.null is None else rough.null
    count, used = null.shape[1], null != 0
    vectors = np.zeros((size + summary.targets, count + summary.targets))
    vectors[:size, :count], vectors[:size, count:], vectors[size:, count:] = (
        null,
        -rough.coefficients,
        np.eye(summary.targets),
    )
    whitener = rounded(rough.whitener)
    for _ in range(_ROUNDS):
        step = whitener @ (whitener.T @ _times(summary, vectors).high[:size])
        vectors[:size] -= step
        if (summary.norms[:size] @ np.abs(step) <= _SETTLED * (summary.norms @ np.abs(vectors))).all():
            break
    addends = _times(summary, vectors) * vectors
    squares = (np.ones((1, len(vectors))) @ addends).high[0]
    reach = np.sum((vectors * summary.norms[:, None]) ** 2, axis=0)
    blurs = 0.0 if noise is None else column_dots(noise @ vectors[:size, :count], vectors[:size, :count])
    if (squares[:count] > np.maximum(elimination.UNRESOLVED[Precision.EXTENDED] * reach[:count], blurs)).any():
        return None
    rss = np.where(squares > summary.error_factor * summary.precision * reach, squares, 0.0)[count:]
    return replace(
        rough, summary=summary, coefficients=-vectors[:size, count:], rss=rss, null=vectors[:size, :count] * used
    )


def _is_sound(solution: Solution) -> bool:
    whitener, norms = rounded(solution.whitener), solution.summary.norms[: solution.summary.size]
    return bool(Precision.DOUBLE * (norms**2 @ np.vecdot(whitener, whitener)) <= _WORST_ERROR)


def _is_blurred(solution: Solution, noise: Array) -> bool:
    """Whether the data's own rounding could explain some term's residual on the others."""
    whitener = rounded(solution.whitener)
    return bool((column_dots(noise @ whitener, whitener) >= 1).any())


def _times(summary: Summary, vectors: Array) -> Extended:
    """A few rows at a time, since an extended product makes several copies of its factors."""
    product, units = Extended.of(np.zeros(vectors.shape)), unit_scales(summary.norms)
    for start in range(0, len(vectors), _ROWS):
        product[start : start + _ROWS] = scaled_product(summary.gram[start : start + _ROWS], vectors, units)
    return product
