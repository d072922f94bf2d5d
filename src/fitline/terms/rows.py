"""Rows as numbers, ready for a model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.passes.threads import stop_if_abandoned
from fitline.support.devices import AnyArray, Array, as_real, beside, is_sparse, namespace, to_host, where_true
from fitline.support.errors import RowError, quoted
from fitline.terms.levels import AVERAGE
from fitline.terms.splits import FOLDS, TRAIN


class NotFiniteError(Exception):
    """A step met NaN or infinity in rows that were not screened for them."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each variable stands in a matrix of columns."""

    sources: Array  # for each variable, its column
    codes: Array  # for each variable, the code at which it is 1; or -1 for the column as it is
    shares: Mapping[int, Array]  # for the column of each category, what its indicators are at the average level
    absorbed: tuple[int, ...] = ()  # the columns of the absorbed categories

    @cached_property
    def indicators(self) -> dict[int, Array]:
        """For the column of each category that has any, its variables."""
        found = {column: np.flatnonzero(self.sources == column) for column in self.shares}
        return {column: variables for column, variables in found.items() if len(variables)}

    @cached_property
    def run(self) -> slice | None:
        """The columns, if the variables are just those, side by side."""
        is_run = len(self.sources) and not self.indicators and (np.diff(self.sources) == 1).all()
        return slice(int(self.sources[0]), int(self.sources[-1]) + 1) if is_run else None

    def subset(self, variables: Array) -> "Layout":
        return Layout(self.sources[variables], self.codes[variables], self.shares, self.absorbed)


@dataclass(frozen=True, slots=True)
class Coded:
    """A matrix of variables in which each category is still one column of codes, whatever its number of levels."""

    columns: AnyArray
    layout: Layout

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape[0], len(self.layout.sources)

    def __getitem__(self, rows: slice | AnyArray) -> "Coded":
        return Coded(_taken(self.columns, rows), self.layout)

    def codes(self, column: int) -> Array:
        return to_host(self.columns[:, column]).astype(np.intp)

    def toarray(self) -> AnyArray:
        layout, home, xp = self.layout, self.columns, namespace(self.columns)
        if layout.run is not None:
            return home[:, layout.run]
        variables = home.T[beside(home, layout.sources)]
        for column, places in layout.indicators.items():
            codes, own = self.codes(column), layout.codes[places, None]
            indicators = own == codes
            if codes.min(initial=0) == AVERAGE:
                indicators = np.where(codes == AVERAGE, layout.shares[column][own], indicators)
                variables = xp.astype(variables, xp.result_type(variables.dtype, xp.float64))
            variables[beside(home, places)] = xp.astype(beside(home, indicators), variables.dtype)
        return variables.T


def _taken(matrix: AnyArray, rows: slice | AnyArray) -> AnyArray:
    """From a matrix that is stored by columns, it is several times quicker to take a column at a time."""
    if type(matrix) is np.ndarray and type(rows) is np.ndarray and rows.dtype != bool and matrix.flags.forc:
        return matrix.T.take(rows, axis=1).T if matrix.flags.f_contiguous else matrix.take(rows, axis=0)
    return matrix[rows]


def dense(values: AnyArray) -> AnyArray:
    """A plain matrix from one that may be coded or sparse. Call it on a block, not on a whole input."""
    return values.toarray() if hasattr(values, "toarray") else values


def columns_of(values: AnyArray) -> AnyArray:
    """The encoding's columns, which a coded matrix holds first."""
    return values.columns if isinstance(values, Coded) else values


