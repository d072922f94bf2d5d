"""Telling array libraries apart, and moving small arrays between them and NumPy."""

import sys
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.support.errors import missing_extra

Array: TypeAlias = NDArray[Any]
# An array of NumPy, torch or CuPy: wherever the caller's rows live.
AnyArray: TypeAlias = Any

_FLOAT64 = np.dtype(np.float64)


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` against a class of a library, without importing that library."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def on_device(value: object) -> bool:
    return type(value) is not np.ndarray and (is_a(value, "torch", "Tensor") or is_a(value, "cupy", "ndarray"))


def is_mlx(value: object) -> bool:
    return type(value) is not np.ndarray and is_a(value, "mlx.core", "array")


def as_mlx(array: Array) -> Any:
    """In float32, since MLX's GPU has no float64."""
    import mlx.core

    return mlx.core.array(array.astype(np.float32))


def is_sparse(value: object) -> bool:
    if type(value) is np.ndarray:
        return False
    return is_a(value, "scipy.sparse", "sparray") or is_a(value, "scipy.sparse", "spmatrix")


def namespace(array: AnyArray) -> Any:
    if type(array) is np.ndarray or not on_device(array):
        return np
    try:
        from array_api_compat import array_namespace
    except ImportError:
        raise missing_extra("cuda", "A torch or CuPy array") from None
    return array_namespace(array)


def to_host(array: AnyArray) -> Array:
    if type(array) is np.ndarray:
        return array
    if is_a(array, "torch", "Tensor"):
        array = array.cpu().numpy()
    elif is_a(array, "cupy", "ndarray"):
        array = array.get()
    return np.asarray(array)


def beside(array: AnyArray, values: Array) -> AnyArray:
    """`values` in the library and on the device of `array`."""
    if type(array) is np.ndarray or not on_device(array):
        return values
    return namespace(array).asarray(np.array(values, order="C"), device=array.device)


def column_dots(left: Array, right: Array) -> Array:
    """The dot product of each column of one matrix with the same column of another."""
    return np.asarray(np.einsum("ij,ij->j", left, right))


def where_true(mask: AnyArray) -> Array:
    """The places at which a 1-D mask holds, on the host."""
    return to_host(namespace(mask).nonzero(mask)[0])


def as_real(array: AnyArray) -> AnyArray:
    """Floating-point numbers with the values of `array`. Only other types are copied."""
    if array.dtype is _FLOAT64:
        return array
    if on_device(array):
        xp = namespace(array)
        return array if array.dtype in (xp.float32, xp.float64) else xp.astype(array, xp.float64)
    return array.astype(real_type(array), copy=False)


def real_type(array: Any) -> np.dtype[Any]:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "f" and size >= 4:
        return np.dtype({4: np.float32, 8: np.float64}.get(size, np.longdouble))
    # Nanosecond timestamps and the like have more digits than float64 holds.
    wide = kind in "iu" and size == 8 and isinstance(array, np.ndarray) and array.size
    huge = wide and (array.max() > 2**53 or array.min() < -(2**53))
    return np.dtype(np.longdouble if huge else np.float64)


def with_all_digits(array: Array, source: Any) -> Array:
    """`array`, which NumPy made of `source`, or a wider one if it rounded integers beside nulls or floats."""
    if array.dtype != _FLOAT64 or getattr(source, "dtype", None) is _FLOAT64:
        return array
    if np.fmax.reduce(array, None, initial=0) < 2**53 and np.fmin.reduce(array, None, initial=0) > -(2**53):
        return array
    if hasattr(source, "iloc"):
        source = source.astype(object).to_numpy(na_value=np.nan)
    objects = np.array(source.to_pylist() if hasattr(source, "to_pylist") else source, dtype=object)
    return objects.astype(np.longdouble) if any(isinstance(each, Integral) for each in objects.flat) else array


def written_zeros(shape: tuple[int, ...]) -> Array:
    """For sums. The system maps a fresh page of `np.zeros` twice if it is read before it is written."""
    return np.full(shape, 0.0)
