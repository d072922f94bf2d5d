"""Where the rows of a text file begin and end.

Arrow parses the rows, but it lets an unclosed quote swallow the rows after it, and knows nothing of spaces around
quotes. So it is given only tidy text, in which every quote opens a cell, closes one or is doubled.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

SPACES = " "  # the separator that stands for any run of spaces and tabs
NO_SEPARATOR = "\x1f"  # that of a file with one column
LONGEST_ROW = 16 << 20
TOO_LONG = f"is longer than the limit of {LONGEST_ROW >> 20} MB, or opens a quote that is never closed"
_LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|\Z)")


class UnclosedQuoteError(Exception):
    """Its argument is the position of the cell in its row, from 0."""


@dataclass(frozen=True, slots=True)
class Run:
    """Whole rows of a file, by byte."""

    start: int
    stop: int
    is_tidy: bool = True
    is_too_long: bool = False  # no row ends within the limit, and the run is the file's last


@cache
def _cell(separator: str) -> re.Pattern[bytes]:
    """One cell and what ends it. The groups are the text in quotes, the text without, and the separator."""
    ends = r" \t" if separator == SPACES else re.escape(separator)
    pad = " *+" if separator == "\t" else r"[ \t]*+"
    between = r"[ \t]++(?![\r\n]|\Z)" if separator == SPACES else f"{pad}{ends}"
    bare = rf'(?:"[^"{ends}\r\n]*+"(?!")|(?!"))[^{ends}\r\n]*+'
    return re.compile(rf'{pad}(?:"((?:[^"]++|"")*+)"|({bare}))(?:({between})|{pad}(?:\r\n?|\n|\Z))'.encode())


def records(data: bytes, separator: str) -> Iterator[tuple[list[bytes], int]]:
    """Each row's cells, and the position at which the row ends."""
    at, cell, mark = 0, _cell(separator), None if separator == SPACES else separator.encode()
    while at < len(data) and (line := _LINE.match(data, at)):
        if b'"' not in line[1]:
            at = line.end()
            yield line[1].split(mark), at
            continue
        cells: list[bytes] = []
        while found := cell.match(data, at):
            cells.append(found[2] if found[1] is None else found[1].replace(b'""', b'"'))
            at = found.end()
            if not found[3]:
                break
        else:
            raise UnclosedQuoteError(len(cells))
        yield cells, at


def is_blank(cells: list[bytes]) -> bool:
    return not b"".join(cells).strip()


def cut(read: Callable[[int, int], bytes], start: int, end: int, separator: str, size: int) -> Iterator[Run]:
    """Runs of about `size` bytes. Raises `UnicodeDecodeError` unless they are UTF-8."""
    asked = size
    while start < end:
        data = read(start, asked)
        is_last = len(data) < asked or start + len(data) >= end
        length, is_tidy = _whole_rows(data, separator, is_last)
        if not length and not is_last and asked < LONGEST_ROW:
            asked = min(4 * asked, LONGEST_ROW)
            continue
        if not length:
            yield Run(start, start + len(data), is_tidy=False, is_too_long=not is_last)
            return
        if not data.isascii():
            data[:length].decode()
        yield Run(start, start + length, is_tidy)
        start, asked = start + length, size


def last_line_end(data: bytes, stop: int | None = None) -> int:
    feed = data.rfind(b"\n", 0, stop) + 1
    return max(feed, data.rfind(b"\r", feed, stop) + 1)


def _whole_rows(data: bytes, separator: str, is_last: bool) -> tuple[int, bool]:
    """How many bytes of `data` are whole rows, and whether they are tidy."""
    length = len(data) if is_last else last_line_end(data)
    if data.find(b'"', 0, length) < 0:
        return length, True
    text = np.frombuffer(data, np.uint8, length)
    quotes = np.flatnonzero(text == ord('"'))
    may_touch = np.zeros(256, np.bool_)
    may_touch[list(f'"\r\n{separator}'.encode())] = True
    # Clipping puts a quote at either end of the text next to itself, which is allowed.
    neighbours = text.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    if separator != SPACES and may_touch[neighbours].all():
        # A line end that follows an odd number of quotes lies within a cell.
        while (count := int(quotes.searchsorted(length))) % 2:
            length = last_line_end(data, int(quotes[count - 1]))
        return length, True
    whole = 0
    with suppress(UnclosedQuoteError):
        for _, end in records(data[:length], separator):
            whole = end
    return whole, False
