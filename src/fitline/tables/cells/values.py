"""What the cells of one column mean, whichever source they come from."""

import re
import unicodedata
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitline.support.devices import as_real
from fitline.tables.cells.buffers import (
    Floats,
    Mask,
    cast_all,
    chosen,
    from_strings,
    matching,
    to_mask,
    to_numpy,
    to_strings,
    whole,
)
from fitline.tables.cells.dates import (
    DATE,
    DISPUTED_FROM,
    ORDERS,
    POSIX_YEAR,
    WINDOWS_YEAR,
    offsets_of_stamps,
    read_dates,
    read_offsets,
    to_days,
)
from fitline.tables.cells.numerals import LOOKALIKES, MARKS, NUMBER, all_retyped, read_numbers, retyped, shortest
from fitline.tables.table import PADDED, Kind, Text

MISSING = ("", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "NaT", "null", "Null", "NULL", "?", "#N/A", "<NA>")
# Markers that are also words or codes. A source with nulls of its own has no need of them in a column of text.
WORDS = frozenset({"NA", "na", "NAN", "null", "Null", "NULL"})
# The two ways in which the cells of each kind can be read.
WAYS: dict[Kind, tuple[str, str]] = {"number": MARKS, "date": ORDERS}

_EXACT_DIGITS = 2.0**53
_BOOLEANS = {"true": "True", "false": "False"}
_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[T ]00:00(:00(\.0+)?)?$")
_MAY_BE_RESPELLED = r"(?s:[-+0-9].*|(?i:true|false)|.*[^\x00-\x7f].*)"


@dataclass(frozen=True)
class Markers:
    """What stands for a missing value: these texts, and these numbers however they are written."""

    texts: tuple[str, ...]
    numbers: tuple[float, ...]

    @classmethod
    def including(cls, extra: Sequence[str]) -> "Markers":
        texts = [each.strip() for each in extra]
        numbers = []
        for text in texts:
            with suppress(ValueError):
                numbers.append(float(shortest(text)))
        return cls((*MISSING, *texts), tuple(numbers))

    def match(self, values: NDArray[Any]) -> Mask:
        with np.errstate(over="ignore"):
            found: Mask = np.any([values == number for number in self.numbers], axis=0)
        return found

    def blanked(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self.numbers:
            return values
        is_marked = self.match(values)
        return np.where(is_marked, np.nan, as_real(values)) if is_marked.any() else values


def is_number(cell: str, mark: str) -> bool:
    return bool(re.fullmatch(NUMBER[mark], cell))


def kind_of(cell: str, markers: Markers) -> Kind:
    """What one cell looks like, alone."""
    if cell in markers.texts:
        return "empty"
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell):
        return "number"
    cell = retyped(cell)
    if not re.search("[0-9]|^[-+]?(?i:inf)", cell):
        return "text"
    if any(is_number(cell, mark) for mark in MARKS):
        return "number"
    return "date" if re.search("[0-9]{2}", cell) and re.fullmatch(DATE, cell) else "text"


def label(cell: str) -> str:
    """A cell as a category's level. It depends on no other cell, so it is the same in every file."""
    cell = cell.translate(LOOKALIKES)
    if shortest(cell) != cell and PADDED.fullmatch(padded := cell.replace(",", ".")):
        return padded  # 1.10 may be a version or a code that is not 1.1, which only the whole column can show
    return _BOOLEANS.get(cell.lower()) or unicodedata.normalize("NFC", shortest(_MIDNIGHT.sub("", cell)))


@dataclass(frozen=True)
class Values:
    """A column that its source holds as numbers or dates."""

    kind: Kind
    values: NDArray[Any]
    source: Any

    def utc_offsets(self) -> Floats:
        return offsets_of_stamps(self.source)


