"""Temporary copies of input that cannot be read by position as it is: pipes, gzip, and text that is not UTF-8."""

import codecs
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from fitline.support.errors import FitlineError, printable, quoted

_CHUNK = 1 << 20
_ENCODING_SAMPLE = 200_000


class _Temporary:
    """A file that lasts as long as this object."""

    def __init__(self) -> None:
        import tempfile

        self.handle, self.path = tempfile.mkstemp(prefix="fitline-")
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.unlink(path)


@dataclass(frozen=True)
class Input:
    """A regular file that holds what the user named."""

    name: str
    path: str
    copy: _Temporary | None = None

    @property
    def shown(self) -> str:
        return printable(self.name)

    def read(self, start: int, length: int) -> bytes:
        with open(self.path, "rb") as stream:
            stream.seek(start)
            return stream.read(length)


def chunks(stream: IO[bytes] | Any) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK), b"")


def copied(file: Input, contents: Iterable[bytes]) -> Input:
    copy = _Temporary()
    with open(copy.handle, "wb") as stream:
        stream.writelines(contents)
    return replace(file, path=copy.path, copy=copy)


def unzipped(file: Input) -> Input:
    import gzip
    import zlib

    try:
        with gzip.open(file.path) as stream:
            return copied(file, chunks(stream))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise FitlineError(f"The gzip archive {file.shown} is truncated or damaged. Get a whole copy.") from None


def detect_encoding(file: Input) -> str | None:
    """The encoding of a file that is not UTF-8, or None if it is not text."""
    import chardet

    # ASCII says nothing of the encoding, and in bulk it misleads the detector. So does one sign, such as €, repeated
    # in every row. It is therefore shown each distinct cell that is not ASCII, once and without its digits.
    cells: dict[bytes, None] = {}
    with open(file.path, "rb") as stream:
        for chunk in chunks(stream):
            lines = (line for line in (chunk + stream.readline(_CHUNK)).splitlines() if not line.isascii())
            split = b",".join(lines).translate(bytes.maketrans(b";\t", b",,"), b"0123456789").split(b",")
            cells |= dict.fromkeys(cell for cell in split if not cell.isascii())
            if sum(map(len, cells)) >= _ENCODING_SAMPLE:
                break
    sample = b" ".join(cells)
    return chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]


def recoded(file: Input, encoding: str) -> Input:
    try:
        "".encode(encoding)
        with open(file.path, "rb") as stream:
            return copied(file, (text.encode() for text in codecs.iterdecode(chunks(stream), encoding)))
    except UnicodeError:
        raise FitlineError(
            f"{file.shown} is not valid {printable(encoding)} text. Name its encoding with --encoding."
        ) from None
    except (LookupError, ValueError):
        raise FitlineError(f"--encoding {quoted(encoding)} is not known. Try utf-8, cp1252 or utf-16.") from None
