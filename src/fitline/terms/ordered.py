"""The rows that windows slide along: held in memory, by group and then in order of time."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

import numpy as np

from fitline.support import limits
from fitline.support.devices import Array, to_host
from fitline.support.errors import FitlineError, quoted
from fitline.tables.table import Block, Reader, Text
from fitline.terms.design import Design
from fitline.terms.encoding import Encoding, Unseen
from fitline.terms.groups import Groups, KeyLevels, as_given, microseconds, missing_key
from fitline.terms.keys import is_beyond_floats
from fitline.terms.origins import points_of
from fitline.terms.rows import dense

Window = int | timedelta | str


@dataclass(frozen=True, eq=False)
class OrderedRows:
    """A place is a row's in this order. Rows with a missing value have places too, but no window's fit uses them."""

    window: Window
    keys: dict[str, Array]  # of the rows, in the input's order
    groups: Array | None  # likewise
    times: Array  # likewise; a row's number, if no column is the time
    order: Array | None  # for each place, its row in the input; None if that is the same
    firsts: Array  # the place at which each group starts
    points: Array  # NaN where a value is missing
    weights: Array | None
    is_used: Array | None  # None if all are
    ticks: Array | None  # for a span of time: microseconds

    @staticmethod
    def of(design: Design, groups: Groups | None, window: Window, size: int) -> "OrderedRows":
        """`size` is the number of coefficients."""
        time = _time_of(design, window)
        held = _held(design, groups, time, len(design.encoding.variables) + 2 * size + 8)
        keys = {name: values[held.groups] for name, values in groups.columns().items()} if groups else {}
        times = np.arange(1, len(held.is_used) + 1) if held.times is None else held.times
        if time is None:
            keys.setdefault("row", times)
        else:
            keys[time.name] = (
                as_given("text", time.values)[times] if time.kind == "text" else as_given(time.kind, times)
            )
        order, places = _order_by(held.groups, held.times), held.groups
        if order is not None:
            held = held.take(order)
        if time and held.times is not None:
            _refuse_rounded(time.name, held.times, held.groups)
        firsts = np.zeros(1, np.intp) if held.groups is None else np.flatnonzero(np.diff(held.groups, prepend=-1))
        is_used = None if held.is_used.all() else held.is_used
        ticks = microseconds(held.times) if isinstance(window, timedelta) and held.times is not None else None
        return OrderedRows(window, keys, places, times, order, firsts, held.points, held.weights, is_used, ticks)

    def __len__(self) -> int:
        return int(self.points.shape[1])

    @property
    def used_points(self) -> Array:
        return self.points if self.is_used is None else self.points.compress(self.is_used, axis=1)

    @property
    def used_weights(self) -> Array | None:
        return self.weights if self.is_used is None or self.weights is None else self.weights[self.is_used]

    def in_input(self, places: Array | slice) -> Array | slice:
        return places if self.order is None else self.order[places]

    def windows(self, lasts: slice) -> tuple[Array, Array, Array]:
        """Of the windows that end at these places: their starts and ends among the used rows, and which are full."""
        places, firsts = np.arange(lasts.start, lasts.stop), self._firsts_of(lasts)
        if isinstance(self.window, int):
            starts = places - (self.window - 1)
            is_full = starts >= firsts
        elif isinstance(self.window, timedelta):
            starts = self._starts_of_spans(places, firsts, self.window // timedelta(microseconds=1))
            is_full = starts > firsts  # a row has left it
        else:
            starts, is_full = firsts, np.ones(len(places), dtype=bool)
        starts, ends = np.maximum(starts, firsts), places + 1
        if self.is_used is None:
            return starts, ends, is_full
        return self._used_before.take(starts), self._used_before.take(ends), is_full

    def following(self, places: Array | slice) -> tuple[Array | slice, Array | slice]:
        """Which of these places have another after them in their group, and those others."""
        if isinstance(places, slice) and not self._is_last[places].any():
            return slice(None), slice(places.start + 1, places.stop + 1)
        chosen = np.flatnonzero(~self._is_last[places])
        return chosen, 1 + (places.start + chosen if isinstance(places, slice) else places[chosen])

    def _firsts_of(self, places: slice) -> Array:
        low, high = np.searchsorted(self.firsts, [places.start, places.stop - 1], side="right")
        firsts = self.firsts[low - 1 : high]
        return np.repeat(firsts, np.diff(np.maximum(firsts, places.start), append=places.stop))

    def _starts_of_spans(self, places: Array, firsts: Array, span: int) -> Array:
        """Each group's first row that is less than a span earlier, by bisection of all at once."""
        assert self.ticks is not None
        limit = self.ticks[places] - span
        if firsts[0] == firsts[-1]:
            return np.asarray(firsts[0] + np.searchsorted(self.ticks[firsts[0] : places[-1]], limit, side="right"))
        low, high = firsts, places
        for _ in range(int((high - low).max()).bit_length()):
            middle = (low + high) >> 1
            is_inside = self.ticks.take(middle) > limit
            low, high = np.where(is_inside, low, middle + 1), np.where(is_inside, middle, high)
        return low

    @cached_property
    def _used_before(self) -> Array:
        assert self.is_used is not None
        return np.append(0, np.cumsum(self.is_used))

    @cached_property
    def _is_last(self) -> Array:
        found = np.zeros(len(self), dtype=bool)
        found[self.firsts - 1] = True
        return found


