"""The summaries of windows that slide along held rows, in a time that does not grow with their length.

Each window is cut at a pivot, one of its own rows, which neighbouring windows share. The sums run outwards from the
pivot, and nothing is ever subtracted, so a huge value has no part in a window that does not hold it. The pivot is also
the origin, so the sums are small wherever the window lies.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fitline.summary import batched
from fitline.summary.rounding import Rounding
from fitline.support.devices import Array
from fitline.support.extended import Real
from fitline.terms.origins import BatchBasis
from fitline.terms.rows import Rows


def pivots_of(starts: Array, ends: Array) -> Array:
    """The row of each window whose number the highest power of 2 divides. No window is empty."""
    lasts = ends - 1
    bits = np.maximum(np.frexp((starts ^ lasts).astype(np.float64))[1] - 1, 0).astype(np.int64)
    return np.asarray(lasts >> bits << bits)


@dataclass(frozen=True, eq=False)
class Sliding:
    basis: BatchBasis
    points: Array  # of the used rows, in order
    weights: Array | None
    compiled: bool
    _long: dict[tuple[Any, ...], Real] = field(default_factory=dict)  # sums that later windows need again

    def origins(self, starts: Array, ends: Array) -> Array:
        return self.basis.origins_at(self.points.take(pivots_of(starts, ends), axis=1))

    def summaries(
        self, starts: Array, ends: Array, *, extended: bool, lines: Array | None = None
    ) -> tuple[Real, Array | None]:
        """A row for each window. Neither the starts nor the ends ever fall.

        Of the `lines`, one for each window, those that share a pivot share the first. These are given too.
        """
        pivots = pivots_of(starts, ends)
        is_first = np.append(True, pivots[1:] != pivots[:-1])
        is_last = np.append(is_first[1:], True)
        if lines is not None:
            lines = lines[:, is_first][:, np.cumsum(is_first) - 1]
        after = np.where(is_first, pivots, np.roll(ends, 1)), ends
        before = starts[::-1], np.where(is_last, pivots, np.roll(starts, -1))[::-1]
        sums = self._running(*after, pivots, is_first, extended, lines)
        sums += self._running(
            *before, pivots[::-1], is_last[::-1], extended, None if lines is None else lines[:, ::-1]
        )[::-1]
        return sums, lines

    def rows(self, start: int, end: int) -> Rows:
        points, weights = self.points[:, start:end].T, None if self.weights is None else self.weights[start:end]
        return Rows(points[:, :-1], points[:, -1:], weights, range(end - start))

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding.of(self.points[:-1].T, batched.LONGEST_SUM)

    def _running(
        self, starts: Array, ends: Array, pivots: Array, restarts: Array, extended: bool, lines: Array | None
    ) -> Real:
        """Each summary is of a range of rows, and of those before it since the last restart."""
        lengths = ends - starts
        long = np.flatnonzero(lengths >= batched.long_run(self.basis.size + 1))
        lengths[long] = 0
        rows, firsts = batched.places_in(starts, lengths), np.flatnonzero(restarts)
        points, weights = self.points.take(rows, axis=1), None if self.weights is None else self.weights.take(rows)
        origins = np.repeat(self.basis.origins_at(self.points[:, pivots[firsts]]), np.add.reduceat(lengths, firsts), 1)
        own_lines = None if lines is None else np.repeat(lines, lengths, axis=1)
        working = self.basis.working(points[:-1], points[-1], origins, weights, extended=extended, lines=own_lines)
        sums = batched.no_sums(working, len(lengths), self.basis.size + 1)
        for fit in long:
            line = None if lines is None else tuple(lines[:, fit].tolist())
            sums[fit] = self._of_range(int(starts[fit]), int(ends[fit]), int(pivots[fit]), extended, line)
        batched.add_running(working, lengths, restarts, sums, self.compiled)
        return sums

    def _of_range(self, start: int, end: int, pivot: int, extended: bool, line: tuple[float, ...] | None) -> Real:
        """A long one is halved at a round number, so that ranges which overlap share their pieces."""
        if end - start <= batched.LONGEST_SUM:
            points, origin = self.points[:, start:end], self.basis.origins_at(self.points[:, pivot, None])
            weights, lines = (
                None if self.weights is None else self.weights[start:end],
                None if line is None else np.array(line),
            )
            return batched.of_all(
                self.basis.working(points[:-1], points[-1], origin, weights, extended=extended, lines=lines)
            )
        frame = (pivot, extended, line)
        if (key := (start, end, *frame)) not in self._long:
            bits = (start ^ (end - 1)).bit_length() - 1
            cut = (end - 1) >> bits << bits
            self._long[key] = self._of_range(start, cut, *frame) + self._of_range(cut, end, *frame)
        return self._long[key]
