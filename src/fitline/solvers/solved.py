"""A fit with how it was reached, and what that means for its statistics."""

from dataclasses import dataclass, replace

from fitline.solvers.descent import CONVERGED, Descent
from fitline.solvers.problem import Penalty, Problem
from fitline.solvers.solution import Fit
from fitline.support.errors import counted
from fitline.terms.terms import LeftOut


@dataclass(frozen=True)
class Solved:
    fit: Fit
    method: str = "least squares"
    caveat: str | None = None  # why the classical statistics do not apply, if they do not
    left_out: tuple[LeftOut, ...] = ()
    penalty: Penalty | None = None
    problem: Problem | None = None  # of a penalised fit
    weighted: Fit | None = None  # the least-squares fit that importance is taken from, where `fit` is not one

    @staticmethod
    def penalised(fit: Fit, problem: Problem | None, penalty: Penalty) -> "Solved":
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

    def without_rows(self) -> "Solved":
        """A problem may hold the rows."""
        return self if self.problem is None else replace(self, problem=None)
