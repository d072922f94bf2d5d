"""What the cells of a column show about how to read it. The evidence of neighbouring parts merges."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fitline.tables.cells.buffers import Mask, matching, to_strings
from fitline.tables.cells.dates import DATE
from fitline.tables.cells.numerals import MARKS, WITH_UNIT, plain_numbers
from fitline.tables.cells.values import WAYS, Strings, Values, is_number
from fitline.tables.table import Kind

_LOOKS_LIKE: dict[Kind, str] = {"number": WITH_UNIT, "date": DATE}


class Cell(NamedTuple):
    part: int
    row: int
    text: str


@dataclass(frozen=True)
class Evidence:
    present: int = 0  # cells that are not missing
    resembling: Counter[Kind] = field(default_factory=Counter)  # how many of them look like each kind
    # The first cell that is "not number" or "not date"; "either number" or "either date", as it has two readings;
    # or can be read only in the way that is its key, such as "," or "dmy".
    first: dict[str, Cell] = field(default_factory=dict)
    is_category: bool = False  # by the source's own type
    is_plain: bool = True  # no number has more than digits, a sign, one mark and an exponent

    def __add__(self, later: "Evidence") -> "Evidence":
        return Evidence(
            self.present + later.present,
            self.resembling + later.resembling,
            later.first | self.first,
            self.is_category or later.is_category,
            self.is_plain and later.is_plain,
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


def examine(cells: Values | Strings, part: int) -> Evidence:
    return _of_values(cells, part) if isinstance(cells, Values) else _of_strings(cells, part)


def _of_values(cells: Values, part: int) -> Evidence:
    known = cells.values == cells.values
    present = int(np.count_nonzero(known))
    if not present:
        return Evidence()
    row = int(known.argmax())
    cell = Cell(part, row, to_strings(cells.source[row : row + 1])[0].as_py())
    return Evidence(
        present, Counter({cells.kind: present}), {f"not {kind}": cell for kind in WAYS if kind != cells.kind}
    )


def _of_strings(cells: Strings, part: int) -> Evidence:
    everything = np.ones(len(cells.cells), np.bool_)
    present = cells.count(everything)
    if not present:
        return Evidence()
    mark = next((mark for mark in MARKS if plain_numbers(cells.cells, mark) is not None), None)
    opening = cells.cells[:16].to_pylist() if mark == "." else []
    if any(needs_point := [not is_number(cell, ",") for cell in opening]):
        # The usual column of numbers is settled by its first few cells.
        numbers, shown = present, {".": np.pad(needs_point, (0, len(everything) - len(opening)))}
    else:
        numbers, shown = _read_both_ways(cells, "number")
    dates, shown_as_dates = _read_both_ways(cells, "date") if mark is None else (0, {"not date": everything})
    first = {
        key: Cell(part, *found) for key, which in (shown | shown_as_dates).items() if (found := cells.first(which))
    }
    return Evidence(present, Counter({"number": numbers, "date": dates}), first, cells.is_category, mark is not None)


def _read_both_ways(cells: Strings, kind: Kind) -> tuple[int, dict[str, Mask]]:
    """How many rows look like `kind`, and which distinct cells show what, by the keys of `Evidence.first`."""
    one, other = WAYS[kind]
    (values, fits), (other_values, other_fits) = cells.read(one), cells.read(other)
    readable = fits | other_fits
    similar = readable if readable.all() else readable | matching(cells.cells, _LOOKS_LIKE[kind])
    return cells.count(similar), {
        one: fits & ~other_fits,
        other: other_fits & ~fits,
        f"not {kind}": ~readable,
        f"either {kind}": fits & other_fits & ((values < other_values) | (values > other_values)),
    }
