"""What every source of rows provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitline.passes.outcome import Merge, Outcome, Part, Runner, Step, T
from fitline.passes.threads import Threads
from fitline.support.errors import FitlineError

# A date is a number of days since 1970-01-01 in UTC. Booleans are text, with the labels "False" and "True".
Kind = Literal["number", "date", "text", "empty"]
# For each column of dates that may have a zone, a function that gives the seconds by which each row's clock is ahead
# of UTC, or NaN where it has no zone. Only a part of a date needs them, so they are worked out on demand.
UtcOffsets = Mapping[str, Callable[[], NDArray[np.float64]]]
# A label that is a fraction with zeros at its end. The group is the same number without them.
PADDED = re.compile(r"(-?(?:0|[1-9][0-9]*)\.[0-9]*[1-9])0+")

PREVIEW_ROWS = 64


def spread(total: int, rows: int = PREVIEW_ROWS) -> slice:
    """About so many rows from all over. The step is odd, so data with an even period is seen in several phases."""
    return slice(0, total, total // rows | 1)


@dataclass(frozen=True)
class Text:
    """A column of labels. Labels are distinct, and a code of -1 is a missing value."""

    codes: NDArray[np.integer[Any]]
    labels: Sequence[str]  # not all of them need occur
    ordered: bool = False  # whether their order is meant, as a declared one is

    def __getitem__(self, rows: Any) -> "Text":
        return Text(self.codes[rows], self.labels, self.ordered)


class Block:
    """The rows of one part. A column is `Text`, or an array of numbers in which NaN is a missing value."""

    utc_offsets: UtcOffsets = MappingProxyType({})

    def __init__(self, rows: int, columns: Mapping[str, Any], utc_offsets: UtcOffsets | None = None) -> None:
        self.rows = rows
        self.columns = columns
        self.utc_offsets = utc_offsets or {}

    def only(self, names: Sequence[str]) -> "Block":
        offsets = {name: self.utc_offsets[name] for name in names if name in self.utc_offsets}
        return Block(self.rows, {name: self.columns[name] for name in names}, offsets)

    def column(self, name: str) -> Any:
        return self.columns[name]

    def matrix(self, names: tuple[str, ...]) -> Any | None:
        """These columns as one 2-D array, where the source holds them so and no copy is needed."""
        return None


class Reader(ABC):
    """Turns a part's payload into a block. It is small and can be pickled, as it travels to workers."""

    # The wanted columns' kinds. A column that cannot be read arrives as text, and has an entry in `problems`.
    kinds: Mapping[str, Kind]
    # What to raise if the model uses the column: a word among numbers, or cells with two readings.
    problems: Mapping[str, FitlineError] = {}
    # The `decimal` and `dates` that the cells showed.
    habits: Mapping[str, str] = {}

    @abstractmethod
    def __call__(self, payload: Any, names: Sequence[str]) -> Block:
        """Read `names`, which are among the wanted columns."""


class Source(ABC):
    """Rows in parts, which can be read any number of times."""

    runner: Runner = Threads()
    # The number of rows, where they are in this machine's memory.
    resident_rows: int | None = None
    # Whether the rows came as MLX arrays, so that MLX computes the products.
    mlx: bool = False
    # Where the rows are, if they must not be gathered into this process: "a Dask cluster".
    distant: str = ""

    @abstractmethod
    def parts(self) -> Iterable[Part]:
        """At least one part, and the same ones at every call."""

    def preview(self, rows: int = PREVIEW_ROWS) -> Part | None:
        """The rows at `spread(resident_rows, rows)`, where they are cheap to get."""
        return None

    def scan(self, step: Step[T], merge: Merge[T]) -> Outcome[T]:
        return self.runner(self.parts(), step, merge)


class Table(Source):
    """A source with named columns."""

    names: tuple[str, ...]
    # Columns whose header cell is empty, under the names that they were given.
    unnamed: frozenset[str] = frozenset()
    # False where every name is made up: arrays, and files with no header.
    has_header: bool = True
    # What was read and how, for the summary: 'sales.csv (separator ";", cp1252)'.
    description: str = ""
    # The levels of a fitted model's categories. They settle whether a marker such as NA is a level in these rows.
    known_levels: Mapping[str, Collection[str]] = {}

    def is_label(self, name: str) -> bool:
        """Whether a column that may read as numbers or dates is meant as it is written, as a key such as 00501 is."""
        return False

    def time_zone(self, name: str) -> str | None:
        return None

    @abstractmethod
    def reader(self, wanted: Mapping[str, Kind | None], *, survey: bool) -> Reader:
        """Settle how to read the wanted columns: each as the given kind, or as its cells suggest.

        Without `survey` the reader may rest on the first part alone. It then raises `SurpriseError` at any cell
        that would have led to another reading. With `survey` it never does.
        """
