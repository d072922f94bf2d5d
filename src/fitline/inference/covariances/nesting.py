"""Whether each level of an absorbed category lies within one group."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.scored import Scored
from fitline.support.devices import Array


@dataclass(frozen=True)
class Nesting:
    owners: list[Array]  # for each category, a group of each level; NaN for a level with no row yet
    nested: list[bool]

    @staticmethod
    def of(column: str, _: Scored, fitted: Scored) -> "Nesting":
        assert fitted.rows.keys is not None
        values, groups = fitted.rows.values, fitted.rows.keys[column]
        found = Nesting([], [])
        for category in values.layout.absorbed:
            codes, owners = values.codes(category), np.full(len(values.layout.shares[category]), np.nan)
            owners[codes] = groups
            found.owners.append(owners)
            found.nested.append(_agree(owners[codes], groups))
        return found

    def __add__(self, later: "Nesting") -> "Nesting":
        agree = map(_agree, self.owners, later.owners)
        nested = [all(each) for each in zip(self.nested, later.nested, agree, strict=True)]
        return Nesting(list(map(np.fmax, self.owners, later.owners)), nested)


def _agree(left: Array, right: Array) -> bool:
    """NaN agrees with anything."""
    return not ((left < right) | (left > right)).any()
