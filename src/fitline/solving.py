"""Running the solver that the settings ask for, on the terms that were chosen."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.errors import counted
from fitline.selection.choice import Choice, basis_for, require_rows
from fitline.settings import Settings
from fitline.solvers import huber
from fitline.solvers.descent import CONVERGED, Descent, descend
from fitline.solvers.exact import Exact
from fitline.solvers.penalised import fit_penalised
from fitline.solvers.problem import Penalty, Problem, SummaryProblem
from fitline.solvers.solution import Fit
from fitline.stats.dependencies import dependent_terms
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision
from fitline.terms.design import Design
from fitline.terms.roles import LeftOut
from fitline.terms.terms import INTERCEPT, without


@dataclass(frozen=True)
class Solved:
    """A fit, with how it was reached."""

    fit: Fit
    method: str = "least squares"
    caveat: str | None = None  # why the classical statistics do not apply, if they do not
    left_out: tuple[LeftOut, ...] = ()
    penalty: Penalty | None = None
    problem: Problem | None = None  # of a penalised fit
    weighted: Fit | None = None  # Huber's last weighted fit

    @staticmethod
    def penalised(fit: Fit, problem: Problem | None, penalty: Penalty) -> "Solved":
        if problem is None:
            problem = SummaryProblem(fit.summary, fit.basis.intercept, penalty.standardise)
        kind = {None: "ridge", 1.0: "lasso"}.get(
            penalty.l1_ratio, f"elastic net with l1 ratio {penalty.l1_ratio or 0:g}"
        )
        method = f"{kind}, alpha {penalty.alpha:g}" if penalty.alpha else "least squares"
        caveat = "The coefficients are shrunk or constrained, so they have no classical standard errors or p-values."
        fit = replace(fit, solution=replace(fit.solution, whitener=None, projections=None))
        return Solved(fit, method + ", slopes not negative" * penalty.positive, caveat, (), penalty, problem)

    def descended(self, fit: Fit, options: Descent) -> "Solved":
        steps = f"learning rate {options.learning_rate:g}" if options.learning_rate else "conjugate gradients"
        method = f"gradient descent ({steps}, {counted(fit.solution.iterations, 'epoch')})"
        if fit.solution.shortfall <= CONVERGED:
            return replace(self, fit=fit, method=method)
        best = float(self.fit.solution.rss[0])
        excess = f", and its MSE is {fit.solution.rss[0] / best - 1:.3%} above the least possible" if best else ""
        caveat = (
            f"Descent stopped short of the optimum: its predictions are {fit.solution.shortfall:.2g} SDs of the target "
            f"away{excess}. Standard errors hold only at the optimum: raise --epochs, or leave it and --tolerance out."
        )
        fit = replace(fit, solution=replace(fit.solution, whitener=None))
        return replace(self, fit=fit, method=method, caveat=caveat, weighted=self.fit)

    def robust(self, fit: Fit, weighted: Fit) -> "Solved":
        caveat = "F, AIC and BIC belong to least squares, so a Huber fit has none."
        return replace(self, fit=fit, method="Huber's loss", caveat=caveat, weighted=weighted)


def solve(design: Design, choice: Choice, settings: Settings) -> Solved:
    data, penalty = design.data, choice.penalty
    if penalty:
        return Solved.penalised(
            *fit_penalised(data, choice.basis, choice.glimpse, penalty, known=choice.summary), penalty
        )
    solved = _exactly(design, choice, settings)
    if settings.solver == "gd":
        scale, init = settings.scale or "standard", settings.init or "zeros"
        options = Descent(settings.learning_rate, settings.epochs, scale, init, settings.tolerance, settings.seed)
        return solved.descended(descend(solved.fit, data, options, solved.fit.solution.kept), options)
    if settings.loss == "huber":
        exact = Exact(solved.fit.basis, choice.glimpse, data.labels, allowed=solved.fit.solution.kept[1:])
        rows = huber.hold(data, exact)
        weighted = huber.fit_huber(rows, exact, solved.fit)
        return solved.robust(huber.with_covariance(weighted, solved.fit, rows), weighted)
    return solved


def _exactly(design: Design, choice: Choice, settings: Settings) -> Solved:
    data, basis = design.data, choice.basis
    summary = choice.summary or summarise(data, basis, Precision.first_for(data.table.mlx))
    require_rows(summary.rows, basis)
    fit = Exact(basis, choice.glimpse, data.labels, careful=True).fit(data, summary)
    kept = fit.solution.kept[1:]
    if kept.all():
        return Solved(fit)
    left_out = tuple(dependent_terms(fit, [INTERCEPT, *basis.terms.names(design.encoding.variables)], choice.glimpse))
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
