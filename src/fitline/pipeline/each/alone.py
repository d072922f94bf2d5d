"""The few fits that a batch cannot vouch for, each by the solver of a single fit, which can go over its rows again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fitline.inference.covariances import classical
from fitline.inference.statistics import standard_errors, statistics
from fitline.passes.threads import stop_if_abandoned
from fitline.solvers.batched.kernel import DF, R2, RESIDUAL_SD
from fitline.solvers.batched.solutions import DEPENDENT, Dependencies, Lack, Solutions
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.solution import Solution, raw_basis
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import resident
from fitline.terms.origins import BatchBasis
from fitline.terms.rows import Rows, dense

_TOGETHER = 256  # fits that are put in place at a time, since each putting copies all the dependencies


def refit(found: Solutions, unsure: Array, rows_of: Callable[[int], Rows]) -> None:
    """A fit that this solver refuses too stays empty."""
    for start in range(0, len(unsure), _TOGETHER):
        fits = unsure[start : start + _TOGETHER]
        some = Solutions.unsolved(found.basis, found.rows[fits], found.origins[:, fits])
        some.give_up(np.arange(len(fits)), Lack.UNSURE)
        for place, fit in enumerate(fits.tolist()):
            stop_if_abandoned()
            with suppress(FitlineError):
                some.put(np.array([place]), _as_batch(found.basis, _solved(found.basis, rows_of(fit))))
        found.put(fits, some)


def _solved(basis: BatchBasis, rows: Rows) -> Solution:
    data = resident(replace(rows, values=dense(rows.values)), ("",) * (basis.terms.variables + 2))
    solution = LeastSquares().solve(data, Basis.choose(basis.terms, data.preview, basis.intercept))
    if solution.kept[1:].all() or basis.terms.plain:
        return solution
    # Undoing a shift could move part of a product's coefficient to a factor that was left out.
    return LeastSquares().solve(data, raw_basis(basis.terms, data.preview, basis.intercept))


def _as_batch(basis: BatchBasis, solution: Solution) -> Solutions:
    own, summary, uncertainty = solution.basis, solution.summary, classical.estimate(solution)
    found = Solutions.unsolved(basis, np.array([summary.rows]), np.append(own.shifts, own.target_shifts)[:, None])
    figures = statistics(solution, uncertainty)
    found.table[:] = np.nan
    found.table[[R2, RESIDUAL_SD, DF], 0] = np.array([figures.r2, figures.residual_sd, solution.df], dtype=np.float64)
    found.estimates[solution.kept] = solution.estimates()[solution.kept]
    found.errors[solution.kept, 0] = standard_errors(solution, uncertainty)
    found.working[:] = _without_offsets(own, rounded(solution.coefficients))
    found.set_lacks()
    if solution.null is not None and found.lacks[0] != Lack.TOO_FEW_ROWS:
        found.fates[1:][~solution.kept[1:] & (summary.norms[1:-1] > 0)] = DEPENDENT
        sizes = np.linalg.norm(solution.null * summary.norms[:-1, None], axis=0) / summary.norms[0]
        combinations = _without_offsets(own, solution.null)[:, sizes > 0]
        found.dependencies = Dependencies.of(np.zeros(combinations.shape[1], np.intp), combinations, sizes[sizes > 0])
    return found


def _without_offsets(basis: Basis, coefficients: Array) -> Array:
    """A batch shifts its variables, and never their products."""
    return np.vstack([coefficients[0] - basis.offsets @ coefficients[1:], coefficients[1:]])
