"""The working basis: terms that fit the same functions as the raw ones, but whose sums lose fewer digits.

A working term is a product of shifted variables, less an offset. Coefficients and summaries are ordered as
(constant, terms); a summary then has its targets.
"""

import operator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, is_sparse, namespace
from fitline.support.extended import Extended, Real, difference, like, rounded
from fitline.terms.absorbed import Absorbed
from fitline.terms.rows import Coded, Layout, Rows, dense
from fitline.terms.slots import Slot, Slotted, find_slots, scaled
from fitline.terms.terms import Product, Terms

# Each slot is summed against every other term, so many small ones are slower than a matrix product of them all.
_MANY_SLOTS, _TERMS_PER_SLOT = 12, 80


@dataclass(frozen=True, eq=False)
class Basis:
    terms: Terms
    intercept: bool
    shifts: Array  # of the variables
    offsets: Array  # of the terms; all 0 where the terms are plain, which the quick paths rely on
    target_shifts: Array
    layout: Layout | None = None  # of the variables, where some are levels or expressions
    absorbed: Absorbed | None = None  # further shifts, by level

    @staticmethod
    def choose(terms: Terms, preview: Rows, intercept: bool, shiftable: Array | None = None) -> "Basis":
        """Shift the `shiftable` variables (by default all that can be) before they multiply, and other terms after.

        Without an intercept nothing can be shifted, and neither can sparse values.
        """
        shifts, offsets = np.zeros(terms.variables), np.zeros(len(terms))
        layout = preview.values.layout if isinstance(preview.values, Coded) else None
        if not intercept or not len(preview):
            return Basis(terms, intercept, shifts, offsets, np.zeros(preview.target.shape[1]), layout)
        if is_sparse(preview.values):
            return Basis(terms, intercept, shifts, offsets, round_means(preview.target.T))
        variables = dense(preview.values).T
        centres = round_means(np.concatenate((variables, preview.target.T)))
        shifts, target_shifts = centres[: terms.variables], centres[terms.variables :]
        # A term with a level is never moved, so that it stays exactly 0 on the other levels' rows.
        is_level = np.zeros(terms.variables, dtype=bool) if layout is None else layout.codes >= 0
        if layout is not None:
            shifts[is_level] = 0.0
        if not terms.plain:
            shiftable = terms.shiftable() if shiftable is None else shiftable & terms.shiftable()
            shifts = np.where(shiftable, shifts, 0.0)
            with np.errstate(all="ignore"):
                products = round_means(terms.multiply(variables - shifts[:, None]))
            is_shifted = np.append(shiftable, True)[terms.factors].all(axis=1)
            offsets = np.where(is_shifted | np.append(is_level, False)[terms.factors].any(axis=1), 0.0, products)
        return Basis(terms, intercept, shifts, offsets, target_shifts, layout)

    def subset(self, keep: Array) -> "Basis":
        """The caller keeps every term that divides a kept term."""
        terms, offsets = self.terms.subset(keep), self.offsets[keep]
        basis = replace(self, terms=terms, offsets=offsets, absorbed=self.absorbed and self.absorbed.subset(keep))
        return replace(basis, shifts=self.shifts + offsets, offsets=np.zeros(len(terms))) if terms.plain else basis

    def part(self, keep: Array) -> "Basis":
        """These working terms alone, to be expanded from `view` of the rows, which holds only their variables."""
        used = np.setdiff1d(self.terms.factors[keep], -1)
        renumbered = np.full(self.terms.variables + 1, -1)
        renumbered[used] = np.arange(len(used))
        terms, layout = Terms(len(used), renumbered[self.terms.factors]), self.layout and self.layout.subset(used)
        return replace(self, terms=terms, shifts=self.shifts[used], layout=layout).subset(keep)

    def view(self, values: Coded) -> Coded:
        return Coded(values.columns, self.layout or values.layout)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """None where levels are absorbed, since a term less its effects is 0 on no row."""
        slots = find_slots(self.terms, self.layout) if self.layout and not self.layout.absorbed else ()
        if len(slots) >= _MANY_SLOTS and len(self.terms) <= _TERMS_PER_SLOT * len(slots):
            return ()
        return tuple(slot for slot in slots if not self.offsets[slot.places - 1].any())

    @cached_property
    def unslotted_places(self) -> Array:
        """Among the coefficients, those of the constant and of the terms that are in no slot."""
        return np.setdiff1d(np.arange(len(self.terms) + 1), np.concatenate([slot.places for slot in self.slots]))

    @cached_property
    def unslotted(self) -> "Basis":
        return self.part(np.isin(np.arange(1, len(self.terms) + 1), self.unslotted_places))

    def slotted(self, values: Coded, target: Array | None = None, *, extended: bool = False) -> Slotted:
        """As `expand`, for a basis that has slots, and rows on the host."""
        products: dict[Product, Real | None] = {(): None}
        for numbers in {slot.numbers for slot in self.slots} - {()}:
            columns = (values.columns[:, values.layout.sources[each]][None] for each in numbers)
            lifted = (
                Extended.of(each) if extended else each.astype(np.result_type(each, np.float64)) for each in columns
            )
            product = scaled(*(each - self.shifts[variable] for each, variable in zip(lifted, numbers, strict=True)))
            products[numbers] = product[0] if extended else product[0].astype(np.float64, copy=False)
        cells = {slot.columns: slot for slot in self.slots}
        by_columns = {columns: slot.cells_of(values) for columns, slot in cells.items()}
        return Slotted(
            self.unslotted_places,
            self.unslotted.expand(self.unslotted.view(values), target, extended=extended),
            self.slots,
            [by_columns[slot.columns] for slot in self.slots],
            [products[slot.numbers] for slot in self.slots],
        )

    @cached_property
    def precedence(self) -> Array:
        """The coefficients in the order in which they are kept where some depend on others.

        Within a degree the levels of the largest category come first, so that a column which is constant within its
        levels is left out, and never one of the levels.
        """
        order = np.arange(len(self.terms) + 1)
        if self.layout and self.layout.indicators:
            levels = np.zeros(self.terms.variables + 1)
            for variables in self.layout.indicators.values():
                levels[variables] = len(variables)
            order[1:] = 1 + np.lexsort((-levels[self.terms.factors].max(axis=1), (self.terms.factors >= 0).sum(axis=1)))
        return order

    def expand(self, values: AnyArray, target: AnyArray | None = None, *, extended: bool = False) -> Real:
        """A row for the constant, each working term and each target; a column for each row of `values`."""
        coded, values = values, dense(values)
        xp, end = namespace(values), len(self.terms) + 1
        shape = (end + (0 if target is None else target.shape[1]), values.shape[0])
        shifts = beside(values, self.shifts)[:, None]
        # Copying is quickest along the rows of a wide matrix that is stored by rows, and along columns otherwise.
        by_rows = self.terms.plain and not extended and (xp is not np or (shape[0] > 24 and values.flags.c_contiguous))
        out = xp.empty(shape[::-1] if by_rows else shape, dtype=xp.float64, device=values.device)
        out = out.T if by_rows else out
        less = difference if extended else operator.sub
        if extended:
            out = Extended(out, xp.empty_like(out))
        out[0] = 1.0
        if not self.terms.plain:
            out[1:end] = self.terms.multiply(less(values.T, shifts))
            if self.offsets.any():
                out[1:end] -= beside(values, self.offsets)[:, None]
        elif extended:
            out[1:end] = less(values.T, shifts)
        elif by_rows:
            xp.subtract(values, shifts.T, out=out[1:end].T)
        else:
            xp.subtract(values.T, shifts, out=out[1:end])
        if target is not None and by_rows and xp is np:
            np.subtract(target, self.target_shifts, out=out[end:].T)
        elif target is not None:
            out[end:] = less(target.T, beside(values, self.target_shifts[:, None]))
        if self.absorbed:
            out[1:] -= self.absorbed.of_rows(coded, slice(shape[0] - 1), extended=extended)
        return out

    @property
    def centres(self) -> Array:
        """What each term loses to a constant: its offset, and its variable's shift where that is in no product."""
        return self.shifts if self.terms.plain else self._centres

    @cached_property
    def _centres(self) -> Array:
        first = self.terms.factors[:, 0]
        return np.where(np.isin(first, self.terms.factors[self._multiplied]), 0.0, self.shifts[first]) + self.offsets

    @cached_property
    def _multiplied(self) -> Array:
        return np.asarray((self.terms.factors[:, 1:] >= 0).any(axis=1))

    @cached_property
    def _steps(self) -> list[tuple[Array, Array, float]]:
        """Horner's scheme for undoing each shift within products: `lower -= shift * upper`, step by step."""
        used = np.unique(self.terms.factors[self._multiplied]).tolist()
        shifted = [each for each in used if each >= 0 and self.shifts[each]]
        return [(lower, upper, self.shifts[variable]) for lower, upper, variable in self.terms.horner(shifted)]

    def to_raw(self, working: Real, constants: Array | None = None, *, overwrite: bool = False) -> Real:
        """Each column of coefficients on the working terms as coefficients on the raw terms."""
        raw = working if overwrite else working.copy()
        if constants is not None:
            raw[0] += constants
        if isinstance(raw, Extended):
            raw[0] -= _sum_rows(raw[1:] * self.centres[:, None])
        else:
            raw[0] -= self.centres.dot(raw[1:])
        if self.terms.factors.shape[1] > 1:
            for lower, upper, shift in self._steps:
                raw[lower] -= raw[upper] * shift
        return raw

    def estimates(self, working: Real) -> Array:
        """The coefficients in the data's own units."""
        return np.asarray(rounded(self.to_raw(working, self.target_shifts)))


def _sum_rows(matrix: Extended) -> Real:
    """Pairwise, so each entry is accurate on its own scale, whatever the units of the others."""
    if not matrix.shape[0]:
        return like(matrix, np.zeros(matrix.shape[1]))
    while (count := matrix.shape[0]) > 1:
        half = count // 2
        matrix[:half] += matrix[count - half :]
        matrix = matrix[: count - half]
    return matrix[0]


def round_means(values: Array) -> Array:
    """For each row of `values`, a round number near its mean; its value where it is constant.

    A round shift is subtracted without error from most data, is 0 for centred data, and gives no row away.
    """
    first, share = values[:, 0].astype(np.float64), np.full(values.shape[1], 1 / values.shape[1])
    with np.errstate(all="ignore"):
        moved = np.array(values, dtype=np.float64, order="C")
        moved -= first[:, None]
        means = first + moved.dot(share)
        # Adding a large number and taking it away rounds to a grid of about an eighth of the spread.
        anchor = np.abs(moved, out=moved).dot(share) * 2.0**49
        return np.asarray((means + anchor) - anchor)
