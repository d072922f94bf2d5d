"""A penalised problem: centred terms, scaled as the penalty sees them, from a summary or from held rows."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, columns_of, weights_of

_UNEQUAL = 1e6  # the ratio of sums of squares from which terms count as being in very different units
_MEANS_SHARE = 0.99  # of a term's sum of squares, up to which taking it away later loses at most two digits
# Of terms too large for the cache, up to this share are quicker to pick out than all are to multiply.
_CACHED_CELLS, _FEW_SLOPES = 2**17, 1 / 16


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

    def inverses(self, l2: Array) -> tuple[Array, Array]:
        """Directions D, and a column of gains g for each strength, so that D diag(g) D' solves with G + l2."""
        every, sizes = np.arange(len(self.diagonal)), self.diagonal[self.diagonal > 0] + l2.min()
        if len(every) < self.rows and sizes.max(initial=0.0) > _UNEQUAL * sizes.min(initial=np.inf):
            # Eigenvalues are accurate only beside the largest. Those that a penalty acts on are the inverse's largest.
            least = l2.min() + 1e-15 * (len(every) + 10) * self.diagonal + (self.diagonal == 0)
            whitener = np.linalg.inv(np.linalg.cholesky(self.block(every) + np.diag(least)).T)
            values, vectors = np.linalg.eigh(whitener.T @ whitener)
            return whitener @ vectors, 1 / (1 + np.outer(values.clip(min=0), l2 - l2.min()))
        values, vectors = self.spectrum(every)
        # A direction that rounding alone could give is left out, as in the minimum-norm solution.
        sums = values[:, None] + l2
        return vectors, 1 / np.where(sums > 1e-14 * values.max(initial=0.0), sums, np.inf)

    def working(self, slopes: Array) -> Array:
        """Each column of slopes as coefficients on the working basis. With several targets, those are the last axis."""
        slopes = (slopes.T / self.scales).T
        return np.concatenate([[self.target_centre - (slopes.T @ self.centres).T], slopes])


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


class _HeldTerms(NamedTuple):
    transposed: Any  # a row for each term, scaled by the roots of the weights
    squares: Array  # of those rows
    means: Array  # of the working terms
    pending: Array  # what is yet to be taken from each term to centre it


def _sparse_terms(rows: Rows, basis: Basis) -> _HeldTerms:
    from scipy.sparse import csr_array

    weights, transposed = weights_of(rows), rows.values.T.tocsr().astype(np.float64)
    means = transposed @ weights / weights.sum()
    transposed = csr_array(csr_array(transposed).multiply(np.sqrt(weights)))
    squares = np.asarray(transposed.multiply(transposed).sum(axis=1))
    return _HeldTerms(transposed, squares, means, means if basis.intercept else np.zeros_like(means))


def _viewed_terms(rows: Rows, basis: Basis) -> _HeldTerms | None:
    """The rows themselves. None unless they are the terms, and centring them afterwards costs next to no digits."""
    values = rows.values
    is_plain = type(values) is np.ndarray and basis.terms.plain and not basis.absorbed and rows.weights is None
    if not (is_plain and values.dtype == np.float64 and values.flags.forc and values.flags.aligned):
        return None
    means, squares = np.ones(len(rows)) @ values / len(rows), np.einsum("ij,ij->j", values, values)
    if not (np.isfinite(squares) & (len(rows) * means**2 <= _MEANS_SHARE * squares)).all():
        return None
    return _HeldTerms(values.T, squares, means - basis.shifts, means if basis.intercept else np.zeros_like(means))


def _centred_terms(rows: Rows, basis: Basis) -> _HeldTerms:
    weights, transposed = weights_of(rows), basis.expand(rows.values)[1:]
    means = transposed @ weights / weights.sum()
    if basis.intercept:
        transposed -= means[:, None]
    if rows.weights is not None:
        transposed *= np.sqrt(weights)
    return _HeldTerms(transposed, np.einsum("ij,ij->i", transposed, transposed), means, np.zeros_like(means))


