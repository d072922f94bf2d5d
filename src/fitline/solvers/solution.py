"""What a solver is, and what it returns."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fitline.solvers.problem import Penalty, Problem, RowsProblem
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.extended import Real, rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.terms import Terms


class Clipping(NamedTuple):
    """What Huber's covariance needs to know of the residuals."""

    inside: float  # the share of the weight whose residuals are within the threshold
    squares: float  # the weighted sum of the squared residuals, each cut off at the threshold
    limit: float  # the threshold, in the target's units


@dataclass(frozen=True, slots=True, eq=False)
class Solution:
    basis: Basis
    summary: Summary  # of the training rows; of their targets alone, where the solver held the rows
    coefficients: Real  # on the working basis: a row for the constant and each term, a column for each target
    kept: Array  # which of those rows were estimated; the others are 0
    rss: Array  # for each target

    # Of least squares. The whitener has a column for each kept row, and the working terms times it are orthonormal.
    whitener: Real | None = None
    projections: Real | None = None  # the coefficients in that orthonormal basis
    null: Array | None = None  # for each term that is not kept, its combination with earlier terms that is always 0
    zero: Array | None = None  # raw coefficients of an exact fit that are 0 to within their rounding error
    is_refined: bool = False  # whether the whitener was mended from the rows, so that the summary cannot give it again

    method: str = "least squares"
    inference: Literal["classical", "huber", "none"] = "classical"  # which formulas give its standard errors
    caveat: str | None = None  # for the reader, where those are not the classical ones
    iterations: int = 1
    surrogate: "Solution | None" = None  # the least-squares fit that importance is taken from, if this is not one

    history: Array | None = None  # descent's cost at the start of each epoch
    validation_history: Array | None = None  # the same on the validation part, if there is one
    shortfall: float = 0.0  # how far descent's predictions ended from the optimum's, in SDs of the target
    ceiling: float = math.inf  # no fitted value is taken to be greater
    clipping: Clipping | None = None
    penalty: Penalty | None = None
    ridges: Array | None = None  # or else a penalty for each term: what was added to its sum of squares
    problem: Problem | None = None  # as the penalty saw it; it may hold the rows

    @property
    def summarised(self) -> bool:
        return self.summary.size == len(self.basis.terms) + 1

    @property
    def rank(self) -> int:
        """The coefficients and the absorbed levels that were estimated."""
        return int(np.count_nonzero(self.kept)) + (self.basis.absorbed.rank if self.basis.absorbed else 0)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding."""
        size = self.summary.norms[-1] + abs(self.basis.target_shifts[0]) * self.summary.norms[0]
        return bool(self.rss[0] ** 0.5 <= 1e-14 * size)

    @property
    def is_huber(self) -> bool:
        return self.clipping is not None

    @property
    def is_unfinished(self) -> bool:
        """Whether descent ended so far short that what it has yet to fit shows in the residuals."""
        return bool(self.shortfall**2 * self.summary.total_squares() > 0.01 * self.rss[0])

    @property
    def absorbed_squares(self) -> float:
        """The part of the target's sum of squares that absorbed levels explain."""
        if self.basis.absorbed is None:
            return 0.0
        return max(float(self.basis.absorbed.norms[-1] ** 2 - rounded(self.summary.sums)[-1, -1]), 0.0)

    @property
    def df(self) -> float:
        """The residual degrees of freedom. Under Huber's loss a weight counts as that many copies of its row."""
        if not self.is_huber:
            return self.summary.rows - self.rank
        copies = self.summary.weight
        return (round(copies) if math.isclose(copies, round(copies), rel_tol=1e-12) else copies) - self.rank

    def estimates(self) -> Array:
        """The coefficients in the data's own units."""
        estimates = self.basis.estimates(self.coefficients)
        return estimates if self.zero is None else np.where(self.zero, 0.0, estimates)

    def detached(self) -> "Solution":
        """Fit to outlive the call, since it views no array of the caller's. Only the terms in use can be read."""
        if not (isinstance(self.problem, RowsProblem) and self.problem.is_view):
            return self
        return replace(self, problem=self.problem.keeping(np.flatnonzero(self.coefficients[1:, 0])))

    def of_target(self, target: int) -> "Solution":
        one = slice(target, target + 1)
        return replace(
            self,
            basis=replace(self.basis, target_shifts=self.basis.target_shifts[one]),
            summary=self.summary.subset(np.ones(self.summary.size - 1, dtype=bool), target),
            coefficients=self.coefficients[:, one],
            rss=self.rss[one],
            projections=None if self.projections is None else self.projections[:, one],
            zero=None if self.zero is None else self.zero[:, one],
        )


class Solver(ABC):
    """A subclass is a frozen dataclass of its settings."""

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        """The working basis on which this solver wants these terms."""
        return Basis.choose(terms, preview, intercept)

    @abstractmethod
    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        """Fit the training rows. Give their `summary` on this basis, if one is at hand."""

    def solve_at_once(self, data: Dataset, basis: Basis, summary: Summary) -> Solution | None:
        """All the targets by one factorisation of this summary. None where that will not do."""
        return None


def raw_basis(terms: Terms, preview: Rows, intercept: bool) -> Basis:
    """A basis whose slopes are the raw slopes, as a penalty and textbook descent need."""
    return Basis.choose(terms, preview, intercept, np.zeros(terms.variables, dtype=bool))


def candidates(basis: Basis, allowed: Array | None = None) -> Array:
    """A mask of the coefficients that may be estimated: the intercept if there is one, and the `allowed` terms."""
    mask = np.empty(len(basis.terms) + 1, dtype=bool)
    mask[0], mask[1:] = basis.intercept, True if allowed is None else allowed
    return mask
