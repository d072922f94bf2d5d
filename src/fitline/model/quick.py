"""The shortest way to predictions and their notes, for a plain matrix and a plain model."""

from typing import Any

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.model import outside
from fitline.model.notes import Digest
from fitline.model.result import Fitted
from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.solvers import linear
from fitline.support.devices import Array
from fitline.tables.sources.arrays import numbered, row_ranges
from fitline.terms.rows import Rows

_FEW_CELLS = 20_000  # up to which comparing every cell is quicker than finding each column's extremes
_NO_NOTES = Digest()


def quick_predictions(fitted: Fitted, X: Any) -> tuple[Array, Digest] | None:
    """None where the general way is needed."""
    predictor = fitted.predictor
    encoding, equation = predictor.encoding, predictor.equation
    if (
        equation.arithmetic != "raw"
        or not encoding.plain
        or encoding.log_target
        or encoding.derived
        or fitted.inputs.na
    ):
        return None
    if fitted.inputs.array_columns and encoding.names != numbered(fitted.inputs.array_columns):
        return None
    slopes, intercept = equation.estimates[1:, 0], equation.estimates[0, 0]
    if not linear.suits(X, slopes):
        return None

    if linear.is_worth_compiling(X, slopes) and not predictor.identities:
        return _compiled(predictor, X, np.append(slopes, intercept))
    found = linear.predictions(X, slopes, intercept)
    if found is None:
        return None
    if X.size <= _FEW_CELLS and not predictor.identities and _is_within(X, *predictor.bounds):
        return found, _NO_NOTES
    return found, sum((_digest(predictor, X[rows]) for rows in row_ranges(*X.shape)), _NO_NOTES)


def _is_within(X: Array, low: Array, high: Array, directions: Array) -> bool:
    if np.count_nonzero((low > X) | (high < X)):
        return False
    if not len(directions):
        return True
    coordinates = X @ directions[:, :-1].T + directions[:, -1]
    return not np.count_nonzero(np.vecdot(coordinates, coordinates) > 1)


def _digest(predictor: Predictor, X: Array, doubtful: Array | None = None) -> Digest:
    """Give the places of the `doubtful` rows, if a screen has cleared the others."""
    values = X if doubtful is None else X[doubtful]
    rows = Rows(values, values[:, :0], None, range(len(X)) if doubtful is None else doubtful)
    return Digest.of(outside.on_rows(predictor, predictor.encoding, rows) if len(rows) else [], len(X))


def _compiled(predictor: Predictor, X: Array, coefficients: Array) -> tuple[Array, Digest] | None:
    from fitline.summary.compiled.predicting import combine_within

    found, bounds = np.empty(len(X)), predictor.bounds

    def step(_: int, rows: slice) -> tuple[int, list[Digest | None]]:
        doubtful = combine_within(X[rows], coefficients, *bounds, found[rows])
        return 0, [None if doubtful is None else _digest(predictor, X[rows], doubtful)]

    parts = Threads()(map(Part, row_ranges(*X.shape)), step, lambda early, late: early + late).unwrap()
    return None if None in parts else (found, sum(filter(None, parts), _NO_NOTES))
