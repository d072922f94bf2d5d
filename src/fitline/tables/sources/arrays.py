"""Arrays as a table: a matrix of features, with a target and weights beside it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.support.devices import (
    AnyArray,
    Array,
    as_real,
    beside,
    is_a,
    is_mlx,
    is_sparse,
    namespace,
    on_device,
    real_type,
    with_all_digits,
)
from fitline.support.errors import FitlineError
from fitline.tables.sources.series import cells
from fitline.tables.table import PREVIEW_ROWS, Block, Kind, Reader, Table, spread

TARGET, WEIGHTS = "y", "weights"
_MOST_CELLS = 2_000_000  # in a part
_LEAST_ROWS = 4096  # that a part may be cut down to


@lru_cache(maxsize=8)
def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def row_ranges(rows: int, columns: int) -> Iterator[slice]:
    """Equal parts: large enough to repay a thread, small enough for the cache. They do not depend on the cores."""
    most = max(_MOST_CELLS // max(columns, 1), _LEAST_ROWS)
    count = max(-(-rows // most), min(rows // 8192, 8), 1)
    return _equal_ranges(rows, count + count % 2 if count > 1 else 1)


def _equal_ranges(rows: int, count: int) -> Iterator[slice]:
    return (slice(rows * part // count, rows * (part + 1) // count) for part in range(count))


def stacked(columns: Sequence[AnyArray], rows: int) -> AnyArray:
    """1-D arrays as the columns of one matrix."""
    if (home := next(filter(on_device, columns), None)) is not None:
        xp = namespace(home)
        return xp.stack([xp.asarray(column, dtype=xp.float64, device=home.device) for column in columns], axis=1)
    matrix = np.empty((len(columns), rows), np.result_type(np.float32, *set(map(real_type, columns))))
    for place, column in zip(matrix, columns, strict=True):
        place[:] = column
    return matrix.T


class Columns:
    """A matrix held as separate columns. Only the rows of one part are ever put together."""

    ndim = 2

    def __init__(self, columns: Sequence[Array]) -> None:
        self.columns = columns
        self.shape = (len(columns[0]), len(columns))

    def __getitem__(self, rows: slice) -> "Columns":
        return Columns([column[rows] for column in self.columns])


def realised(matrix: Any) -> AnyArray:
    """One part of a matrix, as floating-point numbers."""
    return stacked(matrix.columns, matrix.shape[0]) if isinstance(matrix, Columns) else as_real(matrix)


class NotNumbersError(FitlineError, TypeError):
    """scikit-learn's users expect a `TypeError` here."""