@dataclass(slots=True)
class Rows:
    values: AnyArray  # rows × variables: plain, coded or sparse
    target: AnyArray  # rows × targets
    weights: AnyArray | None
    places: range | Array  # where each row stood in its block
    groups: Array | None = None  # each row's part and fold, where there is a split
    screened: bool = True
    start: int = 0  # the rows of the input before the block
    used_before: int = 0  # those of them that are used
    # Of the block's rows that were dropped for missing values: how many, and how many lacked each column.
    incomplete: int = 0
    missing: Counter[str] | None = None
    keys: Mapping[str, Array] | None = None  # each row's time and groups, on the host, by their columns' names

    def __len__(self) -> int:
        return len(self.places)

    @property
    def numbers(self) -> Array:
        """The rows' numbers in the input, from 1."""
        places = self.places
        if isinstance(places, range):
            return np.arange(self.start + 1 + places.start, self.start + 1 + places.stop, places.step)
        return self.start + 1 + places

    def take(self, which: slice | Array) -> "Rows":
        there, places = which, self.places
        if isinstance(which, slice):
            places = places[which]
        else:
            there = beside(self.target, which)
            places = places.start + which * places.step if isinstance(places, range) else places[which]
        return Rows(
            _taken(self.values, there),
            _taken(self.target, there),
            None if self.weights is None else self.weights[there],
            places,
            None if self.groups is None else self.groups[which],
            self.screened,
            self.start,
            self.used_before,
            keys=self.keys and {name: each[which] for name, each in self.keys.items()},
        )

    def weighed(self) -> "Rows":
        """A row of weight 0 is the same as no row."""
        if self.weights is None or namespace(self.weights).all(self.weights):
            return self
        return self.take(where_true(self.weights > 0))

    def part(self, part: int) -> "Rows":
        if self.groups is None:
            return self if part == TRAIN else self.take(slice(0))
        chosen = np.flatnonzero(self.groups // FOLDS == part)
        return self if len(chosen) == len(self) else self.take(chosen)

    def blocks(self, size: int) -> Iterator["Rows"]:
        """At least one block, even of no rows."""
        if len(self) <= size:
            yield self
            return
        for start in range(0, len(self), size):
            stop_if_abandoned()
            yield self.take(slice(start, start + size))

    def on_host(self) -> "Rows":
        if type(self.target) is np.ndarray:
            return self
        weights = None if self.weights is None else to_host(self.weights)
        values = to_host(columns_of(self.values))
        coded = replace(self.values, columns=values) if isinstance(self.values, Coded) else values
        return replace(self, values=coded, target=to_host(self.target), weights=weights)


def weights_of(rows: Rows) -> AnyArray:
    """1 for each row, where they have no weights."""
    if rows.weights is not None:
        return rows.weights
    xp = namespace(rows.target)
    return xp.ones(len(rows), dtype=xp.float64, device=rows.target.device)


def joined(pieces: Sequence[Rows]) -> Rows:
    """Rows from several blocks as one block that starts at the start of the input."""
    first = pieces[0]
    if len(pieces) == 1:
        return replace(first, places=first.numbers - 1, start=0)

    def join(arrays: list[AnyArray]) -> AnyArray:
        if isinstance(arrays[0], Coded):
            return replace(arrays[0], columns=join([each.columns for each in arrays]))
        if is_sparse(arrays[0]):
            from scipy.sparse import vstack

            return vstack(arrays, format="csr")
        return None if arrays[0] is None else namespace(arrays[0]).concat(arrays)

    columns = [[each.values, each.target, each.weights, each.numbers - 1, each.groups] for each in pieces]
    keys = first.keys and {name: join([(each.keys or {})[name] for each in pieces]) for name in first.keys}
    return replace(Rows(*(join(list(arrays)) for arrays in zip(*columns, strict=True))), keys=keys)


def checked_weights(weights: AnyArray, name: str) -> AnyArray:
    xp = namespace(weights)
    weights = xp.asarray(as_real(weights), dtype=xp.float64)
    if len(weights) and not (xp.min(weights) >= 0 and xp.max(weights) < np.inf):
        row = int(where_true(~((weights >= 0) & (weights < np.inf)))[0])
        held = "is missing" if xp.isnan(weights[row]) else f"holds {float(weights[row]):g}"
        raise RowError(
            f"Weights must be finite and not negative, but in {quoted(name)} ",
            row,
            f" {held}. Fix the value; a weight of 0 leaves the row out.",
        )
    return weights


def all_finite(array: AnyArray) -> bool:
    """A quick screen. A sum that overflows also fails it, so the caller then looks at each value."""
    array = array.data if is_sparse(array) else array
    with np.errstate(all="ignore"):
        return bool(namespace(array).isfinite(array.sum()))


def first_cell(mask: AnyArray) -> tuple[int, int] | None:
    """The row and column of the first true cell."""
    rows = where_true(namespace(mask).any(mask, axis=1))
    return (int(rows[0]), int(where_true(mask[int(rows[0])])[0])) if len(rows) else None
