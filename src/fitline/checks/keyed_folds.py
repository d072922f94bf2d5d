"""The held-out error of least squares on the sample, by time or by group, for any vectors that span a model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import fdtrc

from fitline.checks.large_categories import Levels
from fitline.checks.vectors import Vectors, solved
from fitline.inference.metrics import in_own_units
from fitline.support.devices import Array
from fitline.terms.dependence import Dependence
from fitline.terms.rows import Rows, weights_of
from fitline.validation.scheme import Scheme

_LEAST_SLACK = 1e-9
_VECTORS_SEEN = 4  # of a candidate with many, about so many stand for all


@dataclass(frozen=True)
class KeyedFolds:
    rounds: list[tuple[Array, Array]]  # the places of the rows that train, and of those that test
    segments: list[Array]  # the places of each one's rows
    trains: list[tuple[int, ...]]  # the segments that train in each round
    levels: Levels | None  # of a category that is fitted too
    intercept: bool
    clusters: Array  # of each row: its group, or its window of time. They are about independent of each other

    @staticmethod
    def of(scheme: Scheme, dependence: Dependence, rows: Rows, levels: Levels | None, intercept: bool) -> "KeyedFolds":
        segments = scheme.segments(rows)
        rounds = [
            (np.flatnonzero(np.isin(segments, each.train)), np.flatnonzero(np.isin(segments, each.test)))
            for each in scheme.rounds
        ]
        assert rows.keys is not None
        distinct, clusters = np.unique(rows.keys[dependence.columns[0]], return_inverse=True)
        if dependence.time:
            clusters //= math.isqrt(len(distinct))
        places = [np.flatnonzero(segments == each) for each in range(int(segments.max()) + 1)]
        return KeyedFolds(rounds, places, [each.train for each in scheme.rounds], levels, intercept, clusters)

    def allowing_for_clusters(self, f: float, larger: Array, new: Array, residuals: Array, df: int) -> float:
        """The p of an F test of the `new` vectors, given the residuals of the `larger` model. Both are orthonormal.

        F is divided by how much more their scores vary by cluster than they would by row (Rao and Scott, 1981). As
        in the jackknife, a cluster's score is first raised for the share of it that the model fits away.
        """
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        larger, residuals, squares = larger[:, order], residuals[order], []
        for vector in new[:: len(new) // _VECTORS_SEEN + 1, order]:
            fitted = np.sum(np.add.reduceat(larger * vector, starts, axis=1) ** 2, axis=0)
            slack = 1 - fitted / np.maximum(np.add.reduceat(vector**2, starts), 1e-300)
            squares.append(np.sum((np.add.reduceat(vector * residuals, starts) / np.maximum(slack, _LEAST_SLACK)) ** 2))
        inflation = np.mean(squares) / max(residuals @ residuals / df, 1e-300)
        return float(fdtrc(len(new), min((len(starts) - 1) * len(new), df), f / max(inflation, 1.0)))

    def averaged(self, vectors: Array, codes: Array, weights: Array) -> Array:
        """Vectors that follow a category's codes, at the average level for a row whose round lacks its own."""
        tested = np.array(vectors)
        for train, test in self.rounds:
            if len(unseen := test[~np.isin(codes[test], codes[train])]):
                tested[:, unseen] = np.average(vectors[:, train], axis=1, weights=weights[train])[:, None]
        return tested

    def rmse(self, terms: Vectors, rows: Rows, log_target: bool) -> float:
        """In the target's own units. Nothing of a test row's target has a part in its prediction."""
        weights, target = weights_of(rows), rows.target[:, 0].astype(np.float64)
        joint = np.vstack([terms.fitted, target])
        joint = joint - (joint @ weights / weights.sum())[:, None] if self.intercept else joint
        norms, moves = np.sqrt(joint[:-1] ** 2 @ weights), terms.tested - terms.fitted
        squares, weight = 0.0, 0.0
        for (train, test), (centred, gram) in zip(self.rounds, self._fits(joint, weights), strict=True):
            coefficients = solved(gram, norms)
            residuals = centred(np.append(-coefficients, 1.0) @ joint)
            errors = residuals[test] - coefficients @ moves[:, test]
            if log_target:
                smearing = np.average(np.exp(residuals[train]), weights=weights[train])
                errors = in_own_units(target[test], errors, smearing)
            squares, weight = squares + errors**2 @ weights[test], weight + weights[test].sum()
        return float(np.sqrt(squares / weight))

    def _fits(self, joint: Array, weights: Array) -> Iterator[tuple[Callable[[Array], Array], Array]]:
        """For each round, what centres a vector as its model does, and the centred cross-products of its rows."""
        weighted = joint * weights
        grams = [weighted.take(own, axis=1) @ joint.take(own, axis=1).T for own in self.segments]
        codes = self.levels.codes if self.levels else np.zeros(len(weights), dtype=np.intp)
        for (train, _), segments in zip(self.rounds, self.trains, strict=True):
            gram, trained = sum(grams[each] for each in segments), np.zeros(len(weights))
            trained[train] = 1.0
            if not (self.intercept or self.levels):
                yield np.asarray, np.asarray(gram)
                continue
            totals = np.bincount(codes, weights * trained)
            if self.levels:
                sums = np.array([np.bincount(codes, each * trained) for each in weighted])
            else:
                sums = (weighted @ trained)[:, None]
            between = (sums / np.where(totals > 0, totals, np.inf)) @ sums.T
            yield partial(_centred, codes, weights * trained), gram - between


def _centred(codes: Array, weights: Array, vector: Array) -> Array:
    """Less the weighted mean at each level. A level that has no weight takes the mean of all."""
    vector = vector - vector @ weights / weights.sum()
    totals = np.bincount(codes, weights)
    return np.asarray(vector - (np.bincount(codes, vector * weights) / np.where(totals > 0, totals, np.inf))[codes])
