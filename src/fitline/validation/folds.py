"""Cross-validation: each fold of the training rows is tested by a model of the others."""

from collections.abc import Callable

import numpy as np

from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS
from fitline.validation.scheme import Round, Scheme


def by_folds(data: Dataset, without_fold: Callable[[int], Dataset] | None = None) -> Scheme:
    """`data` is divided. Where missing values are filled, `without_fold` gives the rows as a fold's model sees them."""
    rows = data.training_rows()
    if rows < FOLDS:
        raise FitlineError(
            f"Cross-validation needs at least {FOLDS} training rows, one for each fold, but there are only "
            f"{counted(rows, 'row')}. Use more rows, or fit a model that needs no choice: "
            "no --select, and --degree and --alpha as numbers."
        )
    rounds = []
    for fold in range(FOLDS):
        others = tuple(other for other in range(FOLDS) if other != fold)
        rounds.append(Round(without_fold(fold) if without_fold else data, others, (fold,)))
    return Scheme(f"{FOLDS}-fold", data, _fold_of, tuple(rounds), rows * (FOLDS - 1) / FOLDS)


def _fold_of(rows: Rows) -> Array:
    groups = np.asarray(rows.groups)
    return np.where(groups < FOLDS, groups, -1)
