"""By group: each fold of whole groups is tested by a model of the other groups."""

from fitline.terms.dataset import Dataset
from fitline.terms.dependence import require_enough
from fitline.terms.keyed_splits import Assignment, folds_of
from fitline.terms.tally import Tally
from fitline.validation.keyed import Views, rounds_of, segments_by
from fitline.validation.scheme import Scheme


def by_groups(data: Dataset, column: str, seen: Tally, seed: int, views: Views | None = None) -> Scheme:
    """`seen` counts the training rows of each group."""
    require_enough(column, "group", seen)
    folds = folds_of("group", seen.keys, seen.counts, seed)
    count = int(folds.max()) + 1
    segments = segments_by(Assignment.of(column, "group", seen.keys, folds))
    trains = {test: tuple(other for other in range(count) if other != test) for test in range(count)}
    training_rows = seen.counts.sum() * (count - 1) / count
    rounds = rounds_of(data, segments, trains, views)
    return Scheme(f"{count}-fold, by {column}", data, segments, rounds, training_rows, is_keyed=True)