class RowsProblem(Problem):
    """For more terms than rows.

    Sparse rows stay sparse, and dense ones whose means are small are not copied: the centring of those is `pending`,
    a correction of rank one.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, rows: Rows, basis: Basis, standardise: bool) -> None:
        weights = weights_of(rows)
        self.rows, self.weight, self.roots = len(rows), float(weights.sum()), np.sqrt(weights)
        self.basis, self.sparse = basis, basis.terms.stay_sparse(rows.values)
        transposed, squares, means, self.pending = (
            _sparse_terms(rows, basis) if self.sparse else _viewed_terms(rows, basis) or _centred_terms(rows, basis)
        )
        self.means, self.centres = means, means if basis.intercept else np.zeros_like(means)
        uncentred = squares if self.sparse else squares + self.weight * self.centres**2
        if not np.isfinite(squares.sum()):
            raise FitlineError(
                f"The values of term {np.isfinite(squares).argmin() + 1} are so large that their squares or powers "
                "overflow. Give them in a larger unit, or lower --degree."
            )
        centred = squares - self.weight * (means - self.centres + self.pending) ** 2
        self.variances = centred / self.weight
        self.scales = _scales(np.where(centred > 1e-14 * uncentred, centred, 0.0), self.weight, standardise)
        diagonal = squares - self.weight * self.pending**2
        self.factors = (diagonal > 1e-14 * uncentred) / self.scales
        self.is_view = not self.sparse and np.may_share_memory(transposed, columns_of(rows.values))
        self.transposed, self.diagonal = transposed, diagonal * self.factors**2
        targets = (rows.target - basis.target_shifts).T
        self.aim_at(targets if len(targets) > 1 else targets[0], basis.intercept)

    def aim_at(self, target: Array, intercept: bool) -> None:
        """`target` may have a row for each of several. So may the slopes and residuals of `fitted` and `correlate`."""
        self.target_centre = target @ self.roots**2 / self.weight if intercept else np.zeros(target.shape[:-1])
        self.target = np.asarray((target - self.target_centre[..., None]) * self.roots, dtype=np.float64)
        self.correlations, self.total = self.correlate(self.target), np.vecdot(self.target, self.target)
        self._last = np.zeros(self.correlations.shape), self.correlations  # slopes, and their `downhill`

    def keeping(self, places: Array) -> "RowsProblem":
        """With a copy of these dense terms, and 0 for the others. The caller's array may then change, or be freed."""
        kept = copy.copy(self)
        kept.transposed = np.zeros(self.transposed.shape)
        kept.transposed[places] = self.transposed[places]
        return kept

    def fitted(self, slopes: Array) -> Array:
        slopes = slopes * self.factors
        is_large = not self.sparse and self.transposed.size > _CACHED_CELLS
        if is_large and np.count_nonzero(slopes) <= _FEW_SLOPES * len(self.factors):
            places = np.flatnonzero(np.atleast_2d(slopes).any(axis=0))
            return np.asarray(slopes[..., places] @ self._centred(places))
        return np.asarray((self.transposed.T @ slopes.T).T - np.multiply.outer(slopes @ self.pending, self.roots))

    def _centred(self, places: Array) -> Array:
        """A copy of these dense terms. Only rows with no weights have their centring pending."""
        terms = self.transposed
        terms = terms.T.take(places, axis=1).T if terms.flags.f_contiguous else terms[places]
        terms -= self.pending[places, None]
        return np.asarray(terms)

    def correlate(self, residuals: Array) -> Array:
        products = (self.transposed @ residuals.T).T - np.multiply.outer(residuals @ self.roots, self.pending)
        return np.asarray(products * self.factors)

    def downhill(self, slopes: Array) -> Array:
        """The last one is kept, since it is a pass over the rows, and the duality gap asks for it again."""
        if not np.array_equal(slopes, self._last[0]):
            self._last = slopes.copy(), self.correlate(self.target - self.fitted(slopes))
        return self._last[1].copy()

    def block(self, places: Array) -> Array:
        pending, factors = self.pending[places], self.factors[places]
        if self.sparse:
            transposed = self.transposed[places]
            gram = (transposed @ transposed.T).toarray() - self.weight * np.outer(pending, pending)
        else:
            is_whole = not pending.any() and np.array_equal(places, np.arange(len(self.diagonal)))
            transposed = self.transposed if is_whole else self._centred(places)
            gram = transposed @ transposed.T
        return np.asarray(gram * factors * factors[:, None])

    def spectrum(self, places: Array) -> tuple[Array, Array]:
        if len(places) <= self.rows or self.sparse:
            return super().spectrum(places)
        transposed = self._centred(places) * self.factors[places, None]
        values, vectors = np.linalg.eigh(transposed.T @ transposed)
        real = values > 1e-13 * values[-1]
        return values[real], transposed @ (vectors[:, real] / np.sqrt(values[real]))

    @cached_property
    def scaled(self) -> Array:
        """Dense terms as the penalty sees them. They are copied only if that changes them."""
        centred = self.transposed - self.pending[:, None] if self.pending.any() else self.transposed
        return np.asarray(centred if (self.factors == 1).all() else centred * self.factors[:, None])

    @cached_property
    def kernel(self) -> Array:
        """The product of each row with each other, as G is that of the terms."""
        if not self.sparse:
            return np.asarray(self.scaled.T @ self.scaled)
        scaled, pending = self.transposed.multiply(self.factors[:, None]).tocsr(), self.pending * self.factors
        crossed = np.outer(scaled.T @ pending - pending @ pending / 2 * self.roots, self.roots)
        return np.asarray((scaled.T @ scaled).toarray() - crossed - crossed.T)
