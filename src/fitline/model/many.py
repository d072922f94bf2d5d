"""Many fits as plain data: one for each group, or for the window that ends at each row."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fitline.model.records import Inputs, RowCounts
from fitline.solvers.batched.solutions import CONSTANT, DEPENDENT, REFERENCE, Lack, Solutions
from fitline.support.devices import Array
from fitline.support.errors import listed, quoted
from fitline.terms.encoding import Encoding
from fitline.terms.groups import Groups
from fitline.terms.ordered import Window
from fitline.terms.terms import LeftOut

LACKS = {
    Lack.NOT_FULL: "the window is not yet full",
    Lack.NO_ROWS: "every row has a missing value or a weight of 0",
    Lack.TOO_FEW_ROWS: "too few rows for the terms",
    Lack.UNSURE: "the terms are too nearly dependent, or the values too large or small, for the digits to be sure",
    Lack.NO_SPARE_ROW: "as many coefficients as rows, which leaves none for their errors",
}
_FATES = {
    CONSTANT: ("is constant", "are constant"),
    DEPENDENT: ("depends on other terms", "depend on other terms"),
    REFERENCE: ("is the reference level here", "are the reference levels here"),
}


@dataclass(frozen=True)
class Figures:
    """The fits are on the last axis of each array, and the terms on any other."""

    estimates: Array
    errors: Array
    fates: Array
    rows: Array
    r2: Array
    residual_sd: Array
    lacks: Array

    @staticmethod
    def of(found: Solutions) -> "Figures":
        return Figures(**{each.name: getattr(found, each.name) for each in fields(Figures)})

    @staticmethod
    def empty(size: int, fits: int) -> "Figures":
        """To be filled."""
        estimates, errors, fates = np.empty((size, fits)), np.empty((size, fits)), np.zeros((size, fits), np.int8)
        return Figures(
            estimates, errors, fates, np.empty(fits, np.int64), np.empty(fits), np.empty(fits), np.zeros(fits, np.int8)
        )

    def put(self, fits: Array | slice, some: "Figures") -> None:
        for name, values in vars(some).items():
            if name not in ("fates", "lacks") or values.any():  # those start as 0, and mostly stay so
                for row, own in zip(np.atleast_2d(getattr(self, name)), np.atleast_2d(values), strict=True):
                    row[fits] = own

    def leave_empty(self, fits: Array | slice, rows: Array, lacks: Array) -> None:
        for values in (self.estimates, self.errors, self.r2, self.residual_sd):
            values[..., fits] = np.nan
        self.rows[fits], self.lacks[fits] = rows, lacks

    def of_terms(self, order: Array) -> "Figures":
        """The terms at these places, uncopied if they are the last few in order."""
        last = slice(len(self.estimates) - len(order), None)
        places = last if np.array_equal(order, np.arange(len(self.estimates))[last]) else order
        return replace(self, estimates=self.estimates[places], errors=self.errors[places], fates=self.fates[places])


@dataclass(frozen=True)
class GroupModels:
    """What predicting needs."""

    encoding: Encoding
    groups: Groups
    solutions: Solutions
    order: Array  # for each coefficient that is given, its place among theirs


@dataclass(frozen=True)
class ManyFits:
    target: str
    terms: tuple[str, ...]
    keys: dict[str, Array]
    figures: Figures
    rows: RowCounts
    by: tuple[str, ...]
    left_out: tuple[LeftOut, ...]
    source: str
    target_by_default: bool
    inputs: Inputs
    zones: dict[str, str]  # of the keys that had a time zone; their values are in UTC
    categories: tuple[int, ...]  # for each term, a number that the levels of one category share; otherwise -1
    remarks: tuple[str, ...] = ()  # on labels that are typed alike
    models: GroupModels | None = None
    window: Window | None = None
    time: str | None = None
    predictions: Array | None = None  # of each row, by the window before it
    # For windows, of each row: its group's place, and its time as a number.
    groups: Array | None = None
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.figures.rows)

    def comparable(self, term: int) -> Array:
        """A term's coefficients, but for those of a level that are measured against another reference."""
        levels = [at for at, each in enumerate(self.categories) if each == self.categories[term] >= 0]
        is_moved = (self.figures.fates[levels] == REFERENCE).any(axis=0)
        return np.where(is_moved, np.nan, self.figures.estimates[term])

    def notes(self) -> tuple[list[str], Array]:
        """The distinct notes, of which the first is empty, and each fit's place among them."""
        figures, places = self.figures, np.zeros(len(self), np.int32)
        # With the rest defined, R² is undefined only for a constant target.
        states = np.vstack([figures.lacks, np.isnan(figures.r2), figures.fates], dtype=np.int8)
        noted = np.flatnonzero(states.any(axis=0))
        packed = np.ascontiguousarray(states[:, noted].T).view(f"V{len(states)}")[:, 0]
        _, firsts, own = np.unique(packed, return_index=True, return_inverse=True)
        places[noted] = 1 + own
        return ["", *(self._note(*each) for each in states[:, noted[firsts]].T.tolist())], places

    def _note(self, lack: int, lacks_r2: int, *fates: int) -> str:
        parts = [LACKS[Lack(lack)]] if lack else []
        for fate, (of_one, of_several) in _FATES.items():
            if names := [quoted(term) for term, own in zip(self.terms, fates, strict=True) if own == fate]:
                parts.append(f"{listed(names)} {of_several if names[1:] else of_one}")
        if lacks_r2 and lack in (Lack.NONE, Lack.NO_SPARE_ROW):
            parts.append("the target is constant")
        return "; ".join(parts)
