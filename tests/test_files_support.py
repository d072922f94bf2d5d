"""What the tests of reading share: a table's columns as plain lists."""

import pickle
from pathlib import Path
from typing import Any

from fitline.options import ReadOptions
from fitline.support.errors import SurpriseError
from fitline.tables.sources.paths import open_files
from fitline.tables.table import Kind, Reader, Table, Text

Columns = dict[str, list[Any]]


def listed(column: Any) -> list[Any]:
    """Labels or numbers, with None for a missing value."""
    if isinstance(column, Text):
        assert len(set(column.labels)) == len(column.labels)
        return [column.labels[code] if code >= 0 else None for code in column.codes]
    return [value if value == value else None for value in column.tolist()]


def scanned(table: Table, reader: Reader, names: list[str]) -> Columns:
    def step(_: int, payload: Any) -> tuple[int, Columns]:
        block = reader(pickle.loads(pickle.dumps(payload)), names)
        columns = {name: listed(block.column(name)) for name in names}
        assert all(len(column) == block.rows for column in columns.values())
        return block.rows, columns

    return table.scan(step, lambda early, late: {name: early[name] + late[name] for name in names}).unwrap()


def columns_of(table: Table, wanted: dict[str, Kind | None] | None = None) -> Columns:
    """Read as a fit does: guess, survey after a surprise, and stop at a column's problem."""
    wanted = wanted or dict.fromkeys(table.names)
    try:
        reader = table.reader(wanted, survey=False)
        columns = scanned(table, reader, list(wanted))
    except SurpriseError:
        reader = table.reader(wanted, survey=True)
        columns = scanned(table, reader, list(wanted))
    for problem in reader.problems.values():
        raise problem
    # A worker's copy of the reader has nothing but the payload to go on.
    assert scanned(table, pickle.loads(pickle.dumps(reader)), list(wanted)) == columns
    return columns


def opened(folder: Path, contents: str | bytes, expected: tuple[str, ...] = (), **options: Any) -> Table:
    path = folder / "data"
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return open_files([path], ReadOptions(**options), expected)


def read(folder: Path, contents: str | bytes, **options: Any) -> Columns:
    return columns_of(opened(folder, contents, **options))
