"""Solving many summaries, and telling which of them need more precision."""

from collections.abc import Callable, Iterator

import numpy as np

from fitline.solvers import accuracy
from fitline.solvers.batched import kernel
from fitline.solvers.batched.kernel import DOUBT, RSS_DOUBT, Work
from fitline.solvers.batched.solutions import CONSTANT, DEPENDENT, REFERENCE, Dependencies, Lack, Solutions
from fitline.solvers.elimination import UNRESOLVED
from fitline.summary.batched import pairs_of
from fitline.summary.rounding import Rounding
from fitline.summary.summary import Precision
from fitline.support.devices import Array
from fitline.support.extended import Extended, Real, like
from fitline.terms.origins import BatchBasis

# Gives extended summaries of some fits about their origins. Lines are working coefficients, a column for each fit, to
# take from the targets first; it also gives those that it took, which may be a neighbour's.
Summarise = Callable[[Array, Array | None], tuple[Extended, Array | None]]

TOLERANCE = 1e-10  # the estimated relative error that a fit may keep
_ALL = (slice(None),)
_WORK_CELLS = 2**18


def batches(basis: BatchBasis, fits: int) -> Iterator[slice]:
    """As many fits at a time as array operations suit."""
    length = max(_WORK_CELLS // (basis.size + 1) ** 2, 64)
    return (slice(start, min(start + length, fits)) for start in range(0, fits, length))


def solve(basis: BatchBasis, sums: Array, rows: Array, origins: Array, compiled: bool) -> tuple[Solutions, Array]:
    """In double precision. Also gives the fits for which that is not enough."""
    found = Solutions.unsolved(basis, rows, np.broadcast_to(origins, (len(origins), len(rows))))
    first, settings = 1 - basis.intercept, (Precision.DOUBLE.value, UNRESOLVED[Precision.DOUBLE])
    if compiled:
        from fitline.solvers.batched.compiled import by_tiles

        by_tiles(sums, rows, found.origins, basis.steps, np.array([first, *settings]), found.table)
    else:
        for own in batches(basis, len(rows)):
            work, out = _work(basis, sums[own]), found.table[:, own]
            with np.errstate(all="ignore"):
                kernel.in_double(_ALL, first, *settings, rows[own], found.origins[:, own], basis.steps, work, out)
    is_unsure = ~(np.maximum(found.table[DOUBT], found.table[RSS_DOUBT]) <= TOLERANCE) & (rows >= basis.least_rows)
    found.set_lacks()
    return found, np.flatnonzero(is_unsure)


def refine(found: Solutions, unsure: Array, summarise: Summarise, rounding: Rounding) -> None:
    """Solve these fits in extended precision.

    Where even that cannot show the residuals beside the target, as when one row is huge, the line that was found is
    taken from the target, and what is left is fitted.
    """

    def solve_again(fits: Array, lines: Array | None) -> None:
        sums, lines = summarise(fits, lines)
        for batch in batches(found.basis, len(fits)):
            own, line = fits[batch], None if lines is None else lines[:, batch]
            found.put(
                own, _in_extended(found.basis, sums[batch], found.rows[own], found.origins[:, own], line, rounding)
            )

    solve_again(unsure, None)
    if len(close := unsure[found.table[RSS_DOUBT, unsure] > TOLERANCE]):
        r2 = found.r2[close]
        solve_again(close, found.working[:, close])
        found.r2[close] = np.where(found.lacks[close] == Lack.UNSURE, np.nan, r2)
        found.give_up(close[(found.table[RSS_DOUBT, close] > TOLERANCE) & (found.residual_sd[close] > 0)], Lack.UNSURE)


@np.errstate(all="ignore")
def _in_extended(
    basis: BatchBasis, sums: Extended, rows: Array, origins: Array, lines: Array | None, rounding: Rounding
) -> Solutions:
    """A term is left out by the rule of a single fit: if what remains of it may be rounding, ours or the data's."""
    found, work, first = Solutions.unsolved(basis, rows, origins), _work(basis, sums), 1 - basis.intercept
    kernel.set_floors(_ALL, kernel.ROUNDING * Precision.EXTENDED.value, 0.0, origins, basis.steps, work)
    work.floors[1:-1] += _blurs(basis, work, origins, rounding) ** 2 * work.squares[1:-1]
    kernel.eliminate(_ALL, first, work)
    is_dependent = (work.inverses.high[:-1] == 0) & (work.squares[:-1] > 0)
    is_dependent[0] = False
    combinations = work.combinations.high[:, :-1].copy()
    if lines is not None:
        work.combinations[-1, :-1] -= lines * (work.squares[:-1] > 0)

    kernel.set_figures(_ALL, first, Precision.EXTENDED.value, True, rows, work, found.table)
    kernel.undo_shifts(_ALL, origins, basis.steps, work.combinations)
    kernel.set_coefficients(_ALL, Precision.EXTENDED.value, rows, work, found.table)
    # Undoing a shift moves part of a product's coefficient to its factors, which must not have been left out.
    is_unsure = ~(found.table[DOUBT] <= TOLERANCE) | (is_dependent & (work.combinations.high[-1, :-1] != 0)).any(axis=0)
    found.set_lacks()
    found.fates[is_dependent & (found.fates == CONSTANT)] = DEPENDENT
    found.give_up(np.flatnonzero(is_unsure), Lack.UNSURE)
    fits, terms = np.nonzero(found.fates.T == DEPENDENT)
    sizes = np.sqrt(work.reach[terms, fits] / work.squares[0, fits])
    found.dependencies = Dependencies.of(fits, combinations[terms, :, fits].T, sizes)
    is_foreign = basis.categories[terms, None] != basis.categories
    is_foreign[:, 0] = False
    is_reference = (basis.categories[terms] >= 0) & ~(is_foreign & (np.abs(combinations[terms, :, fits]) > 1e-9)).any(
        axis=1
    )
    found.fates[terms[is_reference], fits[is_reference]] = REFERENCE
    return found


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
