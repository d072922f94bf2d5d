"""An estimator's fit as a full model. Only the fitting pass was made, so what needs residuals is missing."""

from collections.abc import Iterator
from dataclasses import replace

from fitline.api.model import Model
from fitline.inference.dependencies import dependent_terms
from fitline.inference.predictor import Predictor
from fitline.model.result import Fitted, Inputs, RowCounts
from fitline.pipeline.assessing import Assessment, summary_metrics
from fitline.pipeline.describing import describe
from fitline.solvers.problem import SummaryProblem
from fitline.solvers.solved import Solved
from fitline.tables.sources.arrays import numbered
from fitline.terms.encoding import Column, Encoding
from fitline.terms.terms import INTERCEPT, Variable


def models(solved: Solved, labels: tuple[str, ...], rows_read: int) -> Iterator[Model]:
    """One for each target. `labels` end with those of the target and the weights."""
    features = labels[:-2]
    target = next(name for name in ("y", "target", "y (target)") if name not in features)
    encoding = Encoding(tuple(map(Column, features)), tuple(map(Variable, features)), target)
    inputs = Inputs(array_columns=len(features) if features == numbered(len(features)) else None)
    for place in range(solved.fit.summary.targets):
        fit = solved.fit.of_target(place)
        names = [INTERCEPT, *fit.basis.terms.names(encoding.variables)]
        one = replace(solved, fit=fit, left_out=tuple(dependent_terms(fit, names)))
        if solved.penalty and fit.summarised:
            one = replace(one, problem=SummaryProblem(fit.summary, fit.basis.intercept, solved.penalty.standardise))
        assessment = Assessment(Predictor.of(encoding, fit), {"train": summary_metrics(fit)})
        rows = RowCounts(rows_read, fit.summary.rows, rows_read - fit.summary.rows)
        yield Model(
            Fitted(describe(one, assessment, rows, fit.basis.terms.factors.shape[1]), assessment.predictor, inputs)
        )
