"""The commands that describe a saved model: `evaluate` and `show`."""

from typing import Annotated, Any

from fitline.cli import options as shared
from fitline.cli.console import note, print_json, print_model, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import ReadOptions, shell_name
from fitline.support.errors import FitlineError, counted, needless, tallied
from fitline.support.files import check_ending, check_writable


@shared.taking(shared.READ_OPTIONS)
def evaluate(
    model: shared.ModelFile,
    files: shared.Files,
    as_json: shared.Json = False,
    **reading: Any,
) -> None:
    """Measure a model's error on a file that has the target."""
    from fitline.model import storage
    from fitline.model.scoring import NewRows
    from fitline.render.terminal import metrics_table

    with progress_bar():
        metrics, counts = NewRows.open(storage.load(model), files, ReadOptions.of(reading), with_target=True).metrics()
    if as_json:
        print_json(metrics.figures())
    else:
        print("\n".join(metrics_table({"these rows": metrics})))
    if dropped := sum(counts.read) - sum(counts.used):
        columns = f", in {tallied(counts.missing)}" if counts.missing else ""
        note(f"Dropped {counted(dropped, 'row')} with a missing value, a new level or a weight of 0{columns}.")
    if arbitrary := metrics.left_out - dropped:
        note(f"Left out {counted(arbitrary, 'row')} whose prediction is arbitrary. `fitline predict --notes` says why.")


@shared.taking(shared.READ_OPTIONS)
def show(
    models: shared.ModelFiles,
    as_json: shared.Json = False,
    to: Annotated[str | None, option(OUTPUT, "text|csv|markdown|latex|sql", "Print a table, or SQL.")] = None,
    table: Annotated[
        str | None, option(OUTPUT, "KIND", "coefficients (default), effects, importance, metrics, checks or levels.")
    ] = None,
    report: shared.Report = None,
    rows: Annotated[
        list[str] | None, option(OUTPUT, "FILE", "The fitted rows, for the report's plots. Repeat it for more files.")
    ] = None,
    **reading: Any,
) -> None:
    """Print a saved model's summary, a table of it or its SQL, or write its report. Several stand side by side."""
    from fitline.api.functions import load, load_model
    from fitline.cli.export import exported

    _check_report(report, models[0], rows, reading)
    if len(models) > 1 or to is not None or table is not None:
        if as_json or report is not None:
            raise FitlineError("--json and --report take one model, and neither --to nor --table. Run show for each.")
        print(exported(models, table, to), end="")
        return
    if not as_json and report is None:
        print(load(models[0]))
        return
    loaded = load_model(models[0])
    if report is not None:
        with progress_bar():
            loaded.report(report, rows or None, **reading)
    print_model(loaded, as_json=as_json)


def _check_report(report: str | None, model: str, rows: list[str] | None, reading: dict[str, Any]) -> None:
    if rows and report is None:
        raise needless("--rows", "--report")
    if reading and not rows:
        raise needless(shell_name(next(iter(reading))), "--rows")
    check_ending(report, "HTML")
    if report is not None:
        check_writable(report, [model, *(rows or ())])
