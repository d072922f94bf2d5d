"""Passes over Dask collections that all see the same rows in the same order.

Dask computes a collection anew for every pass. A row's place decides whether it is a test row, so one whose rows move
is computed once and held. Any other is never held, so memory does not grow with its rows.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.passes.cluster import Cluster
from fitline.passes.outcome import Merge, Outcome, Part, Step, T
from fitline.passes.pairing import is_shuffled, paired
from fitline.support.errors import FitlineError, SurpriseError

_CHECKED_ROWS = 128  # of each partition
Checksums = dict[int, int]  # by partition


class _ChangedError(SurpriseError):
    """A partition's rows are not those that it had before."""


class _UnevenError(SurpriseError):
    """A partition's pieces differ in length."""


class Steady:
    """A runner for its own `parts`. A step gets what `prepare` makes of a partition's piece of each column."""

    def __init__(self, columns: Sequence[Any], prepare: Callable[..., Any]) -> None:
        self.columns, self.prepare = columns, prepare
        self.held, self.counted = is_shuffled(columns), False
        self.is_relied_on = False  # whether a pass over all rows has been returned
        self._pair()

    def _pair(self) -> None:
        self.partitions = paired(self.columns, held=self.held, counted=self.counted)
        self.checksums: Checksums = {}

    def parts(self) -> Iterator[Part]:
        return map(Part, range(len(self.partitions)))

    def __call__(self, parts: Iterable[Part], step: Step[T], merge: Merge[T]) -> Outcome[T]:
        places = [part.payload for part in parts]
        is_whole = len(places) == len(self.partitions)
        if is_whole and not (self.checksums or self.held):
            # A random step shows only when a partition is computed twice, and must show before a pass is relied on.
            self._run([0], lambda _, payload: (0, None), lambda first, _: first)
        outcome = self._run(places, step, merge)
        if isinstance(outcome.value, _UnevenError) and not (self.counted or self.is_relied_on):
            self.counted = True
        elif isinstance(outcome.value, _ChangedError | _UnevenError):
            if self.held or self.is_relied_on:
                raise FitlineError(
                    "The rows of the Dask collection changed from one pass to the next. Call persist() on it first."
                )
            self.held = True
        else:
            self.is_relied_on |= is_whole and not outcome.failed
            return outcome
        self._pair()
        return self(self.parts() if is_whole else map(Part, places), step, merge)

    def _run(self, places: list[int], step: Step[T], merge: Merge[T]) -> Outcome[T]:
        parts = [Part((place, self.checksums.get(place), *self.partitions[place])) for place in places]
        outcome: Outcome[Any] = Cluster()(
            parts, _Checked(step, self.prepare), lambda left, right: (left[0] | right[0], merge(left[1], right[1]))
        )
        if outcome.failed:
            return outcome
        checksums, value = outcome.unwrap()
        self.checksums |= checksums
        return replace(outcome, value=value)


@dataclass(frozen=True)
class _Checked:
    step: Step[Any]
    prepare: Callable[..., Any]

    def __call__(self, index: int, payload: tuple[Any, ...]) -> tuple[int, tuple[Checksums, Any]]:
        place, expected, *pieces = payload
        sized = [piece for piece in pieces if getattr(piece, "shape", ())]
        checksum = zlib.crc32(b"".join(map(_sample, sized)))
        if expected not in (None, checksum):
            raise _ChangedError
        if len({piece.shape[0] for piece in sized}) > 1:
            raise _UnevenError
        rows, value = self.step(index, self.prepare(*pieces))
        return rows, ({place: checksum}, value)


def _sample(piece: Any) -> bytes:
    """The length, and the numbers of some rows: in float32, since workers may round the last digits differently."""
    length, rows = piece.shape[0], slice(None, None, piece.shape[0] // _CHECKED_ROWS | 1)
    with np.errstate(all="ignore"):
        if hasattr(piece, "iloc"):
            frame = piece.iloc[rows] if piece.ndim == 2 else piece.iloc[rows].to_frame()
            numbers = frame.select_dtypes(["integer", "floating"], "timedelta").to_numpy(np.float32, na_value=np.nan)
        elif isinstance(piece, np.ndarray) and piece.dtype.kind in "fiub":
            numbers = np.ma.filled(piece[rows].astype(np.float32), np.nan)
        else:
            numbers = np.empty(0)
    return b"%d:%b" % (length, numbers.tobytes())
