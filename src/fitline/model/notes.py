"""Why some new rows have no prediction, or one that should not be trusted."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fitline.support.devices import Array, namespace, where_true
from fitline.support.errors import FitlineWarning, counted, listed, quoted
from fitline.tables.table import Block, Text
from fitline.terms.encoding import Column, Encoding
from fitline.terms.kinds.missing import Missing
from fitline.terms.levels import AVERAGE, UNSEEN, LevelCodes
from fitline.terms.rows import Rows

EMPTY, AVERAGED = "The prediction is empty", "The prediction is that of the average level"
FILLED = "The prediction takes the training mean"
UNDETERMINED = "The prediction is arbitrary and has no interval"
UNWEIGHED = "The interval is that of a row of typical weight"
_NAMED_ROWS, _NAMED_CAUSES = 5, 10


class Cause(NamedTuple):
    outcome: str
    reason: str
    is_expected: bool = False  # a missing value is, so Python gives no warning of it


@dataclass(frozen=True)
class Note:
    """On some rows of a block."""

    cause: Cause
    places: Array
    detail: Callable[[int], str] | None = None  # what the row at a place holds

    def reason_at(self, place: int) -> str:
        return f"{self.cause.reason} ({self.detail(place)})" if self.detail else self.cause.reason


def on_cells(encoding: Encoding, block: Block, rows: Rows, optional: frozenset[str]) -> Iterator[Note]:
    """Missing values, and levels that the model was not fitted on. `rows` are those of the block that it can use."""
    if encoding.plain and len(rows) == block.rows:
        return
    marked = _marked(encoding)
    for place, column in enumerate(encoding.columns):
        if column.name in encoding.idle or column.name in optional:
            continue
        if column.kind == "text":
            yield from _on_levels(column, encoding.categories[place], block.column(column.name))
        elif column.fill is None and rows.missing and column.name in rows.missing:
            yield _on_missing_numbers(EMPTY, column.name, block)
        elif column.fill is not None and not marked.issuperset(encoding.sources((column.name,))):
            yield _on_missing_numbers(FILLED, column.name, block)


def _marked(encoding: Encoding) -> set[str]:
    """The columns with a term `missing(a)`, by which the model has learned what a gap in them means."""
    used = (each for name, each in encoding.derived.items() if name not in encoding.idle)
    return {each.arguments[0].name for each in used if isinstance(each, Missing)}


def _on_missing_numbers(outcome: str, name: str, block: Block) -> Note:
    values = block.column(name)
    return Note(Cause(outcome, f"{quoted(name)} is missing", True), where_true(namespace(values).isnan(values)))


def _on_levels(column: Column, levels: LevelCodes, text: Text) -> Iterator[Note]:
    outcome = EMPTY if column.fill is None else AVERAGED
    if column.fill in (None, AVERAGE):
        yield Note(Cause(outcome, f"{quoted(column.name)} is missing", True), np.flatnonzero(text.codes < 0))
    is_unseen = levels.of_labels(text.labels, loosely=True) == UNSEEN
    if is_unseen.any():
        cause = Cause(outcome, f"{quoted(column.name)} has a level that the model was not fitted on")
        places = np.flatnonzero(np.append(is_unseen, False)[text.codes])
        yield Note(cause, places, lambda place: quoted(text.labels[text.codes[place]]))


def by_row(notes: Sequence[Note], rows: int) -> list[str]:
    """A text for each row, empty where all is well."""
    reasons: dict[int, dict[str, list[str]]] = {}
    for note in notes:
        for place in note.places.tolist():
            reasons.setdefault(place, {}).setdefault(note.cause.outcome, []).append(note.reason_at(place))
    texts = [""] * rows
    for place, by_outcome in reasons.items():
        texts[place] = " ".join(f"{outcome}: {'; '.join(each)}." for outcome, each in by_outcome.items())
    return texts


class _Tally(NamedTuple):
    rows: int
    first: list[int]  # the first few rows' numbers
    reason: str  # of the very first


@dataclass(frozen=True)
class Digest:
    """The notes on consecutive rows, by cause, in bounded memory."""

    rows: int = 0
    causes: dict[Cause, _Tally] = field(default_factory=dict)

    @staticmethod
    def of(notes: Sequence[Note], rows: int) -> "Digest":
        tallies = {
            note.cause: _Tally(
                len(note.places), (1 + note.places[:_NAMED_ROWS]).tolist(), note.reason_at(note.places[0])
            )
            for note in notes
        }
        return Digest(rows, tallies)

    def __add__(self, later: "Digest") -> "Digest":
        causes = dict(self.causes)
        for cause, tally in later.causes.items():
            rows, first, reason = causes.get(cause, _Tally(0, [], tally.reason))
            first = [*first, *(self.rows + number for number in tally.first)][:_NAMED_ROWS]
            causes[cause] = _Tally(rows + tally.rows, first, reason)
        return Digest(self.rows + later.rows, causes)

    def warn(self, remedy: str, stacklevel: int) -> None:
        if sentences := self.sentences(expected_too=False, remedy=remedy):
            warnings.warn(" ".join(sentences), FitlineWarning, stacklevel=stacklevel)

    def sentences(self, *, expected_too: bool, remedy: str) -> list[str]:
        """`remedy` is the option that would fill the empty rows, as the caller would write it, if it is not in use."""
        found = []
        for cause, (rows, first, reason) in sorted(self.causes.items(), key=lambda each: each[1].first[0]):
            if expected_too or not cause.is_expected:
                numbers = listed([*map(str, first), *([f"{rows - len(first):,} more"] if rows > len(first) else [])])
                found.append(
                    f"{cause.outcome} in {counted(rows, 'row')} ({'rows' if rows > 1 else 'row'} {numbers}): {reason}."
                )
        if len(found) > _NAMED_CAUSES + 1:
            found[_NAMED_CAUSES:] = [f"The rows' notes give {len(found) - _NAMED_CAUSES:,} more causes."]
        if remedy and any(cause.outcome == EMPTY and not cause.is_expected for cause in self.causes):
            found.append(f"To score a new level as the average one, use {remedy}.")
        return found
