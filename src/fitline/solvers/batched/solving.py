"""Solving many summaries, and telling which of them need more precision."""

from collections.abc import Iterator

import numpy as np

from fitline.solvers import accuracy
from fitline.solvers.batched import kernel
from fitline.solvers.batched.kernel import DF, DOUBT, FIGURES, Work
from fitline.solvers.batched.solutions import CONSTANT, DEPENDENT, Cause, Dependencies, Solutions
from fitline.solvers.elimination import UNRESOLVED
from fitline.solvers.least_squares import VOUCHED
from fitline.summary.batched import pairs_of
from fitline.summary.rounding import Rounding
from fitline.summary.summary import Precision
from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, like
from fitline.terms.origins import BatchBasis

TOLERANCE = 1e-10  # the estimated relative error that double precision may leave
_ALL = (slice(None),)
_WORK_CELLS = 2**18
_BREAK = 1e-3  # of the size of its addends: by how much a row must miss a dependency, which rounding may blur


def batches(basis: BatchBasis, fits: int) -> Iterator[slice]:
    """As many fits at a time as array operations suit."""
    length = max(_WORK_CELLS // (basis.size + 1) ** 2, 64)
    return (slice(start, min(start + length, fits)) for start in range(0, fits, length))


def solve(basis: BatchBasis, sums: Array, rows: Array, origins: Array, compiled: bool) -> tuple[Solutions, Array]:
    """In double precision. Also gives the fits for which that is not enough."""
    found = _unsolved(basis, rows, np.broadcast_to(origins, (len(origins), len(rows))))
    first, settings = 1 - basis.intercept, (Precision.DOUBLE.value, UNRESOLVED[Precision.DOUBLE])
    if compiled:
        from fitline.solvers.batched.compiled import by_tiles

        by_tiles(sums, rows, found.origins, basis.steps, np.array([first, *settings]), found.table)
    else:
        for own in batches(basis, len(rows)):
            work, out = _work(basis, sums[own]), found.table[:, own]
            with np.errstate(all="ignore"):
                kernel.in_double(_ALL, first, *settings, rows[own], found.origins[:, own], basis.steps, work, out)
    is_unsure = ~(found.table[DOUBT] <= TOLERANCE) & (rows >= basis.least_rows)
    _set_causes(found)
    return found, np.flatnonzero(is_unsure)


@np.errstate(all="ignore")
def solve_extended(basis: BatchBasis, sums: Extended, rows: Array, origins: Array, rounding: Rounding) -> Solutions:
    """A term is left out by the rule of a single fit: if what remains of it may be rounding, ours or the data's."""
    found, work, first = _unsolved(basis, rows, origins), _work(basis, sums), 1 - basis.intercept
    kernel.set_floors(_ALL, UNRESOLVED[Precision.EXTENDED], 0.0, origins, basis.steps, work)
    work.floors[1:-1] += _blurs(basis, work, origins, rounding) ** 2 * work.squares[1:-1]
    kernel.eliminate(_ALL, first, work)
    is_dependent = (work.inverses.high[:-1] == 0) & (work.squares[:-1] > 0)
    is_dependent[0] = False
    fits, terms = np.nonzero(is_dependent.T)
    scales = _BREAK * np.sqrt(work.reach[terms, fits] / work.squares[0, fits])
    found.dependencies = Dependencies(fits, work.combinations.high[terms, :-1, fits].T / scales)

    kernel.set_figures(_ALL, first, Precision.EXTENDED.value, True, rows, work, found.table)
    kernel.undo_shifts(_ALL, origins, basis.steps, work.combinations)
    kernel.set_coefficients(_ALL, Precision.EXTENDED.value, rows, work, found.table)
    # Undoing a shift moves part of a product's coefficient to its factors, which must not have been left out.
    is_unsure = ~(found.table[DOUBT] <= VOUCHED) | (is_dependent & (work.combinations.high[-1, :-1] != 0)).any(axis=0)
    _set_causes(found)
    found.fates[is_dependent & (found.fates == CONSTANT)] = DEPENDENT
    found.give_up(np.flatnonzero(is_unsure), Cause.UNSURE)
    return found


def _unsolved(basis: BatchBasis, rows: Array, origins: Array) -> Solutions:
    table, fates = np.empty((FIGURES + 3 * basis.size, len(rows))), np.zeros((basis.size, len(rows)), np.int8)
    return Solutions(basis, table, origins, rows, np.zeros(len(rows), np.int8), fates, Dependencies.none(basis.size))


def _work(basis: BatchBasis, sums: Real) -> Work:
    width, fits = basis.size + 1, sums.shape[0]
    gram, combinations = (like(sums, np.zeros((width, width, fits))) for _ in range(2))
    gram[pairs_of(width)] = sums.T
    squares, floors, reach = np.empty((3, width, fits))
    inverses = like(sums, np.zeros((width, fits)))
    return Work(gram, combinations, inverses, squares, floors, reach, np.empty((kernel.NUMBERS, fits)))


def _blurs(basis: BatchBasis, work: Work, origins: Array, rounding: Rounding) -> Array:
    """For each term, the share of its working values that the rounding of its variables may be."""
    errors = np.where(basis.is_level, 0.0, rounding.errors())[:, None]
    shares = np.broadcast_to(errors, origins[:-1].shape).copy()
    singles = np.flatnonzero((basis.terms.factors[:, 1:] < 0).all(axis=1))
    variables, weight = basis.terms.factors[singles, 0], work.squares[0]
    sums, squares, shifts = work.gram.high[0, 1 + singles], work.squares[1 + singles], origins[variables]
    raw = np.abs(squares + shifts * (2 * sums + shifts * weight))
    spreads = np.sqrt(np.abs(squares - sums**2 / weight * basis.intercept))
    shares[variables] = np.nan_to_num(
        accuracy.capped(errors[variables], spreads, raw) * np.sqrt(raw / squares), posinf=0
    )
    return np.asarray(np.vstack([shares, np.zeros(len(weight))])[basis.terms.factors].sum(axis=1))


def _set_causes(found: Solutions) -> None:
    """A term that was left out is taken to be constant."""
    basis, rows, df = found.basis, found.rows, found.table[DF]
    odd = np.flatnonzero(~(df > 0) | (df > rows - len(basis.terms) - basis.intercept))
    if not len(odd):
        return
    is_left_out = np.isnan(found.estimates[:, odd])
    is_left_out[0] &= basis.intercept
    found.fates[:, odd] = is_left_out * CONSTANT
    is_spent = df[odd] <= 0
    found.causes[odd[is_spent]] = Cause.NO_SPARE_ROW
    found.give_up(odd[(is_spent & is_left_out.any(axis=0)) | (rows[odd] < basis.least_rows)], Cause.TOO_FEW_ROWS)
    found.give_up(odd[rows[odd] == 0], Cause.NO_ROWS)
