"""Columns that say when a row was observed, or to which group it belongs. Each gives a row one number, its key."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal

import numpy as np

from fitline.support.devices import Array, to_host
from fitline.support.errors import RowError, SurpriseError, quoted
from fitline.tables.table import Block, Text
from fitline.terms.rows import Rows
from fitline.terms.splits import scrambled

Role = Literal["time", "group"]
EXACT = 2**53  # the whole numbers that float64 holds
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


def is_beyond_floats(values: Array) -> bool:
    """Whether some are so large that a float cannot tell neighbouring whole numbers apart."""
    return bool(len(values)) and bool(np.fmax.reduce(values) >= EXACT or np.fmin.reduce(values) <= -EXACT)


def _of_label(label: str) -> int:
    """A whole number is its own key, so that a group is held out alike whether or not it is also a category."""
    if _WHOLE.fullmatch(label):
        return int(label)
    return int.from_bytes(blake2b(label.encode(errors="replace"), digest_size=8).digest(), "little") >> 11


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """A number is its own key. A group's label gives a hash, so no list of the groups is needed."""

    name: str
    role: Role
    is_named: bool  # by an option; or else it is only suspected, and may have gaps
    order: Mapping[str, int] | None = None  # of a time that is text
    aliases: Mapping[str, str] = field(default_factory=dict)  # other spellings of a category's levels
    is_guessed: bool = False  # whether it is read as numbers because those of the first rows are short enough
    _last: list[Any] = field(default_factory=lambda: [(None, None)])  # the parts of a frame share their labels

    def of(self, block: Block, rows: Rows, target: str) -> Array:
        """For these rows of the block. NaN is a missing value."""
        column = block.column(self.name)
        keys = self._of_labels(column.labels).take(column.codes) if isinstance(column, Text) else self._of(column)
        is_whole = not isinstance(column, Text) and to_host(column).dtype.kind in "iu"
        if not is_whole and not np.isfinite(keys.sum()):
            keys = np.where(np.isfinite(keys), keys, np.nan)
            if self.is_named:
                self._refuse_gaps(keys, block, rows, target)
        return keys if len(rows) == block.rows else keys[rows.places]

    def _of(self, column: Any) -> Array:
        values = to_host(column)
        keys = values.astype(np.float64, copy=False)
        if self.role == "time" or not is_beyond_floats(values):
            return keys
        if values.dtype.kind in "iu":
            return np.where(np.abs(keys) < EXACT, keys, scrambled(values, 0) >> 11)
        if self.is_guessed:
            raise SurpriseError(self.name)
        return keys

    def _of_labels(self, labels: Sequence[str]) -> Array:
        """With a last entry for a missing value."""
        known, keys = self._last[0]
        if known is not labels:
            spelled = [self.aliases.get(each, each) for each in labels] if self.aliases else labels
            if self.order is not None:
                keys = np.array([self.order.get(each, np.nan) for each in spelled], dtype=np.float64)
            else:
                keys = np.array(list(map(_of_label, spelled)), dtype=np.float64)
            keys = np.append(keys, np.nan)
            self._last[0] = (labels, keys)
        return np.asarray(keys)

    def _refuse_gaps(self, keys: Array, block: Block, rows: Rows, target: str) -> None:
        """A row with no target is passed over. So is one that is dropped, unless it is this very gap that drops it."""
        matters = np.zeros(block.rows, dtype=bool)
        matters[rows.places] = True
        if rows.missing and self.name in rows.missing:
            matters |= ~np.isnan(to_host(block.column(target)))
        if len(gaps := np.flatnonzero(matters & np.isnan(keys))):
            raise RowError(
                f"--{self.role} needs a value of {quoted(self.name)} in every row, but it is missing in ",
                int(gaps[0]),
                f". Fill in that row's {self.role}, or remove the row.",
            )
