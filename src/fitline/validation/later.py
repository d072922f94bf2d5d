"""By time: each of the last stretches is tested by a model of all the rows before it."""

import numpy as np

from fitline.terms.dataset import Dataset
from fitline.terms.dependence import require_enough
from fitline.terms.keyed_splits import Assignment, stretch_starts
from fitline.terms.tally import Tally
from fitline.validation.keyed import Views, rounds_of, segments_by
from fitline.validation.scheme import Scheme

# The share of the stretches that only train. A model of fewer rows would be too unlike the final one.
_NEVER_TESTED = 0.6


def by_time(data: Dataset, column: str, seen: Tally, views: Views | None = None) -> Scheme:
    """`seen` counts the training rows at each time."""
    require_enough(column, "time", seen)
    starts = stretch_starts(seen.counts)
    count = len(starts)
    first = round(_NEVER_TESTED * count)
    segments = segments_by(Assignment.of(column, "time", seen.keys[starts], np.arange(count)))
    rounds = rounds_of(data, segments, {test: tuple(range(test)) for test in range(first, count)}, views)
    training_rows = int(seen.counts[: starts[first] if first < count else None].sum())
    return Scheme(f"{len(rounds)}-step, by {column}", data, segments, rounds, training_rows, is_keyed=True)
