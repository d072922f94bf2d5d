"""`fitline fit`."""

from typing import Annotated, Any

from fitline.cli import options as shared
from fitline.cli.console import print_model, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import Options, declarations
from fitline.support.files import check_apart, check_ending


@shared.taking(declarations(Options))
def fit(
    files: shared.Files,
    as_json: shared.Json = False,
    save: Annotated[str | None, option(OUTPUT, "MODEL", "Write the model as JSON.")] = None,
    report: shared.Report = None,
    **keywords: Any,
) -> None:
    """Fit a model, measure its error on unseen rows, and check its assumptions."""
    check_ending(report, "HTML")
    check_apart({"--save": save, "--report": report}, files)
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
        print_model(model, as_json=as_json)
