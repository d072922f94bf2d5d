"""Cross-products of torch and CuPy arrays, in float64 and where the rows live."""

from fitline.devices import AnyArray, Array, namespace, to_host
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows


def device_products(basis: Basis, rows: Rows, size: int) -> Array:
    xp = namespace(rows.values)
    total = 0.0
    for block in rows.blocks(size):
        lines = basis.expand(block.values, block.target)
        if block.weights is not None:
            lines *= xp.sqrt(block.weights)
        total = total + _gram(lines)
    return to_host(total)


def _gram(lines: AnyArray) -> AnyArray:
    return lines @ lines.T
