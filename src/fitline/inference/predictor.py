"""All that a fitted model needs to score new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.inference.covariances import classical, huber
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.equation import Equation
from fitline.solvers.solution import Solution
from fitline.summary.products import block_rows
from fitline.support.devices import AnyArray, namespace
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows

# The covariances that need no pass over the residuals, by the inference that a solution supports.
_COVARIANCES = {"classical": classical.estimate, "huber": huber.estimate}


@dataclass(frozen=True, eq=False)
class Predictor:
    encoding: Encoding
    equation: Equation
    uncertainty: Uncertainty | None  # None where the fit is not one of least squares or Huber's
    smearing: float = 1.0  # for a log target, the mean of the residuals' exponentials (Duan, 1983)

    @staticmethod
    def of(encoding: Encoding, solution: Solution) -> "Predictor":
        equation = Equation.of(solution)
        if solution.inference == "none":
            return Predictor(encoding, equation, None)
        uncertainty, summary = _COVARIANCES[solution.inference](solution), solution.summary
        amplified = np.abs(rounded(uncertainty.whitener)).max(axis=1, initial=0.0) * summary.norms[: summary.size]
        if amplified.max() > 1e6:
            equation = replace(equation, arithmetic="extended")
        elif equation.arithmetic != "extended":
            uncertainty = replace(uncertainty, whitener=rounded(uncertainty.whitener))
        return Predictor(encoding, equation, uncertainty)

    def predict(self, rows: Rows) -> AnyArray:
        fitted = self.equation.predict(rows)[:, 0]
        return self._in_own_units(fitted, self.smearing)

    def interval(self, rows: Rows, kind: str, level: float) -> tuple[AnyArray, AnyArray]:
        """A prediction interval is for a row of weight 1."""
        uncertainty, xp = self.require_uncertainty("intervals"), namespace(rows.target)
        variances = xp.concat([uncertainty.squared_norms(each) for _, each in self.whitened(rows)])
        if kind == "prediction":
            variances = variances + uncertainty.variance
        margin = uncertainty.quantile(level) * xp.sqrt(variances)
        fitted = self.equation.predict(rows)[:, 0]
        # Quantiles pass through the exponential as they are. Only a mean needs the correction.
        factor = 1.0 if kind == "prediction" else self.smearing
        return self._in_own_units(fitted - margin, factor), self._in_own_units(fitted + margin, factor)

    def whitened(self, rows: Rows) -> Iterator[tuple[slice, AnyArray]]:
        """A block at a time: its place among the rows, and its terms in the training rows' orthonormal basis."""
        assert self.uncertainty is not None
        size = block_rows(rows, len(self.equation.basis.terms) + 1)
        for index, block in enumerate(rows.blocks(size)):
            yield slice(index * size, (index + 1) * size), self.uncertainty.whitened(self.equation.expand(block.values))

    def require_uncertainty(self, wanted: str) -> Uncertainty:
        if self.uncertainty is None:
            raise FitlineError(
                f"This model has no {wanted}: the classical formulas do not hold for a fit that is penalised, "
                "constrained or stopped short of the optimum. Fit it without --penalty, and to convergence."
            )
        if self.uncertainty.df < 1:
            raise FitlineError(
                f"This model has no {wanted}: it has as many coefficients as rows, or under Huber's loss as the sum "
                "of its weights. Use fewer terms."
            )
        return self.uncertainty

    def _in_own_units(self, fitted: AnyArray, factor: float) -> AnyArray:
        if not self.encoding.log_target:
            return fitted
        with np.errstate(over="ignore"):
            return namespace(fitted).exp(fitted) * factor
