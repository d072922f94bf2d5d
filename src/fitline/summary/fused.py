"""The summary of narrow rows on a CUDA device in one read of them. Importing this module loads Triton.

With separate array operations, shifting a narrow matrix costs three times as much as multiplying it.
"""

from subprocess import CalledProcessError
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.errors import TritonError

from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows

_TILE, _MOST_TILES = 32, 256  # rows in a tile, and tiles in one program's sum
_PROGRAMS = 3072  # enough to fill a large card


# Triton evaluates annotations, and would refuse the name Any.
def _define(
    values: "Any",
    target: "Any",
    weights: "Any",
    shifts: "Any",
    out: "Any",
    rows: "Any",
    down: "Any",
    across: "Any",
    target_step: "Any",
    weight_step: "Any",
    columns: tl.constexpr,
    width: tl.constexpr,
    tile: tl.constexpr,
    tiles: "Any",
) -> None:
    """A tile's columns are the variables, the target and the constant, whose shift is -1."""
    program, column = tl.program_id(0).to(tl.int64), tl.arange(0, width)[None, :]
    shift, total = tl.load(shifts + column), tl.zeros((width, width), tl.float64)
    for step in range(tiles):
        row = (program * tiles + step) * tile + tl.arange(0, tile)[:, None]
        places = tl.where(
            column < columns, values + row * down + column.to(tl.int64) * across, target + row * target_step
        )
        block = tl.load(places, mask=(row < rows) & (column <= columns), other=0.0).to(tl.float64)
        block = tl.where(row < rows, block - shift, 0.0)
        weighted = block
        if weights is not None:
            weighted = block * tl.load(weights + row * weight_step, mask=row < rows, other=0.0)
        total = tl.dot(tl.trans(weighted), block, total, out_dtype=tl.float64)
    tl.store(out + program * width * width + tl.trans(column) * width + column, total)


_kernel = triton.jit(_define, do_not_specialize=["rows", "tiles"])


def fused_products(basis: Basis, rows: Rows) -> Array:
    """Raises `ImportError` where Triton finds no C compiler or driver library, or is too old for float64 products."""
    try:
        return _launched(basis, rows)
    except (TritonError, RuntimeError, AssertionError, OSError, CalledProcessError, BufferError) as error:
        raise ImportError("Triton cannot run the fused kernel") from error


def _launched(basis: Basis, rows: Rows) -> Array:
    values, target = torch.from_dlpack(rows.values), torch.from_dlpack(rows.target)
    weights = None if rows.weights is None else torch.from_dlpack(rows.weights)
    count, columns = values.shape
    tiles = min(max(-(-count // (_TILE * _PROGRAMS)), 64), _MOST_TILES)
    width, programs = max(triton.next_power_of_2(columns + 2), 16), -(-count // (_TILE * tiles))
    shifts = np.concatenate([basis.shifts, basis.target_shifts, [-1.0], np.zeros(width - columns - 2)])
    with torch.cuda.device(values.device):
        out = torch.empty((programs, width, width), dtype=torch.float64, device=values.device)
        _kernel[(programs,)](
            *(values, target, weights, torch.from_numpy(shifts).to(values.device), out, count),
            *(*values.stride(), target.stride(0), 0 if weights is None else weights.stride(0)),
            *(columns, width, _TILE, tiles),
            num_warps=1 if width <= 32 else 4,
            num_stages=1,  # pipelining made it three times slower on an H100
        )
        sums = out.sum(dim=0).cpu().numpy()
    order = [columns + 1, *range(columns + 1)]
    upper = np.triu(sums[np.ix_(order, order)])
    return np.asarray(upper + np.triu(upper, 1).T)
