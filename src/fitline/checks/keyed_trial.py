"""The held-out error of least squares on the sample, by time or by group, for any vectors that span a model."""

from dataclasses import dataclass

import numpy as np

from fitline.checks.large_categories import Levels
from fitline.inference.metrics import in_own_units
from fitline.support.devices import Array
from fitline.terms.rows import Rows, weights_of
from fitline.validation.scheme import Scheme

# A combination of the vectors with less than this share of its squares in a round's training rows is not fitted.
_UNSEEN = 1e-9


@dataclass(frozen=True)
class KeyedTrial:
    rounds: list[tuple[Array, Array]]  # the places of the rows that train, and of those that test
    levels: Levels | None  # of a category that is fitted too
    intercept: bool

    @staticmethod
    def of(scheme: Scheme, rows: Rows, levels: Levels | None, intercept: bool) -> "KeyedTrial":
        segments = scheme.segments(rows)
        rounds = [
            (np.flatnonzero(np.isin(segments, each.train)), np.flatnonzero(np.isin(segments, each.test)))
            for each in scheme.rounds
        ]
        return KeyedTrial(rounds, levels, intercept)

    def rmse(self, vectors: Array, rows: Rows, log_target: bool) -> float:
        """In the target's own units. Nothing of a test row's target has a part in its prediction."""
        weights, target = weights_of(rows), rows.target[:, 0].astype(np.float64)
        norms = np.sqrt(vectors**2 @ weights)
        joint = np.vstack([vectors[norms > 0] / norms[norms > 0, None], target])
        squares, weight = 0.0, 0.0
        for train, test in self.rounds:
            trained = np.zeros(len(weights))
            trained[train] = weights[train]
            centred = self._centred(joint, trained)
            gram = (centred * trained) @ centred.T
            values, directions = np.linalg.eigh(gram[:-1, :-1])
            values, directions = values[values > _UNSEEN], directions[:, values > _UNSEEN]
            residuals = centred[-1] - (directions @ (gram[-1, :-1] @ directions / values)) @ centred[:-1]
            errors = residuals[test]
            if log_target:
                smearing = np.average(np.exp(residuals[train]), weights=weights[train])
                errors = in_own_units(target[test], errors, smearing)
            squares, weight = squares + errors**2 @ weights[test], weight + weights[test].sum()
        return float(np.sqrt(squares / weight))

    def _centred(self, joint: Array, weights: Array) -> Array:
        """Less the training rows' mean at each level. A level that has none of them takes the mean of all."""
        if self.intercept or self.levels:
            joint = joint - (joint @ weights / weights.sum())[:, None]
        if self.levels is None:
            return joint
        totals = np.bincount(self.levels.codes, weights)
        means = np.array([np.bincount(self.levels.codes, each * weights) for each in joint])
        return np.asarray(joint - (means / np.where(totals > 0, totals, np.inf)).take(self.levels.codes, axis=1))
