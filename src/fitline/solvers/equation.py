"""Evaluating a solution on rows, by the quickest arithmetic that keeps its digits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary.products import block_rows
from fitline.support.devices import AnyArray, Array, beside, is_sparse, namespace
from fitline.support.extended import Extended, Real, moved_beside, rounded
from fitline.terms.basis import Basis
from fitline.terms.rows import Coded, Rows, dense
from fitline.terms.terms import Terms

_CANCELLATION = 2000  # how much larger than their sum the addends may be in float64: 12 to 13 digits remain


@dataclass(frozen=True, eq=False)
class Equation:
    basis: Basis
    coefficients: Real  # on the working basis
    arithmetic: Literal["raw", "shifted", "extended"]

    @staticmethod
    def of(solution: Solution, scale: float | None = None) -> "Equation":
        """`scale` is the size against which rounding is judged; by default that of the target."""
        basis, summary, coefficients = solution.basis, solution.summary, solution.coefficients
        sizes, spreads = np.abs(rounded(coefficients)), summary.norms / summary.norms[0]
        shifts = np.abs(basis.target_shifts)
        allowed = _CANCELLATION * (scale or spreads[summary.size :] + shifts)
        working = spreads[: summary.size] @ sizes[: summary.size]
        if basis.terms.plain and (working + np.abs(basis.levels) @ sizes[1:] + shifts <= allowed).all():
            return Equation(basis, coefficients, "raw")
        # A polynomial that fits almost exactly spans many orders of magnitude, and its small values matter too.
        exact = not basis.terms.plain and (solution.rss <= 1e-14 * summary.norms[summary.size :] ** 2).any()
        delicate = (working > allowed).any() or (exact and isinstance(coefficients, Extended))
        return Equation(basis, coefficients, "extended" if delicate else "shifted")

    @cached_property
    def estimates(self) -> Array:
        return self.basis.estimates(self.coefficients)

    @staticmethod
    def of_estimates(terms: Terms, estimates: Array) -> "Equation":
        """From coefficients in the data's own units."""
        unshifted = Basis(terms, True, np.zeros(terms.variables), np.zeros(len(terms)), np.zeros(estimates.shape[1]))
        return Equation(unshifted, estimates, "raw" if terms.plain else "shifted")

    def expand(self, values: AnyArray) -> Real:
        return self.basis.expand(values, extended=self.arithmetic == "extended")

    def combine(self, expanded: Real) -> Real:
        """Fitted values less the targets' shifts, a row for each target."""
        if not isinstance(expanded, Extended):
            return beside(expanded, rounded(self.coefficients)).T @ expanded
        coefficients = moved_beside(expanded.high, Extended.of(self.coefficients))
        total = coefficients[0][:, None] * expanded[0]
        for term in range(1, expanded.shape[0]):
            total += coefficients[term][:, None] * expanded[term]
        return total

    def residuals(self, rows: Rows, expanded: Real) -> AnyArray:
        """Of the first target. Both sides are shifted, so a large offset costs no digits."""
        target = Extended.of(rows.target[:, 0]) if isinstance(expanded, Extended) else rows.target[:, 0]
        xp = namespace(rows.target)
        shift = beside(rows.target, self.basis.target_shifts)
        return xp.asarray(rounded(target - shift - self.combine(expanded)[0]), dtype=xp.float64)

    def predict(self, rows: Rows) -> AnyArray:
        """A column for each target."""
        xp, home = namespace(rows.target), rows.target
        if self.arithmetic == "raw":
            estimates = beside(home, self.estimates)
            if is_sparse(rows.values) or (not isinstance(rows.values, Coded) and rows.values.dtype == xp.float64):
                return rows.values @ estimates[1:] + estimates[0]
        pieces = []
        for block in rows.blocks(block_rows(rows, len(self.basis.terms) + 1)):
            if self.arithmetic == "raw":
                pieces.append(xp.asarray(dense(block.values), dtype=xp.float64) @ estimates[1:] + estimates[0])
            else:
                shifts = beside(home, self.basis.target_shifts)[:, None]
                pieces.append(rounded(self.combine(self.expand(block.values)) + shifts).T)
        return pieces[0] if len(pieces) == 1 else xp.concat(pieces)
