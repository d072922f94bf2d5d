"""A table seen as rows for a model, and passes over them."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, overload

import numpy as np

from fitline.passes.outcome import Merge, Outcome, Part, Runner, T
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.tables.sources.arrays import row_ranges
from fitline.tables.table import PREVIEW_ROWS, Source, spread
from fitline.terms.rows import NotFiniteError, Rows, joined
from fitline.terms.splits import FOLDS, TRAIN, Split
from fitline.terms.tally import Tallies, Tally
from fitline.terms.terms import Terms

# Takes a payload and whether to screen it for missing values. Returns the number of rows read, and those used.
Load = Callable[[Any, bool], tuple[int, Rows]]
# Gives each row a whole number, on the host. A row whose key is negative takes no part in the pass.
Key = Callable[[Rows], Array]


@dataclass
class Counts:
    """The rows of each part. The first whole pass fills them in."""

    read: list[int] = field(default_factory=list)
    used: list[int] = field(default_factory=list)
    incomplete: int = 0  # the rows that were dropped for missing values
    missing: Mapping[str, int] = field(default_factory=dict)  # how many of them lacked each column

    def __add__(self, later: "Counts") -> "Counts":
        missing = Counter(self.missing) + Counter(later.missing) if later.missing else self.missing
        return Counts(self.read + later.read, self.used + later.used, self.incomplete + later.incomplete, missing)


@dataclass(frozen=True, slots=True)
class _Placer:
    """Loads a part and says where its rows stand. It holds no table, so it can travel to a worker."""

    load: Load
    starts: list[int]
    used_starts: list[int]
    split: Split | None

    def __call__(self, index: int, payload: Any, screen: bool) -> tuple[int, Rows]:
        if len(self.starts) == 1:
            return self.load(payload, screen)
        start, used_before = self.starts[index], self.used_starts[index]
        # A part that lost no row in an earlier pass needs no screening.
        whole = self.starts[index + 1] - start == self.used_starts[index + 1] - used_before
        read, rows = self.load(payload, not whole)
        groups = self.split.groups(used_before, len(rows), rows.keys) if self.split else rows.groups
        return read, replace(rows, start=start, used_before=used_before, groups=groups, screened=True)

    def some_rows(self, index: int | None, count: int, _: int, payload: Any) -> tuple[int, Rows]:
        """Some training rows of a part, or of a preview, which has no index."""
        rows = self.load(payload, True)[1] if index is None else self(index, payload, True)[1].part(TRAIN)
        if len(rows) >= 2 * count:
            rows = rows.take(np.arange(len(rows))[spread(len(rows), count)])
        return 0, rows.on_host()


@dataclass(frozen=True)
class Dataset:
    table: Source
    load: Load
    # Names for messages: those of the variables, then that of the target, then that of the weights.
    labels: tuple[str, ...]
    counts: Counts = field(default_factory=Counts)
    split: Split | None = None
    # Called once with the counts, as soon as they are known. It raises if they will not do.
    vet: Callable[[Counts], None] = lambda counts: None
    runner: Runner | None = None  # in place of the table's
    complete: bool = False  # whether no row can be dropped, since the rows have no weights and NaN is an error

    def _placer(self) -> _Placer:
        return _Placer(self.load, [0, *accumulate(self.counts.read)], [0, *accumulate(self.counts.used)], self.split)

    @overload
    def reduce(self, step: Callable[[Rows], T], merge: Merge[T], *, screen: bool = True) -> T: ...
    @overload
    def reduce(self, step: Callable[[Rows], T], merge: Merge[T], *, by: Key) -> dict[int, T]: ...

    def reduce(
        self, step: Callable[[Rows], Any], merge: Merge[Any], *, by: Key | None = None, screen: bool = True
    ) -> Any:
        """Run `step` on the used rows of each part, and merge the values in order: with a key, each key's apart.

        A step that shows NaN in its own result may skip the `screen`, and raise `NotFiniteError` to ask for it.
        """
        if by:
            step, merge = partial(_by_key, step, by), partial(merged_by_key, merge)
        place = self._placer()

        def run(index: int, payload: Any) -> tuple[int, tuple[Counts, Any]]:
            read, rows = place(index, payload, screen)
            try:
                value = step(rows)
            except NotFiniteError:
                read, rows = place(index, payload, True)
                value = step(rows)
            return read, (Counts([read], [len(rows)], rows.incomplete, rows.missing or {}), value)

        runner = self.runner or self.table.runner
        counts, value = runner(self.table.parts(), run, lambda a, b: (a[0] + b[0], merge(a[1], b[1]))).unwrap()
        if not self.counts.read:
            self.vet(counts)
            vars(self.counts).update(vars(counts))
        return value

    def used_rows(self) -> int:
        if not self.counts.read:
            self.reduce(lambda _: None, lambda left, _: left)
        return sum(self.counts.used)

    def training_rows(self) -> int:
        return self.split.sizes[TRAIN] if self.split else self.used_rows()

    def divided(self, shares: tuple[float, ...] | None, seed: int) -> "Dataset":
        """The same rows with a split and folds, unless they have them."""
        return self if self.split else replace(self, split=Split.of(self.used_rows(), shares, seed))

    def tally(self, column: str) -> Tally:
        """The number of training rows at each key of this column."""
        counted: Tallies = self.reduce(partial(count_keys, column), operator.add)
        return counted.total()

    @cached_property
    def preview(self) -> Rows:
        """A few training rows, on the host. Test rows never shape a fit, not even its rounding."""
        if self.complete and (early := self.table.preview()):
            return self.load(early.payload, False)[1]  # NaN here reaches the summary, whose pass then names the row
        for index, part in self._likely_parts():
            outcome = self._look(index, part, PREVIEW_ROWS)
            if outcome.failed and index is not None:
                break
            if not outcome.failed and len(rows := outcome.unwrap()):
                return rows
        # The parts are empty, or one is faulty. A whole pass words the error, with its row.
        return self.reduce(lambda rows: rows.take(slice(0)).on_host(), lambda left, _: left)

    def sample(self, count: int) -> Rows:
        """About `count` rows with their numbers, from a few parts, after a pass has counted them all."""
        if self.table.resident_rows and (preview := self.table.preview(count)):
            rows = self._look(None, preview, count).unwrap()
            places = (rows.numbers - 1) * spread(self.table.resident_rows, count).step
            return replace(rows.take(np.arange(len(rows))), places=places)
        parts = list(self.table.parts())
        chosen = sorted({0, len(parts) // 3, 2 * len(parts) // 3, len(parts) - 1})
        return joined([self._look(index, parts[index], count // len(chosen)).unwrap() for index in chosen])

    def _look(self, index: int | None, part: Part, count: int) -> Outcome[Rows]:
        return self.table.runner([part], partial(self._placer().some_rows, index, count), lambda left, _: left)

    def _likely_parts(self) -> Iterator[tuple[int | None, Part]]:
        held_out = self.split is not None and self.split.sizes[TRAIN] < self.split.rows
        if not held_out and (preview := self.table.preview()):
            yield None, preview
        yield from enumerate(self.table.parts())

    def hold(self, terms: Terms, solver: str, parts: tuple[int, ...] = (TRAIN,)) -> Rows:
        """The rows of these parts in this process's memory, for a solver that will hold these terms of each."""
        if self.table.distant:
            raise FitlineError(
                f"{solver} needs all the rows in one process, so it cannot run on {self.table.distant}. "
                "Bring the rows to this machine first."
            )
        limits.check_held(self.training_rows(), 1 if terms.stay_sparse(self.preview.values) else len(terms), solver)
        pieces = self.reduce(lambda rows: [rows.part(part).on_host() for part in parts], lambda a, b: a + b)
        return joined([piece for piece in pieces if len(piece)] or pieces)


