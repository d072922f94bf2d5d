"""What each file format provides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from fitline.tables.sources.shape import Row, Shape


@dataclass(frozen=True)
class Loading:
    """How a piece's columns are wanted."""

    # Columns that may be parsed as plain numbers, each with its decimal mark ("" for none).
    marks: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()  # the cells that such a column may hold besides
    verbatim: bool = False  # as the user would see them, to be written out again


class Piece(Protocol):
    """The payload of a part of a file. It can be pickled."""

    def load(self, names: Sequence[str], loading: Loading) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Contents:
    """An opened file."""

    shape: Shape
    # At least one piece, each with its fraction of the file.
    pieces: Callable[[], Iterable[tuple[Piece, float]]]
    details: Sequence[str] = ()  # how it is read, where that is not the obvious way
    presumed: Mapping[str, str] = field(default_factory=dict)  # as in `Conventions`
    ends: Sequence[Row] = ()  # the first and the last rows of data, each once, where the last may hold totals
    opening: Piece | None = None  # the first few rows, where they are cheap to load
    # The columns of the pandas frame that wrote the file, in its order, and their types there.
    pandas_types: Mapping[str, str] = field(default_factory=dict)
