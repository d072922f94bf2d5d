"""The symmetric elimination of `solvers/elimination.py`, with the batch on the last axis of every array.

Each statement runs `for fit in fits`. Compiled, `fits` is a range, and the loop becomes vector code. As Python it holds
one slice of them all, so the same statements run on whole arrays, in either precision. Hence none of them branches.
The loops are kept short, as the compiler gives up on one that touches many arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from fitline.support.devices import Array
from fitline.support.extended import Real

# The rows of a result: these figures, then the raw coefficients, their standard errors, and the working coefficients.
# The doubts are the relative errors that the residual sum of squares, and any other result, may carry.
R2, RESIDUAL_SD, DF, RSS_DOUBT, DOUBT, FIGURES = range(6)
TILE = 128  # fits whose work stays in the cache
_FLOOR, _CONDITION, _RSS, _VARIANCE, _CHANCE, _WORST, NUMBERS = range(7)
_FAINT = 1e-14  # a spread below this share of a variable's size may be the data's own rounding
ROUNDING = 64  # times the precision: the share of its addends' squares that rounding may leave of an exact 0
_TINY = 1e-300
_SMALLEST = 1e-260  # a sum of squares below this may have lost digits


class Work(NamedTuple):
    """Each array but the last has a row for the constant, each term and the target."""

    gram: Real  # with a column for each too; only the upper triangle is given
    combinations: Real  # likewise: that of each one and the earlier terms which leaves its residual
    inverses: Real  # of the residuals' sums of squares; 0 for a term that is left out
    squares: Array  # the diagonal, as it was given
    floors: Array  # each term's part in a residual sum of squares that cannot be told from 0
    reach: Array  # the sum of squares of each combination's addends, by which its rounding is judged
    numbers: Array  # single figures on their way


def span(start: int, stop: int) -> Any:
    """As `fits` is: one slice in Python, and a range once compiled."""
    return (slice(start, stop),)


def set_floors(fits: Any, unresolved: float, faint: float, origins: Array, steps: Array, work: Work) -> None:
    gram, squares, floors = work.gram, work.squares, work.floors
    for row in range(len(squares)):
        for fit in fits:
            squares[row, fit] = gram[row, row, fit].real
            floors[row, fit] = unresolved * squares[row, fit] + _SMALLEST
    for step in range(len(steps)):
        lower, upper, variable = steps[step]
        if lower == 0:
            for fit in fits:
                floors[upper, fit] += (faint * origins[variable, fit]) ** 2 * squares[0, fit]


def eliminate(fits: Any, first: int, work: Work) -> None:
    """`first` is 1 for a model with no intercept, and otherwise 0."""
    gram, combinations, inverses, squares, floors, reach, numbers = work
    width = len(squares)
    for row in range(width):
        for column in span(0, row):
            for fit in fits:
                combinations[row, column, fit] = 0.0
        for fit in fits:
            combinations[row, row, fit] = 1.0
        for fit in fits:
            inverses[row, fit], reach[row, fit] = 0.0, 0.0
    for row in range(first, width):
        for fit in fits:
            numbers[_FLOOR, fit] = 0.0
        for column in range(first, row + 1):
            for fit in fits:
                part = combinations[row, column, fit].real ** 2
                reach[row, fit] += part * squares[column, fit]
                numbers[_FLOOR, fit] += part * floors[column, fit]
        for fit in fits:
            kept = 1.0 * (gram[row, row, fit].real > numbers[_FLOOR, fit])
            inverses[row, fit] = kept / (gram[row, row, fit] * kept + (1.0 - kept))
        for later in range(row + 1, width):
            for fit in fits:
                gram[later, row, fit] = gram[row, later, fit] * inverses[row, fit]
            for column in span(later, width):
                for fit in fits:
                    gram[later, column, fit] -= gram[later, row, fit] * gram[row, column, fit]
            for column in span(first, row + 1):
                for fit in fits:
                    combinations[later, column, fit] -= gram[later, row, fit] * combinations[row, column, fit]


def set_figures(fits: Any, first: int, precision: float, is_last: bool, rows: Array, work: Work, out: Array) -> None:
    """Unless this precision `is_last`, it does not vouch for a dependency."""
    gram, combinations, inverses, squares, _, reach, numbers = work
    size, distrust = len(squares) - 1, 1.0 - is_last
    for fit in fits:
        out[R2, fit], out[DF, fit] = 0.0, rows[fit]
    for fit in fits:
        out[DOUBT, fit], numbers[_CONDITION, fit] = 0.0, 0.0
    for row in range(1, size + 1):
        for fit in fits:
            has_values = (squares[row, fit] != 0) | (gram[0, row, fit].real != 0)
            out[DOUBT, fit] += 1.0 * (has_values & (squares[row, fit] < _SMALLEST))
    for term in range(size):
        for fit in fits:
            out[FIGURES + 2 * size + term, fit] = -combinations[size, term, fit].real
        for fit in fits:
            out[R2, fit] += (
                gram[term, size, fit].real * inverses[term, fit].real * gram[term, size, fit].real * (term > 0)
            )
        for fit in fits:
            out[DF, fit] -= 1.0 * (inverses[term, fit].real > 0)
        for fit in fits:
            out[DOUBT, fit] += distrust * (term >= first) * (inverses[term, fit].real == 0) * (squares[term, fit] != 0)
        for fit in fits:
            numbers[_CONDITION, fit] += reach[term, fit] * inverses[term, fit].real
    for fit in fits:
        left = gram[size, size, fit].real
        numbers[_RSS, fit] = np.abs(left * (out[DF, fit] > 0) * (left > ROUNDING * precision * reach[size, fit]))
    for fit in fits:
        out[R2, fit] /= out[R2, fit] + numbers[_RSS, fit]
    for fit in fits:
        out[RESIDUAL_SD, fit] = np.sqrt(numbers[_RSS, fit] / out[DF, fit])
    for fit in fits:
        out[RSS_DOUBT, fit] = precision * (out[DF, fit] > 0) * reach[size, fit] / (numbers[_RSS, fit] + _TINY)
    for fit in fits:
        out[DOUBT, fit] += precision * numbers[_CONDITION, fit]


def undo_shifts(fits: Any, origins: Array, steps: Array, combinations: Real) -> None:
    size = len(origins) - 1
    for fit in fits:
        combinations[-1, 0, fit] -= origins[size, fit]
    for step in range(len(steps)):
        lower, upper, variable = steps[step]
        for row in span(upper, combinations.shape[0]):
            for fit in fits:
                combinations[row, lower, fit] -= combinations[row, upper, fit] * origins[variable, fit]


def set_coefficients(fits: Any, precision: float, rows: Array, work: Work, out: Array) -> None:
    """Their errors are reckoned as in `accuracy.error`."""
    _, combinations, inverses, squares, _, reach, numbers = work
    size = len(squares) - 1
    # A coefficient that is 0 within a tenth of its standard error is judged against that.
    for fit in fits:
        rss = np.maximum(numbers[_RSS, fit], 1e-14 * reach[size, fit])
        numbers[_CHANCE, fit] = rss / np.minimum(100 * rows[fit], 1e6)
    for fit in fits:
        numbers[_WORST, fit] = 0.0
    for term in range(size):
        for fit in fits:
            numbers[_VARIANCE, fit] = 0.0
        for row in range(term, size):
            for fit in fits:
                numbers[_VARIANCE, fit] += combinations[row, term, fit].real ** 2 * inverses[row, fit].real
        for fit in fits:
            kept = 1.0 * (inverses[term, fit].real > 0)
            out[FIGURES + term, fit] = 0.0 - combinations[size, term, fit].real * kept / kept  # NaN, if it is left out
        for fit in fits:
            error = np.sqrt(numbers[_VARIANCE, fit]) * out[RESIDUAL_SD, fit]
            out[FIGURES + size + term, fit] = error + 0.0 * out[FIGURES + term, fit]
        for fit in fits:
            variance = numbers[_VARIANCE, fit]
            yardstick = np.maximum(combinations[size, term, fit].real ** 2, variance * numbers[_CHANCE, fit]) + _TINY
            numbers[_WORST, fit] = np.maximum(numbers[_WORST, fit], variance * reach[size, fit] / yardstick)
    for fit in fits:
        out[DOUBT, fit] += precision * np.sqrt(numbers[_WORST, fit] * numbers[_CONDITION, fit])


def by_tiles(sums: Array, rows: Array, origins: Array, steps: Array, settings: Array, out: Array) -> None:
    """All the stages in double precision, to be compiled. `sums` has a row for each fit."""
    first, precision, unresolved = int(settings[0]), settings[1], settings[2]
    width, lanes = (len(out) - FIGURES) // 3 + 1, TILE + 8
    work = Work(
        np.empty((width, width, lanes)),
        np.empty((width, width, lanes)),
        np.empty((width, lanes)),
        np.empty((width, lanes)),
        np.empty((width, lanes)),
        np.empty((width, lanes)),
        np.empty((NUMBERS, lanes)),
    )
    own_origins, own_rows, found = np.empty((len(origins), lanes)), np.empty(lanes), np.empty((len(out), lanes))
    for start in range(np.uint64(0), np.uint64(len(rows)), np.uint64(TILE)):
        fits, place = range(np.uint64(min(TILE, len(rows) - int(start)))), 0
        for row in range(width):
            for column in range(row, width):
                for fit in fits:
                    work.gram[row, column, fit] = sums[start + fit, place]
                place += 1
        for row in range(len(origins)):
            for fit in fits:
                own_origins[row, fit] = origins[row, start + fit]
        for fit in fits:
            own_rows[fit] = rows[start + fit]
        in_double(fits, first, precision, unresolved, own_rows, own_origins, steps, work, found)
        for row in range(len(out)):
            for fit in fits:
                out[row, start + fit] = found[row, fit]


def in_double(
    fits: Any,
    first: int,
    precision: float,
    unresolved: float,
    rows: Array,
    origins: Array,
    steps: Array,
    work: Work,
    out: Array,
) -> None:
    set_floors(fits, unresolved, _FAINT, origins, steps, work)
    eliminate(fits, first, work)
    set_figures(fits, first, precision, False, rows, work, out)
    undo_shifts(fits, origins, steps, work.combinations)
    set_coefficients(fits, precision, rows, work, out)
