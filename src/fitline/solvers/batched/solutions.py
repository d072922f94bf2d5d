"""What the batched solver returns."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fitline.solvers.batched.kernel import DF, FIGURES, R2, RESIDUAL_SD
from fitline.support.devices import Array
from fitline.terms.origins import BatchBasis


class Lack(IntEnum):
    """Why a fit lacks some of its values."""

    NONE = 0
    NOT_FULL = 1  # a window
    NO_ROWS = 2
    TOO_FEW_ROWS = 3
    UNSURE = 4  # even extended precision cannot vouch for it
    NO_SPARE_ROW = 5  # it has coefficients, but no errors


# What became of a term. The last is a level that stands in for a reference level which the fit lacks.
KEPT, CONSTANT, DEPENDENT, REFERENCE = range(4)
_BREAK = 1e-3  # of the size of its addends: by how much a row must miss a dependency, which rounding may blur


@dataclass(frozen=True)
class Dependencies:
    """Combinations of working terms that are 0 on all of a fit's rows, scaled so that a row breaks one by passing 1."""

    fits: Array  # of each, in order
    combinations: Array  # a column for each

    @staticmethod
    def of(fits: Array, combinations: Array, sizes: Array) -> "Dependencies":
        """`sizes` are the root mean squares of each one's addends."""
        return Dependencies(fits, combinations / (_BREAK * sizes))

    def replaced(self, fits: Array, new: "Dependencies | None") -> "Dependencies":
        """Without those of these fits, but for the `new` ones, which count their fits among these."""
        is_kept = ~np.isin(self.fits, fits)
        found, combinations = self.fits[is_kept], self.combinations[:, is_kept]
        if new is not None:
            found, combinations = np.append(found, fits[new.fits]), np.hstack([combinations, new.combinations])
        order = np.argsort(found, kind="stable")
        return Dependencies(found[order], combinations[:, order])

    def are_broken(self, fits: Array, working: Array) -> Array:
        """For rows with these fits and working terms."""
        broken = np.zeros(len(fits), dtype=bool)
        places, ends = np.searchsorted(self.fits, fits), np.searchsorted(self.fits, fits, side="right")
        while len(rows := np.flatnonzero(places < ends)):
            broken[rows] |= np.abs(np.einsum("ij,ij->j", self.combinations[:, places[rows]], working[:, rows])) > 1
            places += 1
        return broken


@dataclass(eq=False)
class Solutions:
    """The batch is on the last axis of each array."""

    basis: BatchBasis
    table: Array  # the kernel's result
    origins: Array
    rows: Array
    lacks: Array
    fates: Array  # of the constant and of each term
    dependencies: Dependencies

    @staticmethod
    def unsolved(basis: BatchBasis, rows: Array, origins: Array) -> "Solutions":
        table, fates = np.empty((FIGURES + 3 * basis.size, len(rows))), np.zeros((basis.size, len(rows)), np.int8)
        none = Dependencies(np.empty(0, np.intp), np.empty((basis.size, 0)))
        return Solutions(basis, table, origins, rows, np.zeros(len(rows), np.int8), fates, none)

    def _part(self, place: int) -> Array:
        return self.table[FIGURES + place * self.basis.size :][: self.basis.size]

    @property
    def estimates(self) -> Array:
        return self._part(0)

    @property
    def errors(self) -> Array:
        return self._part(1)

    @property
    def working(self) -> Array:
        return self._part(2)

    @property
    def r2(self) -> Array:
        return np.asarray(self.table[R2])

    @property
    def residual_sd(self) -> Array:
        return np.asarray(self.table[RESIDUAL_SD])

    def set_lacks(self) -> None:
        """From the table. A term that was left out is taken to be constant."""
        basis, rows, df = self.basis, self.rows, self.table[DF]
        odd = np.flatnonzero(~(df > 0) | (df > rows - len(basis.terms) - basis.intercept))
        if not len(odd):
            return
        is_left_out = np.isnan(self.estimates[:, odd])
        is_left_out[0] &= basis.intercept
        self.fates[:, odd] = is_left_out * CONSTANT
        is_spent = df[odd] <= 0
        self.lacks[odd[is_spent]] = Lack.NO_SPARE_ROW
        self.give_up(odd[(is_spent & is_left_out.any(axis=0)) | (rows[odd] < basis.least_rows)], Lack.TOO_FEW_ROWS)
        self.give_up(odd[rows[odd] == 0], Lack.NO_ROWS)

    def give_up(self, fits: Array, lack: Lack) -> None:
        self.table[:, fits], self.lacks[fits], self.fates[:, fits] = np.nan, lack, KEPT
        if len(fits):
            self.dependencies = self.dependencies.replaced(fits, None)

    def put(self, fits: Array, better: "Solutions") -> None:
        """In place of these fits."""
        self.table[:, fits], self.lacks[fits], self.fates[:, fits] = better.table, better.lacks, better.fates
        self.origins = np.require(self.origins, requirements="W")
        self.origins[:, fits] = better.origins
        self.dependencies = self.dependencies.replaced(fits, better.dependencies)

    def predict(self, fits: Array | slice, variables: Array) -> tuple[Array, Array]:
        """For a row of variables beside each of these fits: its prediction, and whether that would be arbitrary.

        It would be where the fit left out a term, and the row does not keep to what made it redundant.
        """
        origins = self.origins[:, fits]
        working = self.basis.working(variables, origins[-1], origins, None)[:-1]
        predictions = np.einsum("ij,ij->j", self.working[:, fits], working) + origins[-1]
        is_arbitrary = np.zeros(len(predictions), dtype=bool)
        if (fates := self.fates[:, fits]).any():
            is_arbitrary = ((fates == CONSTANT) & (np.abs(working) > 0)).any(axis=0)
            is_arbitrary |= self.dependencies.are_broken(np.arange(len(self.rows))[fits], working)
            predictions[is_arbitrary] = np.nan
        return predictions, is_arbitrary
