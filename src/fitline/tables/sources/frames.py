"""Data frames and dicts of columns as a table."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fitline.options import ReadOptions
from fitline.passes.outcome import Part
from fitline.support.devices import Array, is_a
from fitline.support.errors import FitlineError, quoted
from fitline.tables.arrow import ArrowTable, LoadColumns
from fitline.tables.sources.arrays import numeric, row_ranges
from fitline.tables.sources.series import as_written, cells, index_fields, pandas_types
from fitline.tables.table import PREVIEW_ROWS, Block, Kind, Reader, Text, spread

_EARLY_ROWS = 20_000


def names_of(labels: Sequence[Any]) -> tuple[str, ...]:
    names = tuple(str(label).strip() for label in labels)
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise FitlineError(f"Two columns are named {quoted(repeated)}. Rename one of them.")
    return names


def frame_columns(frame: Any) -> dict[str, Any] | None:
    """The columns of a frame, a named series, a dict of columns or a list of records. None for anything else."""
    labelled = _labelled(frame)
    if labelled is None:
        return None
    return dict(zip(names_of([label for label, _ in labelled]), (column for _, column in labelled), strict=True))


def _labelled(frame: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(frame, list) and frame and all(isinstance(row, Mapping) for row in frame):
        frame = {key: [row.get(key) for row in frame] for key in {key: None for row in frame for key in row}}
    if isinstance(frame, Mapping):
        return list(zip(frame, _listed(list(frame.values())), strict=True))
    if hasattr(frame, "to_frame"):
        return [(frame.name, frame)] if isinstance(frame.name, str) and frame.name.strip() else None
    if is_a(frame, "pandas", "DataFrame"):
        return list(frame.items())
    if _is_arrow(frame):
        types, index = pandas_types(frame.schema), index_fields(frame.schema)
        columns = zip(frame.schema.names, frame.columns, strict=True)
        return [(name, as_written(column, types.get(name, ""), name)) for name, column in columns if name not in index]
    if not (hasattr(frame, "collect_schema") or hasattr(frame, "columns")):
        return None
    import narwhals

    wrapped = narwhals.from_native(frame, pass_through=True)
    if wrapped is frame:
        return None
    wrapped = wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped
    return [(column.name, column.to_native()) for column in wrapped.iter_columns()]


def date_columns(X: Any) -> list[Any] | None:
    """The columns of an index, a series, a list or an array, if all of them hold dates or durations."""
    from pyarrow.types import is_temporal

    columns = [cells(each) for each in (X.T if getattr(X, "ndim", 1) == 2 else [X]) if _has_rows(each)]
    return columns if columns and all(hasattr(each, "type") and is_temporal(each.type) for each in columns) else None


def _listed(columns: list[Any]) -> list[Any]:
    """A dict's values as columns. One that is a dict is taken by its rows' keys, and a lone value is repeated."""
    if any(isinstance(each, Set) for each in columns):
        raise FitlineError("A column is a set, which has no order. Give a list or an array.")
    keys = {key: None for each in columns if isinstance(each, Mapping) for key in each}
    columns = [[each.get(key) for key in keys] if isinstance(each, Mapping) else each for each in columns]
    rows = next((len(each) for each in columns if _has_rows(each)), 1)
    return [each if _has_rows(each) else [each] * rows for each in columns]


def _refuse_shuffled(columns: Mapping[str, Any]) -> None:
    """Rows are paired by position. Series with the same labels in another order were surely meant to pair by label."""
    indexed = [(name, each.index) for name, each in columns.items() if is_a(each, "pandas", "Series")]
    for name, index in indexed[1:]:
        first, labels = indexed[0]
        if not index.is_(labels) and not index.equals(labels) and index.isin(labels).all() and labels.isin(index).all():
            raise FitlineError(
                f"{quoted(name)} has the index of {quoted(first)} in another order. Use .reindex() to pair the rows "
                "by label, or .to_numpy() to pair them by position."
            )


def numeric_columns(frame: Any) -> list[Array]:
    """Every column as numbers, with NaN for a missing value. Any other column is an error."""
    # The estimators take every column of an Arrow table, as scikit-learn's do.
    labelled = zip(frame.column_names, frame.columns, strict=True) if _is_arrow(frame) else _labelled(frame) or []
    return [numeric(cells(column), f"Column {quoted(label)}") for label, column in labelled]


def _is_arrow(frame: Any) -> bool:
    return is_a(frame, "pyarrow", "Table") or is_a(frame, "pyarrow", "RecordBatch")


def _has_rows(column: Any) -> bool:
    return hasattr(column, "__len__") and not isinstance(column, str | bytes) and getattr(column, "ndim", 1) > 0


class _CodedOnce(Reader):
    """Each category is coded as a whole, so every pass and every part shares one list of its labels."""

    def __init__(self, reader: Reader, texts: Mapping[str, Text]) -> None:
        self.reader, self.texts = reader, texts
        self.kinds, self.problems, self.habits = reader.kinds, reader.problems, reader.habits

    def __call__(self, payload: slice, names: Sequence[str]) -> Block:
        columns = {name: self.texts[name][payload] for name in names if name in self.texts}
        others = [name for name in names if name not in columns]
        if columns and not others:
            return Block(len(columns[names[0]].codes), columns)
        block = self.reader(payload, others)
        return Block(block.rows, {**block.columns, **columns}, block.utc_offsets)


class FrameTable(ArrowTable):
    """A payload is a slice of the rows. A column is converted when it is first read, so an unused one never is."""

    def __init__(self, columns: Mapping[str, Any], options: ReadOptions) -> None:
        if not columns:
            raise FitlineError("The table has no columns.")
        self.names, self.options = tuple(columns), options
        self.unnamed = frozenset(name for name in columns if not name)
        self.rows = self.resident_rows = len(columns[self.names[0]])
        for name, column in columns.items():
            if len(column) != self.rows or getattr(column, "ndim", 1) != 1:
                raise FitlineError(
                    f"Column {quoted(name)} has the shape {np.shape(column)}, but {quoted(self.names[0])} has "
                    f"{self.rows:,} rows. Give each column one value for each row."
                )
        _refuse_shuffled(columns)
        self.column: Callable[[str], Any] = cache(lambda name: cells(columns[name]))

    def parts(self) -> Iterator[Part]:
        ranges = list(row_ranges(self.rows, len(self.names)))
        return (Part(each, share=1 / len(ranges)) for each in ranges)

    def preview(self, rows: int = PREVIEW_ROWS) -> Part | None:
        # The reader of a table with one part holds that part, whatever it is asked for.
        return Part(spread(self.rows, rows)) if len(list(self.parts())) > 1 else None

    def reader(self, wanted: Mapping[str, Kind | None], *, survey: bool) -> Reader:
        reader = super().reader(wanted, survey=survey)
        texts = {}
        for name in (name for name in wanted if reader.kinds[name] == "text" and self.preview()):
            early = None if wanted[name] else reader(slice(0, _EARLY_ROWS), [name]).column(name)
            # The labels of an identifier are as many as the rows, so they are never all held.
            if early is None or len(early.labels) < 0.99 * len(early.codes) or early.ordered:
                text = reader(slice(0, self.rows), [name]).column(name)
                texts[name] = replace(text, ordered=True) if isinstance(self.column(name), np.ndarray) else text
        return _CodedOnce(reader, texts) if texts else reader

    def loader(self) -> LoadColumns:
        return lambda rows, names: {name: self.column(name)[rows] for name in names}
