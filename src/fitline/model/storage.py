"""A model as versioned JSON. It holds coefficients and statistics, and no rows."""

import hashlib
import json
import os
import types
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.uncertainty import Uncertainty
from fitline.model.result import Fitted, Inputs, Result, plain
from fitline.solvers.equation import Equation
from fitline.support.errors import FitlineError, quoted
from fitline.support.extended import Extended, Real
from fitline.support.files import PathLike, replacing
from fitline.terms.basis import Basis
from fitline.terms.encoding import Column, Encoding
from fitline.terms.terms import Terms, Variable

FORMAT, VERSION = "fitline model", 1


def save(fitted: Fitted, path: PathLike, inputs: tuple[PathLike, ...] = ()) -> None:
    body = {"result": fitted.result.to_dict(), "inputs": plain(fitted.inputs), "predictor": _written(fitted.predictor)}
    document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body), **body}
    with replacing(path, inputs) as stream:
        stream.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def load(path: PathLike) -> Fitted:
    again = "Save the model again with `fitline fit --save`."
    try:
        with Path(os.path.expanduser(path)).open("rb") as stream:
            start = stream.read(64)
            # A data file given by mistake may be huge, so it is turned away by its first bytes.
            document = json.loads(start + stream.read()) if b"{" in start[:8] else None
    except OSError as error:
        raise FitlineError(f"Cannot read the model {quoted(path)}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise FitlineError(f"The model file {quoted(path)} is damaged: it is not whole JSON. {again}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FitlineError(f"{quoted(path)} is not a fitline model. Give the file that `fitline fit --save` wrote.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise FitlineError(
            f"The model {quoted(path)} has format version {version}, which is newer than this fitline reads "
            f"({VERSION}). Upgrade fitline."
        )
    try:
        body = {key: document[key] for key in ("result", "inputs", "predictor")}
        if version != VERSION or document["checksum"] != _checksum(body):
            raise ValueError
        return Fitted(_built(Result, body["result"]), _read(body["predictor"]), _built(Inputs, body["inputs"]))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise FitlineError(f"The model file {quoted(path)} is damaged, or was edited. {again}") from None


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _written(predictor: Predictor) -> dict[str, Any]:
    encoding, basis, uncertainty = predictor.encoding, predictor.equation.basis, predictor.uncertainty
    return {
        "target": encoding.target,
        "weights": encoding.weights,
        "log_target": encoding.log_target,
        "smearing": predictor.smearing,
        "columns": plain(encoding.columns),
        "variables": plain(encoding.variables),
        "terms": plain(basis.terms.products),
        "intercept": bool(basis.intercept),
        "shifts": basis.shifts.tolist(),
        "offsets": basis.offsets.tolist(),
        "target_shift": float(basis.target_shifts[0]),
        "coefficients": _parts(predictor.equation.coefficients),
        "arithmetic": predictor.equation.arithmetic,
        "uncertainty": uncertainty
        and {
            "whitener": _parts(uncertainty.whitener),
            "root": np.nan_to_num(uncertainty.root).tolist(),
            "variance": float(np.nan_to_num(uncertainty.variance)),
            "df": uncertainty.df,
            "copies": uncertainty.copies,
        },
    }


def _read(saved: dict[str, Any]) -> Predictor:
    columns = _built(tuple[Column, ...], saved["columns"])
    variables = _built(tuple[Variable, ...], saved["variables"])
    basis = Basis(
        Terms.of(len(variables), map(tuple, saved["terms"])),
        saved["intercept"],
        *(np.array(each, dtype=np.float64) for each in (saved["shifts"], saved["offsets"], [saved["target_shift"]])),
    )
    spread = saved["uncertainty"]
    return Predictor(
        Encoding(columns, variables, saved["target"], saved["weights"], saved["log_target"]),
        Equation(basis, _whole(saved["coefficients"]), saved["arithmetic"]),
        spread
        and Uncertainty(
            _whole(spread["whitener"]),
            np.array(spread["root"]),
            spread["variance"],
            spread["df"],
            spread.get("copies", 1.0),
        ),
        saved["smearing"],
    )


def _parts(value: Real) -> list[Any]:
    """One matrix, or in extended precision the two whose sum is the value."""
    return [part.tolist() for part in ([value.high, value.low] if isinstance(value, Extended) else [value])]


def _whole(parts: list[Any]) -> Real:
    matrices = [np.array(part, dtype=np.float64) for part in parts]
    return Extended(*matrices) if len(matrices) == 2 else matrices[0]


def _built(kind: Any, value: Any) -> Any:
    """The inverse of `plain`, led by the type's annotations."""
    if isinstance(kind, types.GenericAlias):
        inner = get_args(kind)
        if get_origin(kind) is dict:
            return {key: _built(inner[1], each) for key, each in value.items()}
        return tuple(_built(inner[0], each) for each in value)
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        hints = _hints(kind)
        return kind(**{key: _built(hints[key], each) for key, each in value.items()})
    return value


_hints = cache(get_type_hints)
