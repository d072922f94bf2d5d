"""What the cells of a column show about how to read it. The evidence of neighbouring parts merges."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fitline.tables.cells.buffers import Mask, matching, to_strings
from fitline.tables.cells.dates import DATE, ORDERS, YEAR_AT_EITHER_END
from fitline.tables.cells.numerals import MARKS, NUMBERED_LABEL, WITH_UNIT, plain_numbers, units
from fitline.tables.cells.values import WAYS, Strings, Values, is_number
from fitline.tables.table import Kind

_CODE = "[A-Z][A-Z0-9]{1,4}"  # such as EU or APAC


class Cell(NamedTuple):
    part: int
    row: int
    text: str


@dataclass(frozen=True)
class Clues:
    present: int = 0  # cells that are not missing
    resembling: Counter[Kind] = field(default_factory=Counter)  # how many of them look like each kind
    # The first cell that is "not number" or "not date"; "either number" or "either date", as it has two readings;
    # can be read only in the way that is its key, such as "," or "dmy"; is "not ymd"; has a "short year"; or
    # lies in "either century".
    first: dict[str, Cell] = field(default_factory=dict)
    is_category: bool = False  # by the source's own type
    is_plain: bool = True  # no number has more than digits, a sign, one mark and an exponent
    is_coded: bool = True  # every cell is a short code in capitals
    units: dict[str, Cell] = field(default_factory=dict)  # the first number with each currency or percent sign
    markers: dict[str, Cell] = field(default_factory=dict)  # the first cell with each marker of a missing value
    days: dict[str, set[int]] = field(default_factory=dict)  # the dates with a short year, as each order reads them

    def __add__(self, later: "Clues") -> "Clues":
        return Clues(
            self.present + later.present,
            self.resembling + later.resembling,
            later.first | self.first,
            self.is_category or later.is_category,
            self.is_plain and later.is_plain,
            self.is_coded and later.is_coded,
            later.units | self.units,
            later.markers | self.markers,
            self.days | {order: days | self.days.get(order, set()) for order, days in later.days.items()},
        )

    @property
    def kind(self) -> Kind:
        """What most of the cells are."""
        if not self.present:
            return "empty"
        most = [kind for kind in WAYS if 2 * self.resembling[kind] > self.present]
        return most[0] if most and not self.is_category else "text"

    def ways(self, kind: Kind) -> list[str]:
        """The ways of reading `kind` that some cell demands."""
        return [way for way in WAYS[kind] if way in self.first]

    def parses_with(self, mark: str) -> bool:
        """Whether a CSV parser can read the numbers unaided, which it cannot if their mark separates thousands."""
        either = self.first.get("either number")
        return self.is_plain and (either is None or mark in either.text)


def examine(cells: Values | Strings, part: int) -> Clues:
    return _of_values(cells, part) if isinstance(cells, Values) else _of_strings(cells, part)


def _of_values(cells: Values, part: int) -> Clues:
    known = cells.values == cells.values
    present = int(np.count_nonzero(known))
    if not present:
        return Clues()
    row = int(known.argmax())
    cell = Cell(part, row, to_strings(cells.source[row : row + 1])[0].as_py())
    first = dict.fromkeys(["not number"] if cells.kind == "date" else ["not date", "not ymd"], cell)
    return Clues(present, Counter({cells.kind: present}), first, is_coded=False)


def _of_strings(cells: Strings, part: int) -> Clues:
    everything = np.ones(len(cells.cells), np.bool_)
    present = cells.count(everything)
    markers = {marker: Cell(part, row, marker) for marker, row in cells.marked.items()}
    if not present:
        return Clues(markers=markers)
    mark = next((mark for mark in MARKS if plain_numbers(cells.cells, mark) is not None), None)
    opening = cells.cells[:16].to_pylist() if mark == "." else []
    if any(needs_point := [not is_number(cell, ",") for cell in opening]):
        # The usual column of numbers is settled by its first few cells.
        shown = {".": np.pad(needs_point, (0, len(everything) - len(opening))), "not number": ~everything}
    else:
        shown = _read_both_ways(cells, "number")
    numbers, dates, signs, days = ~shown["not number"], ~everything, {}, {}
    if mark is None:
        signs = units(cells.retyped, numbers) if numbers.any() else {}
        numbers |= matching(cells.retyped, WITH_UNIT) & ~matching(cells.retyped, NUMBERED_LABEL)
        dates = matching(cells.retyped, DATE)
    shown |= {"not date": everything, "not ymd": everything}
    if dates.any():
        is_short = matching(cells.retyped, YEAR_AT_EITHER_END)
        shown |= _read_both_ways(cells, "date") | {"not ymd": ~cells.read("ymd")[1], "short year": is_short}
        shown["either century"] = np.any([cells.in_either_century(order) for order in (*ORDERS, "ymd")], axis=0)
        days = {order: _whole_days(cells, order, is_short) for order in (*ORDERS, "ymd")}

    def firsts(masks: dict[str, Mask]) -> dict[str, Cell]:
        return {key: Cell(part, *found) for key, which in masks.items() if (found := cells.first(which))}

    return Clues(
        present,
        Counter({"number": cells.count(numbers), "date": cells.count(dates)}),
        firsts(shown),
        cells.is_category,
        is_plain=mark is not None,
        is_coded=mark is None and bool((matching(cells.cells, _CODE) & ~matching(cells.cells, "TRUE|FALSE")).all()),
        units=firsts(signs),
        markers=markers,
        days=days,
    )


def _whole_days(cells: Strings, order: str, which: Mask) -> set[int]:
    values, fits = cells.read(order)
    return set(np.floor(values[which & fits]).astype(int).tolist())


def _read_both_ways(cells: Strings, kind: Kind) -> dict[str, Mask]:
    """Which distinct cells show what, by the keys of `Clues.first`."""
    one, other = WAYS[kind]
    (values, fits), (other_values, other_fits) = cells.read(one), cells.read(other)
    return {
        one: fits & ~other_fits,
        other: other_fits & ~fits,
        f"not {kind}": ~(fits | other_fits),
        f"either {kind}": fits & other_fits & ((values < other_values) | (values > other_values)),
    }