def count_keys(column: str, rows: Rows) -> Tallies:
    assert rows.keys is not None
    keys = rows.keys[column]
    return Tallies((Tally.of(keys if rows.groups is None else keys[rows.groups < FOLDS]),))


def _by_key(step: Callable[[Rows], T], by: Key, rows: Rows) -> dict[int, T]:
    return each_key(step, by(rows), rows)


def each_key(step: Callable[[Rows], T], keys: Array, rows: Rows) -> dict[int, T]:
    order = np.argsort(keys, kind="stable") if (keys[1:] < keys[:-1]).any() else None
    keys = keys if order is None else keys[order]
    cuts = [0, *(1 + np.flatnonzero(keys[1:] != keys[:-1])).tolist(), len(keys)]
    runs = [slice(start, end) for start, end in pairwise(cuts) if start < end and keys[start] >= 0]
    # Each key's rows are copied in its turn, so that they are still in the cache for the step.
    return {int(keys[run.start]): step(rows.take(run if order is None else order[run])) for run in runs}


def merged_by_key(merge: Merge[T], left: dict[int, T], right: dict[int, T]) -> dict[int, T]:
    return left | {key: merge(left[key], value) if key in left else value for key, value in right.items()}


class _Held(Source):
    """Rows that are numbers already. A payload is its own rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.resident_rows = rows, len(rows)

    def parts(self) -> Iterator[Part]:
        return (Part(self.rows.take(each)) for each in row_ranges(*self.rows.values.shape))


def resident(rows: Rows, labels: tuple[str, ...]) -> Dataset:
    """A dataset of held rows, all of them for training."""
    return Dataset(_Held(replace(rows, groups=None)), lambda part, _: (len(part), part), labels)
