"""Running the solver that the settings ask for, on the terms that were chosen."""

from dataclasses import replace

import numpy as np

from fitline.inference.dependencies import dependent_terms
from fitline.options import Options
from fitline.search.choice import Choice, basis_for, require_rows
from fitline.solvers import huber
from fitline.solvers.descent import Descent, descend
from fitline.solvers.exact import Exact
from fitline.solvers.penalised import fit_penalised
from fitline.solvers.problem import SummaryProblem
from fitline.solvers.solved import Solved
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision
from fitline.terms.design import Design
from fitline.terms.terms import INTERCEPT, without


def solve(design: Design, choice: Choice, settings: Options) -> Solved:
    data, penalty = design.data, choice.penalty
    if penalty:
        fit, problem = fit_penalised(data, choice.basis, choice.glimpse, penalty, known=choice.summary)
        return Solved.penalised(fit, problem or SummaryProblem(fit.summary, settings.intercept, True), penalty)
    # Holding the rows comes first, so that too many are refused at once.
    rows = huber.hold(data, choice.basis, choice.glimpse) if settings.loss == "huber" else None
    solved = _exactly(design, choice, settings)
    if settings.solver == "gd":
        scale, init = settings.scale or "standard", settings.init or "zeros"
        options = Descent(settings.learning_rate, settings.epochs, scale, init, settings.tolerance, settings.seed)
        return solved.descended(descend(solved.fit, data, options, solved.fit.solution.kept), options)
    if rows is not None:
        exact = Exact(solved.fit.basis, choice.glimpse, data.labels, allowed=solved.fit.solution.kept[1:])
        weighted = huber.fit_huber(rows, exact, solved.fit)
        return solved.robust(huber.with_covariance(weighted, solved.fit, rows), weighted)
    return solved


def _exactly(design: Design, choice: Choice, settings: Options) -> Solved:
    data, basis = design.data, choice.basis
    summary = choice.summary or summarise(data, basis, Precision.first_for(data.table.mlx))
    require_rows(summary.rows, basis)
    fit = Exact(basis, choice.glimpse, data.labels, careful=True).fit(data, summary)
    kept = fit.solution.kept[1:]
    if kept.all():
        return Solved(fit)
    left_out = tuple(dependent_terms(fit, [INTERCEPT, *basis.terms.names(design.encoding.variables)]))
    products = basis.terms.products
    gone = {products[place] for place in np.flatnonzero(~kept)}
    # Undoing a shift moves part of a term's coefficient to its divisors, so a kept term needs those kept too.
    if any(
        basis.shifts[each] and without(products[place], each) in gone
        for place in np.flatnonzero(kept)
        for each in products[place]
    ):
        smaller = replace(choice, basis=basis_for(basis.terms.subset(kept), choice.glimpse, settings), summary=None)
        solved = _exactly(design, smaller, settings)
        return replace(solved, left_out=left_out + solved.left_out)
    return Solved(fit, left_out=left_out)
