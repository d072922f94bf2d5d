"""Opening a text file, comma-separated or the like: its encoding, its separator, its header and its runs of rows."""

import codecs
from dataclasses import replace
from itertools import islice

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, counted, printable, quoted
from fitline.tables.sources.contents import Contents, Piece
from fitline.tables.sources.records import (
    LONGEST_ROW,
    NO_SEPARATOR,
    SPACES,
    TOO_LONG,
    Run,
    cut,
    last_line_end,
)
from fitline.tables.sources.separators import best_split, given_separator, refuse_too_wide, split_rows
from fitline.tables.sources.shape import Hints, Row, find_shape
from fitline.tables.sources.spool import Input, recoded
from fitline.tables.sources.text_piece import TextPiece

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


def open_text(file: Input, options: ReadOptions, hints: Hints) -> Contents:
    encoding = options.encoding
    if encoding is None:
        try:
            return _open_utf8(file, options, hints, "")
        except UnicodeDecodeError as error:
            encoding = _detected(file, error.object)
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise FitlineError(f"--encoding {quoted(encoding)} is not known. Try utf-8, cp1252 or utf-16.") from None
    try:
        return _open_utf8(recoded(file, encoding), options, hints, encoding)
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
    return [row for line in islice(lines, _LAST_ROWS) for row in split_rows(line, separator).rows][::-1]


def _open_utf8(file: Input, options: ReadOptions, hints: Hints, encoding: str) -> Contents:
    offset = len(codecs.BOM_UTF8) if file.read(0, 3) == codecs.BOM_UTF8 else 0
    head = _head(file, offset)
    if "\0" in head.decode().partition("\n")[0]:
        raise _not_text(file)
    refuse_too_wide(head, hints, file.shown)
    found = (
        best_split(head, hints) if options.separator is None else split_rows(head, given_separator(options.separator))
    )
    if not found.rows:
        fault = "opens a quote in its first row and does not close it" if head.count(b'"') % 2 else "is empty"
        raise FitlineError(f"{file.shown} {fault}. Check the file, or export it again.")
    separator, starts = found.separator, [0, *found.ends]
    shape = find_shape(found.rows, hints, file.shown, quotes_first=head[starts[-2] :].lstrip().startswith(b'"'))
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
