"""An estimator's fit as a full model. Only the fitting pass was made, so what needs residuals is missing."""

from collections.abc import Iterator
from dataclasses import replace

from fitline.api.model import Model
from fitline.inference.dependencies import dependent_terms
from fitline.inference.predictor import Predictor
from fitline.model.result import Fitted, Inputs
from fitline.pipeline.describing import describe
from fitline.solvers.solution import Solution
from fitline.tables.sources.arrays import numbered
from fitline.terms.encoding import Column, Encoding
from fitline.terms.terms import Variable


def models(solution: Solution, labels: tuple[str, ...], rows_read: int) -> Iterator[Model]:
    """One for each target. `labels` end with those of the target and the weights."""
    features = labels[:-2]
    target = next(name for name in ("y", "target", "y (target)") if name not in features)
    encoding = Encoding(tuple(map(Column, features)), tuple(map(Variable, features)), target)
    inputs = Inputs(array_columns=len(features) if features == numbered(len(features)) else None)
    for one in map(solution.of_target, range(solution.summary.targets)):
        predictor = Predictor.of(encoding, one)
        result = replace(describe(one, predictor, rows_read), left_out=dependent_terms(one, encoding.variables))
        yield Model(Fitted(result, predictor, inputs))
