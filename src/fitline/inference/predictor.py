"""All that a fitted model needs to score new rows."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.solvers.equation import Equation
from fitline.solvers.solution import Fit
from fitline.summary.products import block_rows
from fitline.support.devices import AnyArray, Array, beside, namespace
from fitline.support.errors import FitlineError
from fitline.support.extended import Extended, Real, moved_beside, rounded
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The coefficients' covariance is (whitener @ root) times its transpose."""

    whitener: Real
    root: Array  # a matrix, or a single number that stands for that multiple of the identity
    variance: float  # of the error of a row of weight 1
    df: int

    @staticmethod
    def of(fit: Fit) -> "Uncertainty | None":
        solution = fit.solution
        df = fit.summary.rows - int(solution.kept.sum())
        if solution.whitener is None:
            return None
        variance = float(solution.rss[0]) / df if df > 0 else np.nan
        root = np.sqrt(variance if solution.variance is None else solution.variance)
        return Uncertainty(solution.whitener, np.array(root), variance, df)

    def whitened(self, lines: Real) -> AnyArray:
        """The rows in the orthonormal basis of the training rows. A row's squared norm there is its leverage."""
        if not isinstance(lines, Extended):
            return beside(lines, rounded(self.whitener)).T @ lines
        # An extended matrix product is accurate relative to norms, so the units are taken out first.
        scales = np.ldexp(1.0, np.frexp(np.abs(rounded(self.whitener)).max(axis=1, keepdims=True))[1])
        whitener = moved_beside(lines.high, Extended.of(self.whitener) * (1 / scales))
        return rounded(whitener.T @ (lines * beside(lines.high, scales)))

    def squared_norms(self, whitened: AnyArray) -> AnyArray:
        """The variance of the estimate that each column stands for."""
        xp = namespace(whitened)
        scaled = beside(whitened, self.root).T @ whitened if self.root.ndim else whitened * float(self.root)
        return xp.einsum("ij,ij->j", scaled, scaled)

    def quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(-stdtrit(self.df, (1 - level) / 2))


@dataclass(frozen=True, eq=False)
class Predictor:
    encoding: Encoding
    equation: Equation
    uncertainty: Uncertainty | None  # None where the fit is not one of least squares or Huber's
    smearing: float = 1.0  # for a log target, the mean of the residuals' exponentials (Duan, 1983)

    @staticmethod
    def of(encoding: Encoding, fit: Fit) -> "Predictor":
        equation, uncertainty = Equation.of(fit), Uncertainty.of(fit)
        if uncertainty:
            amplified = (
                np.abs(rounded(uncertainty.whitener)).max(axis=1, initial=0.0) * fit.summary.norms[: fit.summary.size]
            )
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
        blocks = rows.blocks(block_rows(rows, len(self.equation.basis.terms) + 1))
        whitened = (uncertainty.whitened(self.equation.lines(block.values)) for block in blocks)
        variances = xp.concat([uncertainty.squared_norms(each) for each in whitened])
        margin = uncertainty.quantile(level) * xp.sqrt(variances + uncertainty.variance * (kind == "prediction"))
        fitted = self.equation.predict(rows)[:, 0]
        # Quantiles pass through the exponential as they are. Only a mean needs the correction.
        factor = 1.0 if kind == "prediction" else self.smearing
        return self._in_own_units(fitted - margin, factor), self._in_own_units(fitted + margin, factor)

    def require_uncertainty(self, wanted: str) -> Uncertainty:
        if self.uncertainty is None:
            raise FitlineError(
                f"This model has no {wanted}: the classical formulas do not hold for a fit that is penalised, "
                "constrained or stopped short of the optimum. Fit it without --penalty, and to convergence."
            )
        if self.uncertainty.df < 1:
            raise FitlineError(f"This model has no {wanted}: it has as many coefficients as rows. Use fewer terms.")
        return self.uncertainty

    def _in_own_units(self, fitted: AnyArray, factor: float) -> AnyArray:
        if not self.encoding.log_target:
            return fitted
        with np.errstate(over="ignore"):
            return namespace(fitted).exp(fitted) * factor
