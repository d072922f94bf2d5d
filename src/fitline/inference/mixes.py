"""Mixes of values that the fitted rows rule out, though each value is ordinary on its own.

Where columns move together, the rows are thin in some directions. A new row is measured in those alone, so columns
that are unrelated cost nothing. This is the part of Mahalanobis's distance that no single column shows.
"""

import math
from dataclasses import dataclass

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, namespace, to_host

MOST_FEATURES = 300  # past these, finding the directions would slow a fit
_ROWS_PER_FEATURE = 5  # with fewer, chance makes directions thin
_THIN = 0.3  # a variance, where each column's own is 1: two columns have it at a correlation of 0.7
_THINNEST = 1e-8  # for columns that depend on each other exactly
_MOST_DIRECTIONS = 8
_NORMAL_REACH = 4.5  # beyond the usual distance; a normal row goes further about once in a million
_FAR_SHARE, _FURTHER = 0.995, 2.0  # where tails are heavy: so many times further than this share of the fitted rows


@dataclass(frozen=True, eq=False)
class Mixes:
    """A row's coordinates are its features less `means`, times `directions`. Past a norm of 1 it is outside."""

    columns: Array  # each feature's: first the numbers, then the levels of each category in the order of their codes
    is_level: Array
    means: Array
    directions: Array  # a row for each feature

    @staticmethod
    def of(sample: Array, numbers: list[int], levels: dict[int, int]) -> "Mixes | None":
        """From rows × columns, the places of the numbers, and each category's number of levels by its place."""
        columns = np.array([*numbers, *(place for place, count in levels.items() for _ in range(count))], dtype=int)
        if len(numbers) + len(levels) < 2 or len(columns) > MOST_FEATURES:
            return None
        # Repeated rows, as of one patient, show no more of the directions than one of them does.
        rows = len(set(map(bytes, np.ascontiguousarray(sample[:, np.unique(columns)]))))
        if rows < _ROWS_PER_FEATURE * len(columns):
            return None
        indicators = (np.arange(count)[:, None] == sample[:, place] for place, count in levels.items())
        features = np.vstack([sample.T[numbers], *indicators], dtype=np.float64)
        means = features.mean(axis=1)
        features -= means[:, None]
        is_level = np.arange(len(columns)) >= len(numbers)
        directions = _thin_directions(features @ features.T / len(sample), columns, is_level)
        if not directions.shape[1]:
            return None
        far = np.quantile(np.linalg.norm(directions.T @ features, axis=0), _FAR_SHARE)
        reach = max(_normal_reach(directions), _FURTHER * far) * _by_chance(len(columns), rows)
        return Mixes(columns, is_level, means, directions / reach)

    @staticmethod
    def of_moments(columns: Array, means: Array, covariance: Array, rows: int) -> "Mixes | None":
        """Of numbers whose tails are not known, so the reach is twice a normal one."""
        if not 2 <= len(columns) <= min(MOST_FEATURES, rows / _ROWS_PER_FEATURE):
            return None
        is_level = np.zeros(len(columns), dtype=bool)
        directions = _thin_directions(covariance, columns, is_level)
        reach = 2 * _normal_reach(directions) * _by_chance(len(columns), rows)
        return Mixes(columns, is_level, means, directions / reach) if directions.shape[1] else None

    def coordinates(self, columns: AnyArray) -> AnyArray:
        """Rows × directions. They mean nothing for a row at the average level."""
        xp, numbers = namespace(columns), np.flatnonzero(~self.is_level)
        own = columns if len(numbers) == columns.shape[1] else columns[:, beside(columns, self.columns[numbers])]
        found = xp.astype(own, xp.float64, copy=False) @ beside(columns, self.directions[numbers])
        found -= beside(columns, self.means @ self.directions)
        for place in np.unique(self.columns[self.is_level]).tolist():
            codes = to_host(columns[:, place]).astype(np.intp)
            found += beside(columns, self.directions[self.columns == place].take(codes, axis=0))
        return found

    def at_odds(self, row: Array) -> list[int]:
        """The columns that do most to put this row outside, from two to four of them."""
        coordinates, pulls = self.coordinates(row[None])[0], {}
        for place in np.unique(self.columns).tolist():
            own = self.columns == place
            values = np.arange(own.sum()) == row[place] if self.is_level[own].any() else row[place]
            pulls[place] = abs((values - self.means[own]) @ self.directions[own] @ coordinates)
        ranked = sorted(pulls, key=lambda place: -pulls[place])
        return sorted([*ranked[:2], *(place for place in ranked[2:4] if pulls[place] > pulls[ranked[0]] / 3)])


def _thin_directions(covariance: Array, columns: Array, is_level: Array) -> Array:
    """Each scaled so that the rows have an SD of 1 along it."""
    variances = covariance.diagonal()
    scaling = np.diag(np.where(variances > 0, variances, np.inf) ** -0.5)
    keep = variances > 0
    # A category's levels exclude each other, which is no mix of columns. So they are made uncorrelated first.
    for place in np.unique(columns[is_level]).tolist():
        own = np.flatnonzero(columns == place)
        keep[own[0]], block = False, np.ix_(own[1:], own[1:])
        scaling[block] = np.linalg.inv(np.linalg.cholesky(covariance[block])).T
    scaling = scaling[:, keep]
    correlations = scaling.T @ covariance @ scaling
    if not np.isfinite(correlations).all():
        return scaling[:, :0]
    values, vectors = np.linalg.eigh(correlations)
    count = min(np.count_nonzero(values < _THIN), _MOST_DIRECTIONS)
    return np.asarray(scaling @ vectors[:, :count] / np.sqrt(values[:count].clip(min=_THINNEST)))


def _normal_reach(directions: Array) -> float:
    return math.sqrt(max(directions.shape[1] - 1, 0)) + _NORMAL_REACH


def _by_chance(features: int, rows: int) -> float:
    """How much wider new rows are than the sample in its thinnest direction (Marchenko and Pastur)."""
    return 1 / (1 - math.sqrt(features / rows))