class Strings:
    """A column of strings, held as its distinct cells so that each is read once."""

    def __init__(self, array: Any, markers: Markers) -> None:
        self.source = array
        self.is_category = pa.types.is_dictionary(array.type) or pa.types.is_boolean(array.type)
        self.is_ordered = pa.types.is_dictionary(array.type) and array.type.ordered
        encoded = _encoded(array)
        cells = pc.utf8_trim_whitespace(encoded.dictionary)
        kept = ~to_mask(pc.is_in(cells, value_set=from_strings(markers.texts)))
        if markers.numbers:
            # A cell with two readings is a marker only once its column's reading is known.
            (point, is_point), (comma, is_comma) = (read_numbers(cells, mark) for mark in MARKS)
            marked = (markers.match(point) | ~is_point) & (markers.match(comma) | ~is_comma)
            kept &= ~(marked & (is_point | is_comma))
        self.cells = chosen(cells, kept)
        self.codes: NDArray[np.int32] = to_numpy(encoded.indices, -1)
        self.marked: dict[str, int] = {}  # the first row of each marker
        if not kept.all():
            for code, marker in zip(np.flatnonzero(~kept), chosen(cells, ~kept).to_pylist(), strict=True):
                self.marked.setdefault(marker, int((self.codes == code).argmax()))
            self.codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)[self.codes]
        self._read: dict[tuple[str, int], tuple[Floats, Mask]] = {}

    @cached_property
    def retyped(self) -> Any:
        return all_retyped(self.cells)

    def read(self, way: str, earliest_year: int | None = None) -> tuple[Floats, Mask]:
        """The value of each distinct cell when read in one of `WAYS`, and which of them can be read so."""
        year = earliest_year or POSIX_YEAR
        if (way, year) not in self._read:
            cells = self.retyped
            self._read[way, year] = read_numbers(cells, way) if way in MARKS else read_dates(cells, way, year)
        return self._read[way, year]

    def in_either_century(self, order: str) -> Mask:
        """The distinct dates with a year of two digits on which the usual rules disagree."""
        days = self.read(order)[0]
        is_late = days >= DISPUTED_FROM
        return is_late & (days != self.read(order, WINDOWS_YEAR)[0]) if is_late.any() else is_late

    def utc_offsets(self) -> Floats:
        return self.by_row(read_offsets(self.retyped))

    def count(self, which: Mask) -> int:
        """How many rows hold one of these distinct cells."""
        return int(np.count_nonzero(np.append(which, False)[self.codes]))

    def first(self, which: Mask) -> tuple[int, str] | None:
        """The first row that holds one of these distinct cells, and its cell."""
        if not which.any():
            return None
        row = int(np.append(which, False)[self.codes].argmax())
        return row, self.cells[int(self.codes[row])].as_py()

    def by_row(self, values: Floats) -> Floats:
        """From a value for each distinct cell to one for each row."""
        return np.append(values, np.nan)[self.codes]

    def text(self) -> Text:
        labels: list[str] = self.cells.to_pylist()
        for index in np.flatnonzero(matching(self.cells, _MAY_BE_RESPELLED)).tolist():
            labels[index] = label(labels[index])
        if len(set(labels)) == len(labels):
            return Text(self.codes, labels, self.is_ordered)
        places: dict[str, int] = {}
        merged = [places.setdefault(each, len(places)) for each in labels]
        return Text(np.array([*merged, -1], np.int32)[self.codes], list(places), self.is_ordered)


def _encoded(array: Any) -> Any:
    """As a dictionary of distinct strings. One that has a declared order keeps it, and its unused labels."""
    if not pa.types.is_dictionary(array.type) or not array.type.ordered:
        return to_strings(array).dictionary_encode()
    labels = to_strings(array.dictionary).dictionary_encode()
    return pa.DictionaryArray.from_arrays(labels.indices.take(array.indices), labels.dictionary)


def number_levels(values: NDArray[Any]) -> Text:
    """Numbers as levels, in their order. Whole numbers in a modest range are coded by their distance from the least."""
    present = values == values
    known = values if present.all() else values[present]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, np.inf)
    is_modest = high - low < 4 * len(values) and max(-low, high) < _EXACT_DIGITS
    if not is_modest or (known.dtype.kind == "f" and (known != np.rint(known)).any()):
        distinct, inverse = np.unique(known, return_inverse=True)
        labels = Strings(to_strings(distinct), Markers((), ())).text()[inverse]
    else:
        distances = known.astype(np.intp) - int(low)
        occurs = np.zeros(int(high - low) + 1, dtype=bool)
        occurs[distances] = True
        places = np.cumsum(occurs, dtype=np.int32) - 1
        labels = Text(places.take(distances), to_strings(np.flatnonzero(occurs) + int(low)).to_pylist())
    if known is values:
        return labels
    codes = np.full(len(values), -1, np.int32)
    codes[present] = labels.codes
    return Text(codes, labels.labels)


def cells_of(column: Any, markers: Markers) -> Values | Strings:
    """Take an Arrow column, or a NumPy array of numbers, by its type."""
    if isinstance(column, np.ndarray):
        return Values("number", markers.blanked(column), column)
    array = whole(column)
    held = array.type
    if pa.types.is_integer(held) or pa.types.is_floating(held):
        return Values("number", markers.blanked(to_numpy(array)), array)
    if pa.types.is_decimal(held):
        # Through digits, as Arrow's direct cast is not correctly rounded.
        digits = to_strings(array)
        integers = None if held.scale else cast_all(digits, pa.int64())
        numbers = digits.cast(pa.float64()) if integers is None else integers
        return Values("number", markers.blanked(to_numpy(numbers)), array)
    if pa.types.is_duration(held):
        return Values("number", to_days(array), array)
    if pa.types.is_date(held) or pa.types.is_timestamp(held):
        return Values("date", to_days(array), array)
    return Strings(array, markers)


def as_text(cells: Values | Strings, markers: Markers, words: Set[str]) -> Text:
    """The cells as levels. Those of the markers that are among `words` are levels too."""
    if isinstance(cells, Strings) and words.isdisjoint(cells.marked):
        return cells.text()
    if isinstance(cells, Values) and cells.kind == "number" and isinstance(cells.source, np.ndarray):
        return number_levels(cells.values)
    strings = cells.source if isinstance(cells, Strings) else to_strings(cells.source)
    others = tuple(text for text in markers.texts if text not in words)
    return Strings(strings, replace(markers, texts=others)).text()
