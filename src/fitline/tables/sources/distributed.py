"""Dask frames and arrays as tables. A payload is a delayed partition, which only a worker ever sees."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fitline.options import ReadOptions
from fitline.passes.cluster import CLUSTER, Cluster
from fitline.passes.outcome import Part
from fitline.support.devices import Array, is_a
from fitline.support.errors import FitlineError
from fitline.tables.arrow import ArrowTable, Load
from fitline.tables.sources.arrays import ArrayTable
from fitline.tables.sources.frames import names_of
from fitline.tables.sources.series import cells
from fitline.tables.table import PREVIEW_ROWS


def as_dask_array(value: Any) -> Any:
    import dask.array

    return value.to_dask_array() if hasattr(value, "to_dask_array") else dask.array.asarray(value)


class DaskFrameTable(ArrowTable):
    runner = Cluster()
    distant = CLUSTER

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self.names, self.options = names_of(frame.columns), options
        self.partitions = frame.to_delayed()

    def parts(self) -> Iterator[Part]:
        return map(Part, self.partitions)

    def loader(self) -> Load:
        places = {name: place for place, name in enumerate(self.names)}
        return lambda partition, names: {name: cells(partition.iloc[:, places[name]]) for name in names}


class DaskArrayTable(ArrayTable):
    def __init__(self, X: Any, y: Any = None, weights: Any = None, features: Sequence[str] | None = None) -> None:
        super().__init__(as_dask_array(X), y, weights, features)
        self.runner, self.distant, self.resident_rows = Cluster(), CLUSTER, None
        columns = [
            [None] * self.X.numblocks[0] if array is None else _by_rows(array).to_delayed().ravel()
            for array in (self.X, self.y, self.weights)
        ]
        self.payloads = list(zip(*columns, strict=True))

    def _matched(self, values: Any, name: str) -> Any:
        array = as_dask_array(values)
        unknown = np.isnan(self.X.shape[0]) or np.isnan(array.shape[0])
        if unknown and array.numblocks[0] == self.X.numblocks[0]:
            return array
        if array.shape[0] != self.X.shape[0]:
            raise FitlineError(
                f"X and {name.lower()} do not have the same known number of rows. Give one value for each row, and "
                "call compute_chunk_sizes() on an array whose chunks are unknown."
            )
        return array.rechunk({0: self.X.chunks[0]})

    def parts(self) -> Iterator[Part]:
        return map(Part, self.payloads)

    def preview(self, rows: int = PREVIEW_ROWS) -> Part | None:
        return None


def _by_rows(array: Any) -> Any:
    return array if array.ndim == 1 or array.numblocks[1] == 1 else array.rechunk({1: -1})


def lazily(function: Callable[[Any], Array], rows: Any, columns: int | None) -> Any:
    """`function` of each partition, as a Dask collection. It returns so many `columns`, or with None a vector."""
    if is_a(rows, "dask.array", "Array"):
        rows = _by_rows(rows if rows.ndim == 2 else rows[:, None])
        shape = {"drop_axis": 1} if columns is None else {"chunks": (rows.chunks[0], (columns,))}
        return rows.map_blocks(function, meta=np.empty((0,) if columns is None else (0, 0)), **shape)
    import pandas

    def labelled(values: Array, index: Any) -> Any:
        return pandas.Series(values, index, name="prediction") if columns is None else pandas.DataFrame(values, index)

    meta = labelled(np.empty(0 if columns is None else (0, columns)), rows._meta.index)
    return rows.map_partitions(lambda partition: labelled(function(partition), partition.index), meta=meta)
