"""From each earlier format of a saved model to the present one."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.inference.averaging import Averaging
from fitline.inference.effects import effects
from fitline.inference.extent import Extent
from fitline.inference.moments import Moments
from fitline.inference.readable import families, printed
from fitline.model.result import Fitted
from fitline.support.deferred import Deferred
from fitline.support.extended import rounded
from fitline.tables.cells.dates import POSIX_YEAR
from fitline.terms.averages import with_averages
from fitline.terms.kinds.expression import ColumnName
from fitline.terms.kinds.function import Function
from fitline.terms.kinds.registry import to_json
from fitline.terms.terms import INTERCEPT


def from_format_1(body: dict[str, Any]) -> None:
    """Its only expression is a column's logarithm, which a variable marks with `log`."""
    predictor = body["predictor"]
    for variable in predictor["variables"]:
        logarithm = Function("log", arguments=(ColumnName(variable["column"]),))
        is_logarithm = variable.pop("log")
        variable["column"] = logarithm.name if is_logarithm else variable["column"]
        variable["expression"] = to_json(logarithm) if is_logarithm else None
    predictor.update(derived={}, source_kinds={}, absorbed=None, calibration=None, prefers_calibration=False)
    predictor["extent"] = {"limits": None, "mixes": None}
    predictor.update(identities=[], moments=None)
    if predictor["uncertainty"]:
        body["result"]["intervals"] = "classical" if predictor["uncertainty"]["df"] >= 1 else None
        predictor["uncertainty"].update(copies=1.0, test_df=None)
        if (df := predictor["uncertainty"]["df"]) >= 1:
            kind = "hc3" if isinstance(predictor["uncertainty"]["root"], list) else "classical"
            is_huber = body["result"]["method"] == "Huber's loss"
            body["result"]["statistics"].update(errors="huber" if is_huber else kind, df_tests=df)
    body["result"]["weights"] = predictor["weights"]
    body["inputs"]["habits"]["earliest_year"] = str(POSIX_YEAR)


def with_recovered_moments(fitted: Fitted) -> Fitted:
    """Format 1 holds no means, shares, ranges or effects. With an intercept, the moments are in the cross-products,
    whose inverse the whitener gives; a model with no whitener goes without."""
    predictor, result = fitted.predictor, fitted.result
    basis, uncertainty, variables = predictor.equation.basis, predictor.uncertainty, predictor.encoding.variables
    kept = np.isin([INTERCEPT, *basis.terms.names(variables)], [each.term for each in result.coefficients])
    result = replace(result, families=families(basis.terms, variables, kept))
    if uncertainty is None or not basis.intercept:
        return replace(fitted, result=result)
    whitener = rounded(uncertainty.whitener)
    known = whitener.any(axis=1)
    sums, inverse = np.full((len(known), len(known)), np.nan), np.linalg.inv(whitener[known])
    sums[np.ix_(known, known)] = inverse.T @ inverse
    means = sums[0, 1:] / sums[0, 0]
    encoding = with_averages(predictor.encoding, basis, means)
    predictor = replace(
        predictor,
        encoding=encoding,
        equation=predictor.equation.laid_out(encoding.layout),
        extent=Deferred.of(Extent.of_sums(encoding, basis, sums, result.metrics["train"].rows)),
        moments=Moments(means + basis.offsets),
    )
    variances = sums.diagonal()[1:] / sums[0, 0] - means**2
    averaging = Averaging(predictor, kept, means + basis.offsets, variances, result.metrics["train"].rows)
    if not averaging.needs_rows and kept.sum() == len(result.coefficients):
        result = replace(result, effects=effects(averaging, None, predictor, result.coefficients, None))
    coefficients, sums = rounded(predictor.equation.coefficients)[1:, 0], np.nan_to_num(sums)
    explained = coefficients @ sums[1:, 1:] @ coefficients / sums[0, 0] - (coefficients @ np.nan_to_num(means)) ** 2
    spread = float(np.sqrt(max(explained, 0.0) + uncertainty.variance))
    result = replace(result, equation=printed(predictor.equation, encoding, sums, spread))
    return replace(fitted, result=result, predictor=predictor)
