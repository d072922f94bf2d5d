"""A table of results, before it has a format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fitline.render import wording


class Starred(NamedTuple):
    """A number as it is printed, with any stars. Unlike a name, it needs no escaping."""

    digits: str
    stars: str = ""

    def __str__(self) -> str:
        return self.digits + self.stars


class Heading(NamedTuple):
    name: str
    # "printed" cells are text or `Starred`, and are aligned as numbers are. "prose" may be wrapped.
    holds: Literal["name", "prose", "printed", "float", "count", "flag"] = "float"
    rounded: Callable[[float], str] = wording.number  # for a reader; CSV and frames have every digit

    @property
    def is_words(self) -> bool:
        return self.holds in ("name", "prose", "flag")

    def shown(self, cell: Any) -> str | Starred:
        if cell is None:
            return ""
        if self.holds == "flag":
            return "yes" if cell else "no"
        if self.holds in ("float", "count"):
            return Starred(self.rounded(cell) if self.holds == "float" else f"{cell:,}")
        return cell if isinstance(cell, Starred) else str(cell)


@dataclass(frozen=True)
class Grid:
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Any]]  # None is an empty cell
    footer: Sequence[Sequence[Any]] = ()  # further rows, below a rule
    note: str = ""

    @property
    def header(self) -> Sequence[str]:
        return [heading.name for heading in self.headings]

    @property
    def all_rows(self) -> list[Sequence[Any]]:
        return [*self.rows, *self.footer]

    def shown(self, rows: Sequence[Sequence[Any]]) -> list[list[str | Starred]]:
        return [[heading.shown(cell) for heading, cell in zip(self.headings, row, strict=True)] for row in rows]
