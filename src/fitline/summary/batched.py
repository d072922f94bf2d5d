"""Summaries of many fits at once. Each is a row: the upper triangle of its cross-products, row by row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import add

import numpy as np

from fitline.support.devices import Array, written_zeros
from fitline.support.extended import Extended, Real, Slices, like, rounded
from fitline.terms.rows import all_finite

LONGEST_SUM = 2048  # rows in one matrix product; longer ones would lose digits in extended precision
_PRODUCTS = 2**20  # that are held at a time


@cache
def pairs_of(width: int) -> tuple[Array, Array]:
    """The two factors of each place in a summary."""
    left, right = np.triu_indices(width)
    return left, right


def square(summary: Array, width: int) -> Array:
    """As a symmetric matrix."""
    found, (left, right) = np.empty((width, width)), pairs_of(width)
    found[left, right] = found[right, left] = summary
    return found


def long_run(width: int) -> int:
    """The rows from which a matrix product repays the call."""
    return max(2**15 // width**2, 8)


def no_sums(like_this: Real, fits: int, width: int) -> Real:
    return like(like_this, written_zeros((fits, len(pairs_of(width)[0]))))


def of_all(working: Real) -> Real:
    """One summary of all the columns."""
    blocks = (working[:, start : start + LONGEST_SUM] for start in range(0, working.shape[1], LONGEST_SUM))
    grams = (Slices.of_rows(each).gram() if isinstance(each, Extended) else each @ each.T for each in blocks)
    return reduce(add, grams)[pairs_of(working.shape[0])]


def of_runs(working: Real, lengths: Array) -> Real:
    """A summary for each run of consecutive columns. A run may be empty."""
    width, starts = working.shape[0], np.cumsum(lengths) - lengths
    sums, is_long = no_sums(working, len(lengths), width), lengths >= long_run(width)
    for run in np.flatnonzero(is_long):
        sums[run] = of_all(working[:, starts[run] : starts[run] + lengths[run]])
    short, (left, right) = np.flatnonzero(~is_long & (lengths > 0)), pairs_of(width)
    batches = np.cumsum(lengths[short]) * len(left) // _PRODUCTS
    for runs in np.split(short, 1 + np.flatnonzero(np.diff(batches))):
        columns = working[:, places_in(starts[runs], lengths[runs])]
        sums[runs] = _totals((columns[left] * columns[right]).T, lengths[runs])
    return sums


def places_in(starts: Array, lengths: Array) -> Array:
    """Those of several ranges, one after another."""
    places = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places


def _totals(addends: Real, lengths: Array) -> Real:
    """Of each run of rows, by pairs, since extended numbers have no other sum than that of two."""
    distances, step = places_in(np.zeros_like(lengths), lengths), 1
    while step < lengths.max(initial=0):
        later = np.flatnonzero(distances & (2 * step - 1) == step)
        addends[later - step] += addends[later]
        step *= 2
    return addends[np.cumsum(lengths) - lengths]


def add_running(working: Real, lengths: Array, restarts: Array, sums: Real, compiled: bool) -> None:
    """Add its run of columns to each summary, and then the summary before it, unless it `restarts`."""
    if compiled and not isinstance(working, Extended):
        from fitline.summary.compiled import batched

        batched.add_running(working, lengths, restarts, sums)
        return
    sums[:] = sums + of_runs(working, lengths)
    places, step = np.arange(len(lengths)), 1
    distances = places - np.maximum.accumulate(np.where(restarts, places, 0))
    while len(later := np.flatnonzero(distances >= step)):
        sums[later] += sums[later - step]
        step *= 2


@dataclass
class GroupSums:
    """The summaries of some groups. A sum takes the place of both its addends, which lets it reuse their memory."""

    groups: int  # in all
    compiled: bool
    span: range | None  # of the groups that have a summary here; with None, the rows wait to join another's
    sums: Real | None = None
    rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # of each summary
    waiting: list[tuple[Array, Real]] = field(default_factory=list)

    @staticmethod
    def for_places(groups: int, compiled: bool, places: Array) -> "GroupSums":
        """For rows of these groups. If they are scattered over too many, a table would cost more than it saves."""
        span = range(int(places.min()), int(places.max()) + 1) if len(places) else range(groups)
        return GroupSums(groups, compiled, span if 2 * len(span) <= len(places) else None)

    def add_rows(self, places: Array, working: Real) -> None:
        """`places` has the group of each column."""
        if self.span is None:
            self.waiting.append((places, working))
            return
        if self.span.start:
            places = places - self.span.start
        sums = self._table(working, len(pairs_of(working.shape[0])[0]))
        if self.compiled and not isinstance(working, Extended):
            from fitline.summary.compiled import batched

            batched.add_by_group(places, working, sums, self.rows)
            return
        present, lengths = np.unique(places, return_counts=True)
        sums[present] += of_runs(working[:, np.argsort(places, kind="stable")], lengths)
        self.rows[present] += lengths

    def add_columns(self, places: Array, columns: Sequence[Array], origin: Array) -> None:
        """As `add_rows`, from unweighted plain terms and the target. It needs the compiled loops, and a table."""
        from fitline.summary.compiled import batched

        assert self.span is not None
        sums = self._table(origin, len(pairs_of(len(origin) + 1)[0]))
        batched.add_columns_by_group(
            places - self.span.start if self.span.start else places, columns, origin, sums, self.rows
        )

    def is_finite(self) -> bool:
        held = [working for _, working in self.waiting] if self.sums is None else [self.sums]
        return all(all_finite(rounded(each)) for each in held)

    def __add__(self, later: "GroupSums") -> "GroupSums":
        total = self.whole()
        total._add(later)
        return total

    def whole(self) -> "GroupSums":
        """With a summary for every group."""
        if self.span == range(self.groups):
            return self
        total = GroupSums(self.groups, self.compiled, range(self.groups))
        total._add(self)
        return total

    def _add(self, other: "GroupSums") -> None:
        for places, working in other.waiting:
            self.add_rows(places, working)
        if other.span is not None and other.sums is not None:
            own = slice(other.span.start, other.span.stop)
            self._table(other.sums, other.sums.shape[1])[own] += other.sums
            self.rows[own] += other.rows

    def _table(self, like_this: Real, length: int) -> Real:
        if self.sums is None:
            self.sums, self.rows = (
                like(like_this, written_zeros((len(self.span or ()), length))),
                np.zeros(len(self.span or ()), np.int64),
            )
        return self.sums
