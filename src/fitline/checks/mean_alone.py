"""A model against the mean alone, when both are fitted and tested on the same rows, as `compare` does.

An R² below 0 does not settle that. It is against the tested rows' own mean, which nobody knows beforehand.
"""

import math
import operator
from collections.abc import Mapping

import numpy as np

from fitline.checks.case import Case
from fitline.checks.finding import Evidence
from fitline.inference.metrics import Errors, Metrics
from fitline.inference.predictor import Predictor
from fitline.support.extended import rounded
from fitline.terms.splits import FOLDS, PART_NAMES

_RATIO = "rmse_over_mean"  # in a finding's evidence
# The held-out errors, from the one that says most about new rows.
_ROWS = {
    "later": "later rows",
    "new_groups": "new groups",
    "test": "the test rows",
    "validation": "the validation rows",
    "cross_validated": "unseen rows",
}


def is_below_zero(held: Metrics, predictor: Predictor) -> bool:
    """Of R². A model with no slope and no absorbed level is the mean itself, and does not count."""
    equation = predictor.equation
    has_effects = equation.basis.absorbed is not None or bool(rounded(equation.coefficients)[1:].any())
    return has_effects and held.r2 is not None and held.r2 < 0


def evidence(case: Case) -> dict[str, float]:
    """The two are compared only where R² is below 0."""
    metric = _leading(case.metrics)
    if metric is None or not is_below_zero(case.metrics[metric], case.predictor):
        return {}
    ratio = _ratio(case, metric)
    return {_RATIO: ratio} if math.isfinite(ratio) else {}


def verdict(metrics: Mapping[str, Metrics], found: Mapping[str, str | float | None]) -> str:
    """A sentence, if that evidence shows the model to be the worse."""
    ratio, metric = found.get(_RATIO), _leading(metrics)
    if metric is None or not isinstance(ratio, float) or ratio <= 1:
        return ""
    return f"On {_ROWS[metric]} the model does worse than the mean alone, and its R² is below 0."


def note(metrics: Mapping[str, Metrics], predictor: Predictor, found: Evidence) -> str:
    """For the summary, if R² is below 0. There is no evidence where the check did not run."""
    metric = _leading(metrics)
    if metric is None or not is_below_zero(metrics[metric], predictor):
        return ""
    if _RATIO not in found:
        return f"On {_ROWS[metric]} R² is below 0: the model does worse than the mean of those very rows would."
    return verdict(metrics, found) or (
        f"On {_ROWS[metric]} R² is below 0, but the mean alone does no better when it is tested in the same way."
    )


def _leading(metrics: Mapping[str, Metrics]) -> str | None:
    return next((name for name in _ROWS if name in metrics and metrics[name].mse is not None), None)


def _ratio(case: Case, metric: str) -> float:
    """The model's RMSE over the mean's, on the rows of this held-out error, which has an R²."""
    own = case.metrics[metric]
    if metric in PART_NAMES:
        return math.sqrt(case.watched[metric].squared / _squares(case.watched[metric], case.watched["train"]))
    # A sample's mean would be worse than that of all the rows, whose error by folds is all but that by leave-one-out.
    if metric == "cross_validated" and (case.rows < FOLDS or not case.refits.has_every_row):
        return math.sqrt(1 - (own.r2 or 0.0)) * (own.rows - 1) / own.rows
    # With very many terms the folds take long, and could only agree.
    if own.method == "leave-one-out" and not case.is_wide:
        own = case.refits.by_least_squares(case.solution.basis)
    return math.sqrt((1 - (own.r2 or 0.0)) / _unexplained_by_mean(case))


def _unexplained_by_mean(case: Case) -> float:
    """1 - R², on the folds of the sample."""
    scheme, smearing = case.refits.folds, np.ones(1) if case.encoding.log_target else None
    targets = scheme.data.reduce(
        lambda rows: Errors.of(rows, np.zeros(len(rows)), smearing), operator.add, by=scheme.segments
    )

    def of(segments: tuple[int, ...]) -> Errors:
        return sum((targets[each] for each in segments if each in targets), Errors())

    squares = sum(_squares(of(each.test), of(each.train)) for each in scheme.rounds)
    total = sum((of(each.test) for each in scheme.rounds), Errors()).total
    return squares / total if total else math.nan


def _squares(test: Errors, train: Errors) -> float:
    """Of the test rows' target about the training rows' mean."""
    return test.total + test.weight * (test.mean - train.mean) ** 2
