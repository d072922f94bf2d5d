"""The working basis: terms that fit the same functions as the raw ones, but whose sums lose fewer digits.

A working term is a product of shifted variables, less an offset. Coefficients and summaries are ordered as
(constant, terms); a summary then has its targets.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.support.devices import AnyArray, Array, beside, is_sparse, namespace
from fitline.support.extended import Extended, Real, like, rounded
from fitline.terms.rows import Coded, Rows, dense
from fitline.terms.terms import Terms, without


@dataclass(frozen=True, eq=False)
class Basis:
    terms: Terms
    intercept: bool
    shifts: Array  # of the variables
    offsets: Array  # of the terms; all 0 where the terms are plain, which the quick paths rely on
    target_shifts: Array

    @staticmethod
    def choose(terms: Terms, preview: Rows, intercept: bool, shiftable: Array | None = None) -> "Basis":
        """Shift the `shiftable` variables (by default all that can be) before they multiply, and other terms after.

        Without an intercept nothing can be shifted, and neither can sparse values.
        """
        shifts, offsets = np.zeros(terms.variables), np.zeros(len(terms))
        if not intercept or not len(preview):
            return Basis(terms, intercept, shifts, offsets, np.zeros(preview.target.shape[1]))
        if is_sparse(preview.values):
            return Basis(terms, intercept, shifts, offsets, _centres(preview.target.T))
        variables = dense(preview.values).T
        centres = _centres(np.concatenate((variables, preview.target.T)))
        shifts, target_shifts = centres[: terms.variables], centres[terms.variables :]
        if isinstance(preview.values, Coded):
            shifts[preview.values.levels >= 0] = 0.0  # a level with no rows then has a sum of exactly 0
        if not terms.plain:
            shiftable = terms.shiftable() if shiftable is None else shiftable & terms.shiftable()
            shifts = np.where(shiftable, shifts, 0.0)
            with np.errstate(all="ignore"):
                products = _centres(terms.multiply(variables - shifts[:, None]))
            offsets = np.where(np.append(shiftable, True)[terms.factors].all(axis=1), 0.0, products)
        return Basis(terms, intercept, shifts, offsets, target_shifts)

    def subset(self, keep: Array) -> "Basis":
        """The caller keeps every term that divides a kept term."""
        terms, offsets = self.terms.subset(keep), self.offsets[keep]
        if terms.plain:
            return replace(self, terms=terms, shifts=self.shifts + offsets, offsets=np.zeros(len(terms)))
        return replace(self, terms=terms, offsets=offsets)

    def expand(self, values: AnyArray, target: AnyArray | None = None, *, extended: bool = False) -> Real:
        """A row for the constant, each working term and each target; a column for each row of `values`."""
        values = dense(values)
        xp, end = namespace(values), len(self.terms) + 1
        shape = (end + (0 if target is None else target.shape[1]), values.shape[0])
        shifts = beside(values, self.shifts)[:, None]
        # Copying is quickest along the rows of a wide matrix that is stored by rows, and along columns otherwise.
        by_rows = self.terms.plain and not extended and (xp is not np or (shape[0] > 24 and values.flags.c_contiguous))
        out = xp.empty(shape[::-1] if by_rows else shape, dtype=xp.float64, device=values.device)
        out = out.T if by_rows else out
        lift = Extended.of if extended else lambda array: array
        if extended:
            out = Extended(out, xp.empty_like(out))
        out[0] = 1.0
        if not self.terms.plain:
            out[1:end] = self.terms.multiply(lift(values.T) - shifts)
            if self.offsets.any():
                out[1:end] -= beside(values, self.offsets)[:, None]
        elif extended:
            out[1:end] = lift(values.T) - shifts
        elif by_rows:
            xp.subtract(values, shifts.T, out=out[1:end].T)
        else:
            xp.subtract(values.T, shifts, out=out[1:end])
        if target is not None and by_rows and xp is np:
            np.subtract(target, self.target_shifts, out=out[end:].T)
        elif target is not None:
            out[end:] = lift(target.T) - beside(values, self.target_shifts[:, None])
        return out

    @property
    def levels(self) -> Array:
        """What each term loses to a constant: its offset, and its variable's shift where that is in no product."""
        return self.shifts if self.terms.plain else self._levels

    @cached_property
    def _levels(self) -> Array:
        first = self.terms.factors[:, 0]
        return np.where(np.isin(first, self.terms.factors[self._multiplied]), 0.0, self.shifts[first]) + self.offsets

    @cached_property
    def _multiplied(self) -> Array:
        return np.asarray((self.terms.factors[:, 1:] >= 0).any(axis=1))

    @cached_property
    def _steps(self) -> list[tuple[Array, Array, float]]:
        """Horner's scheme for undoing each shift within products: `lower -= shift * upper`, step by step."""
        products = self.terms.products
        place = {product: index for index, product in enumerate([(), *products])}
        users: dict[int, dict[int, list[tuple[int, int]]]] = {}
        shifted = {
            int(each) for each in np.unique(self.terms.factors[self._multiplied]) if each >= 0 and self.shifts[each]
        }
        for product in products:
            for variable in shifted.intersection(product):
                pair = (place[without(product, variable)], place[product])
                users.setdefault(variable, {}).setdefault(product.count(variable), []).append(pair)
        steps = []
        for variable, by_power in users.items():
            pairs = {power: np.array(each).T for power, each in by_power.items()}
            for lowest in range(1, len(pairs) + 1):
                steps += [(*pairs[power], self.shifts[variable]) for power in range(len(pairs), lowest - 1, -1)]
        return steps

    def to_raw(self, working: Real, constants: Array | None = None, *, overwrite: bool = False) -> Real:
        """Each column of coefficients on the working terms as coefficients on the raw terms."""
        raw = working if overwrite else working.copy()
        if constants is not None:
            raw[0] += constants
        if isinstance(raw, Extended):
            raw[0] -= _sum_rows(raw[1:] * self.levels[:, None])
        else:
            raw[0] -= self.levels.dot(raw[1:])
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


def _centres(values: Array) -> Array:
    """For each row of `values`, a round number near its mean; its value where it is constant.

    A round shift is subtracted without error from most data, is 0 for centred data, and gives no row away.
    """
    values = np.ascontiguousarray(values, dtype=np.float64)
    share = np.full(values.shape[1], 1 / values.shape[1])
    with np.errstate(all="ignore"):
        moved = values - values[:, :1]
        # Adding a large number and taking it away rounds to a grid of about an eighth of the spread.
        anchor = np.abs(moved).dot(share) * 2.0**49
        return np.asarray((values[:, 0] + moved.dot(share) + anchor) - anchor)
