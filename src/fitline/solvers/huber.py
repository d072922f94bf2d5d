"""Huber's M-estimate by iteratively reweighted least squares, with the scale taken from the residuals' MAD."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.passes import blas
from fitline.solvers.equation import Equation
from fitline.solvers.least_squares import LeastSquares
from fitline.solvers.solution import Clipping, Solution, Solver
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, resident
from fitline.terms.rows import Rows, weights_of
from fitline.terms.terms import Terms

THRESHOLD = 1.345  # 95% efficient on normal errors
MOST_ROUNDS = 1000
_NORMAL_MAD = 0.6744897501960817
_ROUNDING = 1e-14  # of a typical target
_NO_SCALE = (
    "Over half of the rows lie exactly on the fit, as when the target is mostly one value. Huber's scale is then 0: "
    "the other rows count only by their side of the fit, and there are no standard errors."
)


@dataclass(frozen=True, slots=True)
class Huber(Solver):
    """A weight counts as that many copies of its row."""

    least_squares: LeastSquares
    threshold: float = THRESHOLD
    most_rounds: int = MOST_ROUNDS
    tolerance: float = 1e-9  # on a round's change in any residual, in scales

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        """The target is held to its middle half, so that no outlier can move the basis."""
        if len(preview):
            quartiles = np.quantile(preview.target, [0.25, 0.75], axis=0, method="nearest")
            preview = replace(preview, target=preview.target.clip(*quartiles))
        return Basis.choose(terms, preview, intercept)

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        """The robust coefficients, beside the summary and whitener of least squares."""
        # Holding the rows comes first, so that too many are refused at once.
        rows = data.hold(basis.terms, "--loss huber")
        plain = self.least_squares.solve(data, basis, summary)
        typical = _typical_size(rows.target[:, 0], plain.basis.target_shifts[0])
        weighted, residuals, scale, rounds = self._reweighted(rows, data.labels, plain, typical)
        weights, limit = weights_of(rows), self.threshold * scale
        inside = 1.0 if plain.is_exact else np.average(np.abs(residuals) <= limit, weights=weights)
        solution = replace(
            plain,
            coefficients=weighted.coefficients,
            rss=np.array([weights @ residuals**2]),
            method="Huber's loss",
            inference="huber",
            caveat="F, AIC and BIC belong to least squares, so a Huber fit has none.",
            iterations=rounds,
            surrogate=weighted,
            clipping=Clipping(float(inside), float(weights @ residuals.clip(-limit, limit) ** 2), limit),
        )
        if scale or plain.is_exact:
            return solution
        sizes = plain.summary.norms[: plain.summary.size, None] / plain.summary.norms[0]
        zero = np.abs(solution.estimates()) * sizes <= 100 * _ROUNDING * typical
        return replace(solution, zero=zero, surrogate=replace(weighted, zero=zero), inference="none", caveat=_NO_SCALE)

    def _reweighted(
        self, rows: Rows, labels: tuple[str, ...], start: Solution, typical: float
    ) -> tuple[Solution, Array, float, int]:
        """The last weighted fit, its residuals, their scale, and the number of rounds. A scale that vanishes is 0."""
        # Reweighting changes no dependency, so the terms that were left out need not be found again.
        solver = replace(self.least_squares, strict=False, allowed=start.kept[1:])
        given = 1.0 if rows.weights is None else rows.weights
        solution, previous, scale, floor = start, None, 0.0, _ROUNDING * typical
        for done in range(1, self.most_rounds + 1):
            with blas.single_threaded():  # its threads would go on spinning through the pass that follows
                # Residuals are taken to about 10 digits of their last scale.
                fitted = Equation.of(solution, 100 * scale).predict(rows)[:, 0]
            residuals = np.asarray(rows.target[:, 0] - fitted, dtype=np.float64)
            sizes = np.abs(residuals)
            last_scale, scale = scale, _median(sizes, rows.weights) / _NORMAL_MAD
            change = np.inf if previous is None else np.abs(residuals - previous).max()
            # A scale can fall towards 0 too slowly ever to get there.
            if scale <= floor or (done == self.most_rounds and max(scale, change) <= self.tolerance * typical):
                return solution, residuals, 0.0, done
            if change <= self.tolerance * scale + (floor if scale >= last_scale else 0.0):
                return solution, residuals, scale, done
            previous, limit = residuals, self.threshold * scale
            weights = given * (limit / np.maximum(sizes, limit))
            solution = solver.solve(resident(replace(rows, weights=weights), labels), start.basis)
        raise FitlineError(
            f"The Huber fit did not converge in {self.most_rounds:,} rounds, as when about half of the rows lie "
            "exactly on one line. Use fewer terms, or --loss squared."
        )


def _typical_size(target: Array, shift: float) -> float:
    """That which decides the rounding of a residual. No outlier moves it, and it is 0 only if every target is."""
    sizes = np.abs(target[:: len(target) // 1000 | 1] - shift)
    size = float(np.quantile(sizes, 0.75, method="lower")) + 0.1 * abs(shift)
    return size if size or not target.any() else float(np.abs(target[target != 0]).min())


def _median(values: Array, weights: Array | None) -> float:
    if weights is None:
        half = len(values) // 2
        ordered = np.partition(values, half)
        return float(ordered[half] if len(values) % 2 else (ordered[half] + ordered[:half].max()) / 2)
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    middle = np.searchsorted(totals, totals[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
