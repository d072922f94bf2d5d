"""Least squares with a ridge penalty of its own on each term, as `--auto` chooses them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.passes import blas
from fitline.solvers.equation import Equation
from fitline.solvers.log_link import LogLink, working_target
from fitline.solvers.solution import Solution, Solver, candidates, raw_basis
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, Load
from fitline.terms.rows import Rows, weights_of
from fitline.terms.terms import Terms

_CAVEAT = (
    "The terms were chosen on these rows, and may be shrunk, so they have no classical standard errors or p-values."
)
_LEAST = 1e-11  # a share of a term's sum of squares: a penalty that outweighs the summary's rounding


@dataclass(frozen=True, slots=True, eq=False)
class Shrunk(Solver):
    penalties: Array  # what is added to each term's sum of squares
    ceiling: float = np.inf  # of the fitted values
    link: LogLink | None = None  # for a log target; it takes a second pass
    is_straight_line: bool = False  # whose penalties only settle terms that depend on others

    def basis(self, terms: Terms, preview: Rows, intercept: bool) -> Basis:
        return raw_basis(terms, preview, intercept)

    def solve(self, data: Dataset, basis: Basis, summary: Summary | None = None) -> Solution:
        with blas.single_threaded_for(len(basis.terms)):
            return self._solve(data, basis, summary)

    def _solve(self, data: Dataset, basis: Basis, summary: Summary | None) -> Solution:
        summary = summary or summarise(data, basis, Precision.DOUBLE)
        coefficients = self.coefficients(summary)
        if self.link:
            pilot = Equation(basis, coefficients, "shifted", self.ceiling)
            reweighted = replace(data, load=partial(_reweighted, data.load, pilot, self.link))
            coefficients = self.coefficients(summarise(reweighted, basis, Precision.DOUBLE))
        rss, method = summary.squared_errors(coefficients), "--auto, as least squares with a penalty for each effect"
        if self.is_straight_line:
            method = "--auto, which found that the straight line predicts best"
        return Solution(
            basis,
            summary,
            coefficients,
            candidates(basis),
            rss,
            method=method,
            inference="none",
            caveat=_CAVEAT,
            ceiling=self.ceiling,
            ridges=self.penalties,
        )

    def coefficients(self, summary: Summary) -> Array:
        from scipy.linalg import cho_factor, cho_solve

        sums, size = rounded(summary.sums), summary.size
        gram = sums[:size, :size].copy()
        gram.flat[size + 1 :: size + 1] += np.maximum(self.penalties, _LEAST * gram.diagonal()[1:])
        return np.asarray(cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), sums[:size, size:]))


def _reweighted(load: Load, pilot: Equation, link: LogLink, payload: Any, screen: bool) -> tuple[int, Rows]:
    read, rows = load(payload, screen)
    if not len(rows):
        return read, rows
    fitted = pilot.predict(rows)
    weights = weights_of(rows) * link.factors(fitted[:, 0])
    return read, replace(rows, target=working_target(fitted, rows.target), weights=weights)
