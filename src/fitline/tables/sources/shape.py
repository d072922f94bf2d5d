"""Where the table starts among a file's first rows, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from fitline.support.errors import FitlineError, quoted
from fitline.tables.cells.values import Markers, kind_of
from fitline.tables.table import Kind

Row = Sequence[str]
SAMPLE_ROWS = 200
TELLING_CELLS = 5000  # of a row; more would say nothing new about the shape of a wide table


@dataclass(frozen=True)
class Shape:
    names: tuple[str, ...]
    unnamed: frozenset[str]
    has_header: bool
    start: int  # how many of the rows come before the data


@dataclass(frozen=True)
class Hints:
    markers: Markers
    expected: frozenset[str]  # names that the caller looks for, case-folded

    def matches(self, row: Row) -> int:
        return len(self.expected.intersection(cell.casefold() for cell in row))

    def has_values(self, row: Row) -> bool:
        return any(kind_of(cell, self.markers) in ("number", "date") for cell in row)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def find_header(rows: Sequence[Row], hints: Hints) -> tuple[Row | None, int]:
    """The header among stripped rows that are not blank, and the position of the first row of data."""
    width, filled = usual_width(rows), [sum(map(bool, row)) for row in rows]
    usual = max(median_low(filled[len(rows) // 2 :]), min(2, max(filled)))

    def is_full(at: int) -> bool:
        """Titles and notes are narrower than the table. A header may lack the name of a first column of labels."""
        row = rows[at]
        if filled[at] > width or (row[0].endswith(":") and at + 1 < len(rows) and filled[at] == 2):
            return False
        return filled[at] >= usual or (filled[at] == width - 1 and not row[0])

    full = next((at for at in range(len(rows)) if is_full(at)), 0)
    if hints.matches(rows[full]) or _is_header(rows[full][:TELLING_CELLS], rows[full + 1 :], hints):
        return rows[full], full + 1
    for at in reversed(range(full)):
        if filled[at] > 1 and not hints.has_values(rows[at]):
            return rows[at], at + 1
    # With no header to mark the start, only lone words count as titles.
    return None, next(at for at in range(full + 1) if at == full or filled[at] > 1 or hints.has_values(rows[at]))


def _is_header(row: Row, below: Sequence[Row], hints: Hints) -> bool:
    kinds = [kind_of(cell, hints.markers) for cell in row]
    columns = [[each[at] for each in below[:20] if at < len(each)] for at in range(len(row))]
    pairs = [(kind, _usual_kind(cells, hints)) for kind, cells in zip(kinds, columns, strict=True) if kind != "empty"]
    unlike = sum(under in ("number", "date") and kind != under for kind, under in pairs)
    if not hints.has_values(row):
        made_up = hints.expected and all(re.fullmatch("x[0-9]+", name) for name in hints.expected)
        has_marker = len(pairs) < sum(map(bool, row))
        return bool(unlike) or not (made_up or has_marker)
    if unlike >= max(1, sum(kind == under != "text" for kind, under in pairs)):
        return True
    # Whole numbers in even steps are names (years, wavelengths, a frame's 0, 1, 2) where the rest looks different.
    numbered = [at for at, kind in enumerate(kinds) if kind == "number"]
    if len(numbered) < 2 or not all(re.fullmatch("[0-9]{1,4}", row[at]) for at in numbered):
        return False
    numbers = [int(row[at]) for at in numbered]
    steps = {late - early for early, late in pairwise(numbers)}
    under = [cell for at in numbered for cell in columns[at] if cell not in hints.markers.texts]
    if len(steps) > 1 or min(steps) < 1 or not under:
        return False
    if 1900 <= numbers[0] <= 2100 and min(steps) <= 10:
        return not any(all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in columns[at]) for at in numbered)
    is_counted = len(numbers) > 2 and numbers[:2] == [0, 1] and not any(map(str.isdigit, under))
    return is_counted or (bool(unlike) and len(numbers) > 2)


def _usual_kind(cells: Sequence[str], hints: Hints) -> Kind:
    kinds = Counter(kind for cell in cells if (kind := kind_of(cell, hints.markers)) != "empty")
    return kinds.most_common(1)[0][0] if kinds else "empty"


def find_shape(rows: Sequence[Row], hints: Hints, source: str, *, quotes_first: bool = False) -> Shape:
    """`quotes_first` says that the first cell of a row is in quotes, as R writes the labels of rows."""
    header, start = find_header(rows, hints)
    body = rows[start:]
    if header is None:
        return named([""] * usual_width(body[::-1]), source, has_header=False, start=start)
    width = usual_width(body) if body else len(header)
    if width < len(header) and not any(header[width:]):
        header = header[:width]
    elif header[0] == "#" and len(header) == width + 1:
        header = header[1:]  # NumPy writes a header as a comment.
    elif width > len(header) and all(len(row) == width for row in body):
        labels = [row[0] for row in body]
        is_counted = len(labels) > 1 and labels == [str(number + 1) for number in range(len(labels))]
        are_labels = quotes_first or is_counted or not hints.has_values(labels)
        if not any(cell for row in body for cell in row[len(header) :]):
            header = [*header, *[""] * (width - len(header))]
        elif width == len(header) + 1 and len(set(labels)) == len(labels) and are_labels:
            header = ["", *header]
    return named(header, source, has_header=True, start=start)


def named(header: Row, source: str, *, has_header: bool, start: int = 0) -> Shape:
    given = [unicodedata.normalize("NFC", cell.strip()) for cell in header]
    places: dict[str, int] = {}
    for at, name in enumerate(given, 1):
        if name and places.setdefault(name, at) != at:
            raise FitlineError(
                f"The header of {source} names both column {places[name]} and column {at} {quoted(name)}. "
                "Rename one of them."
            )
    taken = {name.casefold() for name in given}
    names = []
    for at, name in enumerate(given, 1):
        spare = f"x{at}"
        while spare in taken:
            spare += "_"
        names.append(name or spare)
    return Shape(tuple(names), frozenset(names).difference(given) if has_header else frozenset(), has_header, start)
