"""Errors in the target's own units. With weights, every mean is a weighted mean."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, namespace, to_host
from fitline.terms.rows import Rows, weights_of


@dataclass(frozen=True)
class Metrics:
    rows: int
    mae: float | None
    mse: float | None
    rmse: float | None
    r2: float | None
    method: str | None = None  # of cross-validation: "leave-one-out" or "10-fold"
    left_out: int = 0  # rows that it could not score
    made_choice: bool = False  # whether this error also chose the model, which makes it optimistic

    @staticmethod
    def of(rows: int, weight: float, absolute: float | None, squared: float, total: float) -> "Metrics":
        """From sums of the absolute errors, the squared errors, and the target's squares about its mean."""
        if not rows:
            return Metrics(0, None, None, None, None)
        mae, mse = None if absolute is None else defined(absolute / weight), defined(squared / weight)
        r2 = defined(1 - squared / total) if total > 0 else None
        return Metrics(rows, mae, mse, None if mse is None else math.sqrt(mse), r2)

    def figures(self) -> dict[str, float | None]:
        """What `evaluate` gives."""
        return {name: getattr(self, name) for name in ("rows", "mae", "mse", "rmse", "r2", "left_out")}


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def blanked(residuals: AnyArray, mask: Array) -> AnyArray:
    """With NaN for these rows, which leaves them out of the errors."""
    return namespace(residuals).where(beside(residuals, mask), math.nan, residuals) if mask.any() else residuals


def in_own_units(logarithms: AnyArray, residuals: AnyArray, smearing: AnyArray) -> AnyArray:
    """The errors of the predictions, from a log target and its residuals."""
    xp = namespace(residuals)
    return xp.exp(logarithms) - xp.exp(logarithms - residuals) * smearing


@dataclass(frozen=True, slots=True)
class Errors:
    """Mergeable sums over rows."""

    rows: int = 0
    weight: float = 0.0
    absolute: float = 0.0
    squared: float = 0.0
    mean: float = 0.0  # of the target
    total: float = 0.0  # its squares about that mean
    left_out: int = 0  # rows whose error is NaN

    @staticmethod
    def of(rows: Rows, residuals: AnyArray, smearing: AnyArray | None = None) -> "Errors":
        """For a log target give the `smearing`: one factor, or one for each row. An error of NaN leaves its row out."""
        xp = namespace(residuals)
        target = xp.asarray(rows.target[:, 0], dtype=xp.float64)
        weights = weights_of(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            if smearing is not None:
                target, residuals = xp.exp(target), in_own_units(target, residuals, smearing)
            if xp.isnan(xp.sum(residuals)):
                known = ~xp.isnan(residuals)
                target, weights, residuals = target[known], weights[known], residuals[known]
            if not len(target):
                return Errors(left_out=len(rows))
            moved = target - target[0]
            weight = xp.sum(weights)
            mean = weights @ moved / weight
            moved -= mean
            sums = [weight, weights @ xp.abs(residuals), weights @ residuals**2, mean + target[0], weights @ moved**2]
        values: Array = to_host(xp.stack(sums))
        weight, absolute, squared, mean, total = values.tolist()
        return Errors(len(target), weight, absolute, squared, mean, total, len(rows) - len(target))

    def __add__(self, other: "Errors") -> "Errors":
        if not self.rows or not other.rows:
            return replace(self if self.rows else other, left_out=self.left_out + other.left_out)
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return Errors(
            self.rows + other.rows,
            weight,
            self.absolute + other.absolute,
            self.squared + other.squared,
            self.mean + gap * other.weight / weight,
            self.total + other.total + gap * gap * self.weight * (other.weight / weight),
            self.left_out + other.left_out,
        )

    def metrics(self) -> Metrics:
        found = Metrics.of(self.rows, self.weight, self.absolute, self.squared, self.total)
        return replace(found, left_out=self.left_out)
