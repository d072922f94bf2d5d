"""Compiling loops with numba, and calling them."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.extending import intrinsic, register_jitable

from fitline.passes import blas
from fitline.passes.progress import explain_pause
from fitline.support import extended
from fitline.support.devices import Array
from fitline.support.extended import add, leading, multiply, square_root, two_sum

F = TypeVar("F", bound=Callable[..., Any])
index = np.uint64  # an unsigned index spares numba the test for a negative one, which blocks vector code
_compiling = threading.Lock()

for _function in (two_sum, extended._halves, extended._tidy, add, multiply, square_root, leading):
    register_jitable(_function)


def strict(function: F) -> F:
    """Compiled with IEEE rules: reordering would destroy the error terms of extended precision."""
    return register_jitable(error_model="numpy", fastmath=False)(function)  # type: ignore[no-any-return]


def reordered(function: F) -> F:
    """Compiled with leave to reorder sums and fuse products, which vector code needs. NaN still spreads."""
    return register_jitable(fastmath={"reassoc", "contract"})(function)  # type: ignore[no-any-return]


def _define_prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])
        return context.get_dummy_value()

    return types.void(types.intp), generate


# A hint to fetch an address into the second-level cache. It never faults, whatever the address.
prefetch = intrinsic(_define_prefetch)


@reordered
def dot(left: Array, right: Array, rows: int) -> Any:
    total = 0.0
    for row in range(rows):
        total += left[row] * right[row]
    return total


@cache
def _dispatcher(function: Callable[..., None]) -> Any:
    try:
        return njit(function, nogil=True, cache=True)
    except RuntimeError:  # no folder can be written, so each process compiles anew
        return njit(function, nogil=True)


@cache
def _entry(function: Callable[..., None], layout: tuple[tuple[str, int, str, bool], ...], columns: int) -> Any:
    """Machine code for arrays of these types, from the disk's cache or compiled now."""
    from numba import from_dtype
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                explain_pause("compiling the loops for large inputs; this is done only once")
            self.said = True

        def on_end(self, _: Any) -> None:
            pass

    signature = tuple(types.Array(from_dtype(np.dtype(kind)), *rest) for kind, *rest in layout)
    if columns:
        signature = (types.UniTuple(types.Array(types.float64, 1, "A", readonly=True), columns), *signature)
    with _compiling, event.install_listener("numba:compile", Notice()):
        return _dispatcher(function).compile(signature)


def run(
    function: Callable[..., None], inputs: tuple[Array, ...], outputs: tuple[Array, ...], columns: Sequence[Array] = ()
) -> None:
    """Inputs are typed as read-only with any strides, so one compilation serves every memory order.

    Any `columns` come first, as one tuple of float64. It is padded with the last, so that few lengths are compiled.
    """
    layout = [(array.dtype.str, array.ndim, "A" if array.ndim == 2 else "C", True) for array in inputs]
    layout += [(array.dtype.str, array.ndim, "C", False) for array in outputs]
    packed = [
        each if each.flags.aligned and (each.ndim == 2 or each.flags.c_contiguous) else each.copy() for each in inputs
    ]
    padded = tuple(np.require(each, np.float64, "A") for each in columns)
    padded += padded[-1:] * (-len(padded) % 16)
    _entry(function, tuple(layout), len(padded))(*([padded] if padded else []), *packed, *outputs)


@cache
def outruns_blas() -> bool:
    """Whether the loops have vectors twice as wide as BLAS's kernels, as where OpenBLAS does not know the processor."""
    return bool(binding.get_host_cpu_features().get("avx512f")) and blas.limited_to_avx2()
