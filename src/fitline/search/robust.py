"""The folds' models for Huber's loss."""

from dataclasses import replace

import numpy as np

from fitline.search.folds import Trial
from fitline.solvers import huber
from fitline.solvers.exact import Exact
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import resident
from fitline.terms.splits import FOLDS


def huber_folds(trial: Trial, basis: Basis) -> tuple[Array, Array]:
    """A column of coefficients for each fold: by least squares, and by Huber's loss."""
    exact, datasets = Exact(basis, trial.glimpse, trial.data.labels, tolerance=1e-5), trial.datasets()
    plain, robust = [], []
    for fold in range(FOLDS):
        if fold < len(datasets):
            held = huber.hold(datasets[fold], basis, trial.glimpse)
        rows = held.take(np.flatnonzero(held.groups != fold))
        start = exact.fit(resident(rows, exact.labels))
        plain.append(rounded(start.solution.coefficients))
        # Reweighting changes no dependency, so the terms that were left out need not be found again.
        independent = replace(exact, allowed=start.solution.kept[1:])
        robust.append(rounded(huber.fit_huber(rows, independent, start, tolerance=1e-2).solution.coefficients))
    return np.hstack(plain), np.hstack(robust)
