"""The least value of each column and of the target, which says whether a logarithm can be advised."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.scored import Scored
from fitline.support.devices import AnyArray, Array, namespace, to_host
from fitline.terms.rows import columns_of


@dataclass(frozen=True)
class Lowest:
    values: Array  # only their signs are sure

    @staticmethod
    def of(scored: Scored, _: Scored) -> "Lowest":
        return Lowest(np.append(_least(columns_of(scored.rows.values)), _least(scored.rows.target)))

    def __add__(self, other: "Lowest") -> "Lowest":
        return Lowest(np.minimum(self.values, other.values))


def _least(matrix: AnyArray) -> Array:
    if not matrix.shape[0] or not matrix.shape[1]:
        return np.full(matrix.shape[1], np.inf)
    xp = namespace(matrix)
    early = to_host(xp.min(matrix[:64], axis=0))
    return to_host(xp.min(matrix, axis=0)) if (early > 0).any() else early
