"""`fitline each`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from fitline.cli import options as shared
from fitline.cli.console import note, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import FOR_EACH, EachOptions
from fitline.support.errors import FitlineError, printable
from fitline.support.files import check_apart, replacing


@shared.taking(sorted(FOR_EACH, key=lambda name: name not in ("by", "window", "time")), EachOptions)
def each(
    files: shared.Files,
    output: Annotated[str | None, option(OUTPUT, "FILE", "Write the table of fits, as .csv or .parquet.")] = None,
    save: Annotated[str | None, option(OUTPUT, "MODEL", "Write the groups' fits as JSON, for predict.")] = None,
    plot: Annotated[str | None, option(OUTPUT, "IMAGE", "Draw the slopes, as .png, .svg, .pdf or .jpg.")] = None,
    **keywords: Any,
) -> None:
    """Fit each group, or the window that ends at each row. A terminal gets an overview, and a pipe the table."""
    check_apart({"--output": output, "--save": save, "--plot": plot}, files)
    if save is not None and "window" in keywords:
        raise FitlineError("Windows are not saved as a model. Write their table with --output.")
    from fitline.api.each import fit_each
    from fitline.render import many
    from fitline.render.tabular.many import pieces
    from fitline.tables.output import is_parquet, write_tables

    if output is not None:
        is_parquet(output)
    if plot is not None:
        from fitline.render import plots

        plots.image_format(Path(plot).suffix)
    with progress_bar():
        fits = fit_each(files, **keywords)
        image = None if plot is None else plots.image(fits.plot(), Path(plot).suffix)
        if output is not None:
            fits.write(output)
    if save is not None:
        fits.save(save)
    if plot is not None and image is not None:
        with replacing(plot, files) as stream:
            stream.write(image)
    if output is not None or sys.stdout.isatty():
        print(fits)
        return
    write_tables(pieces(fits.result), sys.stdout.buffer, as_parquet=False)
    for sentence in (*many.lacking(fits.result), *fits.result.remarks):
        note(printable(sentence))
