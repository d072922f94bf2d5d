"""Cross-products computed by MLX, whose GPU has no float64: short float32 sums, merged in float64."""

from functools import cache
from typing import Any

import mlx.core as mx
import numpy as np

from fitline.support.devices import Array

RUN = 256  # rows in one float32 sum


@cache
def _device(default: str) -> Any:
    """The default device, unless its matrix products round their factors to TF32."""
    probe = mx.full((2, 32, RUN), 1 + 2.0**-12, dtype=mx.float32)
    product = probe @ mx.ones((2, RUN, 32), dtype=mx.float32)
    return mx.default_device() if product[0, 0, 0].item() > RUN else mx.cpu


def single_products(expanded: Array) -> Array:
    """The terms were shifted in float64, so only what remains of each value is rounded to float32."""
    width, count = expanded.shape
    # Powers of two keep the squares within float32's range.
    scales = np.ldexp(1.0, np.frexp(np.abs(expanded).max(axis=1, initial=0.0))[1])
    run = max(RUN, min(width, 8 * RUN))
    padded = np.zeros((width, (count // run + 1) * run), dtype=np.float32)
    np.divide(expanded, scales[:, None], out=padded[:, :count], casting="same_kind")
    with mx.stream(_device(str(mx.default_device()))):
        runs = mx.array(padded).reshape(width, -1, run).transpose(1, 0, 2)
        products = np.asarray(runs @ runs.transpose(0, 2, 1))
    return np.asarray(products.sum(axis=0, dtype=np.float64) * np.outer(scales, scales))
