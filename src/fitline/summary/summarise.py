"""The pass that reduces rows to summaries."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, overload

import numpy as np

from fitline.passes.threads import Threads
from fitline.summary.batched import GroupSums, square
from fitline.summary.compiled import available
from fitline.summary.products import block_rows, cross_products, longest_extended_sum, weighted_terms
from fitline.summary.rounding import Rounding
from fitline.summary.slotted import SlotSums
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array, namespace
from fitline.support.errors import FitlineError, RowError, listed, quoted
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, Key, each_key, merged_by_key
from fitline.terms.rows import NotFiniteError, Rows, columns_of, dense, first_cell, weights_of
from fitline.terms.splits import TRAIN

# Sums of squares outside this range leave extended precision no room for its second float.
LARGEST, SMALLEST = 1e290, 1e-260
_OVERFLOW = "that their squares or powers overflow. Give them in a larger unit, or lower --degree."
_SPARSE_COST = 4  # of an entry without the compiled loops, in dense cells
_NARROW, _FEW_KEYS, _MIXED_ROWS = 24, 64, 4096  # terms, keys and rows that suit a batch
# Rows × terms from which the compiled loops are loaded: for rows in memory, and for rows that must be read.
COMPILED_CELLS, COMPILED_CELLS_READ = 2_000_000, 100_000_000


@dataclass(frozen=True)
class Batch(Dataset):
    """Rows that follow others, of which only the summary is left.

    That summary was precise enough for its own fit. More rows only add to every sum of squares, so its rounding stays
    negligible, and it counts as being as precise as the new one.
    """

    earlier: Summary | None = None


@overload
def summarise(data: Dataset, basis: Basis, precision: Precision) -> Summary: ...
@overload
def summarise(data: Dataset, basis: Basis, precision: Precision, *, by: Key) -> dict[int, Summary]: ...


def summarise(
    data: Dataset, basis: Basis, precision: Precision, *, by: Key | None = None
) -> Summary | dict[int, Summary]:
    """The summary of the training rows, or one for each key that has rows."""
    step, narrowed = Summariser.of(data, basis, precision), _narrowed(data, basis)
    if by:
        found = narrowed.reduce(partial(step.by_key, by), partial(merged_by_key, operator.add))
        return {key: step.finished(summary) for key, summary in found.items()}
    summary = narrowed.reduce(lambda rows: step(rows.part(TRAIN)), operator.add, screen=False)
    if isinstance(data, Batch) and data.earlier:
        summary += replace(data.earlier, precision=precision)
    return step.finished(summary)


def _narrowed(data: Dataset, basis: Basis) -> Dataset:
    """Each worker holds a summary of its own, so a very wide one is left to one worker and BLAS's threads."""
    wide = len(basis.terms) > 2500 and not basis.slots and isinstance(data.table.runner, Threads)
    return replace(data, runner=Threads(1)) if wide else data


