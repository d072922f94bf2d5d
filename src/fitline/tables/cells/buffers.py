"""Moving values between Arrow, NumPy and Python. Arrow's own conversions import pandas, which is slow to load."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitline.support.devices import as_real

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
STRING = pa.large_string()


def whole(column: Any) -> Any:
    """`column` as one array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if not column.num_chunks:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_mask(array: Any) -> Mask:
    """A boolean array that has no nulls."""
    if not len(array):
        return np.zeros(0, np.bool_)
    bits = np.unpackbits(np.frombuffer(array.buffers()[1], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def to_numpy(array: Any, null: float = np.nan) -> NDArray[Any]:
    """An array of integers or floats, with no copy unless it has nulls."""
    letter = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    dtype = np.dtype(f"{letter}{array.type.bit_width // 8}")
    if not len(array):
        return np.zeros(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    if not array.null_count:
        return values
    return np.where(to_mask(array.is_null()), null, as_real(values) if np.isnan(null) else values)


def from_numpy(values: NDArray[Any], valid: Mask | None = None) -> Any:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bits, data])


def from_strings(strings: Sequence[str]) -> Any:
    encoded = [each.encode(errors="replace") for each in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.Array.from_buffers(STRING, len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))])


def to_strings(column: Any) -> Any:
    """A column of any type, written out. Nulls stay null."""
    if isinstance(column, np.ndarray):
        # Arrow has no long double.
        column = from_numpy(column.astype(np.float64) if column.dtype == np.longdouble else column, column == column)
    array = whole(column)
    if pa.types.is_dictionary(array.type):
        return to_strings(array.dictionary).take(array.indices)
    try:
        return array.cast(STRING)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return from_strings(["" if each is None else str(each) for each in array.to_pylist()])


def matching(strings: Any, pattern: str) -> Mask:
    """Which strings, none of them null, match `pattern` from end to end."""
    return to_mask(pc.match_substring_regex(strings, f"^(?:{pattern})$"))


def chosen(array: Any, mask: Mask) -> Any:
    return array if mask.all() else array.take(from_numpy(np.flatnonzero(mask)))


def cast_all(strings: Any, arrow_type: Any) -> Any | None:
    """The strings as `arrow_type`, if Arrow can parse every one."""
    try:
        # Arrow words an error for every string that fails, so a few go first.
        strings[:8].cast(arrow_type)
        return strings.cast(arrow_type)
    except pa.ArrowInvalid:
        return None
