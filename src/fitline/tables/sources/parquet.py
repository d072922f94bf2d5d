"""Parquet files."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from json import JSONDecodeError
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from fitline.options import ReadOptions
from fitline.passes.processors import visible
from fitline.passes.threads import cores
from fitline.support.errors import FitlineError, printable
from fitline.tables.sources.contents import Contents, Loading
from fitline.tables.sources.series import as_written, index_fields, pandas_types
from fitline.tables.sources.shape import Hints, named
from fitline.tables.sources.spool import Input

PART_CELLS = 1 << 20
_FAULTS = (pa.ArrowException, OSError, UnicodeError, StopIteration, KeyError, JSONDecodeError)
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
                # Arrow's own pool has a thread for every processor.
                uneven = _open(self.file).iter_batches(self.size, [self.group], self.fields, cores() == visible())
                batches, self.next = _evened(uneven, self.size), 0
            while self.next <= index:
                self.passed[self.next] = next(batches)
                self.passed.pop(self.next - 2 * visible(), None)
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
    # In nanoseconds an INT96 date wraps round outside the years 1677 to 2262.
    settings = {"buffer_size": 1 << 16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    return parquet.ParquetFile(file.for_arrow(), metadata=_metadata(file), **settings)


@dataclass(frozen=True)
class ParquetPiece:
    file: Input
    fields: Mapping[str, str]  # from each column's name to the file's own spelling
    types: Mapping[str, str]  # of each field, in the pandas frame that wrote the file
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
            return {
                name: as_written(table[field], self.types.get(field, ""), name)
                for name, field in zip(names, fields, strict=True)
            }
        except _FAULTS as error:
            raise _unreadable(self.file.name, error) from None


def _unreadable(name: str, error: Exception) -> FitlineError:
    fix = "Write it with plainer types." if isinstance(error, pa.ArrowNotImplementedError) else "Get a whole copy."
    cause = printable(str(error).strip().rstrip("."))[:200]
    return FitlineError(f"Cannot read {printable(name)} as Parquet: {cause}. {fix}")


def open_parquet(file: Input, options: ReadOptions, hints: Hints) -> Contents:
    try:
        with parquet.ParquetFile(file.for_arrow()) as opened:
            schema = opened.schema_arrow
            types, index = pandas_types(schema), index_fields(schema)
            fields = [field for field in schema.names if field not in index]
            sizes = [opened.metadata.row_group(group).num_rows for group in range(opened.num_row_groups)]
    except _FAULTS as error:
        raise _unreadable(file.name, error) from None
    if not fields:
        raise FitlineError(f"{file.shown} has no columns. Check the file, or export it again.")
    shape = named(fields, file.shown, has_header=True)
    spellings = dict(zip(shape.names, fields, strict=True))
    runs = list(_runs(sizes, max(1024, PART_CELLS // len(fields))))
    pieces = [(ParquetPiece(file, spellings, types, *run), 1 / len(runs)) for run in runs]
    return Contents(shape, lambda: pieces, pandas_types=types)


def _runs(sizes: Sequence[int], most: int) -> Iterator[tuple[range, tuple[int, int, int] | None]]:
    """Runs of small row groups, and batches of large ones, each of `most` rows or fewer."""
    start, rows = 0, 0
    for group, length in enumerate(sizes):
        if group > start and rows + length > most:
            yield range(start, group), None
            start, rows = group, 0
        rows += length
        if length > most:
            count = -(-length // most)
            yield from ((range(group, group + 1), (index, count, most)) for index in range(count))
            start, rows = group + 1, 0
    if start < len(sizes) or not sizes:
        yield range(start, len(sizes)), None
