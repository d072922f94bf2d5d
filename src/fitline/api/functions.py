"""The public functions."""

import os
import sys
from collections.abc import Iterable, Mapping
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from fitline.api.keywords import naming_keywords
from fitline.api.model import Model
from fitline.api.opening import opened
from fitline.model import documents, storage
from fitline.model.records import Inputs
from fitline.options import Options, declarations
from fitline.pipeline.fitting import fit_table
from fitline.render.terminal import history_lines
from fitline.support.errors import FitlineError
from fitline.support.files import PathLike
from fitline.tables.opening import paths_in
from fitline.tables.sources.arrays import ArrayTable


@naming_keywords
def fit(data: Any, target: Any = None, *, weights: Any = None, **keywords: Any) -> Model:
    """Fit a linear model, measure its error on unseen rows, and check its assumptions.

    `data` is a path or several, a data frame, a dict of columns, or an array, whose columns are named x1, x2, ...
    `target` is a column's name (by default the last column), an array, or a formula such as "y ~ a*b | firm".
    `weights` is a name or an array. Each keyword means what the option of `fitline fit` with that name does.
    Problems raise `FitlineError`.
    """
    with opened(Options, data, target, weights, keywords) as (table, options):
        width = len(table.features) if isinstance(table, ArrayTable) else None
        width = data.shape[1] if isinstance(data, np.ndarray) and data.ndim == 2 else width
        fitted = fit_table(table, options, Inputs(options.na, array_columns=width, not_na=options.not_na))
    if options.verbose:
        sys.stderr.writelines(history_lines(fitted.result.history))
    return Model(fitted, tuple(map(os.path.abspath, paths_in(data))))


# `help` and notebooks then list every keyword.
vars(fit)["__signature__"] = Signature(
    [
        Parameter("data", Parameter.POSITIONAL_OR_KEYWORD),
        Parameter("target", Parameter.POSITIONAL_OR_KEYWORD, default=None),
        *(
            Parameter(name, Parameter.KEYWORD_ONLY, default=declared.default)
            for name, declared in declarations(Options).items()
            if name != "target"
        ),
    ]
)


@naming_keywords
def load(path: PathLike) -> Any:
    """Open what `save` or `--save` wrote: a `Model`, or the `Fits` of groups."""
    document = documents.read(path)
    if document.format == documents.MODEL:
        return Model(storage.from_document(document))
    from fitline.api.each import Fits
    from fitline.model import group_storage

    return Fits(group_storage.from_document(document))


def load_model(path: PathLike) -> Model:
    """As `load`, where only one model will do."""
    return Model(storage.load(path))


@naming_keywords
def table(models: Iterable[Model | PathLike] | Mapping[str, Model | PathLike], to: str = "markdown") -> Any:
    """Models side by side, as in a paper. Each is a `Model` or a saved one's path, and a dict's keys head the columns.

    `to` is as in `Model.table`.
    """
    from fitline.render.tabular import formats, side_by_side

    if not isinstance(models, Mapping):
        several = [models] if isinstance(models, Model | str | os.PathLike) else models
        models = {f"({number})": each for number, each in enumerate(several, 1)}
    results = {}
    for name, each in models.items():
        if not isinstance(each, Model | str | os.PathLike):
            raise FitlineError(
                f"A table takes models or their paths, but got a {type(each).__name__}. Of an estimator, give model_."
            )
        results[str(name)] = (each if isinstance(each, Model) else load_model(each)).result
    return formats.written(side_by_side.table_of(results), to)
