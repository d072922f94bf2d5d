"""A column of pandas, polars, Arrow or Python as a NumPy or an Arrow array, with the meaning that its type gave it."""

import datetime
from numbers import Real
from typing import Any

import numpy as np

from fitline.support.devices import is_a, on_device, to_host
from fitline.support.errors import FitlineError, quoted

_TIMESTAMPS = {np.dtype(f"datetime64[{unit}]").str for unit in ("s", "ms", "us", "ns")}  # which Arrow can share
_NOT_A_TIME = np.iinfo(np.int64).min


def cells(column: Any) -> Any:
    """Plain numbers where the column holds them, and an Arrow array otherwise.

    A category is a dictionary array. Its type is `ordered` if the dictionary holds the levels in a declared order.
    """
    if on_device(column):
        column = to_host(column.detach() if hasattr(column, "detach") else column)
    dtype = getattr(column, "dtype", None)
    if is_a(column, "polars", "Series"):
        return _of_polars(column)
    if is_a(dtype, "pandas", "SparseDtype"):
        return cells(np.asarray(column))
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not np.ma.isMaskedArray(column):
        return np.asarray(column)
    import pyarrow as pa

    if isinstance(dtype, np.dtype) and dtype.str in _TIMESTAMPS and not np.ma.isMaskedArray(column):
        from fitline.tables.cells.buffers import from_numpy

        ticks = np.asarray(column).view(np.int64)
        known = None if ticks.min(initial=0) > _NOT_A_TIME else ticks > _NOT_A_TIME
        return from_numpy(ticks, known).view(pa.from_numpy_dtype(dtype))
    if isinstance(column, pa.Array | pa.ChunkedArray):
        is_of_pandas = getattr(column.type, "extension_name", "").startswith("pandas.")
        return cells(column.to_pandas()) if is_of_pandas else column
    if is_a(dtype, "pandas", "CategoricalDtype"):
        category, levels = getattr(column, "array", column), column.dtype.categories
        levels = cells(levels.astype(str) if is_a(levels, "pandas", "IntervalIndex") else levels)
        return pa.DictionaryArray.from_arrays(category.codes, levels, mask=category.codes < 0, ordered=True)
    # Arrow holds a period as a bare count, and an interval as a pair.
    if is_a(dtype, "pandas", "PeriodDtype"):
        return cells(getattr(column, "array", column).to_timestamp())
    if is_a(dtype, "pandas", "IntervalDtype"):
        return as_category(cells(column.astype("category")), ordered=False)
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(_as_text, column), pa.large_string())
    # Among dates Arrow takes a number for a count of microseconds, may cut the time off a date, and keeps one zone.
    if pa.types.is_temporal(array.type) and getattr(dtype, "kind", "O") == "O":
        strays = (Real, datetime.datetime) if pa.types.is_date(array.type) else Real
        zones = {str(cell.tzinfo) for cell in column if isinstance(cell, datetime.datetime) and cell == cell}
        if len(zones) > 1 or any(isinstance(cell, strays) and cell == cell for cell in column):
            return pa.array(map(_as_text, column), pa.large_string())
    return array


def _of_polars(column: Any) -> Any:
    import polars

    if str(column.dtype).endswith("Int128"):  # which neither NumPy nor Arrow has
        narrow = column.cast(polars.Int64, strict=False)
        column = narrow if narrow.null_count() == column.null_count() else column.cast(polars.Float64)
    if (column.dtype.is_float() or column.dtype.is_integer()) and not column.null_count():
        return column.to_numpy()
    if column.dtype == polars.Object:
        return cells(column.to_list())
    return as_category(column.to_arrow(), ordered=True) if column.dtype == polars.Enum else column.to_arrow()


def _as_text(cell: Any) -> str | None:
    """Cells of mixed types are read as the text that they print as, like those of a file."""
    if cell is None or str(cell) in ("<NA>", "NaT"):
        return None
    return f"{cell / datetime.timedelta(days=1):.17e}" if isinstance(cell, datetime.timedelta) else str(cell)


def as_category(array: Any, *, ordered: bool) -> Any:
    """A column that is no dictionary yet has no order to keep."""
    import pyarrow as pa

    if not pa.types.is_dictionary(array.type):
        return array if pa.types.is_null(array.type) else array.dictionary_encode()
    return array.cast(pa.dictionary(array.type.index_type, array.type.value_type, ordered))


def pandas_types(schema: Any) -> dict[str, str]:
    """pandas' name for the type of each column, if an Arrow schema came from one of its frames."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return {
        each.get("field_name"): "category" if each["pandas_type"] == "categorical" else each["numpy_type"]
        for each in columns
    }


def index_fields(schema: Any) -> set[str]:
    """Where an Arrow schema holds a pandas index. One with no name is still known after another library's rewrite."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return {field for field in schema.names if field in index or field.startswith("__index_level_")}


def as_written(array: Any, pandas_type: str, name: str) -> Any:
    """An Arrow column that came from pandas, as `cells` gives the original."""
    if pandas_type == "category":
        return as_category(array, ordered=True)
    # The notes outlive a column that was since replaced by one of another type.
    is_stored_so = str(array.type).startswith(("int64", "struct", "extension"))
    if not (is_stored_so and pandas_type.startswith(("period[", "interval["))):
        return array
    try:
        from pandas.api.types import pandas_dtype
    except ImportError:
        raise FitlineError(f"Column {quoted(name)} is a {pandas_type} of pandas. Install pandas to read it.") from None
    return cells(pandas_dtype(pandas_type).__from_arrow__(array))
