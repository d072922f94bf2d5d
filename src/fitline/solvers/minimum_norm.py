"""scikit-learn's convention: of all the coefficients that fit equally well, those with the least norm."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.solvers.descent import CONVERGED
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.penalised import fit_held, is_wide
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solution, Solver, raw_basis
from fitline.summary.summary import Summary
from fitline.support.errors import FitlineError
from fitline.support.extended import Extended, like, rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.terms import Terms


@dataclass(frozen=True, slots=True)
class AnyWidth(Solver):
    """A solver that needs a summary, with least squares on the held rows where the terms are too many for one."""

    narrow: Solver

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        return self.narrow.basis(terms, preview, intercept)

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        if not is_wide(data, basis.terms):
            return self.narrow.solve(data, basis, summary)
        raw = raw_basis(basis.terms, data.preview, basis.intercept)
        solution = fit_held(data, raw, Penalty(0.0, standardise=False))
        # Where every residual is 0, all losses agree.
        if not isinstance(self.narrow, LeastSquares) and solution.rss[0] > 1e-20 * solution.summary.norms[-1] ** 2:
            raise FitlineError("This loss needs a summary, and these columns are too many for one. Use Ridge.")
        caveat = "With this many terms the fit is solved on the rows, so it has no standard errors."
        return replace(solution, inference="none", caveat=caveat)

    def solve_at_once(self, data: Dataset, basis: Basis, summary: Summary) -> Solution | None:
        return self.narrow.solve_at_once(data, basis, summary)


def minimum_norm(solution: Solution) -> Solution:
    """Of all the optimal solutions that dependent terms allow, the one whose raw slopes have the least norm."""
    basis, null, coefficients = solution.basis, solution.null, solution.coefficients
    if null is None or not null.shape[1] or solution.shortfall > CONVERGED:
        return solution
    directions = rounded(basis.to_raw(Extended.of(null)))[1:]
    q, r = np.linalg.qr(directions)
    for _ in range(2):  # the second round removes what rounding left of a large first step
        steps = np.linalg.solve(r, q.T @ basis.estimates(coefficients)[1:])
        coefficients = coefficients - like(coefficients, null @ steps)
    return replace(solution, coefficients=coefficients, zero=None)
