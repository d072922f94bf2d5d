"""The public functions."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, cast

from fitline.api.model import Model
from fitline.model import storage
from fitline.model.result import Inputs
from fitline.options import Settings, is_auto, parse_split
from fitline.pipeline.fitting import fit_table
from fitline.render.terminal import history_lines
from fitline.support.errors import FitlineError
from fitline.support.files import PathLike
from fitline.tables.opening import arrays_beside, as_texts, open_table, paths_in, read_options
from fitline.tables.sources.arrays import ArrayTable
from fitline.tables.table import ReadOptions, Table

Names = str | Sequence[str]


def fit(
    data: Any,
    target: Any = None,
    *,
    features: Names | None = None,
    exclude: Names = (),
    add: Names = (),
    categorical: Names = (),
    degree: int | Literal["auto"] = 1,
    intercept: bool = True,
    weights: Any = None,
    log_target: bool = False,
    na: Names | float = (),
    separator: str | None = None,
    decimal: str | None = None,
    dates: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    missing: Literal["drop", "impute"] = "drop",
    split: str | Sequence[float] | None = None,
    seed: int = 0,
    solver: Literal["exact", "gd"] = "exact",
    learning_rate: float | Literal["auto"] = "auto",
    epochs: int | None = None,
    scale: Literal["standard", "minmax", "none"] | None = None,
    init: Literal["zeros", "random"] | None = None,
    tolerance: float | None = None,
    verbose: bool = False,
    penalty: Literal["ridge", "lasso", "elasticnet"] | None = None,
    alpha: float | Literal["auto"] = "auto",
    l1_ratio: float | None = None,
    select: bool = False,
    loss: Literal["squared", "huber"] = "squared",
    robust_errors: bool = False,
    checks: bool = True,
    scheduler: str | None = None,
) -> Model:
    """Fit a linear model, measure its error on unseen rows, and check its assumptions.

    `data` is a path or several, a data frame, a dict of columns, or an array, whose columns are named x1, x2, ...
    `target` is a column's name (by default the last column) or an array, and `weights` likewise. Each keyword means
    what the option of `fitline fit` with that name does. Problems raise `FitlineError`.
    """
    settings = Settings(
        features=None if features is None else as_texts(features),
        exclude=as_texts(exclude),
        add=as_texts(add),
        categorical=as_texts(categorical),
        degree=degree,
        intercept=intercept,
        log_target=log_target,
        missing=missing,
        split=parse_split(split),
        seed=seed,
        solver=solver,
        learning_rate=None if is_auto(learning_rate) else cast(float, learning_rate),
        epochs=epochs,
        scale=scale,
        init=init,
        tolerance=tolerance,
        verbose=verbose,
        penalty=penalty,
        alpha=None if is_auto(alpha) else cast(float, alpha),
        l1_ratio=l1_ratio,
        select=select,
        loss=loss,
        robust_errors=robust_errors,
        checks=checks,
        scheduler=scheduler,
    )
    options = read_options(na=na, separator=separator, decimal=decimal, dates=dates, encoding=encoding, sheet=sheet)
    with opened(data, target, weights, settings, options) as (table, settings):
        width = len(table.features) if isinstance(table, ArrayTable) else None
        fitted = fit_table(table, settings, Inputs(options.na, array_columns=width))
    if verbose:
        sys.stderr.writelines(history_lines(fitted.result.history))
    return Model(fitted, tuple(map(os.path.abspath, paths_in(data))))


def load(path: PathLike) -> Model:
    """Open a model that `Model.save` or `fitline fit --save` wrote."""
    return Model(storage.load(path))


@contextmanager
def opened(
    data: Any, target: Any, weights: Any, settings: Settings, options: ReadOptions
) -> Iterator[tuple[Table, Settings]]:
    """The table, and the settings with the names of its target and weights."""
    arrays = arrays_beside(target, weights)
    given = iter(arrays)
    names = [
        None if each is None else str(each) if isinstance(each, str | int) else next(given)
        for each in (target, weights)
    ]
    settings = replace(settings, target=names[0], weights=names[1])
    if settings.scheduler is not None and (not paths_in(data) or "-" in paths_in(data)):
        raise FitlineError("--scheduler has the workers read files. For a Dask collection, open a client first.")
    expected = [name for name in (*names, *(settings.features or ())) if name]
    if settings.scheduler is None:
        yield open_table(data, options, arrays, expected, as_cells=bool(settings.categorical)), settings
        return
    from fitline.passes.cluster import CLUSTER, connected

    with connected(settings.scheduler) as cluster:
        table = open_table(data, options, arrays, expected)
        table.runner, table.distant = cluster, CLUSTER
        yield table, settings