def _order_by(groups: Array | None, times: Array | None) -> Array | None:
    """Rows with the same time keep the order of the input."""
    is_new = False if groups is None else groups[1:] > groups[:-1]
    is_grouped = groups is None or (groups[1:] >= groups[:-1]).all()
    is_timed = times is None or (is_new | (times[1:] >= times[:-1])).all()
    if is_grouped and is_timed:
        return None
    order = None if times is None or (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")
    if groups is None:
        return order
    # NumPy sorts 16-bit numbers stably in linear time.
    for shift in range(0, max(int(groups.max()).bit_length(), 1), 16):
        digits = ((groups if order is None else groups.take(order)) >> shift).astype(np.uint16)
        step = np.argsort(digits, kind="stable")
        order = step if order is None else order.take(step)
    return order


def _refuse_rounded(name: str, times: Array, groups: Array | None) -> None:
    """The times are in order. Long numbers that came as floats may be the same only because they were rounded."""
    if times.dtype.kind == "f" and is_beyond_floats(times):
        is_tie = (times[1:] == times[:-1]) & (groups is None or groups[1:] == groups[:-1])
        if is_tie.any():
            raise FitlineError(
                f"The numbers in {quoted(name)} are too long to put in order, as read. Store them as 64-bit integers "
                "in Parquet or a frame, or sort the rows and leave --time out."
            )


def _time_of(design: Design, window: Window) -> KeyLevels | None:
    """Only a time that is text has its values listed."""
    if not design.keys:
        return None
    key = design.keys[0]
    kind = design.reader.kinds[key.name]
    if isinstance(window, timedelta) and kind != "date":
        raise FitlineError(
            f"A window that is a span of time needs dates, but {quoted(key.name)} holds none. Name a column of "
            "dates in --time, or give --window as a number of rows."
        )
    return KeyLevels(key.name, kind, tuple(key.order or ()))


@dataclass(frozen=True)
class _Held:
    points: Array
    weights: Array | None
    is_used: Array
    groups: Array | None
    times: Array | None

    @staticmethod
    def joined(pieces: list["_Held"]) -> "_Held":
        arrays = zip(*(vars(each).values() for each in pieces), strict=True)
        found: list[Any] = [None if each[0] is None else np.concatenate(each, axis=-1) for each in arrays]
        return _Held(*found)

    def take(self, rows: Array) -> "_Held":
        found: list[Any] = [None if each is None else each.take(rows, axis=-1) for each in vars(self).values()]
        return _Held(*found)


def _held(design: Design, groups: Groups | None, time: KeyLevels | None, cells: int) -> _Held:
    """`cells` are the numbers that a row and its result take."""
    table = design.data.table
    limits.check_windows(table.resident_rows or (groups.rows if groups else 0), cells)

    def merge(early: list[_Held], later: list[_Held]) -> list[_Held]:
        limits.check_windows(sum(len(each.is_used) for each in (*early, *later)), cells)
        return early + later

    step = partial(_read, design.encoding, design.reader, design.unseen, groups, time)
    return _Held.joined(table.scan(step, merge).unwrap())


def _read(
    encoding: Encoding,
    reader: Reader,
    unseen: Unseen,
    groups: Groups | None,
    time: KeyLevels | None,
    _: int,
    payload: Any,
) -> tuple[int, list[_Held]]:
    keys = (*(groups.names if groups else ()), *([time.name] if time else ()))
    block = reader(payload, tuple(dict.fromkeys((*encoding.needed, *keys))))
    rows, is_used = encoding.rows(block, unseen=unseen).on_host(), np.ones(block.rows, dtype=bool)
    points, weights = points_of(rows), rows.weights
    if len(rows) < block.rows:
        # A row that lacks only its target or its weight can still be predicted.
        known, used, own = encoding.rows(block, target=False).on_host(), np.asarray(rows.places), points
        points, is_used = np.full((len(points), block.rows), np.nan), np.zeros(block.rows, dtype=bool)
        points[:-1, np.asarray(known.places)] = dense(known.values).T
        points[:, used], is_used[used] = own, True
        if weights is not None:
            weights = np.zeros(block.rows)
            weights[used] = rows.weights
    places = groups.places(block) if groups else None
    if groups and places is not None and places.min(initial=0) < 0:
        raise missing_key("--by", groups.names, block, int(places.argmin()))
    return block.rows, [_Held(points, weights, is_used, places, _times(time, block) if time else None)]


def _times(time: KeyLevels, block: Block) -> Array:
    column = block.column(time.name)
    times = time.codes(column) if isinstance(column, Text) else to_host(column)
    is_known = times >= 0 if isinstance(column, Text) else np.isfinite(times)
    if not is_known.all():
        raise missing_key("--time", [time.name], block, int(is_known.argmin()))
    return times
