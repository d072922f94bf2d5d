"""A penalised problem: centred terms, scaled as the penalty sees them, from a summary or from held rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, weights_of


@dataclass(frozen=True)
class Penalty:
    """With an `l1_ratio`, alpha means what it does in scikit-learn's ElasticNet. With None, in its Ridge."""

    alpha: float
    l1_ratio: float | None = None
    standardise: bool = True
    positive: bool = False

    @property
    def smooth(self) -> bool:
        """Whether the cost has no corner and no bound, so that linear equations give its minimum."""
        return not self.positive and not (self.alpha and self.l1_ratio)

    @property
    def description(self) -> str:
        kinds = {None: "ridge", 1.0: "lasso"}
        kind = kinds.get(self.l1_ratio) or f"elastic net with l1 ratio {self.l1_ratio:g}"
        method = f"{kind}, alpha {self.alpha:g}" if self.alpha else "least squares"
        return f"{method}, slopes not negative" if self.positive else method

    def strengths(self, weight: float) -> tuple[float, float]:
        """l1 and l2 in RSS / 2 + l1 |slopes| + l2 |slopes|² / 2."""
        if self.l1_ratio is None:
            return 0.0, self.alpha
        return self.alpha * weight * self.l1_ratio, self.alpha * weight * (1 - self.l1_ratio)


class Problem(ABC):
    """Half the RSS of slopes x is total / 2 - correlations' x + x' G x / 2."""

    rows: int
    weight: float
    means: Array  # of the working terms
    variances: Array
    centres: Array  # the means, but 0 without an intercept
    target_centre: Any
    scales: Array
    diagonal: Array  # of G
    correlations: Array
    total: float

    @abstractmethod
    def block(self, places: Array) -> Array:
        """These rows and columns of G."""

    @abstractmethod
    def downhill(self, slopes: Array) -> Array:
        """correlations - G slopes."""

    def spectrum(self, places: Array) -> tuple[Array, Array]:
        """Eigenvalues and eigenvectors of that block of G. Those left out have the value 0."""
        values, vectors = np.linalg.eigh(self.block(places))
        return values.clip(min=0), vectors

    def working(self, slopes: Array) -> Array:
        """Each column of slopes as coefficients on the working basis."""
        slopes = slopes / self.scales[:, None]
        return np.vstack([self.target_centre - self.centres @ slopes, slopes])


def _scales(centred: Array, weight: float, standardise: bool) -> Array:
    """Population SDs, or 1 for a constant term."""
    return np.asarray(np.where((centred > 0) & standardise, np.sqrt(np.abs(centred) / weight), 1.0))


def scales_of(summary: Summary, standardise: bool) -> Array:
    return _scales(summary.centred_squares()[1 : summary.size], summary.weight, standardise)


class SummaryProblem(Problem):
    def __init__(self, summary: Summary, intercept: bool, standardise: bool) -> None:
        cross = summary.centred() if intercept else rounded(summary.sums)[1:, 1:]
        centres = summary.means if intercept else np.zeros(summary.size)
        self.rows, self.weight, self.means = summary.rows, summary.weight, summary.means[:-1]
        self.centres, self.target_centre = centres[:-1], float(centres[-1])
        self.variances = summary.centred_squares()[1 : summary.size] / summary.weight
        self.scales = scales_of(summary, standardise)
        live = (summary.centred_squares() if intercept else summary.norms)[1:-1] > 0
        factors = live / self.scales
        self.gram = cross[:-1, :-1] * factors * factors[:, None]
        self.diagonal, self.correlations, self.total = self.gram.diagonal(), cross[:-1, -1] * factors, cross[-1, -1]

    def block(self, places: Array) -> Array:
        return np.asarray(self.gram.take(places, axis=0).take(places, axis=1))

    def downhill(self, slopes: Array) -> Array:
        return np.asarray(self.correlations - self.gram @ slopes)


class RowsProblem(Problem):
    """For more terms than rows. Sparse rows stay sparse: their centring is carried as a correction of rank one."""

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, rows: Rows, basis: Basis, standardise: bool) -> None:
        weights = weights_of(rows)
        self.rows, self.weight, self.roots = len(rows), float(weights.sum()), np.sqrt(weights)
        self.sparse = basis.terms.stay_sparse(rows.values)
        transposed: Any = rows.values.T.tocsr().astype(np.float64) if self.sparse else basis.expand(rows.values)[1:]
        self.means = means = transposed @ weights / self.weight
        self.centres = means if basis.intercept else np.zeros_like(means)
        if self.sparse:
            from scipy.sparse import csr_array

            transposed = csr_array(csr_array(transposed).multiply(self.roots))
            squares = np.asarray(transposed.multiply(transposed).sum(axis=1))
            uncentred = squares
        else:
            transposed -= self.centres[:, None]
            if rows.weights is not None:
                transposed *= self.roots
            squares = np.einsum("ij,ij->i", transposed, transposed)
            uncentred = squares + self.weight * self.centres**2
        if not np.isfinite(squares.sum()):
            raise FitlineError(
                f"The values of term {np.isfinite(squares).argmin() + 1} are so large that their squares or powers "
                "overflow. Give them in a larger unit, or lower --degree."
            )
        # What the terms still hold of the centres, and of the means.
        self.pending = self.centres if self.sparse else np.zeros_like(means)
        centred = squares - self.weight * (means - self.centres + self.pending) ** 2
        self.variances = centred / self.weight
        self.scales = _scales(np.where(centred > 1e-14 * uncentred, centred, 0.0), self.weight, standardise)
        diagonal = squares - self.weight * self.pending**2
        self.factors = (diagonal > 1e-14 * uncentred) / self.scales
        self.transposed, self.diagonal = transposed, diagonal * self.factors**2
        self.aim_at(rows.target[:, 0] - basis.target_shifts[0], basis.intercept)

    def aim_at(self, target: Array, intercept: bool) -> None:
        """`target` may have a row for each of several. So may the slopes and residuals of the next two methods."""
        self.target_centre = target @ self.roots**2 / self.weight if intercept else np.zeros(target.shape[:-1])
        self.target = np.asarray((target - self.target_centre[..., None]) * self.roots, dtype=np.float64)
        self.correlations, self.total = self.correlate(self.target), np.vecdot(self.target, self.target)

    def fitted(self, slopes: Array) -> Array:
        slopes = slopes * self.factors
        return np.asarray((self.transposed.T @ slopes.T).T - np.multiply.outer(slopes @ self.pending, self.roots))

    def correlate(self, residuals: Array) -> Array:
        products = (self.transposed @ residuals.T).T - np.multiply.outer(residuals @ self.roots, self.pending)
        return np.asarray(products * self.factors)

    def downhill(self, slopes: Array) -> Array:
        return self.correlate(self.target - self.fitted(slopes))

    def block(self, places: Array) -> Array:
        transposed, pending, factors = self.transposed[places], self.pending[places], self.factors[places]
        gram = (
            (transposed @ transposed.T).toarray() - self.weight * np.outer(pending, pending)
            if self.sparse
            else transposed @ transposed.T
        )
        return np.asarray(gram * factors * factors[:, None])

    def spectrum(self, places: Array) -> tuple[Array, Array]:
        if len(places) <= self.rows or self.sparse:
            return super().spectrum(places)
        transposed = self.transposed[places] * self.factors[places, None]
        values, vectors = np.linalg.eigh(transposed.T @ transposed)
        real = values > 1e-13 * values[-1]
        return values[real], transposed @ (vectors[:, real] / np.sqrt(values[real]))
