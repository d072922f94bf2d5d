"""Ridge, lasso, elastic net and non-negative slopes, each by the method that suits the problem's shape."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.solvers import active_set, wide, wide_sparse
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.problem import Penalty, RowsProblem, SummaryProblem, scales_of
from fitline.solvers.solution import Solution, Solver, candidates, raw_basis
from fitline.summary.summarise import Batch, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, resident
from fitline.terms.rows import Rows
from fitline.terms.terms import Terms

SPARSE_SUMMARY_TERMS = 2000
WIDE_FIT = "A fit with this many terms"  # as messages name it
_CAVEAT = "The coefficients are shrunk or constrained, so they have no classical standard errors or p-values."


@dataclass(frozen=True, slots=True)
class Penalised(Solver):
    """Only ridge takes several targets."""

    penalty: Penalty
    start: Array | None = None  # slopes to begin from
    most_iterations: int | None = None
    held: RowsProblem | None = None  # of these very rows, targets and basis, where a search has made it

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        return raw_basis(terms, preview, intercept)

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        penalty = self.penalty
        if summary is None and is_wide(data, basis.terms):
            solution = fit_held(data, basis, penalty, self.start, self.most_iterations, self.held)
        elif penalty.smooth:
            solution = self._ridge().solve(data, basis, summary)
        else:
            solution = self._by_active_set(data, basis, summary or summarise(data, basis, Precision.DOUBLE))
        return self._described(solution)

    def solve_at_once(self, data: Dataset, basis: Basis, summary: Summary) -> Solution | None:
        solution = self._ridge().solve_at_once(data, basis, summary) if self.penalty.smooth else None
        return solution and self._described(solution)

    def _described(self, solution: Solution) -> Solution:
        penalty = self.penalty
        return replace(solution, method=penalty.description, inference="none", caveat=_CAVEAT, penalty=penalty)

    def _ridge(self, allowed: Array | None = None) -> LeastSquares:
        def added(summary: Summary) -> Array:
            l2 = self.penalty.strengths(summary.weight)[1]
            return np.asarray(l2 * scales_of(summary, self.penalty.standardise) ** 2)

        return LeastSquares(allowed=allowed, ridge=added if self.penalty.alpha else None)

    def _by_active_set(self, data: Dataset, basis: Basis, summary: Summary) -> Solution:
        # Centring costs digits where a term lies far from its shift, as a sparse one may.
        if basis.intercept and (np.abs(summary.means) * summary.norms[0] > 0.9999 * summary.norms[1:]).any():
            summary = summarise(data, basis, Precision.EXTENDED)
        problem = SummaryProblem(summary, basis.intercept, self.penalty.standardise)
        l1, l2 = self.penalty.strengths(summary.weight)
        slopes, rounds = active_set.minimise(problem, l1, l2, self.penalty.positive, self.start, self.most_iterations)
        coefficients = problem.working(slopes[:, None])
        rss = summary.squared_errors(coefficients)
        if not l1:
            # The terms that stay are a least-squares problem, which can be taken to the last digit.
            polished = self._ridge(slopes > 0).solve(data, basis, summary)
            if (basis.estimates(polished.coefficients)[1:] >= 0).all():
                summary, coefficients, rss = polished.summary, polished.coefficients, polished.rss
        return Solution(basis, summary, coefficients, candidates(basis), rss, iterations=rounds, problem=problem)


def is_wide(data: Dataset, terms: Terms) -> bool:
    """Whether the rows are smaller than their summary would be."""
    if len(terms) <= (limits.SUMMARY_TERMS if data.table.distant or isinstance(data, Batch) else 100):
        return False
    sparse = terms.stay_sparse(data.preview.values)
    # Counting the rows takes a pass, unless none can be dropped.
    rows = (data.complete and not data.split and data.table.resident_rows) or data.training_rows()
    return len(terms) > min(SPARSE_SUMMARY_TERMS if sparse else limits.SUMMARY_TERMS, rows)


def fit_held(
    data: Dataset,
    basis: Basis,
    penalty: Penalty,
    start: Array | None = None,
    most_iterations: int | None = None,
    held: RowsProblem | None = None,
) -> Solution:
    rows = data.hold(basis.terms, WIDE_FIT)
    problem = held or RowsProblem(rows, basis, penalty.standardise)
    l1, l2 = penalty.strengths(problem.weight)
    if not penalty.smooth:
        found, iterations = active_set.minimise(problem, l1, l2, penalty.positive, start, most_iterations)
        slopes = found[None]
    elif problem.sparse or len(basis.terms) < len(rows):
        slopes, iterations = wide_sparse.solve(problem, l2, most_iterations)
    else:
        slopes, iterations = wide.solve(problem, l2).T, 1
    coefficients, rss = problem.working(slopes.T), np.sum((problem.target - problem.fitted(slopes)) ** 2, axis=1)
    no_terms = Basis(Terms.of(0, []), basis.intercept, np.empty(0), np.empty(0), basis.target_shifts)
    totals = summarise(resident(replace(rows, values=rows.target[:, :0]), data.labels), no_terms, Precision.DOUBLE)
    return Solution(basis, totals, coefficients, candidates(basis), rss, iterations=iterations, problem=problem)
