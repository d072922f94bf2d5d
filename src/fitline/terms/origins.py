"""The basis of many fits: they share their terms, and each is shifted to an origin of its own.

A point is a row's variables and then its target. Points, origins and working values have the batch on their last axis.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, roots
from fitline.terms.basis import Basis, round_means
from fitline.terms.rows import Layout, Rows, dense
from fitline.terms.terms import Terms


@dataclass(frozen=True, eq=False)
class BatchBasis:
    terms: Terms  # in the order in which they are kept where some depend on others
    intercept: bool
    layout: Layout | None

    @staticmethod
    def of(basis: Basis) -> "BatchBasis":
        """A category's levels are turned about. In a fit that lacks the reference level, the first level that it has is
        then the one left out, and so becomes its reference, as in a fit of those rows alone."""
        factors = basis.terms.factors[basis.precedence[1:] - 1]
        if layout := basis.layout:
            categories = np.append(np.where(layout.codes >= 0, layout.sources, -1), -1)[factors]
            kinds = np.column_stack([np.sort(categories, axis=1), (factors >= 0).sum(axis=1)])
            for kind in np.unique(kinds[categories.max(axis=1) >= 0], axis=0):
                own = np.flatnonzero((kinds == kind).all(axis=1))
                factors[own] = factors[own[::-1]]
        terms = Terms(basis.terms.variables, factors)
        return BatchBasis(terms, basis.intercept, basis.layout)

    @property
    def is_level(self) -> Array:
        """For each variable."""
        return self.layout.codes >= 0 if self.layout else np.zeros(self.terms.variables, dtype=bool)

    @property
    def size(self) -> int:
        """The constant and the terms."""
        return len(self.terms) + 1

    @cached_property
    def categories(self) -> Array:
        """For each coefficient that is a level's alone, the column of its category; -1 for any other."""
        factors = self.terms.factors
        columns = np.where(self.is_level, self.layout.sources, -1) if self.layout else np.full(self.terms.variables, -1)
        return np.append(-1, np.where((factors[:, 1:] < 0).all(axis=1), columns[factors[:, 0]], -1))

    @cached_property
    def least_rows(self) -> int:
        """That a fit needs. A level that none of its rows has is no term of it."""
        has_level = np.append(self.is_level, False)[self.terms.factors].any(axis=1)
        return max(int(np.count_nonzero(~has_level)) + self.intercept, 1)

    @cached_property
    def is_shifted(self) -> Array:
        """For each place of a point."""
        return np.asarray(np.append(self.terms.shiftable(), True) & self.intercept)

    @cached_property
    def steps(self) -> Array:
        """Those of `Terms.horner`, a row for each pair of coefficients."""
        steps = self.terms.horner(np.flatnonzero(self.is_shifted[:-1]).tolist())
        single = [(*pair, variable) for lower, upper, variable in steps for pair in zip(lower, upper, strict=True)]
        return np.array(single, dtype=np.int64).reshape(-1, 3)

    def origins_at(self, points: Array) -> Array:
        """A variable whose shift would change the model stays at 0."""
        return points if self.is_shifted.all() else np.where(self.is_shifted[:, None], points, 0.0)

    def common_origin(self, preview: Rows) -> Array:
        """Amid most of the rows, however far off a few are."""
        points, quarter = np.sort(points_of(preview), axis=1), len(preview) // 4
        middle = round_means(points[:, quarter : len(preview) - quarter]) if len(preview) else np.zeros(len(points))
        return self.origins_at(np.nan_to_num(middle, posinf=0.0, neginf=0.0)[:, None])

    def working(
        self,
        variables: Array,
        target: Array,
        origins: Array,
        weights: Array | None,
        *,
        extended: bool = False,
        lines: Array | None = None,
    ) -> Real:
        """A row for the constant, each term and the target, each column times the root of its weight.

        In extended precision, `lines` are working coefficients whose fitted values are taken from the target.
        """
        out: Real = np.empty((self.size + 1, len(target)))
        out[0] = 1.0
        if extended:
            out = Extended(out, np.zeros(out.shape))
            out[1:-1] = self.terms.multiply(Extended.of(variables) - origins[:-1])
            out[-1] = Extended.of(target) - origins[-1]
            for place, coefficients in enumerate(() if lines is None else lines):
                out[-1] -= out[place] * coefficients
        else:
            if self.terms.plain:
                np.subtract(variables, origins[:-1], out=out[1:-1])
            else:
                out[1:-1] = self.terms.multiply(variables - origins[:-1])
            np.subtract(target, origins[-1], out=out[-1])
        if weights is not None:
            out *= roots(weights, extended)
        return out


def points_of(rows: Rows) -> Array:
    return np.concatenate([dense(rows.values).T, rows.target.T], dtype=np.float64)
