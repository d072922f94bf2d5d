"""Parquet files."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, printable
from fitline.tables.sources.contents import Contents, Loading, Piece
from fitline.tables.sources.shape import Clues, named
from fitline.tables.sources.spool import Input

PART_CELLS = 1 << 20
_FAULTS = (pa.ArrowException, OSError, UnicodeError, StopIteration)
_opening = threading.Lock()


@lru_cache(maxsize=4)
def _metadata(file: Input) -> Any:
    with parquet.ParquetFile(file.for_arrow()) as opened:
        return opened.metadata


class _Cursor:
    """Reads a large row group a batch at a time.

    A row group can be decoded only from its start. Workers ask for its batches nearly in order, so they share one
    cursor, which holds on to the few that it passes over.
    """

    def __init__(self, file: Input, group: int, fields: tuple[str, ...], size: int) -> None:
        self.file, self.group, self.fields, self.size = file, group, fields, size
        self.lock = threading.Lock()
        self.passed: dict[int, Any] = {}
        self.batches: Iterator[Any] | None = None
        self.next = 0

    def batch(self, index: int, count: int) -> Any:
        with self.lock:
            if index in self.passed:
                return self.passed.pop(index)
            batches, self.batches = self.batches, None
            if batches is None or index < self.next:
                uneven = _open(self.file).iter_batches(self.size, [self.group], list(self.fields))
                batches, self.next = _evened(uneven, self.size), 0
            while self.next <= index:
                self.passed[self.next] = next(batches)
                self.passed.pop(self.next - 2 * (os.cpu_count() or 1), None)
                self.next += 1
            self.batches = batches if self.next < count else None
            return self.passed.pop(index)


_cursor = lru_cache(maxsize=4)(_Cursor)


def _evened(batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Arrow may return fewer rows than it is asked for. These have exactly `size`, but for the last."""
    waiting: list[Any] = []
    for batch in batches:
        table = pa.Table.from_batches([*waiting, batch])
        if len(table) >= size:
            yield table.slice(0, size)
            table = table.slice(size)
        waiting = [each for each in table.to_batches() if len(each)]
    if waiting:
        yield pa.Table.from_batches(waiting)


def _open(file: Input) -> Any:
    return parquet.ParquetFile(file.for_arrow(), metadata=_metadata(file), buffer_size=1 << 16, pre_buffer=False)


@dataclass(frozen=True)
class ParquetPiece:
    file: Input
    fields: Mapping[str, str]  # from each column's name to the file's own spelling
    groups: range
    batch: tuple[int, int, int] | None = None  # in one large group: which batch, of how many, of what size

    def load(self, names: Sequence[str], loading: Loading) -> Mapping[str, Any]:
        fields = tuple(self.fields[name] for name in names)
        try:
            if self.batch:
                index, count, size = self.batch
                with _opening:
                    cursor = _cursor(self.file, self.groups[0], fields, size)
                table = cursor.batch(index, count)
            else:
                with _open(self.file) as opened:
                    table = opened.read_row_groups(list(self.groups), list(fields), use_threads=False)
            table.validate(full=True)
            return {name: table.column(field) for name, field in zip(names, fields, strict=True)}
        except (*_FAULTS, KeyError) as error:
            raise _damaged(self.file.name, error) from None


def _damaged(name: str, error: Exception) -> FitlineError:
    return FitlineError(
        f"Cannot read {printable(name)} as Parquet: {printable(str(error).strip())[:200]} Get a whole copy."
    )


def open_parquet(file: Input, options: ReadOptions, clues: Clues) -> Contents:
    try:
        with parquet.ParquetFile(file.for_arrow()) as opened:
            fields = opened.schema_arrow.names
            sizes = [opened.metadata.row_group(group).num_rows for group in range(opened.num_row_groups)]
    except _FAULTS as error:
        raise _damaged(file.name, error) from None
    if not fields:
        raise FitlineError(f"{file.shown} has no columns. Check the file, or export it again.")
    # pandas stores an index that has no name under such a field.
    header = [re.sub(r"^__index_level_\d+__$", "", field) for field in fields]
    shape = named(header, file.shown, has_header=True)
    blank = ParquetPiece(file, dict(zip(shape.names, fields, strict=True)), range(0))
    size, total = max(1024, PART_CELLS // len(fields)), max(1, sum(sizes))

    def pieces() -> Iterator[tuple[Piece, float]]:
        start, rows = 0, 0
        for group, length in enumerate(sizes):
            if group > start and rows + length > size:
                yield replace(blank, groups=range(start, group)), rows / total
                start, rows = group, 0
            rows += length
            if length > size:
                count = -(-length // size)
                for index in range(count):
                    yield (
                        replace(blank, groups=range(group, group + 1), batch=(index, count, size)),
                        rows / count / total,
                    )
                start, rows = group + 1, 0
        if start < len(sizes) or not sizes:
            yield replace(blank, groups=range(start, len(sizes))), rows / total

    return Contents(shape, pieces)
