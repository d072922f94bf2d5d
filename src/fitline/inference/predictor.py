"""All that a fitted model needs to score new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.inference.covariances import classical, huber
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.equation import Equation
from fitline.solvers.solution import Solution
from fitline.support.devices import AnyArray, Array, beside, namespace, to_host
from fitline.support.errors import FitlineError
from fitline.support.extended import Real, rounded
from fitline.terms.encoding import Encoding
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Rows
from fitline.terms.slots import Slotted, SlottedNorms

_LEVELS_TRIED = 256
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
        equation = Equation.of(solution).laid_out(encoding.layout)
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
        variances = xp.concat([self._variances(block) for block in self.equation.blocks(rows)])
        variances = variances + beside(variances, self._between_levels(rows))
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
        start = 0
        for block in self.equation.blocks(rows):
            yield slice(start, start + len(block)), self.uncertainty.whitened(self.equation.expand(block.values))
            start += len(block)

    def leverage(self, rows: Rows, expanded: Real) -> AnyArray:
        """Of rows that were fitted, from their `expanded` terms."""
        assert self.uncertainty is not None
        if isinstance(expanded, Slotted):
            leverage = self._slotted_leverage(expanded)
        else:
            whitened = self.uncertainty.whitened(expanded)
            leverage = namespace(whitened).einsum("ij,ij->j", whitened, whitened)
        leverage = leverage if rows.weights is None else leverage * rows.weights
        absorbed = self.equation.basis.absorbed
        return leverage if absorbed is None else absorbed.with_leverage(rows, leverage)

    @property
    def rank(self) -> int:
        """The coefficients and the absorbed levels that were estimated."""
        assert self.uncertainty is not None
        absorbed = self.equation.basis.absorbed
        return int(self.uncertainty.whitener.shape[1]) + (absorbed.rank if absorbed else 0)

    def _variances(self, rows: Rows) -> AnyArray:
        """Of the fitted values."""
        assert self.uncertainty is not None
        uncertainty, expanded, absorbed = (
            self.uncertainty,
            self.equation.expand(rows.values),
            self.equation.basis.absorbed,
        )
        if isinstance(expanded, Slotted):
            return self._slotted_variances(expanded)
        variances = uncertainty.squared_norms(uncertainty.whitened(expanded))
        return variances if absorbed is None else variances + uncertainty.variance * absorbed.variances_of(rows.values)

    @cached_property
    def _slotted_leverage(self) -> SlottedNorms:
        assert self.uncertainty is not None
        basis = self.equation.basis
        return SlottedNorms(rounded(self.uncertainty.whitener), basis.unslotted_places, basis.slots)

    @cached_property
    def _slotted_variances(self) -> SlottedNorms:
        assert self.uncertainty is not None
        basis, factor = self.equation.basis, np.dot(rounded(self.uncertainty.whitener), self.uncertainty.root)
        return SlottedNorms(factor, basis.unslotted_places, basis.slots)

    def _between_levels(self, rows: Rows) -> Array:
        """For a row at the average level, how the fitted value varies among the levels, any of which it may be like."""
        variances = np.zeros(len(rows) if self.encoding.categories else 1)
        for column, shares in rows.values.layout.shares.items() if self.encoding.categories else ():
            places = np.flatnonzero(rows.values.codes(column) == AVERAGE)
            if not len(places):
                continue
            # Of very many levels, an even sample by share stands for all.
            chosen = np.searchsorted(np.cumsum(shares), (np.arange(_LEVELS_TRIED) + 0.5) / _LEVELS_TRIED)
            codes, weights = (
                np.unique(chosen, return_counts=True)
                if len(shares) > _LEVELS_TRIED
                else (np.arange(len(shares)), shares)
            )
            averaged = rows.take(places)
            middle = to_host(self.equation.predict(averaged))[:, 0]
            for code, weight in zip(codes.tolist(), weights / weights.sum(), strict=True):
                averaged.values.columns[:, column] = code
                variances[places] += weight * (to_host(self.equation.predict(averaged))[:, 0] - middle) ** 2
        return variances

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
