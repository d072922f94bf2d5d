"""The folds' models for Huber's loss."""

from collections.abc import Callable

import numpy as np

from fitline.devices import Array
from fitline.extended import rounded
from fitline.solvers.exact import Exact
from fitline.solvers.huber import fit_huber
from fitline.solvers.solution import Fit
from fitline.terms.dataset import resident
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS


def huber_folds(hold: Callable[[int], Rows], versions: int, exact: Exact) -> tuple[Array, Array]:
    """A column of coefficients for each fold, by least squares and by Huber's loss.

    `hold` gives the training rows, of which there is one version, or one for each fold.
    """
    plain: list[Fit] = []
    robust: list[Fit] = []
    for fold in range(FOLDS):
        if fold < versions:
            held = hold(fold)
        rows = held.take(np.flatnonzero(held.groups != fold))
        plain.append(exact.fit(resident(rows, exact.labels)))
        robust.append(fit_huber(rows, exact, plain[-1], tolerance=1e-2))
    return tuple(np.hstack([rounded(fit.solution.coefficients) for fit in fits]) for fits in (plain, robust))  # type: ignore[return-value]
