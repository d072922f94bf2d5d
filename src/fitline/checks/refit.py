"""Least squares on the sample, in a form to which terms can be added. Held-out error is exact leave-one-out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.inference.scored import SELF_FITTED, Scored
from fitline.support.devices import Array


def orthonormal(lines: Array, norms: Array | None = None) -> Array:
    """Orthonormal lines with the same span. What is rounding beside `norms`, the lines' first size, is left out."""
    gram = lines @ lines.T
    norms = np.sqrt(gram.diagonal()) if norms is None else norms
    scales = 1 / np.where(norms > 0, norms, np.inf)
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    real = values > 1e-11
    return np.asarray((vectors[:, real] * scales[:, None] / np.sqrt(values[real])).T @ lines)


@dataclass(frozen=True)
class Refit:
    """Lines and residuals are scaled by the roots of the weights."""

    basis: Array  # orthonormal lines
    residuals: Array
    leverage: Array
    roots: Array
    target: Array  # on the scale that is fitted
    log_target: bool

    @staticmethod
    def of(sample: Scored, lines: Array, log_target: bool, shift: float | None = None) -> "Refit":
        """Give the target's `shift` unless the lines span the fitted model, whose small residuals then stand in."""
        roots = np.ones(len(sample)) if sample.rows.weights is None else np.sqrt(sample.rows.weights)
        basis = orthonormal(lines * roots)
        own = sample.rows.target[:, 0].astype(np.float64)
        start = (sample.residuals if shift is None else own - shift) * roots
        return Refit(
            basis, start - (basis @ start) @ basis, np.einsum("ij,ij->j", basis, basis), roots, own, log_target
        )

    @property
    def df(self) -> int:
        return len(self.residuals) - len(self.basis)

    @cached_property
    def rss(self) -> float:
        return float(self.residuals @ self.residuals)

    def new_part(self, lines: Array) -> Array:
        """Orthonormal lines for what these add to the model."""
        lines = lines * self.roots
        return orthonormal(lines - (lines @ self.basis.T) @ self.basis, np.sqrt(np.einsum("ij,ij->i", lines, lines)))

    def extended_by(self, new: Array) -> "Refit":
        residuals = self.residuals - (new @ self.residuals) @ new
        leverage = self.leverage + np.einsum("ij,ij->j", new, new)
        return replace(self, basis=np.vstack([self.basis, new]), residuals=residuals, leverage=leverage)

    def on_logarithms(self) -> "Refit":
        target = np.log(self.target)
        scaled = target * self.roots
        return replace(self, residuals=scaled - (self.basis @ scaled) @ self.basis, target=target, log_target=True)

    def held_out_rmse(self) -> float:
        """In the target's own units. A row that fits itself cannot be held out."""
        slack = np.where(self.leverage < SELF_FITTED, 1 - self.leverage, np.nan)
        return self.error_of(self.residuals / self.roots / slack)

    def error_of(self, residuals: Array, power: int = 2) -> float:
        """The RMSE, or with power 1 the MAE, of residuals on the fitted scale."""
        weights = self.roots**2 * ~np.isnan(residuals)
        if self.log_target:
            smearing = np.average(np.exp(self.residuals / self.roots), weights=self.roots**2)
            residuals = np.exp(self.target) * (1 - np.exp(-residuals) * smearing)
        return float((weights @ np.abs(np.nan_to_num(residuals)) ** power / weights.sum()) ** (1 / power))
