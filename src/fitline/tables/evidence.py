"""What the cells of a column show about how to read it. The evidence of neighbouring parts merges."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fitline.tables.buffers import Mask, matching, to_strings
from fitline.tables.cells import WAYS, Strings, Values, is_number
from fitline.tables.dates import DATE
from fitline.tables.numerals import MARKS, WITH_UNIT, plain_numbers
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
    is_plain: bool = True  # a CSV parser can read the numbers unaided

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
    resembling: Counter[Kind] = Counter()
    shown: dict[str, Mask] = {}
    mark = next((mark for mark in MARKS if plain_numbers(cells.cells, mark) is not None), None)
    opening = [not is_number(cell, ",") for cell in cells.cells[:16].to_pylist()] if mark == "." else []
    if any(opening):
        # The usual column is settled by its first few cells.
        resembling["number"] = present
        shown = {".": np.pad(opening, (0, len(everything) - len(opening))), "not date": everything}
    else:
        for kind, (one, other) in WAYS.items():
            if resembling["number"] == present and "not number" in shown and not shown["not number"].any():
                shown["not date"] = everything
                break
            (values, fits), (other_values, other_fits) = cells.read(one), cells.read(other)
            readable = fits | other_fits
            shown[one], shown[other], shown[f"not {kind}"] = fits & ~other_fits, other_fits & ~fits, ~readable
            shown[f"either {kind}"] = fits & other_fits & ((values < other_values) | (values > other_values))
            similar = readable if readable.all() else readable | matching(cells.cells, _LOOKS_LIKE[kind])
            resembling[kind] = cells.count(similar)
    first = {key: Cell(part, *found) for key, which in shown.items() if (found := cells.first(which))}
    return Evidence(present, resembling, first, cells.is_category, mark is not None)
