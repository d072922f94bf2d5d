"""`fitline fit`."""

import os
from typing import Annotated, Any

from fitline.cli import options as shared
from fitline.cli.console import print_json, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import Options, declarations
from fitline.support.errors import FitlineError
from fitline.support.files import check_writable


@shared.taking(declarations(Options))
def fit(
    files: shared.Files,
    as_json: shared.Json = False,
    save: Annotated[str | None, option(OUTPUT, "MODEL", "Write the model as JSON.")] = None,
    report: shared.Report = None,
    **keywords: Any,
) -> None:
    """Fit a model, measure its error on unseen rows, and check its assumptions."""
    shared.check_ending(report, "HTML")
    for path in (save, report):
        if path is not None:
            check_writable(path, files)
    if save and report and os.path.realpath(save) == os.path.realpath(report):
        raise FitlineError("--save and --report name the same file. Give each its own.")
    from fitline.api import functions as api

    with progress_bar():
        model = api.fit(files, **keywords)
    # Files come first, so that a closed pipe cannot lose them; the result is printed even if one fails.
    try:
        if save:
            model.save(save)
        if report:
            model.report(report)
    finally:
        print_json(model.to_dict()) if as_json else print(model)
