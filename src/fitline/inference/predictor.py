"""All that a fitted model needs to score new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fitline.inference.calibration import LEAST_ROWS, Calibration
from fitline.inference.covariances import classical, huber
from fitline.inference.extent import Extent
from fitline.inference.identities import Identities
from fitline.inference.moments import Moments
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.equation import Equation
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solution
from fitline.support.deferred import Deferred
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
    calibration: Deferred[Calibration] | None = None
    prefers_calibration: bool = False  # for prediction intervals, unless a method is named
    extent: Deferred[Extent] = field(default_factory=lambda: Deferred(Extent))
    identities: tuple[Identities, ...] = ()
    # With which to fit the same model to other rows, as in a Solution.
    penalty: Penalty | None = None
    ridges: Array | None = None
    moments: Moments | None = None
    # Stands in for a new row's. None where a weight says nothing of a row's error: under Huber's loss it counts copies.
    typical_weight: float | None = None

    @staticmethod
    def of(encoding: Encoding, solution: Solution) -> "Predictor":
        equation = Equation.of(solution).laid_out(encoding.layout)
        summary = solution.summary
        typical_weight = None if solution.is_huber else float(summary.weight / summary.rows)
        if solution.inference == "none":
            return Predictor(
                encoding,
                equation,
                None,
                penalty=solution.penalty,
                ridges=solution.ridges,
                typical_weight=typical_weight,
            )
        uncertainty = _COVARIANCES[solution.inference](solution)
        amplified = np.abs(rounded(uncertainty.whitener)).max(axis=1, initial=0.0) * summary.norms[: summary.size]
        if amplified.max() > 1e6:
            equation = replace(equation, arithmetic="extended")
        elif equation.arithmetic != "extended":
            uncertainty = replace(uncertainty, whitener=rounded(uncertainty.whitener))
        return Predictor(encoding, equation, uncertainty, typical_weight=typical_weight)

    def with_median_weight(self, sample: Rows | None) -> "Predictor":
        """In place of the mean, which is all that a summary tells, and is far above most of a set of populations."""
        if self.typical_weight is None or not sample or sample.weights is None:
            return self
        return replace(self, typical_weight=float(np.median(to_host(sample.weights))))

    def predict(self, rows: Rows) -> AnyArray:
        fitted = self.equation.predict(rows)[:, 0]
        return self._in_own_units(fitted, self.smearing)

    def default_method(self, kind: str = "prediction") -> str | None:
        """That of this kind of interval. None where the model has none."""
        is_classical = self.uncertainty is not None and self.uncertainty.df >= 1
        if kind == "confidence" and self._against_confidence:
            return None
        if kind == "prediction" and self.calibration and (self.prefers_calibration or not is_classical):
            return "calibrated"
        return "classical" if is_classical else None

    @property
    def _against_confidence(self) -> str:
        """Why a robust covariance does not cover a row's mean. Empty if it does."""
        if self.uncertainty and self.uncertainty.confined is not None:
            return (
                "some of its coefficients rest on one group or time alone, and so have no standard errors. Leave those "
                "terms out, or use --errors classical."
            )
        if self.uncertainty and self.uncertainty.root.ndim and self.equation.basis.absorbed:
            return (
                "its standard errors are robust for the slopes, but not for the absorbed levels. List the levels, "
                "with --categorical in place of --absorb."
            )
        return ""

    def interval_method(self, kind: str, method: str) -> str:
        """The method that `method`, which may be "auto", stands for. Raises if the model has no such interval."""
        if method == "auto":
            is_held_out = kind == "prediction" and self.uncertainty is None
            method = self.default_method(kind) or ("calibrated" if is_held_out else "classical")
        if kind == "confidence" and self._against_confidence:
            raise FitlineError(f"This model has no confidence intervals for a row's mean: {self._against_confidence}")
        if method == "classical":
            self.require_uncertainty("confidence intervals" if kind == "confidence" else "classical intervals")
        elif kind == "confidence":
            raise FitlineError(
                "Only a prediction interval can be calibrated: held-out rows show where new values fall, and not "
                "where their mean is. Ask for a prediction interval, or leave the method out."
            )
        elif self.calibration is None:
            raise FitlineError(
                f"This model has no calibrated intervals: they need the errors of at least {LEAST_ROWS} held-out "
                "rows, and it holds none. Fit it again, on enough rows and without --no-checks."
            )
        return method

    def interval(self, rows: Rows, kind: str, level: float, method: str = "auto") -> tuple[AnyArray, AnyArray]:
        """A prediction interval is for a row of its own weight, or of the typical one if the rows have none."""
        if self.interval_method(kind, method) == "calibrated":
            return self._calibrated_interval(rows, level)
        uncertainty, xp = self.require_uncertainty("intervals"), namespace(rows.target)
        variances = xp.concat([self._variances(block) for block in self.equation.blocks(rows)])
        variances = variances + beside(variances, self._between_levels(rows))
        if kind == "prediction":
            variances = variances + uncertainty.variance / beside(variances, self._weights_of(rows))
        margin = uncertainty.quantile(level, of_new_row=kind == "prediction") * xp.sqrt(variances)
        fitted = self.equation.predict(rows)[:, 0]
        # Quantiles pass through the exponential as they are. Only a mean needs the correction.
        factor = 1.0 if kind == "prediction" else self.smearing
        return self._in_own_units(fitted - margin, factor), self._in_own_units(fitted + margin, factor)

    def _calibrated_interval(self, rows: Rows, level: float) -> tuple[AnyArray, AnyArray]:
        """As a classical one does, it widens with the row's leverage, and for a row at the average level."""
        from scipy.special import ndtri

        assert self.calibration is not None
        fitted = self.equation.predict(rows)[:, 0]
        predicted = to_host(fitted).astype(np.float64, copy=False)
        weights = self._weights_of(rows)
        middle, below, above = self.calibration.value.reach(predicted, weights, level)
        inflation = 1 + weights * self.distances(rows) if self.uncertainty else 1.0
        between = ndtri((1 - level) / 2) ** 2 * self._between_levels(rows)
        low = predicted + middle - np.sqrt(below**2 * inflation + between)
        high = predicted + middle + np.sqrt(above**2 * inflation + between)
        return self._in_own_units(beside(fitted, low), 1.0), self._in_own_units(beside(fitted, high), 1.0)

    def _weights_of(self, rows: Rows) -> Array:
        """Those that divide the variance of new rows' errors."""
        if self.typical_weight is None:
            return np.ones(1)
        return np.array([self.typical_weight]) if rows.weights is None else to_host(rows.weights)

    def distances(self, rows: Rows) -> Array:
        """The leverage that each new row would have at weight 1. It has no upper limit."""
        found = [
            to_host(self._squared_norms(self.equation.expand(block.values))) for block in self.equation.blocks(rows)
        ]
        absorbed = self.equation.basis.absorbed
        return np.asarray(np.concatenate(found) + (absorbed.variances_of(rows.values) if absorbed else 0.0))

    def whitened(self, rows: Rows) -> Iterator[tuple[slice, AnyArray]]:
        """A block at a time: its place among the rows, and its terms in the training rows' orthonormal basis."""
        assert self.uncertainty is not None
        start = 0
        for block in self.equation.blocks(rows):
            yield slice(start, start + len(block)), self.uncertainty.whitened(self.equation.expand(block.values))
            start += len(block)

    def leverage(self, rows: Rows, expanded: Real) -> AnyArray:
        """Of rows that were fitted, from their `expanded` terms."""
        leverage = self._squared_norms(expanded)
        leverage = leverage if rows.weights is None else leverage * rows.weights
        absorbed = self.equation.basis.absorbed
        return leverage if absorbed is None else absorbed.with_leverage(rows, leverage)

    def _squared_norms(self, expanded: Real) -> AnyArray:
        """In the training rows' orthonormal basis."""
        assert self.uncertainty is not None
        if isinstance(expanded, Slotted):
            return self._slotted_leverage(expanded)
        return self.uncertainty.leverages(expanded)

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
    def bounds(self) -> tuple[Array, Array, Array]:
        """The extent as plain arrays, where the columns are all numbers."""
        return self.extent.value.bounds(len(self.encoding.columns))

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
                "constrained or stopped short of the optimum, nor where Huber's scale is 0. Fit it without --penalty, "
                "--auto or --loss huber, and to convergence."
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
