"""The exact solver: solve the summary, estimate the digits lost, and redo the pass more precisely if they matter."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from fitline.passes import blas
from fitline.solvers import accuracy, cholesky, elimination
from fitline.solvers.refinement import refine
from fitline.solvers.solution import Fit, Solution
from fitline.summary.summarise import Batch, extended_slack, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, listed, quoted
from fitline.support.extended import Extended, like, rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows

VOUCHED = 1e-9  # the largest estimated error of an answer that cannot be refined


@dataclass(frozen=True, slots=True)
class Exact:
    basis: Basis
    glimpse: Rows
    labels: tuple[str, ...]
    careful: bool = False  # hold small inputs to the last digits
    tolerance: float = 0.0  # a relative error that will do, where the fit only serves a comparison
    allowed: Array | None = None  # the terms that may have a coefficient, if not all
    ridge: Callable[[Summary], Array] | None = None  # gives what to add to each term's sum of squares

    def fit(self, data: Dataset, known: Summary | None = None) -> Fit:
        """`known` is a summary of these rows on this basis, if one is at hand."""
        summary = known or summarise(data, self.basis, Precision.first_for(data.table.mlx))
        while (solution := self._solve(summary, data)) is None:
            finer = Precision.DOUBLE if summary.precision is Precision.SINGLE else Precision.EXTENDED
            summary = summarise(data, self.basis, finer)
        return Fit(self.basis, summary, solution)

    def _solve(self, summary: Summary, data: Dataset) -> Solution | None:
        """None where the summary is not precise enough. An extended summary gives a solution or an error."""
        candidates = np.ones(summary.size, dtype=bool) if self.allowed is None else np.append(True, self.allowed)
        candidates[0] = self.basis.intercept
        penalised = summary
        if self.ridge:
            added = np.diag(np.concatenate([[0.0], self.ridge(summary), np.zeros(summary.targets)]))
            penalised = replace(summary, sums=Extended.of(summary.sums) + added)
        # BLAS's threads go on spinning after a call. At these sizes that costs the next pass more than they save.
        with blas.single_threaded() if 48 < summary.size <= 1200 else nullcontext(), np.errstate(all="ignore"):
            solution = self._quickly(penalised, candidates)
            if solution is None and summary.precision is Precision.EXTENDED:
                solution = self._thoroughly(penalised, candidates, data)
        if solution is None or not self.ridge:
            return solution
        return replace(solution, rss=summary.squared_errors(solution.coefficients), whitener=None, projections=None)

    def _quickly(self, summary: Summary, candidates: Array) -> Solution | None:
        if summary.precision is Precision.EXTENDED:
            summary = replace(summary, precision=Precision.DOUBLE)
        solution = cholesky.solve(summary, candidates)
        if solution is None or accuracy.barely_varies(summary, self.basis):
            return None
        error = accuracy.error(summary, self.basis, solution)
        return solution if error <= (self.tolerance or accuracy.tolerance(summary, self.careful)) else None

    def _thoroughly(self, summary: Summary, candidates: Array, data: Dataset) -> Solution:
        noise = None if self.ridge else accuracy.data_noise(summary, self.basis, self.glimpse)
        slack = extended_slack(data, summary)
        solution = elimination.solve(summary, candidates, noise, slack)
        if not solution.rss.all():
            solution = replace(solution, zero=accuracy.zeros(summary, self.basis, solution, slack))
        # Refinement reads every row again, and knows no penalty.
        if self.ridge or (isinstance(data, Batch) and data.earlier):
            error = accuracy.error(summary, self.basis, solution, of_rss=False)
            if error <= VOUCHED:
                return solution
        elif (error := slack * accuracy.error(summary, self.basis, solution)) <= accuracy.tolerance(summary, False):
            return solution
        elif refined := refine(Fit(self.basis, summary, solution), data):
            return refined
        raise self._unsure(summary, solution, error)

    def _unsure(self, summary: Summary, solution: Solution, error: float) -> FitlineError:
        weights = np.nan_to_num(np.abs(rounded(solution.whitener)[1:]).max(axis=1) * summary.norms[1 : summary.size])
        involved = self.basis.terms.factors[weights >= 0.01 * weights.max()]
        columns = listed(dict.fromkeys(quoted(self.labels[each]) for each in involved[involved >= 0]))
        digits = max(int(-np.log10(error)), 0) if np.isfinite(error) else 0
        return FitlineError(
            f"Even extended precision can vouch for only {digits} digits of this fit: the terms of {columns} are too "
            "nearly dependent. Leave one of them out with --exclude, lower --degree, or use --penalty ridge."
        )


def minimum_norm(fit: Fit) -> Fit:
    """Of all the solutions that dependent terms allow, the one whose raw slopes have the least norm."""
    null = fit.solution.null
    if null is None or not null.shape[1]:
        return fit
    coefficients = fit.solution.coefficients
    directions = rounded(fit.basis.to_raw(Extended.of(null)))[1:]
    q, r = np.linalg.qr(directions)
    for _ in range(2):  # the second round removes what rounding left of a large first step
        steps = np.linalg.solve(r, q.T @ fit.basis.estimates(coefficients)[1:])
        coefficients = coefficients - like(coefficients, null @ steps)
    return replace(fit, solution=replace(fit.solution, coefficients=coefficients, zero=None))
