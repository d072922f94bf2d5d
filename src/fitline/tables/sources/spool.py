"""The bytes of a file, by position. Pipes, gzip and text that is not UTF-8 are first copied to a temporary file."""

import codecs
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import IO, Any

import pyarrow as pa

from fitline.support.errors import FitlineError, printable
from fitline.tables.sources.records import LONGEST_ROW, TOO_LONG, last_line_end

_CHUNK = 1 << 20
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PAR1\x15": "Parquet",
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
}


def format_of(opening: bytes) -> str:
    return next((format for start, format in _SIGNATURES.items() if opening.startswith(start)), "text")


class Spool:
    """One temporary file for the copies of many inputs. The system removes it however the process ends."""

    @cached_property
    def stream(self) -> IO[bytes]:
        stream = tempfile.TemporaryFile(prefix="fitline-")  # noqa: SIM115
        # After a failed write the buffer still holds bytes, which closing it would try to write again.
        weakref.finalize(self, stream.raw.close)
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, ()


@dataclass(frozen=True)
class _Copy:
    """A stretch of a spool. Other processes are sent its bytes."""

    spool: Spool
    start: int
    stop: int

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(self.mapped()),)

    def mapped(self) -> memoryview:
        """Each reader has a map of its own, so the pages that it touched leave memory with it."""
        whole = mmap.mmap(self.spool.stream.fileno(), self.stop, access=mmap.ACCESS_READ) if self.stop else b""
        return memoryview(whole)[self.start :]


@dataclass(frozen=True)
class Input:
    """What the user named: a regular file at `path`, or a `copy` of what it held."""

    name: str
    path: str
    version: tuple[int, ...] = ()  # of the file at `path` when it was opened
    copy: _Copy | bytes | None = None
    spool: Spool = field(default_factory=Spool, compare=False)  # where a copy goes

    @property
    def shown(self) -> str:
        return printable(self.name)

    @property
    def size(self) -> int:
        return os.path.getsize(self.path) if self.copy is None else len(self.for_arrow())

    def for_arrow(self) -> Any:
        """A path or a buffer, which Arrow reads with no help from Python."""
        if self.copy is None:
            return self.path
        return pa.py_buffer(self.copy.mapped() if isinstance(self.copy, _Copy) else self.copy)

    def open(self) -> Any:
        return open(self.path, "rb") if self.copy is None else pa.BufferReader(self.for_arrow())

    def read(self, start: int, length: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return bytes(stream.read(length))

    def refuse_if_changed(self) -> None:
        if self.version and self.version != version_of(self.path):
            raise FitlineError(f"{self.shown} changed while it was being read. Try again once it is at rest.")


def version_of(path: str) -> tuple[int, ...]:
    """What differs once a file is written to, replaced or removed."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def chunks(stream: Any) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK), b"")


def copied(file: Input, contents: Iterable[bytes]) -> Input:
    with _naming_the_folder(file):
        stream = file.spool.stream
    start, format, line = stream.tell(), "", 0
    for chunk in contents:
        format = format or format_of(chunk)
        # A few megabytes of gzip can hold a line of many gigabytes.
        line = len(chunk) - end if (end := last_line_end(chunk)) else line + len(chunk)
        if format == "text" and line > LONGEST_ROW:
            raise FitlineError(f"A line of {file.shown} {TOO_LONG}. Check that the file is a table.")
        with _naming_the_folder(file):
            stream.write(chunk)
            stream.flush()
    return replace(file, copy=_Copy(file.spool, start, stream.tell()))


@contextmanager
def _naming_the_folder(file: Input) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FitlineError(
            f"Cannot copy {file.shown} to the temporary folder {printable(tempfile.tempdir or '')}: {error.strerror}. "
            "Make room there, or name another folder in TMPDIR."
        ) from None


def unzipped(file: Input) -> Input:
    import gzip
    import zlib

    try:
        with file.open() as packed, gzip.open(packed) as stream:
            return copied(file, chunks(stream))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise FitlineError(f"The gzip archive {file.shown} is truncated or damaged. Get a whole copy.") from None


def recoded(file: Input, encoding: str) -> Input:
    pieces = (file.read(start, _CHUNK) for start in range(0, file.size, _CHUNK))
    return copied(file, (text.encode() for text in codecs.iterdecode(pieces, encoding)))
