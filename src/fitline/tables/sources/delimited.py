"""Text files: comma-separated and the like."""

import codecs
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, RowError, counted, printable, quoted
from fitline.tables.cells.buffers import STRING
from fitline.tables.sources.contents import Contents, Loading, Piece
from fitline.tables.sources.records import (
    LONGEST_ROW,
    NO_SEPARATOR,
    SPACES,
    TOO_LONG,
    Run,
    UnclosedQuoteError,
    cut,
    is_blank,
    last_line_end,
    records,
)
from fitline.tables.sources.separators import best_sample, given_separator, refuse_too_wide, sample
from fitline.tables.sources.shape import Clues, Row, find_shape
from fitline.tables.sources.spool import Input, recoded

PART_BYTES = 2 << 20
_HEAD_BYTES = 1 << 16
_LAST_ROWS = 40  # enough to show how large the values have grown
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# The detector uses the web's names, which stand for larger sets of characters than they do in Python.
_CODECS = {"EUC-KR": "cp949", "Shift_JIS": "cp932", "GBK": "gb18030", "Big5": "cp950"}
_NAMED = {"\t": "tab-separated", SPACES: "space-separated", ",": "", NO_SEPARATOR: ""}
# What a separator says of 1.234 and 1,234 where no cell says more: from the cell's mark to the decimal mark.
_PRESUMED = {",": {".": ".", ",": "."}, ";": {",": ","}, SPACES: {".": "."}, NO_SEPARATOR: {".": "."}}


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


def open_text(file: Input, options: ReadOptions, clues: Clues) -> Contents:
    encoding = options.encoding
    if encoding is None:
        try:
            return _open_utf8(file, options, clues, "")
        except UnicodeDecodeError as error:
            encoding = _detected(file, error.object)
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise FitlineError(f"--encoding {quoted(encoding)} is not known. Try utf-8, cp1252 or utf-16.") from None
    try:
        return _open_utf8(recoded(file, encoding), options, clues, encoding)
    except UnicodeError:
        raise FitlineError(
            f"{file.shown} is not valid {printable(encoding)} text. Name its encoding with --encoding."
        ) from None


def _detected(file: Input, lines: bytes) -> str:
    """The encoding of a file in which these lines are not UTF-8."""
    from rs_chardet import detect_rs_enc_name

    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if file.read(0, len(mark)) == mark:
            return encoding
    if b"\0" in lines:
        raise _not_text(file)
    name: str = detect_rs_enc_name(lines)
    return _CODECS.get(name, name.lower().replace("windows-", "cp"))


def _not_text(file: Input) -> FitlineError:
    return FitlineError(
        f"{file.shown} is not text, a workbook or Parquet. Export it as CSV; if it is text, name its --encoding."
    )


def _head(file: Input, start: int) -> bytes:
    """The file's first lines: enough to show a few rows, however wide they are."""
    size = _HEAD_BYTES
    while len(head := file.read(start, size)) == size:
        lines = head[: last_line_end(head)]
        if size >= LONGEST_ROW or len(lines.strip().splitlines()) > 8:
            if not lines:
                raise FitlineError(f"The first line of {file.shown} {TOO_LONG}. Check that the file is a table.")
            return lines
        size *= 4
    return head


def _last_rows(file: Input, start: int, size: int, separator: str) -> list[Row]:
    """Rows from the last `size` bytes after `start`. Each line is split alone, as the bytes may begin within quotes."""
    tail = file.read(max(start, file.size - size), size).decode(errors="replace").encode()
    lines = (line for line in reversed(tail.splitlines()) if line.strip(f" {separator}".encode()))
    return [row for line in islice(lines, _LAST_ROWS) for row in sample(line, separator).rows][::-1]


def _open_utf8(file: Input, options: ReadOptions, clues: Clues, encoding: str) -> Contents:
    offset = len(codecs.BOM_UTF8) if file.read(0, 3) == codecs.BOM_UTF8 else 0
    head = _head(file, offset)
    if "\0" in head.decode().partition("\n")[0]:
        raise _not_text(file)
    refuse_too_wide(head, clues, file.shown)
    found = best_sample(head, clues) if options.separator is None else sample(head, given_separator(options.separator))
    if not found.rows:
        fault = "opens a quote in its first row and does not close it" if head.count(b'"') % 2 else "is empty"
        raise FitlineError(f"{file.shown} {fault}. Check the file, or export it again.")
    separator, starts = found.separator, [0, *found.ends]
    shape = find_shape(found.rows, clues, file.shown, quotes_first=head[starts[-2] :].lstrip().startswith(b'"'))
    start = offset + starts[shape.start]
    runs = list(cut(file.read, start, file.size, separator, PART_BYTES)) or [Run(start, start)]
    end = runs[-1].stop
    last_rows = _last_rows(file, offset + starts[-1], max(_HEAD_BYTES, len(head)), separator)

    def piece(run: Run) -> Piece:
        origin = file.read(run.start, run.stop - run.start) if file.copy else file.path
        return TextPiece(origin, run, separator, shape.names)

    skipped = shape.start - shape.has_header
    details = [
        _NAMED.get(separator, f"separator {quoted(separator)}"),
        printable(encoding),
        f"{counted(skipped, 'title line')} skipped" if skipped else "",
    ]
    return Contents(
        shape,
        lambda: ((piece(run), (run.stop - run.start) / max(1, end - start)) for run in runs),
        details,
        _PRESUMED.get(separator, {}),
        ends=[*found.rows[shape.start :], *last_rows],
        opening=piece(replace(runs[0], stop=min(runs[0].stop, offset + starts[-1]))),
    )
