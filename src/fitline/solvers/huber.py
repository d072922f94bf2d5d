"""Huber's M-estimate by iteratively reweighted least squares, with the scale taken from the residuals' MAD."""

from dataclasses import dataclass, replace

import numpy as np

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
        weighted, residuals, scale, rounds = self._reweighted(rows, data.labels, plain)
        weights, limit = weights_of(rows), self.threshold * scale
        inside = np.average(np.abs(residuals) <= limit, weights=weights)
        return replace(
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

    def _reweighted(self, rows: Rows, labels: tuple[str, ...], start: Solution) -> tuple[Solution, Array, float, int]:
        """The last weighted fit, its residuals, their scale, and the number of rounds."""
        # Reweighting changes no dependency, so the terms that were left out need not be found again.
        solver = replace(self.least_squares, strict=False, allowed=start.kept[1:])
        given = 1.0 if rows.weights is None else rows.weights
        # What rounding alone leaves of a typical row's residual.
        shift, few = start.basis.target_shifts[0], rows.target[:: len(rows) // 1000 | 1, 0]
        floor = 1e-14 * (float(np.quantile(np.abs(few - shift), 0.75, method="lower")) + 0.1 * abs(shift))
        solution, previous, scale = start, None, 0.0
        for done in range(1, self.most_rounds + 1):
            # Residuals are taken to about 10 digits of their last scale.
            fitted = Equation.of(solution, 100 * scale).predict(rows)[:, 0]
            residuals = np.asarray(rows.target[:, 0] - fitted, dtype=np.float64)
            sizes = np.abs(residuals)
            scale = _median(sizes, rows.weights) / _NORMAL_MAD
            change = np.inf if previous is None else np.abs(residuals - previous).max()
            if scale <= floor or change <= self.tolerance * scale + floor:
                return solution, residuals, scale, done
            previous, limit = residuals, self.threshold * scale
            weights = given * (limit / np.maximum(sizes, limit))
            solution = solver.solve(resident(replace(rows, weights=weights), labels), start.basis)
        raise FitlineError(
            f"The Huber fit did not converge in {self.most_rounds:,} rounds, as when about half of the rows lie "
            "exactly on one line. Use fewer terms, or --loss squared."
        )


def _median(values: Array, weights: Array | None) -> float:
    if weights is None:
        half = len(values) // 2
        ordered = np.partition(values, half)
        return float(ordered[half] if len(values) % 2 else (ordered[half] + ordered[:half].max()) / 2)
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    middle = np.searchsorted(totals, totals[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
