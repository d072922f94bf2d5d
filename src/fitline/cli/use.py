"""The commands that use a saved model: `predict`, `evaluate` and `show`."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from fitline.cli import options as shared
from fitline.cli.console import note, print_json, print_model, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import ReadOptions, check_value, shell_name
from fitline.support.errors import FitlineError, counted, needless, tallied
from fitline.support.files import check_ending, check_writable, replacing

if TYPE_CHECKING:
    from fitline.model.matching import Matched, Scorer
    from fitline.model.notes import Digest
    from fitline.model.result import Fitted


@shared.taking(shared.READ_OPTIONS)
def predict(
    model: shared.ModelFile,
    files: shared.Files,
    interval: Annotated[str | None, option(OUTPUT, "prediction|confidence", "Add the columns low and high.")] = None,
    level: Annotated[float | None, option(OUTPUT, "L", "The interval's level. Default: 0.95.")] = None,
    method: Annotated[
        str | None, option(OUTPUT, "auto|classical|calibrated", "calibrated learns from held-out errors.")
    ] = None,
    missing: Annotated[
        str | None, option(OUTPUT, "drop|impute", "impute fills a missing value or a new level.")
    ] = None,
    notes: Annotated[bool, option(OUTPUT, "", "Add a column that says what is amiss with a row.", "--notes")] = False,
    explain: Annotated[bool, option(OUTPUT, "", "Add the baseline, and each column's part.", "--explain")] = False,
    output: Annotated[str | None, option(OUTPUT, "FILE", "Write here, not to standard output.")] = None,
    **reading: Any,
) -> None:
    """Write the rows of a file as CSV, with a prediction for each."""
    from fitline.model import documents, storage

    check_ending(output, "CSV")
    if output is not None:
        check_writable(output, [model, *files])
    if missing is not None:
        check_value("missing", missing, "--missing")
    for name, value in (("--level", level), ("--method", method)):
        if value is not None and interval is None:
            raise needless(name, "--interval")
    document, options = documents.read(model), ReadOptions.of(reading)
    # Rows go to a draft first, so an error in the last one leaves no partial output.
    with progress_bar(), tempfile.TemporaryFile() as draft:
        if document.format == documents.MODEL:
            fitted = storage.from_document(document)
            new, scorer, added = _of_model(fitted, files, options, missing, interval, level, method, explain)
        elif interval or explain or missing:
            raise FitlineError("--interval, --explain and --missing take one model, not a fit for each group.")
        else:
            new, scorer, added = _of_groups(document, files, options)
        digest = _write(new, scorer, added, draft, with_notes=notes)
        draft.seek(0)
        if output is None:
            shutil.copyfileobj(draft, sys.stdout.buffer, 2**20)
        else:
            with replacing(output, [model, *files]) as stream:
                shutil.copyfileobj(draft, stream, 2**20)
    remedy = "--missing impute" if missing is None and document.format == documents.MODEL else ""
    for sentence in digest.sentences(expected_too=True, remedy=remedy):
        note(sentence)


def _of_model(
    fitted: "Fitted",
    files: list[str],
    options: ReadOptions,
    missing: str | None,
    interval: str | None,
    level: float | None,
    method: str | None,
    explain: bool,
) -> tuple["Matched", "Scorer", list[str]]:
    """The rows, what scores them, and the names of the columns that it adds."""
    from fitline.inference.shapley import Explainer
    from fitline.model.scoring import NewRows

    predictor = fitted.predictor
    level, method = 0.95 if level is None else level, "auto" if method is None else method
    if interval is not None:
        check_value("interval", interval, "--interval")
        check_value("level", level, "--level")
        check_value("method", method, "--method")
        predictor.interval_method(interval, method)

    def ends(rows: Any) -> Sequence[Any]:
        return predictor.interval(rows, interval, level, method) if interval else ()

    explainer = Explainer(predictor) if explain else None

    def values(rows: Any) -> Sequence[Any]:
        return [predictor.predict(rows), *(explainer(rows) if explainer else ())]

    parts = [explainer.names[0], *(f"from {name}" for name in explainer.names[1:])] if explainer else []
    new = NewRows.open(fitted, files, options, missing=missing)
    return new, new.scorer(values, ends), ["prediction", *parts, *(["low", "high"] if interval else [])]


def _of_groups(document: Any, files: list[str], options: ReadOptions) -> tuple["Matched", "Scorer", list[str]]:
    from fitline.model import by_key, group_storage

    fits = group_storage.from_document(document)
    assert fits.models is not None
    return by_key.matched(fits.models, fits.inputs, files, options, {}), by_key.scorer(fits.models), ["prediction"]


def _write(new: "Matched", scorer: "Scorer", added: Sequence[str], draft: BinaryIO, *, with_notes: bool) -> "Digest":
    from fitline.model.notes import Digest, by_row
    from fitline.tables.output import write_csv

    def job(reader: Any) -> Digest:
        digests: dict[int, Digest] = {}

        def columns(index: int, block: Any) -> list[Any]:
            found, notes = scorer(block)
            digests[index] = Digest.of(notes, block.rows)
            return [*found, by_row(notes, block.rows)] if with_notes else found

        draft.seek(0)
        draft.truncate()
        write_csv(new.table, reader, new.names, columns, [*added, "notes"] if with_notes else added, draft)
        return sum((digests[index] for index in sorted(digests)), Digest())

    return new.read(job)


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
