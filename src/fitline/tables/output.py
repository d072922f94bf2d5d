"""Writing rows out: a file's again as CSV, with columns added; or Arrow tables as CSV or Parquet."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow.compute as pc

from fitline.passes.outcome import Part, Runner, Step
from fitline.passes.threads import Threads
from fitline.support.errors import FitlineError, quoted
from fitline.support.files import PathLike
from fitline.tables.cells.buffers import STRING, Floats, from_numpy, from_strings, matching, to_strings
from fitline.tables.cells.numerals import NUMBER, plain_numbers
from fitline.tables.sources.files import FileTable
from fitline.tables.table import Block, Reader, Table

FORMULA = r"(?s:[\t\r].*|\s*[-+=@].*)"
HARMLESS = rf"\s*(?:{NUMBER['.']}|{NUMBER[',']}|[-+]*)\s*"
_NOTHING, _COMMA, _LINE_END, _APOSTROPHE = from_strings(["", ",", "\n", "'"])


def write_csv(
    table: Table,
    reader: Reader,
    names: Sequence[str],
    compute: Callable[[int, Block], Sequence[Floats | list[str]]],
    added: Sequence[str],
    stream: BinaryIO,
) -> None:
    """Write every row of `table`, in order, followed by the `added` columns that `compute` makes from `names`.

    `compute` is given each part's index and block.
    """
    if not isinstance(table, FileTable):
        raise TypeError("Only a table from open_files can be written out again.")
    load = table.verbatim_loader()
    header = _header([*_input_names(table, added), *added])
    # A column that has been read as numbers holds no formula.
    numeric = {name for name in names if reader.kinds[name] == "number"}

    def step(index: int, payload: Any) -> tuple[int, list[Any]]:
        block = reader(payload, names)
        results = [_added(values) for values in compute(index, block)]
        loaded = load(payload, table.names)
        cells = {name: _written(loaded[name]) for name in table.names}
        columns = [_escaped(each if name in numeric else _defused(each)) for name, each in cells.items()] + results
        return block.rows, [_lines(columns)] if index else [header, _lines(columns)]

    # Only threads merge in this process, where the stream is.
    _write_in_order(table.runner if isinstance(table.runner, Threads) else Threads(), table.parts(), step, stream)


def is_parquet(path: PathLike) -> bool:
    """Of a table to be written. Raises for the ending of a third format, under which it would not open."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in ("", ".csv", ".txt", ".parquet", ".pq"):
        raise FitlineError(
            f"Cannot write {quoted(path)}: the table is CSV or Parquet. End the name in .csv or .parquet."
        )
    return ending in (".parquet", ".pq")


def write_tables(tables: Iterator[Any], stream: BinaryIO, *, as_parquet: bool) -> None:
    """At least one Arrow table, and all with the same columns."""
    first = next(tables)
    if as_parquet:
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(stream, first.schema, use_dictionary=False) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        return

    def step(_: int, table: Any) -> tuple[int, list[Any]]:
        cells = ((_written(each), each.type == STRING) for each in table.columns)
        return 0, [_lines([_escaped(_defused(each)) if is_text else each for each, is_text in cells])]

    stream.write(_header(first.column_names))
    _write_in_order(Threads(), map(Part, chain([first], tables)), step, stream)


def _write_in_order(runner: Runner, parts: Iterable[Part], step: Step[list[Any]], stream: BinaryIO) -> None:
    def write_earlier(earlier: list[Any], later: list[Any]) -> list[Any]:
        stream.writelines(earlier)
        return later

    stream.writelines(runner(parts, step, write_earlier).unwrap())


def _header(names: Sequence[str]) -> bytes:
    return ",".join(_escaped(_defused(from_strings(names))).to_pylist()).encode() + b"\n"


def _lines(columns: list[Any]) -> Any:
    last = pc.binary_join_element_wise(columns[-1], _LINE_END, _NOTHING)
    return _contents(pc.binary_join_element_wise(*columns[:-1], last, _COMMA))


def _input_names(table: Table, added: Sequence[str]) -> list[str]:
    """The input's header. A column that has the name of an added one gives way to it."""
    reserved = {name.casefold() for name in added}
    taken = reserved | {name.casefold() for name in table.names}
    header = []
    for name in table.names:
        if name.casefold() in reserved:
            while name.casefold() in taken:
                name += "_input"
            taken.add(name.casefold())
        header.append("" if name in table.unnamed else name)
    return header


def _added(values: Floats | list[str]) -> Any:
    if isinstance(values, list):
        return _escaped(_defused(from_strings(values)))
    return _written(from_numpy(values, ~np.isnan(values)))


def _written(column: Any) -> Any:
    strings = to_strings(column)
    return pc.coalesce(strings, _NOTHING) if strings.null_count else strings


def _contents(strings: Any) -> Any:
    """The bytes of all the strings, end to end."""
    if not len(strings):
        return b""
    _, offsets, data = strings.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[strings.offset, strings.offset + len(strings)]].tolist()
    return memoryview(data)[start:stop]


def _defused(strings: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if plain_numbers(strings, ".") is not None or not (risky := matching(strings, FORMULA)).any():
        return strings
    risky = from_numpy((risky & ~matching(strings, HARMLESS)).view(np.uint8)).cast("bool")
    return pc.if_else(risky, pc.binary_join_element_wise(_APOSTROPHE, strings, _NOTHING), strings)


def _escaped(strings: Any) -> Any:
    contents = bytes(_contents(strings))
    if not any(sign in contents for sign in b'",\r\n'):
        return strings
    return pc.replace_substring_regex(pc.replace_substring(strings, '"', '""'), r'(?s)^.*[",\r\n].*$', r'"\0"')
