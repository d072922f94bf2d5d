"""From each earlier format of a saved model to the present one."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.inference.extent import Extent
from fitline.inference.predictor import Predictor
from fitline.support.deferred import Deferred
from fitline.support.extended import rounded
from fitline.terms.averages import with_averages
from fitline.terms.kinds.expression import ColumnName
from fitline.terms.kinds.function import Function
from fitline.terms.kinds.registry import to_json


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
    predictor["identities"] = []
    if predictor["uncertainty"]:
        body["result"]["intervals"] = "classical" if predictor["uncertainty"]["df"] >= 1 else None
        predictor["uncertainty"].update(copies=1.0, test_df=None)
        if (df := predictor["uncertainty"]["df"]) >= 1:
            kind = "hc3" if isinstance(predictor["uncertainty"]["root"], list) else "classical"
            is_huber = body["result"]["method"] == "Huber's loss"
            body["result"]["statistics"].update(errors="huber" if is_huber else kind, df_tests=df)
    body["result"]["weights"] = predictor["weights"]


def with_recovered_moments(predictor: Predictor, rows: int) -> Predictor:
    """Format 1 holds no means, shares or ranges. With an intercept, the moments are in the cross-products, whose
    inverse the whitener gives; a model with no whitener goes without."""
    basis, uncertainty = predictor.equation.basis, predictor.uncertainty
    if uncertainty is None or not basis.intercept:
        return predictor
    whitener = rounded(uncertainty.whitener)
    kept = whitener.any(axis=1)
    sums, inverse = np.full((len(kept), len(kept)), np.nan), np.linalg.inv(whitener[kept])
    sums[np.ix_(kept, kept)] = inverse.T @ inverse
    encoding = with_averages(predictor.encoding, basis, sums[0, 1:] / sums[0, 0])
    equation, extent = predictor.equation.laid_out(encoding.layout), Extent.of_sums(encoding, basis, sums, rows)
    return replace(predictor, encoding=encoding, equation=equation, extent=Deferred.of(extent))
