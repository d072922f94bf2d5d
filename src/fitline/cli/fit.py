"""`fitline fit`."""

import os
from typing import Annotated

from fitline.cli import options as shared
from fitline.cli.console import print_json, progress_bar
from fitline.cli.options import COLUMNS, OUTPUT, number_or_auto, option
from fitline.support.errors import FitlineError
from fitline.support.files import check_writable

MODEL, DESCENT, JUDGING = "Model", "Gradient descent", "Judging the model"


def fit(
    files: shared.Files,
    target: shared.Target = None,
    features: shared.Features = None,
    exclude: shared.Exclude = None,
    categorical: shared.Categorical = None,
    weights: shared.Weights = None,
    missing: shared.Missing = "drop",
    add: Annotated[list[str] | None, option(COLUMNS, "TERM", "A term such as a^2, a*b or log(a). Repeatable.")] = None,
    degree: Annotated[str, option(MODEL, "N|auto", "Every power and product up to this degree. Default: 1.")] = "1",
    no_intercept: Annotated[bool, option(MODEL, None, "Fit through the origin.", "--no-intercept")] = False,
    log_target: Annotated[bool, option(MODEL, None, "Fit the target's logarithm.", "--log-target")] = False,
    penalty: Annotated[str | None, option(MODEL, "ridge|lasso|elasticnet", "Shrink the coefficients.")] = None,
    alpha: Annotated[str, option(MODEL, "A|auto", "The penalty's strength. Default: auto.")] = "auto",
    l1_ratio: Annotated[float | None, option(MODEL, "R", "The lasso's share of an elastic net. Default: 0.5.")] = None,
    select: Annotated[bool, option(MODEL, None, "Drop columns that do not help.", "--select")] = False,
    loss: Annotated[str, option(MODEL, "squared|huber", "huber resists outliers. Default: squared.")] = "squared",
    solver: Annotated[str, option(DESCENT, "exact|gd", "gd is gradient descent. Default: exact.")] = "exact",
    learning_rate: Annotated[
        str, option(DESCENT, "R|auto", "A number gives the textbook method. Default: auto.")
    ] = "auto",
    epochs: Annotated[int | None, option(DESCENT, "N", "The number of steps. Default: until it converges.")] = None,
    scale: Annotated[str | None, option(DESCENT, "standard|minmax|none", "Of the terms. Default: standard.")] = None,
    init: Annotated[str | None, option(DESCENT, "zeros|random", "Where to start. Default: zeros.")] = None,
    tolerance: Annotated[
        float | None, option(DESCENT, "T", "Stop this near the optimum, in SDs of the target.")
    ] = None,
    verbose: Annotated[bool, option(DESCENT, None, "Print each epoch's cost to stderr.", "--verbose")] = False,
    split: Annotated[str | None, option(JUDGING, "80:20|70:20:10", "Shares of train, (validation,) test.")] = None,
    seed: shared.Seed = 0,
    robust_errors: Annotated[bool, option(JUDGING, None, "HC3 standard errors.", "--robust-errors")] = False,
    no_checks: Annotated[bool, option(JUDGING, None, "Skip the checks and cross-validation.", "--no-checks")] = False,
    na: shared.Na = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    encoding: shared.TextEncoding = None,
    sheet: shared.Sheet = None,
    scheduler: Annotated[str | None, option(shared.READING, "ADDRESS", "Have a Dask cluster read the files.")] = None,
    as_json: shared.Json = False,
    save: Annotated[str | None, option(OUTPUT, "MODEL", "Write the model as JSON.")] = None,
    report: Annotated[str | None, option(OUTPUT, "HTML", "Write a one-file report with plots.")] = None,
) -> None:
    """Fit a model, measure its error on unseen rows, and check its assumptions."""
    given = dict(locals())
    shared.check_ending(report, "HTML")
    for path in (save, report):
        if path is not None:
            check_writable(path, files)
    if save and report and os.path.realpath(save) == os.path.realpath(report):
        raise FitlineError("--save and --report name the same file. Give each its own.")
    keywords = {name: value for name, value in given.items() if name not in _NOT_KEYWORDS}
    keywords |= {
        "degree": number_or_auto(degree, int, "--degree"),
        "alpha": number_or_auto(alpha, float, "--alpha"),
        "learning_rate": number_or_auto(learning_rate, float, "--learning-rate"),
    }
    from fitline.api import functions as api

    with progress_bar():
        model = api.fit(files, intercept=not no_intercept, checks=not no_checks, **keywords)
    # Files come first, so that a closed pipe cannot lose them; the result is printed even if one fails.
    try:
        if save:
            model.save(save)
        if report:
            model.report(report)
    finally:
        print_json(model.to_dict()) if as_json else print(model)


_NOT_KEYWORDS = ("files", "no_intercept", "no_checks", "as_json", "save", "report")
