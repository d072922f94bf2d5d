"""A table as a frame, or as CSV, Markdown or aligned text. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from fitline.render.layout import columns_taken
from fitline.render.tabular.grid import Grid, Starred
from fitline.render.tabular.latex import latex
from fitline.support.allowed import one_of
from fitline.support.errors import FitlineError, printable
from fitline.tables.output import FORMULA, HARMLESS

# An underscore between letters or digits marks nothing.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def _arrow(grid: Grid) -> Any:
    import pyarrow as pa

    types = {"float": pa.float64(), "count": pa.int64(), "flag": pa.bool_()}
    arrays, rows = [], grid.all_rows
    for place, heading in enumerate(grid.headings):
        cells = [str(row[place]) if isinstance(row[place], Starred) else row[place] for row in rows]
        arrays.append(pa.array(cells, types.get(heading.holds, pa.string())))
    return pa.table(arrays, names=grid.header)


def frame(table: Any, to: str) -> Any:
    """An Arrow table as a frame of "pandas" or "polars", or as it is for "arrow"."""
    if to == "arrow":
        return table
    try:
        library = import_module(to)
    except ImportError:
        raise FitlineError(f'A {to} frame needs {to}. Install it, or pass to="arrow" or to="csv".') from None
    return table.to_pandas(date_as_object=False) if to == "pandas" else library.from_arrow(table)


def _csv(grid: Grid) -> str:
    lines = []
    for row in (grid.header, *grid.all_rows):
        line = io.StringIO()
        # The writer quotes a carriage return only if its own line ending has one.
        csv.writer(line).writerow(map(_defused, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _defused(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and re.fullmatch(FORMULA, cell) and not re.fullmatch(HARMLESS, cell):
        return f"'{cell}"
    return cell


def _aligned(grid: Grid, escaped: Callable[[str], str]) -> list[list[str]]:
    """The header and then the rows, with each column's cells of one width."""
    shown = [grid.header, *grid.shown(grid.all_rows)]
    rows = [[escaped(cell) if isinstance(cell, str) else str(cell) for cell in row] for row in shown]
    for place, heading in enumerate(grid.headings):
        width = max(3, *(columns_taken(row[place]) for row in rows))
        for row in rows:
            gap = " " * (width - columns_taken(row[place]))
            row[place] = row[place] + gap if heading.is_words else gap + row[place]
    return rows


def _markdown(grid: Grid) -> str:
    header, *rows = _aligned(grid, _without_markup)
    dashes = ["-" * (columns_taken(cell) - 1) for cell in header]
    rule = [f":{each}" if heading.is_words else f"{each}:" for each, heading in zip(dashes, grid.headings, strict=True)]
    lines = [f"| {' | '.join(row)} |\n" for row in (header, rule, *rows)]
    note = grid.note.replace("*", r"\*")
    return "".join(lines) + (f"\n{note}\n" if note else "")


def _without_markup(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _text(grid: Grid) -> str:
    lines = ["  ".join(row).rstrip() for row in _aligned(grid, printable)]
    if grid.footer:
        lines.insert(1 + len(grid.rows), "")
    return "\n".join(lines) + (f"\n\n{grid.note}\n" if grid.note else "\n")


_FORMATS: dict[str, Callable[[Grid], Any]] = {
    "pandas": lambda grid: frame(_arrow(grid), "pandas"),
    "polars": lambda grid: frame(_arrow(grid), "polars"),
    "arrow": _arrow,
    "csv": _csv,
    "markdown": _markdown,
    "latex": latex,
    "text": _text,
}


def written(grid: Grid, to: str) -> Any:
    return _FORMATS[one_of(*_FORMATS).checked(to, "to")](grid)
