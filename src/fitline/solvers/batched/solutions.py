"""What the batched solver returns."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fitline.solvers.batched.kernel import FIGURES
from fitline.support.devices import Array
from fitline.terms.origins import BatchBasis


class Cause(IntEnum):
    """Why a fit lacks some of its values."""

    NONE = 0
    NOT_FULL = 1  # a window
    NO_ROWS = 2
    TOO_FEW_ROWS = 3
    UNSURE = 4  # even extended precision cannot vouch for it
    NO_SPARE_ROW = 5  # it has coefficients, but no errors


KEPT, CONSTANT, DEPENDENT = range(3)  # what became of a term


@dataclass(frozen=True)
class Dependencies:
    """Combinations of working terms that are 0 on all of a fit's rows, scaled so that a row breaks one by passing 1."""

    fits: Array  # of each, in order
    combinations: Array  # a column for each

    @staticmethod
    def none(size: int) -> "Dependencies":
        return Dependencies(np.empty(0, np.intp), np.empty((size, 0)))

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
    causes: Array
    fates: Array  # of the constant and of each term
    dependencies: Dependencies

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

    def give_up(self, fits: Array, cause: Cause) -> None:
        self.table[:, fits], self.causes[fits], self.fates[:, fits] = np.nan, cause, KEPT

    def put(self, fits: Array, better: "Solutions") -> None:
        """In place of these fits, which come after any that have dependencies."""
        self.table[:, fits], self.causes[fits], self.fates[:, fits] = better.table, better.causes, better.fates
        self.origins = np.require(self.origins, requirements="W")
        self.origins[:, fits] = better.origins
        old, new = self.dependencies, better.dependencies
        self.dependencies = Dependencies(
            np.append(old.fits, fits[new.fits]), np.hstack([old.combinations, new.combinations])
        )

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
