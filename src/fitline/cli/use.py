"""The commands that use a saved model: `predict`, `evaluate` and `show`."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from fitline.cli import options as shared
from fitline.cli.console import note, print_json, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import ReadOptions, check_value
from fitline.support.errors import FitlineError, counted
from fitline.support.files import check_writable, replacing

if TYPE_CHECKING:
    from fitline.model.scoring import Compute, NewRows


@shared.taking(shared.READ_OPTIONS)
def predict(
    model: shared.ModelFile,
    files: shared.Files,
    interval: Annotated[str | None, option(OUTPUT, "prediction|confidence", "Add the columns low and high.")] = None,
    level: Annotated[float | None, option(OUTPUT, "L", "The interval's level. Default: 0.95.")] = None,
    output: Annotated[str | None, option(OUTPUT, "FILE", "Write here, not to standard output.")] = None,
    **reading: Any,
) -> None:
    """Write the rows of a file as CSV, with a prediction for each."""
    from fitline.model import storage
    from fitline.model.scoring import NewRows

    shared.check_ending(output, "CSV")
    if output is not None:
        check_writable(output, [model, *files])
    if level is not None and interval is None:
        raise FitlineError("--level applies only with --interval. Add that, or leave --level out.")
    fitted, level = storage.load(model), 0.95 if level is None else level
    predictor = fitted.predictor
    if interval is not None:
        check_value("interval", interval, "--interval")
        check_value("level", level, "--level")
        predictor.require_uncertainty("intervals")

    def compute(rows: Any) -> list[Any]:
        return [predictor.predict(rows), *(predictor.interval(rows, interval, level) if interval else ())]

    added = ("prediction", "low", "high")[: 3 if interval else 1]
    # Rows go to a draft first, so an error in the last one leaves no partial output.
    with progress_bar(), tempfile.TemporaryFile() as draft:
        new = NewRows.open(fitted, files, ReadOptions.of(reading))
        empty = _write(new, compute, added, draft)
        draft.seek(0)
        if output is None:
            shutil.copyfileobj(draft, sys.stdout.buffer, 2**20)
        else:
            with replacing(output, [model, *files]) as stream:
                shutil.copyfileobj(draft, stream, 2**20)
    if empty:
        note(f"The prediction is empty in {counted(empty, 'row')} with a missing value.")


def _write(new: "NewRows", compute: "Compute", added: Sequence[str], draft: BinaryIO) -> int:
    """Returns the number of rows that have no prediction."""
    import numpy as np

    from fitline.model.scoring import for_block
    from fitline.tables.output import write_csv

    def job(reader: Any) -> int:
        empty: list[int] = []

        def columns(block: Any) -> list[Any]:
            found = for_block(new.encoding, compute, block)
            empty.append(int(np.isnan(found[0]).sum()))
            return found

        draft.seek(0)
        draft.truncate()
        write_csv(new.table, reader, new.encoding.needed_for(target=False), columns, added, draft)
        return sum(empty)

    return new.read(job)


@shared.taking(shared.READ_OPTIONS)
def evaluate(
    model: shared.ModelFile,
    files: shared.Files,
    as_json: shared.Json = False,
    **reading: Any,
) -> None:
    """Measure a model's error on a file that has the target."""
    from fitline.api.functions import load
    from fitline.inference.metrics import Metrics
    from fitline.render.terminal import metrics_table

    with progress_bar():
        found = load(model).evaluate(files, **reading)
    print_json(found) if as_json else print("\n".join(metrics_table({"these rows": Metrics(**found)})))
    if found["left_out"]:
        note(f"Dropped {counted(found['left_out'], 'row')} with a missing value or a weight of 0.")


def show(model: shared.ModelFile, as_json: shared.Json = False) -> None:
    """Print a saved model's summary again."""
    from fitline.api.functions import load

    loaded = load(model)
    print_json(loaded.to_dict()) if as_json else print(loaded)
