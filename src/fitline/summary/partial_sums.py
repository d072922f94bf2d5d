"""Sums of sets of segments, which share what they have in common."""

from collections.abc import Mapping
from typing import Any


class PartialSums:
    """They are sums, never differences from the total, so what is 0 in each of the segments stays exactly 0."""

    def __init__(self, segments: Mapping[int, Any]) -> None:
        self.known: dict[tuple[int, ...], Any] = {(key,): each for key, each in segments.items()}

    def of(self, keys: tuple[int, ...]) -> Any:
        """The keys are in order. They are halved at their highest bit that differs."""
        if keys in self.known:
            return self.known[keys]
        bit = 1 << ((keys[0] ^ keys[-1]).bit_length() - 1)
        low, high = tuple(key for key in keys if not key & bit), tuple(key for key in keys if key & bit)
        total = self.of(low) + self.of(high)
        if keys[-1] - keys[0] == len(keys) - 1:  # a run, which other sets are likely to hold too
            self.known[keys] = total
        return total
