"""Fits by group as versioned JSON. They hold each group's keys, coefficients and statistics, and no rows."""

from typing import Any

import numpy as np

from fitline.model import documents
from fitline.model.many import Figures, GroupModels, ManyFits
from fitline.model.records import Inputs, RowCounts, built, plain
from fitline.model.storage import read_encoding, written_encoding
from fitline.solvers.batched.solutions import Dependencies, Solutions
from fitline.support.devices import Array
from fitline.support.files import PathLike
from fitline.terms.groups import Groups, KeyLevels
from fitline.terms.origins import BatchBasis
from fitline.terms.terms import LeftOut, Terms

_AS_THEY_ARE = ("target", "source", "target_by_default", "zones")
_SOLVED = ("estimates", "errors", "working", "r2", "residual_sd", "lacks", "fates")


def save(fits: ManyFits, models: GroupModels, path: PathLike, inputs: tuple[PathLike, ...]) -> None:
    groups, found = models.groups, models.solutions
    result = {name: plain(getattr(fits, name)) for name in (*_AS_THEY_ARE, "terms", "rows", "left_out", "remarks")}
    keys = [{"name": key.name, "kind": key.kind, "values": _written(key.values)} for key in groups.keys]
    predictor = {
        **written_encoding(models.encoding),
        "keys": keys,
        "pairs": list(map(_written, groups.pairs)),
        "terms": plain(found.basis.terms.products),
        "order": models.order.tolist(),
        "intercept": found.basis.intercept,
        "solutions": {name: _written(getattr(found, name)) for name in ("rows", "origins", *_SOLVED)},
        "dependencies": {name: _written(each) for name, each in vars(found.dependencies).items()},
    }
    body = {"result": result, "inputs": plain(fits.inputs), "predictor": predictor}
    documents.write(path, inputs, documents.GROUP_FITS, body)


def from_document(document: documents.Document) -> ManyFits:
    with documents.distrusting(document.path):
        result, saved = document.body["result"], document.body["predictor"]
        rows, encoding = built(RowCounts, result["rows"]), read_encoding(saved, ())
        keys = tuple(KeyLevels(each["name"], each["kind"], _read(each["values"])) for each in saved["keys"])
        groups = Groups(keys, rows.read, tuple(map(_read, saved["pairs"])))
        terms = Terms.of(len(encoding.variables), map(tuple, saved["terms"]))
        solved = {name: _read(each) for name, each in saved["solutions"].items()}
        basis = BatchBasis(terms, saved["intercept"], encoding.layout)
        found = Solutions.unsolved(basis, solved["rows"], solved["origins"])
        for name in _SOLVED:
            getattr(found, name)[:] = solved[name]
        found.dependencies = Dependencies(**{name: _read(each) for name, each in saved["dependencies"].items()})
        models = GroupModels(encoding, groups, found, np.array(saved["order"], dtype=np.intp))
        return ManyFits(
            **{name: result[name] for name in _AS_THEY_ARE},
            terms=tuple(result["terms"]),
            keys=groups.columns(),
            figures=Figures.of(found).of_terms(models.order),
            rows=rows,
            by=groups.names,
            left_out=built(tuple[LeftOut, ...], result["left_out"]),
            inputs=built(Inputs, document.body["inputs"]),
            categories=tuple(basis.categories[models.order].tolist()),
            remarks=built(tuple[str, ...], result.get("remarks", [])),
            models=models,
        )


def _written(values: Array | tuple[str, ...]) -> Any:
    """Labels are a list. An array names its type, and has null for a value that is not finite."""
    if isinstance(values, tuple):
        return list(values)
    cells = np.where(np.isfinite(values), values, np.array(None)) if values.dtype.kind == "f" else values
    return {"type": values.dtype.name, "values": cells.tolist()}


def _read(saved: Any) -> Any:
    if isinstance(saved, list):
        return tuple(saved)
    if saved["type"] not in ("float64", "int64", "int8"):
        raise ValueError
    return np.array(saved["values"], dtype=saved["type"])
