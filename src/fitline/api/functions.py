"""The public functions."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from fitline.api.keywords import naming_keywords
from fitline.api.model import Model
from fitline.model import storage
from fitline.model.result import Inputs
from fitline.options import Options, declarations
from fitline.passes.threads import limited
from fitline.pipeline.fitting import fit_table
from fitline.render.terminal import history_lines
from fitline.support.errors import FitlineError
from fitline.support.files import PathLike
from fitline.tables.opening import arrays_beside, is_dask, is_name, open_table, paths_in
from fitline.tables.sources.arrays import ArrayTable
from fitline.tables.table import Table
from fitline.terms.formula import words_in


@naming_keywords
def fit(data: Any, target: Any = None, *, weights: Any = None, **keywords: Any) -> Model:
    """Fit a linear model, measure its error on unseen rows, and check its assumptions.

    `data` is a path or several, a data frame, a dict of columns, or an array, whose columns are named x1, x2, ...
    `target` is a column's name (by default the last column), an array, or a formula such as "y ~ a*b | firm".
    `weights` is a name or an array. Each keyword means what the option of `fitline fit` with that name does.
    Problems raise `FitlineError`.
    """
    with opened(data, target, weights, **keywords) as (table, options):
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
def load(path: PathLike) -> Model:
    """Open a model that `Model.save` or `fitline fit --save` wrote."""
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
        results[str(name)] = (each if isinstance(each, Model) else load(each)).result
    return formats.written(side_by_side.table_of(results), to)


@contextmanager
def opened(data: Any, target: Any = None, weights: Any = None, **keywords: Any) -> Iterator[tuple[Table, Options]]:
    """The table, and the options with the names of its target and weights."""
    arrays = arrays_beside(target, weights)
    given = iter(arrays)
    names = [None if each is None else str(each) if is_name(each) else next(given) for each in (target, weights)]
    options = Options.of({**keywords, "target": names[0], "weights": names[1]})
    if options.scheduler is not None and (not paths_in(data) or "-" in paths_in(data)):
        raise FitlineError("--scheduler has the workers read files. For a Dask collection, open a client first.")
    formula = options.formula or (names[0] if names[0] and "~" in names[0] else "")
    expected = [
        name
        for name in (
            *names,
            *(options.features or ()),
            *options.absorb,
            *options.group,
            options.time,
            *words_in(formula),
        )
        if name
    ]
    has_levels = bool(options.absorb) or "|" in formula or "C(" in formula
    with limited(options.threads), ExitStack() as stack:
        if options.scheduler is None:
            table = open_table(
                data,
                options,
                arrays,
                expected,
                as_cells=bool(options.categorical) or (has_levels and not is_dask(data)),
            )
        else:
            from fitline.passes.cluster import CLUSTER, connected

            cluster = stack.enter_context(connected(options.scheduler))
            table = open_table(data, options, arrays, expected)
            table.runner, table.distant = cluster, CLUSTER
        yield table, options
