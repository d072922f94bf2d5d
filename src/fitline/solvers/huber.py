"""Huber's M-estimate by iteratively reweighted least squares, with the scale taken from the residuals' MAD."""

from dataclasses import replace

import numpy as np

from fitline.solvers.equation import Equation
from fitline.solvers.exact import Exact
from fitline.solvers.solution import Fit
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, resident
from fitline.terms.rows import Rows

THRESHOLD = 1.345  # 95% efficient on normal errors
MOST_ROUNDS = 1000
_NORMAL_MAD = 0.6744897501960817


def steadied(glimpse: Rows) -> Rows:
    """The glimpse with its target held to the middle half, so that no outlier can move the basis."""
    if not len(glimpse):
        return glimpse
    return replace(
        glimpse, target=glimpse.target.clip(*np.quantile(glimpse.target, [0.25, 0.75], axis=0, method="nearest"))
    )


def hold(data: Dataset, basis: Basis, glimpse: Rows) -> Rows:
    return data.hold(basis.terms, glimpse, "--loss huber")


def fit_huber(
    rows: Rows,
    exact: Exact,
    start: Fit,
    threshold: float = THRESHOLD,
    rounds: int = MOST_ROUNDS,
    tolerance: float = 1e-9,
) -> Fit:
    """The last weighted fit, from `start`. A weight counts as that many copies of its row."""
    fit, previous = start, None
    given = 1.0 if rows.weights is None else rows.weights
    # What rounding alone leaves of a typical row's residual.
    shift, few = start.basis.target_shifts[0], rows.target[:: len(rows) // 1000 | 1, 0]
    floor = 1e-14 * (float(np.quantile(np.abs(few - shift), 0.75, method="lower")) + 0.1 * abs(shift))
    scale = 0.0
    for done in range(1, rounds + 1):
        residuals = _residuals(fit, rows, scale)
        sizes = np.abs(residuals)
        scale = _median(sizes, rows.weights) / _NORMAL_MAD
        if scale <= floor or (previous is not None and np.abs(residuals - previous).max() <= tolerance * scale + floor):
            return replace(fit, solution=replace(fit.solution, iterations=done))
        previous, limit = residuals, threshold * scale
        fit = exact.fit(resident(replace(rows, weights=given * (limit / np.maximum(sizes, limit))), exact.labels))
    raise FitlineError(
        f"The Huber fit did not converge in {rounds:,} rounds, as when about half of the rows lie exactly on one "
        "line. Use fewer terms, or --loss squared."
    )


def with_covariance(robust: Fit, plain: Fit, rows: Rows, threshold: float = THRESHOLD) -> Fit:
    """The robust coefficients on the unweighted summary, with Huber's first estimate of their covariance (H1)."""
    residuals = _residuals(robust, rows, 0.0)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    limit = threshold * _median(np.abs(residuals), rows.weights) / _NORMAL_MAD
    inside = np.average(np.abs(residuals) <= limit, weights=weights)
    rank = int(plain.solution.kept.sum())
    correction = 1 + rank / len(rows) * (1 - inside) / inside
    variance = (correction / inside) ** 2 * (weights @ residuals.clip(-limit, limit) ** 2) / max(len(rows) - rank, 1)
    changes = {
        "rss": np.array([weights @ residuals**2]),
        "variance": variance,
        "iterations": robust.solution.iterations,
    }
    return replace(plain, solution=replace(plain.solution, coefficients=robust.solution.coefficients, **changes))


def _residuals(fit: Fit, rows: Rows, scale: float) -> Array:
    """`scale` is the residuals' size if known; they are taken to about 10 digits of it."""
    return np.asarray(rows.target[:, 0] - Equation.of(fit, 100 * scale).predict(rows)[:, 0], dtype=np.float64)


def _median(values: Array, weights: Array | None) -> float:
    if weights is None:
        half = len(values) // 2
        ordered = np.partition(values, half)
        return float(ordered[half] if len(values) % 2 else (ordered[half] + ordered[:half].max()) / 2)
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    middle = np.searchsorted(totals, totals[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
