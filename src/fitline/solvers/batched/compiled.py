"""The kernel as machine code. Importing this module loads numba."""

from numba.extending import overload

from fitline.solvers.batched import kernel
from fitline.summary.compiled.machinery import run, strict
from fitline.support.devices import Array

overload(kernel.span)(lambda start, stop: lambda start, stop: range(start, stop))
for _stage in (
    kernel.set_floors,
    kernel.eliminate,
    kernel.set_figures,
    kernel.undo_shifts,
    kernel.set_coefficients,
    kernel.in_double,
):
    strict(_stage)


def by_tiles(sums: Array, rows: Array, origins: Array, steps: Array, settings: Array, out: Array) -> None:
    run(kernel.by_tiles, (sums, rows, origins, steps, settings), (out,))
