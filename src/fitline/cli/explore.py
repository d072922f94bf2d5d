"""The commands that come before a fit: `compare` and `plot`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from fitline.cli import options as shared
from fitline.cli.console import print_json, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.options import Options
from fitline.support.files import check_writable, replacing

_COLUMNS = ("target", "features", "exclude", "categorical")


@shared.taking([*_COLUMNS, "weights", "missing", "log_target", "time", "group", "seed", *shared.READ_OPTIONS])
def compare(files: shared.Files, as_json: shared.Json = False, **keywords: Any) -> None:
    """Rank kinds of model on the same folds, and print the command for the winner."""
    from fitline.api.opening import opened
    from fitline.model.records import plain
    from fitline.pipeline import comparing
    from fitline.render.terminal import comparison_text

    with (
        progress_bar(),
        opened(Options, files, keywords.get("target"), keywords.get("weights"), keywords) as (table, options),
    ):
        found = comparing.compare(table, options)
    words = ["fitline", "fit", *files, *shared.as_typed(keywords)]
    commands = [None if entry.options is None else shlex.join([*words, *entry.options]) for entry in found.entries]
    if not as_json:
        print(comparison_text(found, commands))
        return
    models = [
        {"name": entry.name, "command": command, "reason": entry.reason, **plain(entry.metrics or {"rmse": None})}
        for entry, command in zip(found.entries, commands, strict=True)
    ]
    print_json({"target": found.target, "winner": models[0]["name"], "command": commands[0], "models": models})


@shared.taking([*_COLUMNS, *shared.READ_OPTIONS])
def plot(
    files: shared.Files,
    output: Annotated[str, option(OUTPUT, "IMAGE", "The file to write: .png, .svg, .pdf or .jpg.")],
    **keywords: Any,
) -> None:
    """Draw each feature against the target, before any fit."""
    check_writable(output, files)
    from fitline.api.opening import opened
    from fitline.pipeline.fitting import sample_table
    from fitline.render import plots

    ending = plots.image_format(Path(output).suffix)
    with (
        progress_bar(),
        opened(Options, files, keywords.get("target"), keywords.get("weights"), keywords) as (table, options),
    ):
        sample = sample_table(table, options)
    image = plots.image(plots.scatter_figure(*sample), ending)
    with replacing(output, files) as stream:
        stream.write(image)
