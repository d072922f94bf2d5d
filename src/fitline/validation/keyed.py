"""What the schemes by time and by group share: segments that follow a key, within the training rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fitline.support.devices import Array
from fitline.terms.dataset import Dataset, Key
from fitline.terms.keyed_splits import Assignment
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS
from fitline.validation.scheme import Round

# Given the segments and those that train in each round, the rows as each round's model sees them.
Views = Callable[[Key, Sequence[tuple[int, ...]]], Sequence[Dataset]]


def segments_by(assignment: Assignment) -> Key:
    return partial(_segment_of, assignment)


def _segment_of(assignment: Assignment, rows: Rows) -> Array:
    assert rows.keys is not None
    segments = assignment(rows.keys)
    return segments if rows.groups is None else np.where(rows.groups < FOLDS, segments, -1)


def rounds_of(
    data: Dataset, segments: Key, trains: dict[int, tuple[int, ...]], views: Views | None
) -> tuple[Round, ...]:
    """`trains` gives, for each segment that is tested, those that train its model."""
    seen = views(segments, list(trains.values())) if views else [data] * len(trains)
    return tuple(Round(each, train, (test,)) for each, (test, train) in zip(seen, trains.items(), strict=True))
