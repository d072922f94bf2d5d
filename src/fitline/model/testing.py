"""The covariance of a fitted model's coefficients, and joint tests of them. A saved model has all that they need."""

from collections.abc import Iterable

import numpy as np

from fitline.inference.hypotheses import Vocabulary, equations
from fitline.inference.wald import JointTest, wald
from fitline.model.result import Fitted
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted
from fitline.support.extended import rounded


def covariance(fitted: Fitted) -> Array:
    """NaN in the row and the column of a coefficient that has no standard error."""
    uncertainty, whitener = fitted.predictor.require_uncertainty("covariance"), _whitener(fitted)[0]
    factor = np.dot(whitener, uncertainty.root)
    factor[uncertainty.is_unknown(whitener.T)] = np.nan
    return np.asarray(factor @ factor.T)


def joint_test(fitted: Fitted, hypothesis: str | Iterable[str]) -> JointTest:
    uncertainty, result = fitted.predictor.require_uncertainty("tests"), fitted.result
    whitener, kept = _whitener(fitted)
    places = np.cumsum(kept) - 1
    by_column = fitted.predictor.equation.basis.terms.by_column(fitted.predictor.encoding.variables)
    columns = {name: [int(places[each + 1]) for each in own if kept[each + 1]] for name, own in by_column.items()}
    left_out = dict(result.left_out) | dict.fromkeys(result.absorbed, "its levels are absorbed")
    terms = [each.term for each in result.coefficients]
    matrix, values = equations(hypothesis, Vocabulary(terms, {k: own for k, own in columns.items() if own}, left_out))
    estimates = np.array([each.estimate for each in result.coefficients])
    if found := wald(uncertainty, matrix @ whitener, matrix @ estimates - values):
        return found
    if not uncertainty.variance:
        raise FitlineError("The fit is exact, so its coefficients have no error to test against.")
    raise FitlineError(
        f"The hypothesis has {counted(len(matrix), 'part')}, and the {result.statistics.errors} errors cannot tell so "
        "much: they rest on too few groups or times, or a term concerns only one of those. Test fewer terms, or others."
    )


def _whitener(fitted: Fitted) -> tuple[Array, Array]:
    """A row for each of the result's coefficients; and which of the constant and the terms those are."""
    predictor = fitted.predictor
    working = predictor.require_uncertainty("covariance").whitener
    kept = np.asarray(rounded(working).any(axis=1))
    return rounded(predictor.equation.basis.to_raw(working))[kept], kept
