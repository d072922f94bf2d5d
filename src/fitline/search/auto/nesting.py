"""The search's honest error: the whole search is run again without the rows that it is tested on."""

from collections.abc import Callable, Sequence

import numpy as np

from fitline.inference.held_out import HeldOut
from fitline.inference.metrics import Metrics
from fitline.search.auto.candidate import Candidate, Fold
from fitline.search.auto.sample import Sample
from fitline.support.devices import Array

_TESTED_ROWS = 4000  # folds at random stop once they have tested so many, which gives the RMSE to about 2%


def enough(folds: Sequence[Fold]) -> Sequence[Fold]:
    tested = np.cumsum([len(test) for _, test in folds])
    return folds[: 1 + int(np.searchsorted(tested, _TESTED_ROWS))]


def predictions(fit: Callable[[Array], Candidate | None], folds: Sequence[Fold]) -> tuple[Array, Array] | None:
    """The rows that the folds test, and what is predicted for them. None where some fold cannot be fitted."""
    predicted = []
    for train, test in folds:
        if (candidate := fit(train)) is None:
            return None
        predicted.append(candidate.predict(test))
    return (np.concatenate([test for _, test in folds]), np.concatenate(predicted)) if folds else None


def metrics(sample: Sample, rows: Array, predicted: Array) -> Metrics:
    actual, weights = sample.target[rows], sample.weights[rows]
    errors, centred = actual - predicted, actual - np.average(actual, weights=weights)
    return Metrics.of(len(rows), weights.sum(), weights @ np.abs(errors), weights @ errors**2, weights @ centred**2)


def residuals(winner: Candidate, rows: Array, predicted: Array) -> HeldOut:
    """On the winner's scale, whichever scale gave the predictions."""
    sample = winner.sample
    actual = sample.target[rows]
    if winner.log_target:
        actual, predicted = np.log(actual), np.log(np.maximum(predicted / winner.smearing, actual.min() / 2))
    return HeldOut(predicted, actual - predicted, sample.weights[rows] * sample.unit_weight, np.zeros(len(rows)))
