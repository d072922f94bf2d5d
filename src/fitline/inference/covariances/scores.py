"""Sums of the rows' scores by key. A row's score is its terms times its weighted residual."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.solvers.solution import Clipping
from fitline.summary.keyed import KeyedSums
from fitline.support.devices import Array, is_sparse, to_host
from fitline.support.extended import rounded
from fitline.terms.rows import Rows
from fitline.terms.slots import Slotted, scaled
from fitline.terms.splits import scrambled
from fitline.terms.tally import Tallies, Tally, coded, counts_of

_CHUNK_CELLS = 2**16


def watcher_name(*columns: str) -> str:
    return f"scores by {columns}"


@dataclass(frozen=True)
class ScoreSums:
    """A watcher. The key is one column's, or a pair's; with no column it is the row's place."""

    predictor: Predictor
    clipping: Clipping | None  # of Huber's loss
    columns: tuple[str, ...]

    def __call__(self, _: Scored, fitted: Scored) -> Tallies:
        keys = self.keys(fitted.rows)
        if np.isnan(keys.sum()):
            fitted, keys = fitted.take(np.flatnonzero(keys == keys)), keys[keys == keys]
        rows, residuals = fitted.rows.on_host(), to_host(fitted.residuals)
        if self.clipping:
            residuals = residuals.clip(-self.clipping.limit, self.clipping.limit) / self.clipping.inside
        distinct, places = coded(keys)
        summed = self._sparse if self.predictor.equation.uses_slots(rows.values) else self._dense
        sums = summed(rows, scaled(residuals, rows.weights), places, len(distinct))
        return Tallies((Tally(distinct, counts_of(places, len(distinct)), sums),))

    def keys(self, rows: Rows) -> Array:
        if not self.columns:
            return rows.numbers.astype(np.float64)
        assert rows.keys is not None
        if len(self.columns) == 1:
            return rows.keys[self.columns[0]]
        first, second = ((rows.keys[name] + 0.0).view(np.uint64) for name in self.columns)
        # The hash fills a float's digits and part of its exponent, so that even 10^7 pairs hardly ever collide.
        return np.asarray((scrambled(scrambled(first, 0) ^ second, 1) >> 3).view(np.float64))

    def _dense(self, rows: Rows, residuals: Array, places: Array, size: int) -> Array:
        equation, uncertainty = self.predictor.equation, self.predictor.require_uncertainty("robust errors")
        if equation.suits_loops(rows):
            from fitline.summary.compiled.scores import scores_by_key

            return scores_by_key(
                places, rows.values, equation.basis.shifts, residuals.astype(np.float64, copy=False), size
            )
        total, start = None, 0
        for block in equation.blocks(rows):
            terms, own = equation.expand(block.values), slice(start, start + len(block))
            terms = uncertainty.whitened(terms) if equation.arithmetic == "extended" else terms
            terms *= residuals[own]
            sums = KeyedSums.of(places[own], terms, size)
            total, start = sums if total is None else total + sums, own.stop
        assert total is not None
        return np.asarray(total.sums())

    def _sparse(self, rows: Rows, residuals: Array, places: Array, size: int) -> Any:
        from scipy.sparse import csr_array

        terms: Slotted = self.predictor.equation.expand(rows.values)
        shape = (size, len(self.predictor.equation.basis.terms) + 1)
        dense = KeyedSums.of(places, terms.dense * residuals, size).sums()
        cells = np.repeat(np.arange(size), len(terms.places)), np.tile(terms.places, size)
        total = csr_array((dense.ravel(), cells), shape=shape)
        for slot, own, values in zip(terms.slots, terms.cells, terms.values, strict=True):
            by_cell = csr_array((scaled(residuals, values), (places, own)), shape=(size, slot.size))
            to_terms = csr_array((np.ones(len(slot.cells)), (slot.cells, slot.places)), shape=(slot.size, shape[1]))
            total += by_cell @ to_terms
        return total

    def whitened(self, sums: Any) -> Array:
        """Some rows of a total's sums, in the orthonormal basis."""
        if self.predictor.equation.arithmetic == "extended":
            return np.asarray(sums)
        return np.asarray(
            sums @ np.ascontiguousarray(rounded(self.predictor.require_uncertainty("robust errors").whitener))
        )

    def squares(self, total: Tally) -> Array:
        """The sum of each key's outer product, in the orthonormal basis."""
        if is_sparse(total.sums) and len(total) > total.sums.shape[1]:
            return self.whitened(self.whitened(total.sums.T @ total.sums).T)
        chunks = (self.whitened(total.sums[each]) for each in chunks_of(*total.sums.shape))
        return np.asarray(sum(each.T @ each for each in chunks))


def chunks_of(count: int, width: int, least: int = 2048) -> Iterator[slice]:
    length = max(_CHUNK_CELLS // width, least)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))
