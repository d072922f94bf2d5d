"""`fitline predict`."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from fitline.cli import options as shared
from fitline.cli.console import note, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import ReadOptions, check_value
from fitline.support.errors import FitlineError, needless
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
    new = new.with_weights() if interval == "prediction" else new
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
