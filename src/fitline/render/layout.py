"""Laying text out for a terminal. Control characters are written out here, so none can reach it."""

import shutil
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from fitline.support.errors import printable


def columns_taken(text: str) -> int:
    if text.isascii():
        return len(text)
    marks = sum(unicodedata.category(letter) in ("Mn", "Me", "Cf") for letter in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def filled(pieces: Iterable[str], first: str = "", rest: str | None = None) -> list[str]:
    """Pieces joined by spaces, in lines that fit. A piece is never broken."""
    width = max(min(shutil.get_terminal_size((100, 24)).columns, 110), 40)
    indent = " " * len(first) if rest is None else rest
    lines: list[str] = []
    for piece in map(printable, pieces):
        if lines and columns_taken(lines[-1]) + 1 + columns_taken(piece) <= width:
            lines[-1] += " " + piece
        else:
            lines.append((indent if lines else first) + piece)
    return lines


def paragraph(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """An option stays on one line with its value, so that it can be copied."""
    pieces: list[str] = []
    for word in text.split(" "):
        last = pieces[-1] if pieces else ""
        if last.lstrip("(").startswith("--") and (" " not in last or last.count("'") % 2) and last[-1] not in ".,:":
            pieces[-1] += " " + word
        else:
            pieces.append(word)
    return filled(pieces, first, rest)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], texts: Mapping[int, str] | None = None) -> list[str]:
    """The first column is aligned left and indented below its heading; the others are aligned right.

    A row whose place is in `texts` has that text in place of its other cells.
    """
    cells = [list(header), *(["  " + printable(row[0]), *row[1:]] for row in rows)]
    widths = [max(map(columns_taken, column)) for column in zip(*cells, strict=True)]
    lines = []
    for place, row in enumerate(cells, -1):
        gaps = [" " * (width - columns_taken(cell)) for cell, width in zip(row, widths, strict=True)]
        if texts and place in texts:
            lines += paragraph(texts[place], f"{row[0]}{gaps[0]}  ", "      ")
            continue
        lines.append(
            (row[0] + gaps[0] + "".join(f"  {gap}{cell}" for gap, cell in zip(gaps[1:], row[1:], strict=True))).rstrip()
        )
    return lines
