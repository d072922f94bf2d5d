"""A model as versioned JSON. It holds coefficients and statistics, and no rows."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from fitline.inference.calibration import Calibration
from fitline.inference.extent import Extent
from fitline.inference.identities import Identities
from fitline.inference.limits import Limits
from fitline.inference.metrics import defined
from fitline.inference.mixes import Mixes
from fitline.inference.moments import Moments
from fitline.inference.predictor import Predictor
from fitline.inference.uncertainty import Uncertainty
from fitline.model import documents, migrations
from fitline.model.records import Inputs, built, plain
from fitline.model.result import Fitted, Result
from fitline.solvers.equation import Equation
from fitline.solvers.problem import Penalty
from fitline.support.deferred import Deferred
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, quoted
from fitline.support.extended import Extended, Real
from fitline.support.files import PathLike
from fitline.terms.absorbed import Absorbed, LevelSets, LevelVariances
from fitline.terms.basis import Basis
from fitline.terms.encoding import Column, Encoding
from fitline.terms.kinds.registry import from_json, to_json
from fitline.terms.terms import Terms, Variable

_VARIANCE_TABLES = ("covariances", "shared", "alone", "mobility")


def save(fitted: Fitted, path: PathLike, inputs: tuple[PathLike, ...] = ()) -> None:
    body = {"result": fitted.result.to_dict(), "inputs": plain(fitted.inputs), "predictor": _written(fitted.predictor)}
    documents.write(path, inputs, documents.MODEL, body)


def load(path: PathLike) -> Fitted:
    return from_document(documents.read(path))


def from_document(document: documents.Document) -> Fitted:
    if document.format != documents.MODEL:
        raise FitlineError(
            f"{quoted(document.path)} holds a fit for each group, and this takes one model. Such fits can predict, "
            "and show their overview."
        )
    with documents.distrusting(document.path):
        body = document.body
        if document.version == 1:
            migrations.from_format_1(body)
        fitted = Fitted(built(Result, body["result"]), _read(body["predictor"]), built(Inputs, body["inputs"]))
        return migrations.with_recovered_moments(fitted) if document.version == 1 else fitted


def written_encoding(encoding: Encoding) -> dict[str, Any]:
    return {
        "target": encoding.target,
        "weights": encoding.weights,
        "log_target": encoding.log_target,
        "columns": plain(encoding.columns),
        "derived": {name: to_json(each) for name, each in encoding.derived.items()},
        "source_kinds": dict(encoding.source_kinds),
        "clocks": plain(dict(encoding.clocks)),
        "variables": [
            each._asdict() | {"expression": each.expression and to_json(each.expression)} for each in encoding.variables
        ],
    }


def read_encoding(saved: dict[str, Any], absorbed: Sequence[int]) -> Encoding:
    """`absorbed` has places among the columns."""
    columns = built(tuple[Column, ...], saved["columns"])
    variables = tuple(
        Variable(**each | {"expression": each["expression"] and from_json(each["expression"])})
        for each in saved["variables"]
    )
    return Encoding(
        columns,
        variables,
        saved["target"],
        saved["weights"],
        saved["log_target"],
        tuple(columns[place].name for place in absorbed),
        {name: from_json(each) for name, each in saved["derived"].items()},
        saved["source_kinds"],
        built(dict[str, tuple[int, ...]], saved.get("clocks", {})),
    )


def _written(predictor: Predictor) -> dict[str, Any]:
    encoding, basis, uncertainty = predictor.encoding, predictor.equation.basis, predictor.uncertainty
    return {
        **written_encoding(encoding),
        "smearing": predictor.smearing,
        "typical_weight": predictor.typical_weight,
        **_written_basis(basis),
        "coefficients": _parts(predictor.equation.coefficients),
        "arithmetic": predictor.equation.arithmetic,
        "ceiling": defined(predictor.equation.ceiling),
        "calibration": predictor.calibration and _written_arrays(predictor.calibration.value),
        "prefers_calibration": predictor.prefers_calibration,
        "extent": {name: each and _written_arrays(each) for name, each in vars(predictor.extent.value).items()},
        "identities": [_written_identities(each, basis) for each in predictor.identities],
        "penalty": predictor.penalty and _written_penalty(predictor.penalty),
        "ridges": None if predictor.ridges is None else predictor.ridges.tolist(),
        "moments": predictor.moments
        and {
            "of_terms": [defined(each) for each in predictor.moments.of_terms.tolist()],
            "of_others": list(predictor.moments.of_others.items()),
        },
        "uncertainty": uncertainty
        and {
            "whitener": _parts(uncertainty.whitener),
            "root": np.nan_to_num(uncertainty.root).tolist(),
            "variance": float(np.nan_to_num(uncertainty.variance)),
            "df": uncertainty.df,
            "copies": uncertainty.copies,
            "test_df": uncertainty.test_df,
            "confined": None if uncertainty.confined is None else uncertainty.confined.tolist(),
        },
    }


def _read(saved: dict[str, Any]) -> Predictor:
    encoding = read_encoding(saved, saved["absorbed"]["columns"] if saved["absorbed"] else ())
    basis = _read_basis(saved, encoding)
    ceiling = saved.get("ceiling")
    spread = saved["uncertainty"]
    return Predictor(
        encoding,
        Equation(basis, _whole(saved["coefficients"]), saved["arithmetic"], np.inf if ceiling is None else ceiling),
        spread
        and Uncertainty(
            _whole(spread["whitener"]),
            np.array(spread["root"]),
            spread["variance"],
            spread["df"],
            spread["copies"],
            test_df=spread["test_df"],
            confined=None if spread.get("confined") is None else _floats(spread["confined"]),
        ),
        saved["smearing"],
        saved["calibration"] and Deferred.of(Calibration(**_read_arrays(saved["calibration"]))),
        saved["prefers_calibration"],
        Deferred.of(_read_extent(saved["extent"])),
        tuple(_read_identities(each, encoding, basis) for each in saved["identities"]),
        Penalty(**saved["penalty"]) if saved.get("penalty") else None,
        None if saved.get("ridges") is None else _floats(saved["ridges"]),
        saved["moments"] and _read_moments(saved["moments"]),
        saved.get("typical_weight"),
    )


def _written_penalty(penalty: Penalty) -> dict[str, Any]:
    """An estimator's settings may be NumPy's scalars."""
    return {name: np.asarray(value).item() for name, value in vars(penalty).items()}


def _read_moments(saved: dict[str, Any]) -> Moments:
    return Moments(_floats(saved["of_terms"]), {tuple(product): mean for product, mean in saved["of_others"]})


def _written_basis(basis: Basis) -> dict[str, Any]:
    return {
        "terms": plain(basis.terms.products),
        "intercept": bool(basis.intercept),
        "shifts": basis.shifts.tolist(),
        "offsets": basis.offsets.tolist(),
        "target_shift": float(basis.target_shifts[0]),
        "absorbed": basis.absorbed and _written_absorbed(basis.absorbed),
    }


def _read_basis(saved: dict[str, Any], encoding: Encoding) -> Basis:
    shifts, offsets, target_shifts = map(_floats, (saved["shifts"], saved["offsets"], [saved["target_shift"]]))
    terms = Terms.of(len(encoding.variables), map(tuple, saved["terms"]))
    absorbed = saved["absorbed"] and _read_absorbed(saved["absorbed"])
    return Basis(terms, saved["intercept"], shifts, offsets, target_shifts, encoding.layout, absorbed)


def _written_identities(identities: Identities, basis: Basis) -> dict[str, Any]:
    own = identities.equation.basis
    return {
        "basis": None if own.terms is basis.terms else _written_basis(own),
        "coefficients": identities.equation.coefficients.tolist(),
        "columns": plain(identities.columns),
    }


def _read_identities(saved: dict[str, Any], encoding: Encoding, basis: Basis) -> Identities:
    own = _read_basis(saved["basis"], encoding) if saved["basis"] else basis
    return Identities(Equation(own, _floats(saved["coefficients"]), "shifted"), tuple(map(tuple, saved["columns"])))


def _read_extent(saved: dict[str, Any]) -> Extent:
    limits = saved["limits"] and Limits(**_read_arrays(saved["limits"]))
    return Extent(limits, saved["mixes"] and Mixes(**_read_arrays(saved["mixes"])))


def _written_arrays(record: Any) -> dict[str, Any]:
    return {each.name: np.asarray(getattr(record, each.name)).tolist() for each in fields(record)}


def _read_arrays(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(values) for name, values in saved.items()}


def _written_absorbed(absorbed: Absorbed) -> dict[str, Any]:
    variances = absorbed.variances
    return {
        "columns": list(absorbed.columns),
        "effects": [_parts(each) for each in absorbed.effects],
        "weights": [each.tolist() for each in absorbed.weights],
        "rank": int(absorbed.rank),
        "means": absorbed.means.tolist(),
        "norms": absorbed.norms.tolist(),
        "sets": list(map(_written_arrays, absorbed.sets)),
        "largest": variances.largest,
        "own": variances.own.tolist(),
        **{name: [each.tolist() for each in getattr(variances, name)] for name in _VARIANCE_TABLES},
    }


def _read_absorbed(saved: dict[str, Any]) -> Absorbed:
    tables = (list(map(_floats, saved[name])) for name in _VARIANCE_TABLES)
    variances = LevelVariances(saved["largest"], _floats(saved["own"]), *tables)
    effects, weights = list(map(_whole, saved["effects"])), list(map(_floats, saved["weights"]))
    means, norms = _floats(saved["means"]), _floats(saved["norms"])
    sets = tuple(LevelSets(**_read_arrays(each)) for each in saved["sets"])
    return Absorbed(tuple(saved["columns"]), effects, weights, saved["rank"], variances, means, norms, sets)


def _floats(values: list[Any]) -> Array:
    return np.array(values, dtype=np.float64)


def _parts(value: Real) -> list[Any]:
    """One matrix, or in extended precision the two whose sum is the value."""
    return [part.tolist() for part in ([value.high, value.low] if isinstance(value, Extended) else [value])]


def _whole(parts: list[Any]) -> Real:
    matrices = list(map(_floats, parts))
    return Extended(*matrices) if len(matrices) == 2 else matrices[0]