def numeric(value: Any, name: str) -> AnyArray:
    """An array of real numbers, left where it lives. MLX arrays are viewed through NumPy, as they share memory."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    if is_sparse(value) and value.dtype.kind in "fiub":
        return value.tocsr()
    if isinstance(value, Columns) or is_a(value, "dask.array", "Array"):
        return value
    if on_device(value) and "complex" not in str(value.dtype):
        return value.detach() if is_a(value, "torch", "Tensor") else value
    if is_a(value, "polars", "Series"):
        value = cells(value)
    if is_mlx(value) and "bfloat16" in str(value.dtype):
        import mlx.core

        value = value.astype(mlx.core.float32)
    if "complex" in str(getattr(value, "dtype", "")):
        raise FitlineError(f"Complex data not supported: {name} must hold real numbers.")
    try:
        if is_a(value, "numpy.ma", "MaskedArray"):
            value = value.astype(real_type(value.compressed())).filled(np.nan)
        array = np.asarray(value)
        if array.dtype.kind in "cMm":
            raise ValueError(f"its type is {array.dtype}")
        return with_all_digits(array if array.dtype.kind in "fiub" else array.astype(np.float64), value)
    except (ValueError, TypeError) as error:
        raise NotNumbersError(
            f"{name} must be an array of numbers ({error}). For text or dates, give fitline.fit a data frame."
        ) from None


class ArrayTable(Table):
    """A payload is the rows of `X`, `y` and the weights, in a tuple. Either of the last two may be None."""

    has_header = False

    def __init__(self, X: Any, y: Any = None, weights: Any = None, features: Sequence[str] | None = None) -> None:
        self.mlx = is_mlx(X)
        X = numeric(X, "X")
        if X.ndim not in (1, 2):
            raise FitlineError(f"X must have rows and columns, but its shape is {tuple(X.shape)}.")
        self.X = X if X.ndim == 2 else X[:, None]
        self.y: Any = None if y is None else self._matched(y, "y")
        self.weights = None if weights is None else self._matched(weights, "The weights")
        if self.weights is not None and self.weights.ndim != 1:
            raise FitlineError(f"The weights must be one number a row, but their shape is {self.weights.shape}.")
        self.features = tuple(features) if features else numbered(self.X.shape[1])
        beside = {TARGET: y, WEIGHTS: weights}
        self.names = (*self.features, *(name for name, values in beside.items() if values is not None))
        if on_device(X) or self.mlx:
            self.runner = Threads(1)  # a device has its own parallelism, and its current stream belongs to a thread
        if on_device(X) and str(X.device) != "cpu":
            self.distant = "a GPU"
        self.resident_rows = self.X.shape[0]

    def of_targets(self, targets: slice | Array) -> "ArrayTable":
        one = type(self)(self.X, self.y[:, targets], self.weights, self.features)
        one.mlx, one.runner = self.mlx, self.runner
        return one

    def rename_beside(self, names: Sequence[str]) -> None:
        """Give the target and the weights other names."""
        self.names = (*self.features, *names)

    def _matched(self, values: Any, name: str) -> AnyArray:
        array = numeric(values.toarray() if is_sparse(values) else values, name)
        if on_device(array) or (on_device(self.X) and hasattr(values, "dtype")):
            here, there = (f"{getattr(each, 'device', 'cpu')} ({type(each).__module__})" for each in (self.X, values))
            if here != there:
                raise FitlineError(f"X is on the device {here} but {name.lower()} on {there}. Move both to one device.")
        if array.ndim not in (1, 2) or array.shape[0] != self.X.shape[0]:
            raise FitlineError(
                f"X has {self.X.shape[0]:,} rows, but the shape of {name.lower()} is {tuple(array.shape)}. "
                "Give one value for each row."
            )
        return array if on_device(array) else beside(self.X, array)

    def _part(self, rows: slice, share: float) -> Part:
        arrays = (self.X, self.y, self.weights)
        return Part(
            tuple(array if array is None or share == 1 else _rows_of(array, rows) for array in arrays), share=share
        )

    def parts(self) -> Iterator[Part]:
        rows, columns = self.X.shape
        if rows <= _LEAST_ROWS:
            return iter([Part((self.X, self.y, self.weights), share=1.0)])
        if on_device(self.X):
            # Large parts keep a device busy. Steps expand them a fraction at a time.
            step = max(rows // 6, (32_000_000 if self.distant else 4_000_000) // max(columns, 1)) // 1024 * 1024 + 1024
            ranges = [slice(start, start + step) for start in range(0, rows, step)]
        elif is_sparse(self.X):
            # Each part has a dense summary to fill and merge, so there are few.
            count = 1 if self.X.nnz < 500_000 else 2 * (self.X.nnz // 20_000_000 + 1)
            ranges = list(_equal_ranges(rows, count))
        else:
            ranges = list(row_ranges(rows, columns))
        return (self._part(each, 1 / len(ranges)) for each in ranges)

    def preview(self, rows: int = PREVIEW_ROWS) -> Part | None:
        return self._part(spread(self.X.shape[0], rows), 0.0)

    def reader(self, wanted: Mapping[str, Kind | None], *, survey: bool) -> Reader:
        return _ArrayReader(self.features, self.names[len(self.features) :], dict.fromkeys(wanted, "number"))


def _rows_of(array: Any, rows: slice) -> Any:
    """A view. SciPy's own slicing and constructor would copy a sparse matrix's entries."""
    if not is_sparse(array) or rows.step:
        return array[rows]
    starts = array.indptr[rows.start : rows.stop + 1]
    view = type(array)((len(starts) - 1, array.shape[1]), dtype=array.dtype)
    entries = slice(starts[0], starts[-1])
    view.indptr, view.indices, view.data = starts - starts[0], array.indices[entries], array.data[entries]
    return view


class _ArrayReader(Reader):
    def __init__(self, features: tuple[str, ...], others: tuple[str, ...], kinds: Mapping[str, Kind]) -> None:
        self.features = features
        self.others = others
        self.kinds = kinds

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.features)}

    def __call__(self, payload: Any, names: Sequence[str]) -> Block:
        X, *others = (each for each in payload if each is not None)
        vectors = (each if each.ndim == 1 else each[:, 0] for each in others)
        return _ArrayBlock(self, X, dict(zip(self.others, vectors, strict=True)))


class _ArrayBlock(Block):
    def __init__(self, reader: _ArrayReader, X: Any, others: Mapping[str, AnyArray]) -> None:
        super().__init__(X.shape[0], others)
        self.reader = reader
        self.X = realised(X)

    def column(self, name: str) -> Any:
        places = self.reader.places
        return self.X[:, places[name]] if name in places else self.columns[name]

    def matrix(self, names: tuple[str, ...]) -> Any | None:
        if names == self.reader.features:
            return self.X
        places = self.reader.places
        known = all(map(places.__contains__, reversed(names)))
        return self.X[:, [places[name] for name in names]] if known else None
