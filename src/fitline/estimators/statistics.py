"""An estimator's fit as a full model. Only the fitting pass was made, so what needs residuals is missing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitline.api.model import Model
from fitline.inference.dependencies import dependent_terms
from fitline.inference.predictor import Predictor
from fitline.model.records import Inputs
from fitline.model.result import Fitted
from fitline.pipeline.describing import averaging_of, describe
from fitline.solvers.solution import Solution
from fitline.support.extended import like, rounded
from fitline.tables.sources.arrays import numbered
from fitline.terms.averages import with_averages
from fitline.terms.encoding import Column, Encoding
from fitline.terms.terms import Variable

_SHARED = (
    "Predictions use the estimator's coef_, which shares an effect among dependent columns. They equal those of "
    "the coefficients listed here on any row that keeps the dependencies."
)


def models(solution: Solution, final: Solution, labels: tuple[str, ...], rows_read: int) -> Iterator[Model]:
    """One for each target, which predicts as `final` does. `labels` end with those of the target and the weights."""
    features = labels[:-2]
    target = next(name for name in ("y", "target", "y (target)") if name not in features)
    encoding = Encoding(tuple(map(Column, features)), tuple(map(Variable, features)), target)
    inputs = Inputs(array_columns=len(features) if features == numbered(len(features)) else None)
    listed = _on_kept_terms(solution)
    for place in range(solution.summary.targets):
        one = listed.of_target(place)
        averaged = with_averages(encoding, one.basis, one.summary.means) if one.summarised else encoding
        predictor = Predictor.of(averaged, final.of_target(place))
        left_out = dependent_terms(one, encoding)
        fitted = describe(one, predictor, averaging_of(one, predictor), None, rows_read)
        result = replace(fitted.result, left_out=left_out, notes=(_SHARED,) if left_out else ())
        yield Model(Fitted(result, fitted.predictor, inputs))


def _on_kept_terms(solution: Solution) -> Solution:
    """The same fitted values with 0 for each dependent term, to which textbook descent gives a coefficient."""
    if solution.null is None:
        return solution
    dependent = rounded(solution.coefficients)[1 + np.flatnonzero(~solution.kept[1:])]
    return replace(
        solution, coefficients=solution.coefficients - like(solution.coefficients, solution.null @ dependent)
    )
