"""The shortest way to predictions and their notes, for a plain matrix and a plain model."""

from typing import Any

import numpy as np

from fitline.inference.extent import Extent
from fitline.model import outside
from fitline.model.notes import Digest
from fitline.model.result import Fitted
from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.solvers import linear
from fitline.support.devices import Array
from fitline.tables.sources.arrays import numbered, row_ranges
from fitline.terms.rows import Rows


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

    def digest(part: Array, places: range | Array) -> Digest:
        rows = Rows(part if isinstance(places, range) else part[places], part[: len(places), :0], None, places)
        return Digest.of(outside.on_rows(predictor, encoding, rows), len(part))

    if not linear.is_worth_compiling(X, slopes) or predictor.extent.identities:
        found = linear.predictions(X, slopes, intercept)
        if found is None:
            return None
        digests = [digest(X[rows], range(len(found[rows]))) for rows in row_ranges(*X.shape)]
        return found, sum(digests[1:], digests[0])

    from fitline.summary.compiled.predicting import combine_within

    predicted, coefficients, bounds = (
        np.empty(len(X)),
        np.append(slopes, intercept),
        _bounds(predictor.extent, X.shape[1]),
    )

    def step(_: int, rows: slice) -> tuple[int, list[Digest | None]]:
        doubtful = combine_within(X[rows], coefficients, *bounds, predicted[rows])
        if doubtful is None:
            return 0, [None]
        return 0, [digest(X[rows], doubtful) if len(doubtful) else Digest(len(predicted[rows]))]

    parts = Threads()(map(Part, row_ranges(*X.shape)), step, lambda early, late: early + late).unwrap()
    return None if None in parts else (predicted, sum(filter(None, parts), Digest()))


def _bounds(extent: Extent, columns: int) -> tuple[Array, Array, Array]:
    """Each column's lower and upper limit; and the mixes' directions, a row for each with its constant last."""
    allowed = np.array([[-np.inf], [np.inf]]).repeat(columns, axis=1)
    if extent.limits:
        allowed[:, extent.limits.places] = extent.limits.allowed
    directions = np.zeros((extent.mixes.directions.shape[1] if extent.mixes else 0, columns + 1))
    if extent.mixes:
        directions[:, extent.mixes.columns] = extent.mixes.directions.T
        directions[:, -1] = -extent.mixes.means @ extent.mixes.directions
    return allowed[0], allowed[1], directions
