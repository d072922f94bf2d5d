"""A validation part: one model of the training rows is tested on it."""

import numpy as np

from fitline.support.devices import Array
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS, TRAIN, VALIDATION
from fitline.validation.scheme import Round, Scheme


def by_validation_part(data: Dataset) -> Scheme:
    folds = tuple(range(VALIDATION * FOLDS, (VALIDATION + 1) * FOLDS))
    return Scheme("validation part", data, _segment_of, (Round(data, (0,), folds),), data.training_rows())


def _segment_of(rows: Rows) -> Array:
    """The training rows are segment 0, and each fold of the validation part is one."""
    groups = np.asarray(rows.groups)
    return np.select([groups // FOLDS == TRAIN, groups // FOLDS == VALIDATION], [np.zeros_like(groups), groups], -1)
