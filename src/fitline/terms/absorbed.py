"""What absorbed categories explain of each term and of the target. A basis takes that away, as it does a shift."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, each_part, rounded
from fitline.terms.rows import Coded, Rows, weights_of


@dataclass(frozen=True, eq=False)
class LevelVariances:
    """The variance of the sum of a row's absorbed effects, for errors of variance 1, less that of the overall mean.

    Each table has a last entry for the average level, which the code -1 finds. Tables of the other categories follow
    the order of the absorbed ones, without the `largest`.
    """

    largest: int
    own: Array  # by level of the largest category
    # Exact: `covariances` of the others' effects, for each pair of them, and `shared`, of theirs with the largest's.
    covariances: list[Array]
    shared: list[Array]
    # Or else approximate: an effect's variance were the others known, and how much of that each level of the largest
    # category leaves to it. One that stays with a single level of the other leaves none.
    alone: list[Array]
    mobility: list[Array]

    def __call__(self, codes: list[Array]) -> Array:
        others = list(codes)
        main = others.pop(self.largest)
        total = self.own[main]
        if self.shared:
            pairs = combinations_with_replacement(range(len(others)), 2)
            for (first, second), table in zip(pairs, self.covariances, strict=True):
                total += (1 if first == second else 2) * table[others[first], others[second]]
            for table, other in zip(self.shared, others, strict=True):
                total += 2 * table[main, other]
        for alone, mobility, other in zip(self.alone, self.mobility, others, strict=False):
            total += alone[other] * mobility[main]
        return np.asarray(total)


@dataclass(frozen=True, eq=False)
class LevelSets:
    """For two categories whose levels fall into sets that share no row. Effects in different sets cannot be added."""

    categories: Array  # their places among the absorbed ones
    first: Array  # each level's set
    second: Array


def _taken(effects: Real, places: slice, codes: Array) -> Real:
    return each_part(effects, lambda part: part.take(codes, axis=0, mode="wrap")[:, places].T)


@dataclass(frozen=True, eq=False)
class Absorbed:
    columns: tuple[int, ...]  # of the categories
    # For each, a row for each level and a last one of zeros; a column for each term, and then one for the target.
    # Every column has the weighted mean 0, so the constant stays in the model, and the average level has no effect.
    effects: list[Real]
    weights: list[Array]  # of each level
    rank: int  # the degrees of freedom that they take, beside the constant's
    variances: LevelVariances
    means: Array  # of the terms and the target
    norms: Array  # of the constant, the terms and the target before the effects are taken away
    sets: tuple[LevelSets, ...] = ()

    def subset(self, keep: Array) -> "Absorbed":
        effects = [each[:, np.append(keep, True)] for each in self.effects]
        means, norms = self.means[np.append(keep, True)], self.norms[np.concatenate([[True], keep, [True]])]
        return replace(self, effects=effects, means=means, norms=norms)

    def of_rows(self, values: Coded, places: slice, *, extended: bool) -> Real:
        """The effects on these `places` of a table of effects: a row for each place, and a column for each row."""
        total: Real = None
        for column, effects in zip(self.columns, self.effects, strict=True):
            own = _taken(effects if extended else rounded(effects), places, values.codes(column))
            total = own if total is None else (Extended.of(total) if extended else total) + own
        return total

    def explained(self, combination: Array) -> Array:
        """For each category, the weighted sum of the squares of its effects on this combination of the places."""
        parts = (rounded(effects)[:-1] @ combination for effects in self.effects)
        return np.array([weights @ part**2 for weights, part in zip(self.weights, parts, strict=True)])

    def with_leverage(self, rows: Rows, of_terms: Array | float) -> Array:
        """The leverage of fitted rows, given that of their terms. It is at least their share of any of their levels."""
        weights = weights_of(rows)
        leverage = of_terms + weights * self.variances_of(rows.values)
        if self.variances.alone:
            for column, totals in zip(self.columns, self.weights, strict=True):
                leverage = np.maximum(leverage, weights / totals.take(rows.values.codes(column), mode="clip"))
        return np.asarray(np.minimum(leverage, 1.0))

    def variances_of(self, values: Coded) -> Array:
        return self.variances([values.codes(column) for column in self.columns])
