"""The clock that a part of a date is read from: the one that each time shows, in its own zone.

The same instant in another zone has another hour, and nothing tells whether a new row in such a zone was observed
there or only converted. So a model keeps the offsets from UTC that it was fitted on, in seconds, and refuses others.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from fitline.support.devices import Array
from fitline.support.errors import RowError, listed, quoted
from fitline.tables.table import Block, Reader, Table
from fitline.terms.kinds.date_part import DatePart
from fitline.terms.kinds.expression import Expression

Clocks = Mapping[str, tuple[int, ...]]  # by column

_HOUR, _DAY = 3600, 86_400


def on_clock(block: Block, name: str) -> Array:
    """A column's days as its clock shows them."""
    days: Array = block.column(name)
    return days + np.nan_to_num(block.utc_offsets[name]()) / _DAY if name in block.utc_offsets else days


def clock_key(name: str) -> str:
    """What those days are called among the rows' keys, where the column's own name stands for its instants."""
    return f"{name}\0clock"


def refuse_other_clocks(part: DatePart, offsets: Array, known: Sequence[int]) -> None:
    is_other = ~np.isnan(offsets) & ~np.isin(offsets, known)
    if is_other.any():
        row = int(is_other.argmax())
        raise RowError(
            f"{quoted(part.name)} was fitted on a clock that keeps to {listed(map(_written, known))}, but ",
            row,
            f" is at {_written(int(offsets[row]))}, where the same instant has another hour. Convert "
            f"{quoted(part.arguments[0].name)} to the zone of the fit; or remove its zone, to take each time as its "
            "clock shows it.",
        )


def learn_clocks(table: Table, reader: Reader, derived: Iterable[Expression]) -> Clocks:
    """Of the columns whose parts are taken. This takes a pass, unless their first rows have no zone."""
    parts = (each for expression in derived for each in expression.walk() if isinstance(each, DatePart))
    if not (names := sorted({part.arguments[0].name for part in parts})):
        return {}
    if not _first_offsets(table, reader, names):
        return {}
    seen: dict[str, set[int]] = {}
    for name, offset in sorted(table.scan(partial(_offsets_in, reader, names), operator.or_).unwrap()):
        seen.setdefault(name, set()).add(offset)
    return {
        name: tuple(sorted(offsets | _in_other_seasons(offsets, table.time_zone(name))))
        for name, offsets in seen.items()
    }


def zone_of(table: Table, reader: Reader, name: str) -> str | None:
    """In which to give a column's instants back. Text has the one offset of its first rows, or else UTC."""
    if zone := table.time_zone(name):
        return zone
    offsets = [offset for _, offset in _first_offsets(table, reader, [name])]
    if len(offsets) == 1 and offsets[0]:
        return _written(offsets[0]).removeprefix("UTC")
    return "UTC" if offsets else None


def _first_offsets(table: Table, reader: Reader, names: list[str]) -> set[tuple[str, int]]:
    return set(table.runner(islice(table.parts(), 1), partial(_offsets_in, reader, names), operator.or_).unwrap())


def _offsets_in(reader: Reader, names: list[str], _: int, payload: Any) -> tuple[int, set[tuple[str, int]]]:
    block = reader(payload, names)
    distinct = {name: np.unique(offsets()) for name, offsets in block.utc_offsets.items()}
    return block.rows, {(name, int(offset)) for name, each in distinct.items() for offset in each[~np.isnan(each)]}


def _in_other_seasons(offsets: set[int], zone: str | None) -> set[int]:
    """Text names no zone, so summer time may lie an hour to either side. But UTC is more likely a conversion."""
    if zone:
        from fitline.tables.cells.dates import offsets_in_a_year

        return offsets_in_a_year(zone)
    return {offset + shift for offset in offsets - {0} for shift in (-_HOUR, _HOUR)} - {0}


def _written(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"UTC{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"
