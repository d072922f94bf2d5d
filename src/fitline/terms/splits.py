"""Which part of a split, and which fold of it, each used row belongs to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("train", "validation", "test")
FOLDS = 10
SHUFFLED_ROWS = 1_000_000


def scrambled(numbers: Array, seed: int) -> Array:
    """A well-mixed 64-bit hash of each number: the output function of SplitMix64."""
    state = (numbers.astype(np.uint64) + np.uint64((seed * 0xD1B54A32D192ED03 + 1) % 2**64)) * 0x9E3779B97F4A7C15
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return np.asarray(state ^ (state >> 31))


@dataclass(frozen=True, eq=False)
class Split:
    """A row's group is `part * FOLDS + fold`."""

    rows: int
    sizes: tuple[int, int, int]  # past SHUFFLED_ROWS these are expected sizes
    seed: int
    shuffled: Array | None

    @staticmethod
    def sizes_of(rows: int, shares: tuple[float, ...] | None) -> tuple[int, int, int]:
        exact = [Fraction(repr(share)) for share in shares or (1.0,)]
        # Held-out parts round up, in floating point, as in scikit-learn's train_test_split.
        held = [math.ceil(float(share / sum(exact)) * rows) for share in exact[1:]]
        validation, test = [0, 0, *held][-2:]
        sizes = (rows - validation - test, validation, test)
        if sizes[TRAIN] < 1:
            raise FitlineError(
                f"Splitting {counted(rows, 'row')} by {':'.join(f'{share:g}' for share in shares or ())} leaves the "
                "training part empty. Give it a larger share, or leave --split out."
            )
        return sizes

    @staticmethod
    def of(rows: int, shares: tuple[float, ...] | None, seed: int) -> "Split":
        sizes, shuffled = Split.sizes_of(rows, shares), None
        if rows <= SHUFFLED_ROWS:
            shuffled = np.empty(rows, dtype=np.int8)
            shuffled[np.random.RandomState(seed).permutation(rows)] = _group_of(np.arange(rows), sizes)
        return Split(rows, sizes, seed, shuffled)

    def groups(self, start: int, count: int, keys: Mapping[str, Array] | None = None) -> Array:
        """Of so many used rows from the `start`. Their `keys` matter to a split that keeps those together."""
        if self.shuffled is not None:
            return self.shuffled[start : start + count]
        ranks = scrambled(np.arange(start, start + count), self.seed) % np.uint64(self.rows)
        return _group_of(ranks.astype(np.int64), self.sizes)


def _group_of(ranks: Array, sizes: tuple[int, int, int]) -> Array:
    part = np.full(len(ranks), TRAIN, dtype=np.int8)
    part[ranks < sizes[TEST] + sizes[VALIDATION]] = VALIDATION
    part[ranks < sizes[TEST]] = TEST
    return np.asarray(part * FOLDS + (ranks % FOLDS).astype(np.int8))
