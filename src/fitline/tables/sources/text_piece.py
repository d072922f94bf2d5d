"""Parsing a run of a text file's rows into columns."""

import codecs
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fitline.support.errors import FitlineError, RowError, counted, printable, quoted
from fitline.tables.cells.buffers import STRING
from fitline.tables.sources.contents import Loading
from fitline.tables.sources.records import (
    NO_SEPARATOR,
    SPACES,
    TOO_LONG,
    Run,
    UnclosedQuoteError,
    is_blank,
    records,
)
from fitline.tables.sources.spool import Input


@dataclass(frozen=True, slots=True)
class TextPiece:
    origin: str | bytes  # the file's path; or the run itself, from a copy that other machines cannot see
    run: Run
    separator: str
    columns: tuple[str, ...]

    def load(self, names: Sequence[str], loading: Loading) -> Mapping[str, Any]:
        if self.run.is_too_long:
            raise RowError("The text at ", 0, f" {TOO_LONG}. Fix that row.")
        data = self._bytes()
        table = None
        if self.run.is_tidy:
            data = _single_spaced(data) if self.separator == SPACES else data
            table = self._parse(data, names, loading)
        if table is None or self._may_hold_blank_rows(table, data):
            table = self._parse(self._tidied(data), names, loading)
        if table is None:
            raise RowError("The text from ", 0, " on changed while it was being read. Try again once it is at rest.")
        return dict(zip(names, table.columns, strict=True))

    def _bytes(self) -> bytes:
        if isinstance(self.origin, bytes):
            return self.origin
        length = self.run.stop - self.run.start
        try:
            data = Input("", self.origin).read(self.run.start, length)
        except OSError as error:
            raise FitlineError(f"Cannot read {quoted(self.origin)}: {error.strerror}. Check the path.") from None
        if len(data) < length:
            raise FitlineError(
                f"{printable(self.origin)} shrank while it was being read. Try again once it is at rest."
            )
        return data

    def _parse(self, data: bytes, names: Sequence[str], loading: Loading) -> Any | None:
        """The columns, with plain numbers parsed if all of them can be; None if the rows are not of one width."""
        marks = Counter(loading.marks[name] for name in names if name in loading.marks)
        mark = marks.most_common(1)[0][0] if marks else None
        # Columns go by position, as a name may hold characters that Arrow does not take.
        places = {name: str(at) for at, name in enumerate(self.columns)}
        strings = {places[name]: STRING for name in names}
        numbers = {places[name]: pa.float64() for name in names if marks and loading.marks.get(name) == mark}
        # Arrow takes no empty input, and drops a byte-order mark at the start of any.
        data = b"\n" + data if not data or data.startswith(codecs.BOM_UTF8) else data
        for types in [strings | numbers, strings] if numbers else [strings]:
            try:
                return csv.read_csv(
                    pa.BufferReader(data),
                    csv.ReadOptions(column_names=list(places.values()), use_threads=False, block_size=len(data) + 1),
                    csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                    csv.ConvertOptions(
                        column_types=types,
                        include_columns=[places[name] for name in names],
                        null_values=[text for text in loading.missing if text.isascii()],
                        decimal_point=mark or NO_SEPARATOR,
                    ),
                )
            except pa.ArrowInvalid:
                continue
        return None

    def _may_hold_blank_rows(self, table: Any, data: bytes) -> bool:
        """Arrow skips empty lines, but not a row of bare separators or spaces."""
        if any(column.type != STRING and not column.null_count for column in table.columns):
            return False
        blank = b'[ \t\v\f"%b]++(?![^\r\n])' % re.escape(self.separator).encode()
        return bool(re.match(blank, data)) or any(
            end in data and re.search(end + blank, data) for end in (b"\n", b"\r")
        )

    def _tidied(self, data: bytes) -> bytes:
        """The rows that are not blank, with every cell in quotes."""
        lines: list[bytes] = []
        between, width = f'"{self.separator}"'.encode(), len(self.columns)
        try:
            for cells, _ in records(data, self.separator):
                if is_blank(cells):
                    continue
                if len(cells) != width:
                    start = quoted(self.separator.join(cell.decode(errors="replace") for cell in cells))
                    raise RowError(
                        f"The table has {counted(width, 'column')}, but ",
                        len(lines),
                        f" has {counted(len(cells), 'cell')}: {start}. Fix the row, or name the --separator.",
                    )
                lines.append(b'"%b"\n' % between.join(cell.replace(b'"', b'""') for cell in cells))
        except UnclosedQuoteError as error:
            column = quoted(self.columns[min(error.args[0], width - 1)])
            raise RowError(
                f"A quote opens in column {column} at ", len(lines), " and is not closed. Close it or remove it."
            ) from None
        return b"".join(lines)


def _single_spaced(data: bytes) -> bytes:
    """Text without quotes, with one space between cells and none at the ends of lines."""
    text = np.frombuffer(data.replace(b"\t", b" ") + b"\n", np.uint8)
    for step in (-1, 1):
        neighbour = np.roll(text, step)
        text = text[(text != 32) | ((neighbour != 32) & (neighbour != 10) & (neighbour != 13))]
    return text.tobytes()
