"""Sending a penalised or constrained fit to the solver that suits its shape."""

from dataclasses import replace

import numpy as np

from fitline.solvers import active_set, wide, wide_sparse
from fitline.solvers.exact import Exact
from fitline.solvers.problem import Penalty, Problem, RowsProblem, SummaryProblem, scales_of
from fitline.solvers.solution import Fit, Solution
from fitline.summary.products import cross_products
from fitline.summary.summarise import Batch, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN
from fitline.terms.terms import Terms

SPARSE_SUMMARY_TERMS = 2000


def raw_basis(terms: Terms, glimpse: Rows, intercept: bool) -> Basis:
    """A basis whose slopes are the raw slopes, as a penalty and textbook descent need."""
    return Basis.choose(terms, glimpse, intercept, np.zeros(terms.variables, dtype=bool))


def is_wide(data: Dataset, terms: Terms, glimpse: Rows) -> bool:
    """Whether the rows are smaller than their summary would be."""
    if len(terms) <= (limits.SUMMARY_TERMS if data.table.distant or isinstance(data, Batch) else 100):
        return False
    sparse = terms.stay_sparse(glimpse.values)
    return len(terms) > min(SPARSE_SUMMARY_TERMS if sparse else limits.SUMMARY_TERMS, data.training_rows())


def hold_wide(data: Dataset, terms: Terms, glimpse: Rows, parts: tuple[int, ...] = (TRAIN,)) -> Rows:
    return data.hold(terms, glimpse, "A fit with this many terms", parts)


def fit_penalised(
    data: Dataset,
    basis: Basis,
    glimpse: Rows,
    penalty: Penalty,
    *,
    known: Summary | None = None,
    start: Array | None = None,
    most: int | None = None,
) -> tuple[Fit, Problem | None]:
    """`start` holds slopes to begin from, and `most` bounds the iterations. Only ridge takes several targets."""
    smooth = not penalty.positive and not penalty.strengths(1.0)[0]
    if known is None and is_wide(data, basis.terms, glimpse):
        return _fit_held(hold_wide(data, basis.terms, glimpse), basis, penalty, smooth, start, most)

    def ridge(summary: Summary) -> Array:
        return np.asarray(penalty.strengths(summary.weight)[1] * scales_of(summary, penalty.standardise) ** 2)

    exact = Exact(basis, glimpse, data.labels, ridge=ridge if penalty.alpha else None)
    if smooth:
        return exact.fit(data, known), None
    summary = known or summarise(data, basis, Precision.DOUBLE)
    # Centring costs digits where a term lies far from its shift, as a sparse one may.
    if basis.intercept and (np.abs(summary.means) * summary.norms[0] > 0.9999 * summary.norms[1:]).any():
        summary = summarise(data, basis, Precision.EXTENDED)
    problem = SummaryProblem(summary, basis.intercept, penalty.standardise)
    l1, l2 = penalty.strengths(summary.weight)
    slopes, rounds = active_set.minimise(problem, l1, l2, penalty.positive, start, most or active_set.MOST_ROUNDS)
    if not l1:
        # The terms that stay are a least-squares problem, which the exact solver takes to the last digit.
        fit = replace(exact, allowed=slopes > 0).fit(data, summary)
        if (basis.estimates(fit.solution.coefficients)[1:] >= 0).all():
            return replace(fit, solution=_plain(fit.solution.coefficients, fit.solution.rss, basis, rounds)), problem
    coefficients = problem.working(slopes[:, None])
    return Fit(basis, summary, _plain(coefficients, summary.squared_errors(coefficients), basis, rounds)), problem


def _fit_held(
    rows: Rows, basis: Basis, penalty: Penalty, smooth: bool, start: Array | None, most: int | None
) -> tuple[Fit, Problem]:
    # The targets' summary gives the totals.
    bare = Basis(Terms.of(0, []), basis.intercept, np.empty(0), np.empty(0), basis.target_shifts)
    sums = cross_products(bare, replace(rows, values=rows.target[:, :0]), Precision.DOUBLE, compiled=False)
    summary = Summary(len(rows), sums, Precision.DOUBLE, rows.target.shape[1])
    problem = RowsProblem(rows, basis, penalty.standardise)
    l1, l2 = penalty.strengths(problem.weight)
    columns, rss, iterations = [], [], 1
    for target, shift in zip(rows.target.T, basis.target_shifts, strict=True):
        problem.aim_at(target - shift, basis.intercept)
        if not smooth:
            slopes, iterations = active_set.minimise(
                problem, l1, l2, penalty.positive, start, most or active_set.MOST_ROUNDS
            )
        elif problem.sparse or len(basis.terms) < len(rows):
            slopes, iterations = wide_sparse.solve(problem, l2, most or wide_sparse.MOST_STEPS)
        else:
            slopes = wide.solve(problem, l2)
        columns.append(problem.working(slopes[:, None]))
        rss.append(np.sum((problem.target - problem.fitted(slopes)) ** 2))
    return Fit(basis, summary, _plain(np.hstack(columns), np.array(rss), basis, iterations)), problem


def _plain(coefficients: Array, rss: Array, basis: Basis, iterations: int) -> Solution:
    kept = np.append(basis.intercept, np.ones(len(basis.terms), dtype=bool))
    return Solution(coefficients, kept, rss, iterations=iterations)
