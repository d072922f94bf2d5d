"""Where the fitted rows lie, in as few numbers as tell a new row that is outside them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.inference.limits import Limits
from fitline.inference.mixes import Mixes
from fitline.inference.ranges import Ranges
from fitline.solvers.solution import Solution
from fitline.support.deferred import Deferred
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows, columns_of

# A category takes part in mixes if it has few levels, each with enough rows to show what goes with it.
_MOST_LEVELS, _LEVEL_ROWS = 12, 10


@dataclass(frozen=True, eq=False)
class Extent:
    limits: Limits | None = None
    mixes: Mixes | None = None

    @staticmethod
    def of_fit(
        encoding: Encoding, solution: Solution, sample: Rows | None, ranges: Ranges | None
    ) -> Deferred["Extent"]:
        """From a `sample` of the training rows and the `ranges` of them all, as far as they are at hand."""
        if sample is None or not len(sample):
            return Deferred.of(Extent._of_summary(encoding, solution))
        basis, rows = solution.basis, solution.summary.rows
        return Deferred(partial(Extent._of_sample, encoding, basis, solution.kept[1:], sample, ranges, rows))

    @staticmethod
    def _of_sample(
        encoding: Encoding, basis: Basis, kept: Array, sample: Rows, ranges: Ranges | None, rows: int
    ) -> "Extent":
        places, levels = _in_use(encoding, basis, kept, sample)
        if ranges is None:
            ranges, rows = Ranges.of(sample), min(len(sample), rows)
            places = places[ranges.low[places] < ranges.high[places]]  # a column may vary on other rows
        numbers = places[places < len(encoding.columns)].tolist()
        with np.errstate(all="ignore"):
            mixes = Mixes.of(columns_of(sample.values), numbers, levels)
            limits = Limits.of(ranges, places, rows)
        return Extent(limits if len(places) and np.isfinite(limits.allowed).all() else None, mixes)

    @staticmethod
    def of_sums(encoding: Encoding, basis: Basis, sums: Array, rows: int) -> "Extent":
        """From the cross-products of the constant and the working terms, with NaN for a term that was left out.

        They tell only of the numbers that are terms on their own.
        """
        terms, places = [], []
        for term, product in enumerate(basis.terms.products, 1):
            variable = encoding.variables[product[0]]
            is_number = len(product) == 1 and variable.level is None and variable.expression is None
            if is_number and sums[term, term] * sums[0, 0] > sums[0, term] ** 2 * (1 + 1e-9):
                terms.append(term)
                places.append(encoding.places[variable.column])
        if not terms:
            return Extent()
        moved = sums[0, terms] / sums[0, 0]
        covariance = sums[np.ix_(terms, terms)] / sums[0, 0] - np.outer(moved, moved)
        means, columns = np.array([encoding.columns[place].mean for place in places]), np.array(places, dtype=int)
        limits = Limits.of_moments(columns, means, np.sqrt(covariance.diagonal()))
        return Extent(limits, Mixes.of_moments(columns, means, covariance, rows))

    @staticmethod
    def _of_summary(encoding: Encoding, solution: Solution) -> "Extent":
        """Where no row is at hand. Sums within absorbed levels tell nothing of the rows as they are."""
        if not solution.summarised or solution.basis.absorbed:
            return Extent()
        is_known = np.append(True, solution.kept[1:])
        sums = np.where(is_known, rounded(solution.summary.sums)[:-1, :-1], np.nan)
        return Extent.of_sums(encoding, solution.basis, sums, solution.summary.rows)

    def bounds(self, columns: int) -> tuple[Array, Array, Array]:
        """Each number's lower and upper limit, and the mixes' directions with their constants last."""
        allowed = np.array([[-np.inf], [np.inf]]).repeat(columns, axis=1)
        if self.limits:
            allowed[:, self.limits.places] = self.limits.allowed
        directions = np.zeros((self.mixes.directions.shape[1] if self.mixes else 0, columns + 1))
        if self.mixes:
            directions[:, self.mixes.columns] = self.mixes.directions.T
            directions[:, -1] = -self.mixes.means @ self.mixes.directions
        return allowed[0], allowed[1], directions


def _in_use(encoding: Encoding, basis: Basis, kept: Array, sample: Rows) -> tuple[Array, dict[int, int]]:
    """The places of the numbers and expressions that the model uses, and the level counts of its small categories."""
    used = np.setdiff1d(basis.terms.factors[kept], -1)
    if encoding.layout is None:
        return used, {}
    variables = [encoding.variables[each] for each in used.tolist()]
    columns = {encoding.places[name] for each in variables for name in each.columns}
    computed = {
        int(source)
        for each, source in zip(variables, encoding.layout.sources[used], strict=True)
        if each.expression and each.expression.width == 1
    }
    levels = {}
    for place in sorted(columns.intersection(encoding.categories)):
        count = len(encoding.columns[place].levels)
        if 1 < count <= _MOST_LEVELS:
            rows = np.bincount(sample.values.codes(place) + 1, minlength=count + 1)
            if not rows[0] and rows[1:].min() >= _LEVEL_ROWS:
                levels[place] = count
    return np.array(sorted(columns.difference(encoding.categories) | computed), dtype=int), levels
