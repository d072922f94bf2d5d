"""Least squares: solve the summary, estimate the digits lost, and redo the pass more precisely if they matter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fitline.passes import blas
from fitline.solvers import accuracy, cholesky, elimination, polishing
from fitline.solvers.refinement import refine
from fitline.solvers.solution import Solution, Solver, candidates
from fitline.summary.absorbing import sharpened
from fitline.summary.summarise import Batch, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array, is_sparse
from fitline.support.errors import FitlineError, counted, listed, quoted
from fitline.support.extended import Extended, rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset

VOUCHED = 1e-9  # the largest estimated error of an answer that cannot be refined


@dataclass(frozen=True, slots=True)
class LeastSquares(Solver):
    strict: bool = False  # refuse more terms than rows, and hold small inputs to the last digits
    tolerance: float = 0.0  # a relative error that will do, where the fit only serves a comparison
    allowed: Array | None = None  # the terms that may have a coefficient, if not all
    ridge: Callable[[Summary], Array] | None = None  # gives what to add to each term's sum of squares

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        summary = summary or summarise(data, basis, Precision.SINGLE if data.table.mlx else Precision.DOUBLE)
        if self.strict:
            require_rows(summary.rows, basis)
        while (solution := self.solve_at_once(data, basis, summary)) is None:
            finer = Precision.DOUBLE if summary.precision is Precision.SINGLE else Precision.EXTENDED
            basis = sharpened(data, basis)
            summary = summarise(data, basis, finer)
        return solution

    def solve_at_once(self, data: Dataset, basis: Basis, summary: Summary) -> Solution | None:
        """None where the summary is not precise enough. An extended summary gives a solution or an error."""
        penalised = summary
        if self.ridge:
            added, terms = np.zeros(summary.sums.shape), np.arange(1, summary.size)
            added[terms, terms] = self.ridge(summary)
            is_extended = summary.precision is Precision.EXTENDED
            penalised = replace(summary, sums=(Extended.of(summary.sums) if is_extended else summary.gram) + added)
        with blas.single_threaded_for(summary.size), np.errstate(all="ignore"):
            solution = self._quickly(basis, penalised)
            if solution is None and summary.precision is Precision.EXTENDED:
                solution = self._thoroughly(data, basis, penalised)
        if solution is None or not self.ridge:
            return solution
        rss = summary.squared_errors(solution.coefficients)
        return replace(solution, summary=summary, rss=rss, whitener=None, projections=None)

    def _quickly(self, basis: Basis, summary: Summary) -> Solution | None:
        solution = cholesky.solve(basis, summary, candidates(basis, self.allowed))
        if solution is None or accuracy.barely_varies(summary, basis):
            return None
        # The factorisation is in float64, however precise the summary.
        allowed = self.tolerance or accuracy.tolerance(summary, self.strict)
        if summary.precision is Precision.EXTENDED and summary.size <= polishing.LEAST_TERMS and summary.targets == 1:
            return polishing.polished(solution)
        return solution if accuracy.is_within(solution, max(summary.precision, Precision.DOUBLE), allowed) else None

    def _thoroughly(self, data: Dataset, basis: Basis, summary: Summary) -> Solution:
        noise = None if self.ridge else accuracy.data_noise(summary, basis)
        has_many_indicators = summary.size > polishing.LEAST_TERMS and (basis.slots or is_sparse(data.preview.values))
        if has_many_indicators and (
            polished := polishing.of_indicators(basis, summary, candidates(basis, self.allowed), noise)
        ):
            return polished
        solution = elimination.solve(basis, summary, candidates(basis, self.allowed), noise)
        if not solution.rss.all():
            solution = replace(solution, zero=accuracy.zeros(solution))
        # Refinement reads every row again, and knows no penalty.
        if self.ridge or (isinstance(data, Batch) and data.earlier):
            error = accuracy.error(solution, Precision.EXTENDED, of_rss=False)
            if error <= VOUCHED:
                return solution
        else:
            error = summary.error_factor * accuracy.error(solution, Precision.EXTENDED)
            if error <= accuracy.tolerance(summary, strict=False):
                return solution
            if refined := refine(solution, data):
                return refined
        raise _unsure(solution, error, data.labels)


def solve_roughly(basis: Basis, summary: Summary, allowed: Array | None = None) -> Solution:
    """With no further pass, to the accuracy that a comparison needs. A term that cannot be resolved is left out."""
    estimated = candidates(basis, allowed)
    if summary.precision is not Precision.EXTENDED:
        solution = cholesky.solve(basis, summary, estimated)
        if solution and (summary.norms[:-1] @ np.abs(rounded(solution.whitener))).max(initial=0.0) < 1e4:
            return solution
    return elimination.solve(basis, summary, estimated, accuracy.data_noise(summary, basis))


def require_rows(rows: int, basis: Basis) -> None:
    if basis.absorbed and rows < len(basis.terms) + 1 + basis.absorbed.rank:
        raise FitlineError(
            f"The absorbed levels take {basis.absorbed.rank + 1:,} of the {counted(rows, 'row')}, which leaves too few "
            f"for {counted(len(basis.terms), 'term')}. Absorb a category whose levels repeat more, or use fewer terms."
        )
    if rows < (size := len(basis.terms) + basis.intercept):
        included = ", the intercept included," if basis.intercept else ""
        raise FitlineError(
            f"The model has {counted(size, 'term')}{included} but there {'is' if rows == 1 else 'are'} only "
            f"{counted(rows, 'row')} to fit. Lower --degree, choose fewer columns with --features or --exclude, keep "
            "incomplete rows with --missing impute, or use --penalty ridge."
        )


def _unsure(solution: Solution, error: float, labels: tuple[str, ...]) -> FitlineError:
    norms = solution.summary.norms[1 : solution.summary.size]
    weights = np.nan_to_num(np.abs(rounded(solution.whitener)[1:]).max(axis=1) * norms)
    involved = solution.basis.terms.factors[weights >= 0.01 * weights.max()]
    columns = listed(dict.fromkeys(quoted(labels[each]) for each in involved[involved >= 0]))
    digits = max(int(-np.log10(error)), 0) if np.isfinite(error) else 0
    return FitlineError(
        f"Even extended precision can vouch for only {digits} digits of this fit: the terms of {columns} are too "
        "nearly dependent. Leave one of them out with --exclude, lower --degree, or use --penalty ridge."
    )
