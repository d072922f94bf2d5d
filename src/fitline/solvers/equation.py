"""Evaluating a solution on rows, by the quickest arithmetic that keeps its digits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fitline.solvers.solution import Solution
from fitline.summary import compiled
from fitline.summary.products import block_rows
from fitline.support.devices import AnyArray, Array, beside, is_sparse, namespace, on_device
from fitline.support.extended import Extended, Real, moved_beside, rounded
from fitline.terms.basis import Basis
from fitline.terms.products import combined
from fitline.terms.rows import Coded, Layout, Rows, dense
from fitline.terms.terms import Terms

COMPILED_ROWS = 4096  # from which a loop is used, if a large input has loaded the compiler
_CANCELLATION = 2000  # how much larger than their sum the addends may be in float64: 12 to 13 digits remain


@dataclass(frozen=True, eq=False)
class Equation:
    basis: Basis
    coefficients: Real  # on the working basis
    arithmetic: Literal["raw", "shifted", "extended"]
    ceiling: float = math.inf  # of the predictions, on the fitted scale; --auto sets it for a log target

    @staticmethod
    def of(solution: Solution, scale: float | None = None) -> "Equation":
        """`scale` is the size against which rounding is judged; by default that of the target."""
        basis, summary, coefficients = solution.basis, solution.summary, solution.coefficients
        if solution.ceiling < math.inf:
            return Equation(basis, coefficients, "shifted", solution.ceiling)
        sizes, spreads = np.abs(rounded(coefficients)), summary.norms / summary.norms[0]
        shifts = np.abs(basis.target_shifts)
        allowed = _CANCELLATION * (scale or spreads[summary.size :] + shifts)
        working = spreads[: summary.size] @ sizes[: summary.size]
        is_plain = basis.terms.plain and not (basis.slots or basis.absorbed)
        if is_plain and (working + np.abs(basis.centres) @ sizes[1:] + shifts <= allowed).all():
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

    def laid_out(self, layout: Layout | None) -> "Equation":
        """For the same variables, once the shares of their levels are known."""
        return self if layout is self.basis.layout else replace(self, basis=replace(self.basis, layout=layout))

    def level_effects(self, column: int) -> Array:
        """What each level of an absorbed category adds to a prediction, beside the average level, which comes last."""
        assert self.basis.absorbed is not None
        effects = rounded(self.basis.absorbed.effects[self.basis.absorbed.columns.index(column)])
        return np.asarray(effects @ np.append(-rounded(self.coefficients)[1:, 0], 1.0))

    def blocks(self, rows: Rows, copies: int = 1) -> Iterator[Rows]:
        """As many rows at a time as should be expanded."""
        basis = self.basis
        width = len(basis.unslotted_places) + len(basis.slots) if self.uses_slots(rows.values) else len(basis.terms) + 1
        return rows.blocks(block_rows(rows, width, copies))

    def uses_slots(self, values: AnyArray) -> bool:
        return bool(self.basis.slots) and self.arithmetic != "extended" and not on_device(values.columns)

    def suits_loops(self, rows: Rows) -> bool:
        """Whether the terms are just the columns, shifted, and the rows are many enough for a compiled loop."""
        basis, values = self.basis, rows.values
        is_plain = (
            basis.terms.plain and not basis.absorbed and self.arithmetic != "extended" and self.ceiling == math.inf
        )
        is_matrix = type(values) is np.ndarray and values.dtype == np.float64
        return is_plain and is_matrix and len(rows) >= COMPILED_ROWS and compiled.is_loaded()

    def expand(self, values: AnyArray) -> Real:
        if self.uses_slots(values):
            return self.basis.slotted(values)
        return self.basis.expand(values, extended=self.arithmetic == "extended")

    def target_shifts(self, rows: Rows) -> Real:
        """What the basis takes from the targets: a row for each, with one value or one for each row."""
        shifts, absorbed = beside(rows.target, self.basis.target_shifts)[:, None], self.basis.absorbed
        if absorbed is None:
            return shifts
        extended = self.arithmetic == "extended"
        effects = absorbed.of_rows(rows.values, slice(-1, None), extended=extended)
        return (Extended.of(effects) if extended else effects) + shifts

    def combine(self, expanded: Real) -> Real:
        """Fitted values less the targets' shifts, a row for each target."""
        combined = self._combined(expanded)
        if self.ceiling == math.inf:
            return combined
        return namespace(combined).clip(combined, None, self.ceiling - float(self.basis.target_shifts[0]))

    def _combined(self, expanded: Real) -> Real:
        if not isinstance(expanded, Extended):
            return combined(expanded, rounded(self.coefficients))
        coefficients = moved_beside(expanded.high, Extended.of(self.coefficients))
        total = coefficients[0][:, None] * expanded[0]
        for term in range(1, expanded.shape[0]):
            total += coefficients[term][:, None] * expanded[term]
        return total

    def residuals(self, rows: Rows, expanded: Real) -> AnyArray:
        """Of the first target. Both sides are shifted, so a large offset costs no digits."""
        target = Extended.of(rows.target[:, 0]) if isinstance(expanded, Extended) else rows.target[:, 0]
        xp = namespace(rows.target)
        return xp.asarray(rounded(target - self.target_shifts(rows)[0] - self.combine(expanded)[0]), dtype=xp.float64)

    def predict(self, rows: Rows) -> AnyArray:
        """A column for each target."""
        xp, home = namespace(rows.target), rows.target
        is_raw = self.arithmetic == "raw" and not self.uses_slots(rows.values)
        if is_raw:
            estimates = beside(home, self.estimates)
            if is_sparse(rows.values) or (not isinstance(rows.values, Coded) and rows.values.dtype == xp.float64):
                return rows.values @ estimates[1:] + estimates[0]
        pieces = []
        for block in self.blocks(rows):
            if is_raw:
                pieces.append(xp.asarray(dense(block.values), dtype=xp.float64) @ estimates[1:] + estimates[0])
            else:
                pieces.append(rounded(self.combine(self.expand(block.values)) + self.target_shifts(block)).T)
        return pieces[0] if len(pieces) == 1 else xp.concat(pieces)
