"""Dask frames and arrays as tables. Only a worker ever sees a partition."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask import is_dask_collection

from fitline.options import ReadOptions
from fitline.passes.cluster import CLUSTER
from fitline.passes.outcome import Part
from fitline.passes.pairing import by_rows
from fitline.passes.steady import Steady
from fitline.support.devices import Array, is_a
from fitline.support.errors import FitlineError
from fitline.tables.arrow import ArrowTable, LoadColumns
from fitline.tables.sources.arrays import ArrayTable, numeric
from fitline.tables.sources.frames import names_of
from fitline.tables.sources.series import as_category, cells
from fitline.tables.table import PREVIEW_ROWS


class DaskFrameTable(ArrowTable):
    distant = CLUSTER

    def __init__(self, frame: Any, beside: Mapping[str, Any], options: ReadOptions) -> None:
        if any(getattr(each, "ndim", 1) != 1 for each in beside.values()):
            raise FitlineError("The target and the weights must each be one column. Give one value for each row.")
        self.names, self.options = names_of([*frame.columns, *beside]), options
        # Where Dask does not know a category's levels, each partition lists those that it happens to hold.
        self.undeclared = {place for place, dtype in enumerate(frame.dtypes) if _has_unknown_levels(dtype)}
        self.runner = self.steady = Steady([frame, *beside.values()], lambda *pieces: pieces)

    def parts(self) -> Iterator[Part]:
        return self.steady.parts()

    def loader(self) -> LoadColumns:
        return partial(_load, {name: place for place, name in enumerate(self.names)}, self.undeclared)


def _has_unknown_levels(dtype: Any) -> bool:
    from dask.dataframe.utils import UNKNOWN_CATEGORIES

    return UNKNOWN_CATEGORIES in getattr(dtype, "categories", ())


def _load(places: Mapping[str, int], undeclared: set[int], pieces: Any, names: Sequence[str]) -> dict[str, Any]:
    frame, *beside = pieces
    width = frame.shape[1]

    def column(place: int) -> Any:
        found = cells(frame.iloc[:, place] if place < width else beside[place - width])
        return as_category(found, ordered=False) if place in undeclared else found

    return {name: column(places[name]) for name in names}


class DaskArrayTable(ArrayTable):
    """`X`, `y` and `weights` tell only the shapes. Making arrays of frames would part rows that a shuffle moves."""

    def __init__(self, X: Any, y: Any = None, weights: Any = None, features: Sequence[str] | None = None) -> None:
        super().__init__(_shaped(X), y, weights, features)
        self.given: list[Any] = [
            X,
            y if is_dask_collection(y) else self.y,
            weights if is_dask_collection(weights) else self.weights,
        ]
        self.runner = self.steady = Steady(self.given, _as_arrays)
        self.distant, self.resident_rows = CLUSTER, None

    def _matched(self, values: Any, name: str) -> Any:
        array = numeric(_shaped(values), name)
        if array.ndim not in (1, 2):
            raise FitlineError(f"The shape of {name.lower()} is {array.shape}. Give one value for each row.")
        return array

    def of_targets(self, targets: slice | Array) -> ArrayTable:
        X, y, weights = self.given
        return DaskArrayTable(X, getattr(y, "iloc", y)[:, targets], weights, self.features)

    def parts(self) -> Iterator[Part]:
        return self.steady.parts()

    def preview(self, rows: int = PREVIEW_ROWS) -> Part | None:
        return None


def _shaped(column: Any) -> Any:
    return column.to_dask_array() if hasattr(column, "to_dask_array") else column


def _as_arrays(X: Any, y: Any, weights: Any) -> tuple[Any, ...]:
    table = ArrayTable(X, y, weights)
    return table.X, table.y, table.weights


def lazily(function: Callable[[Any], Array], rows: Any, columns: int | None) -> Any:
    """`function` of each partition, as a Dask collection. It returns so many `columns`, or with None a vector."""
    if is_a(rows, "dask.array", "Array"):
        rows = by_rows(rows if rows.ndim == 2 else rows[:, None])
        shape = {"drop_axis": 1} if columns is None else {"chunks": (rows.chunks[0], (columns,))}
        return rows.map_blocks(function, meta=np.empty((0,) if columns is None else (0, 0)), **shape)
    import pandas

    def labelled(values: Array, index: Any) -> Any:
        return pandas.Series(values, index, name="prediction") if columns is None else pandas.DataFrame(values, index)

    meta = labelled(np.empty(0 if columns is None else (0, columns)), rows._meta.index)
    return rows.map_partitions(lambda partition: labelled(function(partition), partition.index), meta=meta)
