"""A last row of totals would pass for an observation, and sway the fit more than any other."""

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, quoted
from fitline.tables.cells.buffers import Floats, from_strings
from fitline.tables.cells.numerals import MARKS, all_retyped, read_numbers, retyped
from fitline.tables.cells.values import is_number, kind_of
from fitline.tables.sources.files import FileTable, OpenFile
from fitline.tables.sources.shape import SAMPLE_ROWS, Hints, Row

_LABEL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt):?|合计|合計|합계|итого")
_MOST_COLUMNS = 32  # enough to tell, however wide the table is
_CHANCE = 1 / 200  # that an observation comes so close to the sums; 1, 2, 3, 6 is no evidence


def refuse_totals(opened: OpenFile, options: ReadOptions, hints: Hints) -> None:
    rows, names = list(opened.contents.ends), opened.contents.shape.names
    while rows and not hints.has_values(rows[-1]):
        rows.pop()  # a note below the table
    if len(rows) < 3:
        return
    for at, cell in enumerate(rows[-1]):
        if _LABEL.fullmatch(cell) and not any(cell in row[at : at + 1] for row in rows[:-1][:SAMPLE_ROWS]):
            raise FitlineError(
                f"The last row of {opened.file.shown} is a row of totals ({quoted(cell)}). Delete that row."
            )
    numeric = (at for at, cell in enumerate(rows[-1][: len(names)]) if kind_of(cell, hints.markers) == "number")
    places = list(islice(numeric, _MOST_COLUMNS))
    if _is_suspect([[row[at] for at in places] for row in rows if len(row) == len(names)]):
        _verify(FileTable([opened], options), [names[at] for at in places])


def _is_suspect(rows: Sequence[Row]) -> bool:
    """Whether the last row towers over the others, or is near their sum, in a third of the columns."""
    if len(rows) < 4 or not rows[0]:
        return False
    cells = all_retyped(from_strings([cell for row in rows for cell in row]))
    for mark in [mark for mark in MARKS if all(is_number(retyped(cell), mark) for cell in rows[-1])]:
        values = np.nan_to_num(read_numbers(cells, mark)[0], posinf=0, neginf=0).reshape(len(rows), -1)
        others, last = values[:-1] / len(rows), values[-1] / len(rows)  # scaled so that no sum overflows
        is_odd = (abs(last) > 1.5 * abs(others).max(axis=0)) | (abs(last - others.sum(axis=0)) < 0.1 * abs(last))
        if 3 * is_odd.sum() >= len(last):
            return True
    return False


def _verify(table: FileTable, names: Sequence[str]) -> None:
    reader = table.reader(dict.fromkeys(names), survey=True)
    if not (names := [name for name in names if reader.kinds[name] == "number"]):
        return

    def step(_: int, payload: Any) -> tuple[int, tuple[Floats, Floats]]:
        block = reader(payload, names)
        values = np.column_stack([block.column(name) for name in names])
        with np.errstate(all="ignore"):
            return block.rows, (np.nansum(values, axis=0), values[-SAMPLE_ROWS:])

    with np.errstate(all="ignore"):
        outcome = table.scan(step, lambda a, b: (a[0] + b[0], np.vstack([a[1], b[1]])[-SAMPLE_ROWS:]))
        sums, tail = outcome.unwrap()
        notes = int(np.isnan(tail[::-1]).all(axis=1).argmin())
        row, tail = sum(outcome.rows) - notes, tail[: len(tail) - notes]
        chances = [_chance(total, column, row - 1) for total, column in zip(sums, tail.T, strict=True)]
    summed = [chance for chance in chances if chance is not None and chance < math.inf]
    if len(summed) > chances.count(math.inf) and math.prod(summed) < _CHANCE:
        raise FitlineError(
            f"Row {row} of {table.files[0].file.shown} is a row of totals: it is the sum of the rows above it. "
            "Delete that row, or move it up if it is an observation."
        )


def _chance(total: float, tail: Floats, count: int) -> float | None:
    """How easily the last value could come so close to the sum of the `count` above it by accident.

    Infinity if it is not their sum, and None if it says nothing, as the mean in a row of totals does not.
    """
    values = tail[np.isfinite(tail)]
    last, above = tail[-1], total - tail[-1]
    if np.count_nonzero(values) < 4:
        return None
    # Each cell may be rounded to its last digit, and the errors add up as a random walk.
    unit = _last_digit(values)
    slack = unit * math.sqrt(count) + _last_digit(values[-1:]) / 2 + 1e-9 * abs(last)
    is_doubling = abs(above - 2 * values[-2]) <= slack and abs(values[-2]) >= 1.5 * abs(values[:-2]).max()
    if abs(last - above) <= slack and not is_doubling:
        # Round numbers meet by accident more easily: 500, 1000, 1500, 3000.
        step = unit * math.gcd(*(round(value / unit) for value in values)) if unit else 0
        return float((2 * abs(last - above) + step) / abs(values).max())
    return None if abs(last - above / count) <= _last_digit(values[-1:]) / 2 else math.inf


def _last_digit(values: Floats) -> float:
    return next((10.0**-digits for digits in range(10) if np.array_equal(values, values.round(digits))), 0.0)