@dataclass(frozen=True, slots=True)
class Summariser:
    basis: Basis
    precision: Precision
    # The cells in a row from which the pass is worth compiling. With None a worker judges by its own part.
    compiled_width: float | None
    labels: tuple[str, ...]

    @staticmethod
    def of(data: Dataset, basis: Basis, precision: Precision) -> "Summariser":
        limits.check_terms(len(basis.terms))
        if data.table.distant:
            cells = None
        elif data.table.resident_rows:
            cells = COMPILED_CELLS / data.table.resident_rows
        else:
            cells = COMPILED_CELLS_READ / max(sum(data.counts.used), 1)
        return Summariser(basis, precision, cells, data.labels)

    def __call__(self, rows: Rows) -> Any:
        """Sums that merge with `+`, of which `finished` makes a summary."""
        if not self.basis.slots:
            return self._of_all_terms(rows)
        rows, part = rows.on_host(), self.basis.unslotted
        used = np.setdiff1d(self.basis.terms.factors[self.basis.unslotted_places[1:] - 1], -1)
        labels = (*(self.labels[each] for each in used), *self.labels[-2:])
        dense_part = replace(self, basis=part, labels=labels)._of_all_terms(
            replace(rows, values=part.view(rows.values))
        )
        with np.errstate(all="ignore"):
            return SlotSums.of(self.basis, rows, replace(dense_part, rounding=self._rounding(rows)))

    def by_key(self, by: Key, rows: Rows) -> dict[int, Any]:
        """Narrow rows whose keys are mixed are summed as a batch, which is quicker than sorting them."""
        basis, keys, width = self.basis, by(rows), len(self.basis.terms) + 2
        is_narrow = width <= _NARROW and rows.target.shape[1] == 1 and not (basis.slots or basis.absorbed)
        is_mixed = len(rows) > _MIXED_ROWS and bool((keys[1:] < keys[:-1]).any()) and keys.max() < _FEW_KEYS
        is_dense = type(columns_of(rows.values)) is np.ndarray and self.precision is Precision.DOUBLE
        if not (is_narrow and is_mixed and is_dense and self._compiles(width - 2, rows)):
            return each_key(self, keys, rows)
        places = keys.astype(np.intp) + 1  # the first summary is of the rows that take no part
        batch, start = GroupSums(_FEW_KEYS + 1, True, range(_FEW_KEYS + 1)), 0
        with np.errstate(all="ignore"):
            for block in rows.blocks(2 * block_rows(rows, width)):
                batch.add_rows(places[start : start + len(block)].clip(min=0), weighted_terms(basis, block))
                start += len(block)
        assert batch.sums is not None
        if not np.abs(batch.sums).max() < LARGEST:
            return each_key(self, keys, rows)  # which names the row
        logs = np.bincount(places.clip(min=0), np.log(rows.weights)) if rows.weights is not None else 0 * batch.rows
        return {
            int(at) - 1: Summary(int(batch.rows[at]), square(batch.sums[at], width), self.precision, 1, float(logs[at]))
            for at in 1 + np.flatnonzero(batch.rows[1:])
        }

    def _compiles(self, width: float, rows: Rows) -> bool:
        return width + 2 >= (self.compiled_width or COMPILED_CELLS / 4 / max(len(rows), 1)) and available()

    def _rounding(self, rows: Rows) -> Rounding | None:
        if self.precision is not Precision.EXTENDED:
            return None
        return Rounding.of(rows.values, block_rows(rows, columns_of(rows.values).shape[1] + 1, copies=12))

    def _of_all_terms(self, rows: Rows) -> Summary:
        sparse = self.basis.terms.stay_sparse(rows.values)
        width = _SPARSE_COST * rows.values.nnz / max(len(rows), 1) if sparse else len(self.basis.terms)
        compiled = self._compiles(width, rows)
        with np.errstate(all="ignore"):
            sums = cross_products(self.basis, rows, self.precision, compiled)
            # NaN and infinity reach the diagonal, so finding them needs no pass of its own.
            if not sum(rounded(sums).diagonal().tolist()) < LARGEST:
                raise self._overflow(rows, rounded(sums).diagonal()) if rows.screened else NotFiniteError
            longest = longest_extended_sum(self.basis, rows, compiled) if self.precision is Precision.EXTENDED else 0
            rounding = self._rounding(rows)
        log_weights = 0.0 if rows.weights is None else float(namespace(rows.weights).log(rows.weights).sum())
        return Summary(len(rows), sums, self.precision, rows.target.shape[1], log_weights, longest, rounding)

    def finished(self, sums: Summary | SlotSums) -> Summary:
        summary = sums if isinstance(sums, Summary) else sums.summary()
        if self.basis.absorbed:
            return replace(summary, gross_norms=self.basis.absorbed.norms)
        gram = rounded(summary.sums)
        if self.basis.slots and not gram.trace() < LARGEST:
            raise self._too_large(gram.diagonal())
        if min(gram.diagonal().tolist()) < SMALLEST:
            vanishing = np.flatnonzero((gram.diagonal() < SMALLEST) & gram.any(axis=0))
            if len(vanishing):
                raise FitlineError(
                    f"The values of {self._columns(int(vanishing[0]))} are so small that their squares or powers "
                    "vanish in floating point. Give them in a smaller unit, or lower --degree."
                )
        return summary

    def _columns(self, place: int) -> str:
        """What stands at this place of a summary. The constant's sum is that of the weights."""
        terms = self.basis.terms
        if 1 <= place <= len(terms):
            return listed(quoted(self.labels[variable]) for variable in dict.fromkeys(terms.products[place - 1]))
        return quoted(self.labels[-1 if place == 0 else -2])

    def _overflow(self, rows: Rows, diagonal: Array) -> FitlineError:
        for block in map(Rows.on_host, rows.blocks(block_rows(rows, len(diagonal)))):
            weights = weights_of(block)
            raw = np.vstack([self.basis.terms.multiply(dense(block.values).T.astype(float)), block.target.T])
            squares = np.vstack([weights**2, raw**2 * np.maximum(weights, 1)])
            if cell := first_cell(~(squares.T < LARGEST)):
                before = f"The values of {self._columns(cell[1])}, first in "
                return RowError(before, int(block.places[cell[0]]), f", are so large {_OVERFLOW}")
        return self._too_large(diagonal)

    def _too_large(self, diagonal: Array) -> FitlineError:
        place = int(np.nan_to_num(diagonal, nan=np.inf).argmax())
        return FitlineError(f"The values of {self._columns(place)} are so large {_OVERFLOW}")
