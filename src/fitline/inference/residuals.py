"""The passes that need residuals: errors of each part, leave-one-out, robust errors, and whatever else watches."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.inference.metrics import Errors
from fitline.inference.predictor import Predictor
from fitline.inference.scored import SELF_FITTED, Scored
from fitline.summary.products import block_rows
from fitline.support.devices import Array, namespace, to_host
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS, PART_NAMES, TRAIN, scrambled

# Takes a part's used rows, then those of them that were fitted. What it returns is merged with `+`, in order.
Watcher = Callable[[Scored, Scored], Any]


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


def error_watchers(data: Dataset, predictor: Predictor, leave_one_out: bool) -> dict[str, Watcher]:
    def errors(part: int, scored: Scored, fitted: Scored) -> Errors:
        chosen = fitted if part == TRAIN else _part(scored, part)
        return Errors.of(predictor, chosen.rows, chosen.residuals)

    parts = [part for part, size in enumerate(data.split.sizes) if size] if data.split else [TRAIN]
    watchers: dict[str, Watcher] = {PART_NAMES[part]: partial(errors, part) for part in parts}
    if leave_one_out:
        watchers["cross_validated"] = lambda _, fitted: Errors.of(
            predictor, fitted.rows, fitted.residuals / fitted.slack
        )
    return watchers


def with_smearing(data: Dataset, predictor: Predictor) -> Predictor:
    """The exponential of a fitted logarithm estimates a median. This factor turns it into the mean."""

    def sums(_: Scored, fitted: Scored) -> Array:
        xp = namespace(fitted.residuals)
        weights = xp.ones_like(fitted.residuals) if fitted.rows.weights is None else fitted.rows.weights
        return np.array([float(weights @ xp.exp(fitted.residuals)), float(xp.sum(weights))])

    total, weight = watch(data, predictor, {"sums": sums}, leverage=False)["sums"]
    return replace(predictor, smearing=float(total / weight))


def sandwich_filling(predictor: Predictor, _: Scored, fitted: Scored) -> Array:
    """HC3's middle matrix in the orthonormal basis. A row that fits itself is given the pooled variance."""
    uncertainty, rows, xp = predictor.require_uncertainty("robust errors"), fitted.rows, namespace(fitted.residuals)
    sizes = xp.where(fitted.leverage < SELF_FITTED, fitted.weighted / fitted.slack, uncertainty.variance**0.5)
    sizes = sizes if rows.weights is None else sizes * rows.weights**0.5
    total, start = 0.0, 0
    for block in rows.blocks(block_rows(rows, len(predictor.equation.basis.terms) + 1)):
        scaled = uncertainty.whitened(predictor.equation.lines(block.values)) * sizes[start : start + len(block)]
        total, start = total + scaled @ scaled.T, start + len(block)
    return to_host(total)


def with_sandwich(predictor: Predictor, filling: Array) -> Predictor:
    values, vectors = np.linalg.eigh(filling)
    uncertainty = replace(predictor.require_uncertainty("robust errors"), root=vectors * np.sqrt(values.clip(min=0)))
    return replace(predictor, uncertainty=uncertainty)


@dataclass(frozen=True)
class Sampler:
    """One row, chosen by a seeded hash, from each run of `stride` used rows. Parts make no difference."""

    stride: float
    seed: int
    keep: tuple[int, ...] = ()  # the numbers of rows to take as well

    def __call__(self, scored: Scored, _: Scored) -> list[Scored]:
        return [scored.take(self.chosen(scored.rows)).on_host()]

    def chosen(self, rows: Rows) -> Array:
        """Places among these rows, all of them training rows."""
        first, count, groups = rows.used_before, len(rows), rows.groups
        chosen = np.arange(count)
        if self.stride > 1:
            runs = np.arange(max(int(first / self.stride) - 1, 0), int((first + count) / self.stride) + 2)
            starts, ends = (np.floor(each * self.stride).astype(np.int64) for each in (runs, runs + 1))
            chosen = starts + (scrambled(runs, self.seed) % (ends - starts).astype(np.uint64)).astype(np.int64) - first
            chosen = chosen[(chosen >= 0) & (chosen < count)]
            if self.keep:
                chosen = np.union1d(chosen, np.flatnonzero(np.isin(rows.numbers, self.keep)))
        return chosen if groups is None else chosen[groups[chosen] < FOLDS]


def fold_errors(datasets: list[Dataset], predictor: Predictor) -> list[Errors]:
    """Each fold's errors under its own column of coefficients. Give one dataset for all folds, or one for each."""
    coefficients = predictor.equation.coefficients

    def errors(folds: range, rows: Rows) -> list[Errors]:
        found = []
        for fold in folds:
            held = rows.take(np.flatnonzero(rows.groups == fold))
            equation = replace(predictor.equation, coefficients=coefficients[:, fold : fold + 1])
            residuals = Scored.of(replace(predictor, equation=equation), held, leverage=False).residuals
            found.append(Errors.of(predictor, held, residuals))
        return found

    shares = [range(FOLDS)] if len(datasets) == 1 else [range(fold, fold + 1) for fold in range(FOLDS)]
    passes = (
        data.reduce(partial(errors, folds), lambda left, right: list(map(operator.add, left, right)))
        for data, folds in zip(datasets, shares, strict=True)
    )
    return [each for found in passes for each in found]
