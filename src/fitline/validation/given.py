"""Rounds that the caller gives, as a scikit-learn splitter does: the places of the rows that train and that test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.tables.sources.arrays import row_ranges
from fitline.tables.table import Source
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.validation.scheme import Round, Scheme

Places = tuple[Array, Array]
_SEGMENT = "segment"
_THREADED_CELLS = 500_000


def used_places(rows: Rows, splits: Sequence[Places]) -> list[Places]:
    """Each round's rows as whole numbers, less those of weight 0."""
    every, found = np.arange(len(rows)), []
    for number, split in enumerate(splits, 1):
        try:
            train, test = (every[each] if len(each) else every[:0] for each in map(np.asarray, split))
        except IndexError as error:
            raise FitlineError(f"Split {number} of cv does not pick from these {len(rows):,} rows: {error}.") from None
        if rows.weights is not None:
            train, test = train[rows.weights[train] > 0], test[rows.weights[test] > 0]
        if not (len(train) and len(test)):
            raise FitlineError(f"Split {number} of cv has no row to train on, or none to test. Use fewer folds.")
        found.append((train, test))
    if not found:
        raise FitlineError("cv gives no split. A generator is spent after one fit, so give a list or a splitter.")
    return found


def by_places(rows: Rows, labels: tuple[str, ...], splits: Sequence[Places]) -> Scheme:
    """Where the tests are folds that each train on all the others, one pass serves every round."""
    used = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    if _are_folds(splits, used, len(rows)):
        data, folds = _segmented(rows, labels, [test for _, test in splits]), range(len(splits))
        rounds = [Round(data, tuple(other for other in folds if other != fold), (fold,)) for fold in folds]
    else:
        data = _segmented(rows, labels, [used])
        rounds = [Round(_segmented(rows, labels, split), (0,), (1,)) for split in splits]
    return Scheme("given splits", data, _segment_of, tuple(rounds), len(splits[0][0]))


def _are_folds(splits: Sequence[Places], used: Array, count: int) -> bool:
    once = np.bincount(used, minlength=count)

    def cover(*places: Array) -> bool:
        return np.array_equal(np.bincount(np.concatenate(places), minlength=count), once)

    return cover(*(test for _, test in splits)) and all(cover(*split) for split in splits)


class _Segments(Source):
    """A payload is a segment's number and some of its places, so rows are copied only a part at a time."""

    def __init__(self, segments: Sequence[Array], columns: int) -> None:
        self.segments, self.columns, self.resident_rows = segments, columns, sum(map(len, segments))

    def parts(self) -> Iterator[Part]:
        for number, places in enumerate(self.segments):
            yield from (Part((number, places[each])) for each in row_ranges(len(places), self.columns))


def _segmented(rows: Rows, labels: tuple[str, ...], segments: Sequence[Array]) -> Dataset:
    source = _Segments(segments, rows.values.shape[1])
    # Starting threads costs more than summing a few rows.
    runner = Threads(1) if len(rows) * rows.values.shape[1] < _THREADED_CELLS else None
    return Dataset(source, partial(_taken, rows), labels, runner=runner)


def _taken(rows: Rows, payload: tuple[int, Array], _: bool) -> tuple[int, Rows]:
    number, places = payload
    is_run = (np.diff(places) == 1).all()
    part = rows.take(slice(places[0], places[-1] + 1) if is_run else places)
    return len(part), replace(part, keys={_SEGMENT: np.full(len(part), number)})


def _segment_of(rows: Rows) -> Array:
    assert rows.keys is not None
    return rows.keys[_SEGMENT]
