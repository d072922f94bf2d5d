"""From whatever the caller gave to a table."""

import os
from collections.abc import Callable, Sequence
from datetime import date
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from fitline.options import ReadOptions
from fitline.support.devices import is_a, is_mlx, is_sparse, on_device
from fitline.support.errors import FitlineError, SurpriseError, quoted
from fitline.tables.sources.arrays import TARGET, WEIGHTS, ArrayTable, NotNumbersError, numbered
from fitline.tables.table import Table

R = TypeVar("R")
NameArrays = Callable[[Any], tuple[Any, Sequence[str] | None]]


def paths_in(data: Any) -> list[str | os.PathLike[str]]:
    given = list(data) if isinstance(data, list | tuple) else [data]
    return given if all(isinstance(each, str | os.PathLike) for each in given) else []


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def is_matrix(data: Any) -> bool:
    """An array or a list of numbers, whose columns have no names."""
    if isinstance(data, list | tuple):
        return bool(data) and not paths_in(data) and not hasattr(data[0], "keys")
    return hasattr(data, "ndim") and not hasattr(data, "columns") and not hasattr(data, "to_frame")


def array_table(X: Any, y: Any = None, weights: Any = None, features: Sequence[str] | None = None) -> ArrayTable:
    if not is_dask(X):
        if is_dask(y) or is_dask(weights):
            raise FitlineError(
                "y or the weights are a Dask collection, but X is not. Give all as Dask arrays, or none."
            )
        return ArrayTable(X, y, weights, features)
    from fitline.tables.sources.distributed import DaskArrayTable

    return DaskArrayTable(X, y, weights, features)


def open_table(
    data: Any,
    options: ReadOptions,
    beside: dict[str, Any],
    expected: Sequence[str] = (),
    name_arrays: NameArrays = lambda X: (X, None),
    *,
    as_cells: bool = False,
) -> Table:
    """`beside` holds a target and weights that were given as arrays, in that order, under the names to give them.

    `name_arrays` may reshape a plain array and name its columns. With `as_cells` its values follow the rules for cells.
    """
    if paths := paths_in(data):
        if beside:
            raise FitlineError("With a file, give the target, the weights and any keys as the names of its columns.")
        from fitline.tables.sources.paths import open_files

        return open_files(paths, options, expected)
    for option in ("separator", "encoding", "sheet"):
        if getattr(options, option) is not None:
            raise FitlineError(f"--{option} applies only to files. Leave it out.")
    if is_a(data, "dask.dataframe", "DataFrame"):
        from fitline.tables.sources.distributed import DaskFrameTable

        return DaskFrameTable(data, _unclashing(beside, data.columns), options)
    if isinstance(data, list) or any(hasattr(data, each) for each in ("keys", "collect_schema", "columns", "to_frame")):
        from fitline.tables.sources.frames import FrameTable, frame_columns

        if not is_dask(data) and (columns := frame_columns(data)) is not None:
            return FrameTable({**columns, **_unclashing(beside, columns)}, options)
    return _open_matrix(data, options, beside, name_arrays, as_cells)


def _open_matrix(
    data: Any, options: ReadOptions, beside: dict[str, Any], name_arrays: NameArrays, as_cells: bool
) -> Table:
    try:
        X, features = name_arrays(data)
        y, weights = (*beside.values(), None, None)[:2]
        table = array_table(X, y, weights, features)
    except NotNumbersError:
        from fitline.tables.sources.frames import date_columns

        if (dates := date_columns(data)) is None:
            raise
        features = name_arrays(np.empty((0, len(dates))))[1] or numbered(len(dates))
        return open_table(dict(zip(features, dates, strict=True)), options, beside)
    if is_sparse(X):
        raise FitlineError("Sparse matrices are for the estimators, such as fitline.LinearRegression().fit(X, y).")
    if table.y is not None and table.y.ndim == 2 and table.y.shape[1] != 1:
        raise FitlineError("A model has one target. For several, use fitline.LinearRegression().fit(X, y).")
    table.rename_beside(list(beside))
    if not (as_cells or options.na or options.decimal or options.dates):
        return table
    if is_dask(X) or on_device(X) or is_mlx(X):
        raise FitlineError("--categorical, --absorb, --na, --decimal and --dates need a data frame or a NumPy array.")
    from fitline.tables.sources.frames import FrameTable

    arrays = [*table.X.T, *(each.ravel() for each in (table.y, table.weights) if each is not None)]
    return FrameTable(dict(zip(table.names, arrays, strict=True)), options)


def _unclashing(beside: dict[str, Any], names: Any) -> dict[str, Any]:
    for name in beside:
        if name in names:
            raise FitlineError(
                f"The frame has a column {quoted(name)}, and so has the array given beside it. "
                "Give the column's name in place of the array, or drop the column."
            )
    return {name: _flat(each) for name, each in beside.items()}


def _flat(column: Any) -> Any:
    """A frame or an array of one column as that column."""
    if getattr(column, "shape", ())[1:] != (1,):
        return column
    return column[next(iter(column.columns))] if hasattr(column, "columns") else column[:, 0]


def is_name(given: Any) -> bool:
    """A frame's columns may be labelled by numbers, NumPy's too, or by dates."""
    return isinstance(given, str | Real | date)


def arrays_beside(target: Any, weights: Any) -> dict[str, Any]:
    """Those of a target and weights that are arrays and not names. A target that is a series keeps its name."""
    named = {}
    for value, default in ((target, TARGET), (weights, WEIGHTS)):
        if value is not None and not is_name(value):
            value = _flat(value)
            name = getattr(value, "name", None) if hasattr(value, "to_frame") else None
            own = name.strip() if default == TARGET and isinstance(name, str) else ""
            named[own or default] = value
    return named


def surveying_if_surprised(job: Callable[[bool], R]) -> R:
    """Run a job on what the first rows suggest. If a later row disagrees, run it again after a survey of all."""
    try:
        return job(False)
    except SurpriseError:
        return job(True)
