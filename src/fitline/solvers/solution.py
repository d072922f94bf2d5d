"""What solvers return."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.extended import Real
from fitline.terms.basis import Basis


@dataclass(frozen=True, slots=True, eq=False)
class Solution:
    coefficients: Real  # on the working basis: a row for the constant and each term, a column for each target
    kept: Array  # which of those rows were estimated; the others are 0
    rss: Array  # for each target
    # For least squares: W with a column for each kept row, such that the working terms times W are orthonormal.
    whitener: Real | None = None
    projections: Real | None = None  # the coefficients in that orthonormal basis
    # For each term that is not kept, a column: the combination with earlier terms that is 0 on every row.
    null: Array | None = None
    zero: Array | None = None  # raw coefficients of an exact fit that are 0 to within their rounding error
    iterations: int = 1
    history: Array | None = None  # descent's cost at the start of each epoch
    shortfall: float = 0.0  # how far descent's predictions ended from the optimum's, in SDs of the target
    variance: float | None = None  # of the errors, where it is not rss / df

    def of_target(self, target: int) -> "Solution":
        one = slice(target, target + 1)
        projections = None if self.projections is None else self.projections[:, one]
        zero = None if self.zero is None else self.zero[:, one]
        return replace(
            self, coefficients=self.coefficients[:, one], rss=self.rss[one], projections=projections, zero=zero
        )


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """A solution with what it was solved from. A fit that held its rows has the summary of its targets alone."""

    basis: Basis
    summary: Summary
    solution: Solution

    @property
    def summarised(self) -> bool:
        return self.summary.size == len(self.basis.terms) + 1

    def estimates(self) -> Array:
        """The coefficients in the data's own units."""
        estimates = self.basis.estimates(self.solution.coefficients)
        return estimates if self.solution.zero is None else np.where(self.solution.zero, 0.0, estimates)

    def of_target(self, target: int) -> "Fit":
        return Fit(
            replace(self.basis, target_shifts=self.basis.target_shifts[target : target + 1]),
            self.summary.subset(np.ones(self.summary.size - 1, dtype=bool), target),
            self.solution.of_target(target),
        )
