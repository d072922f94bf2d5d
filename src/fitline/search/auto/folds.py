"""The validation schemes as folds of the sample."""

from collections.abc import Sequence

import numpy as np

from fitline.search.auto.candidate import Fold
from fitline.search.auto.sample import Sample
from fitline.support.devices import Array
from fitline.terms.dependence import LEAST_KEYS
from fitline.terms.design import Design
from fitline.terms.tally import Tally
from fitline.validation.later import by_time
from fitline.validation.new_groups import by_groups
from fitline.validation.scheme import Scheme

_MOST_FOLDS = 5  # each may cost a whole search


def of_scheme(scheme: Scheme, sample: Sample, rows: Array, *, is_quick: bool = True) -> list[Fold]:
    """Of these rows. To be quick where the scheme has many rounds, neighbours are tested together."""
    segments = scheme.segments(sample.rows.take(rows))
    size = -(-len(scheme.rounds) // _MOST_FOLDS) if is_quick else 1
    found = []
    for first in range(0, len(scheme.rounds), size):
        together = scheme.rounds[first : first + size]
        is_tested = np.isin(segments, [key for each in together for key in each.test])
        found.append((rows[np.isin(segments, together[0].train) & ~is_tested], rows[is_tested]))
    return [(train, test) for train, test in found if len(train) > 2 and len(test)]


def within(design: Design, sample: Sample, rows: Array) -> Sequence[Fold]:
    """Those that judge a search of these rows. None where the rows are independent, or have too few keys."""
    dependence = design.dependence
    if not dependence.columns:
        return ()
    assert sample.rows.keys is not None
    column = dependence.columns[0]
    seen = Tally.of(sample.rows.keys[column][rows])
    if len(seen) < LEAST_KEYS:
        return ()
    if dependence.time:
        return of_scheme(by_time(design.data, column, seen), sample, rows)
    return of_scheme(by_groups(design.data, column, seen, design.options.seed), sample, rows)
