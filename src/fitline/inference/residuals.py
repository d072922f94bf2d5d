"""The passes that need residuals: each part's errors, a sample of the rows, and whatever else watches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitline.inference.metrics import Errors, blanked
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.support.devices import Array
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS, PART_NAMES, TRAIN, scrambled

# Takes a part's used rows, then those of them that were fitted. What it returns is merged with `+`, in order.
Watcher = Callable[[Scored, Scored], Any]
RowTest = Callable[[Rows], Array]


def watch(data: Dataset, predictor: Predictor, watchers: Mapping[str, Watcher], *, leverage: bool) -> dict[str, Any]:
    """One pass, shared by all the watchers."""

    def step(rows: Rows) -> dict[str, Any]:
        scored = Scored.of(predictor, rows, leverage=leverage)
        fitted = _part(scored, TRAIN)
        return {name: watcher(scored, fitted) for name, watcher in watchers.items()}

    return data.reduce(step, lambda left, right: {name: left[name] + right[name] for name in left})


def _part(scored: Scored, part: int) -> Scored:
    groups = scored.rows.groups
    chosen = None if groups is None else np.flatnonzero(groups // FOLDS == part)
    return scored if chosen is None or len(chosen) == len(scored) else scored.take(chosen)


def errors_of(predictor: Predictor, scored: Scored, unscored: RowTest | None = None) -> Errors:
    residuals = blanked(scored.residuals, unscored(scored.rows)) if unscored and len(scored) else scored.residuals
    return Errors.of(scored.rows, residuals, predictor.smearing if predictor.encoding.log_target else None)


def error_watchers(data: Dataset, predictor: Predictor, unscored: RowTest | None = None) -> dict[str, Watcher]:
    """One for each part of the split. `unscored` picks the held-out rows that do not count."""

    def errors(part: int, scored: Scored, fitted: Scored) -> Errors:
        return errors_of(predictor, fitted) if part == TRAIN else errors_of(predictor, _part(scored, part), unscored)

    parts = [part for part, size in enumerate(data.split.sizes) if size] if data.split else [TRAIN]
    return {PART_NAMES[part]: partial(errors, part) for part in parts}


@dataclass(frozen=True)
class Sampler:
    """One row, chosen by a seeded hash, from each run of `stride` used rows. Parts make no difference."""

    stride: float
    seed: int
    keep: tuple[int, ...] = ()  # the numbers of rows to take as well
    # A category's column, and a mask of those of its levels that are taken whole or not at all.
    whole_levels: tuple[int, Array] | None = None

    def __call__(self, scored: Scored, _: Scored) -> list[Scored]:
        chosen = self.chosen(scored.rows)
        return [(scored if len(chosen) == len(scored) else scored.take(chosen)).on_host()]

    def chosen(self, rows: Rows) -> Array:
        """Places among these rows, all of them training rows."""
        first, count, groups = rows.used_before, len(rows), rows.groups
        chosen = np.arange(count)
        if self.stride > 1:
            runs = np.arange(max(int(first / self.stride) - 1, 0), int((first + count) / self.stride) + 2)
            starts, ends = (np.floor(each * self.stride).astype(np.int64) for each in (runs, runs + 1))
            chosen = starts + (scrambled(runs, self.seed) % (ends - starts).astype(np.uint64)).astype(np.int64) - first
            chosen = chosen[(chosen >= 0) & (chosen < count)]
            if self.whole_levels:
                column, is_whole = self.whole_levels
                codes = rows.values.codes(column)
                is_taken = is_whole & (scrambled(np.arange(len(is_whole)), self.seed) < 2.0**64 / self.stride)
                chosen = np.union1d(chosen[~is_whole[codes[chosen]]], np.flatnonzero(is_taken[codes]))
            if self.keep:
                chosen = np.union1d(chosen, np.flatnonzero(np.isin(rows.numbers, self.keep)))
        return chosen if groups is None else chosen[groups[chosen] < FOLDS]
