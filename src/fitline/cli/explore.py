"""The commands that come before a fit: `compare` and `plot`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fitline.cli import options as shared
from fitline.cli.console import print_json, progress_bar
from fitline.cli.options import OUTPUT, option
from fitline.support.files import check_writable, replacing

if TYPE_CHECKING:
    from fitline.options import Settings
    from fitline.tables.table import Table


@contextmanager
def _opened(given: dict[str, Any]) -> Iterator[tuple["Table", "Settings"]]:
    from fitline.api.functions import opened
    from fitline.options import Settings
    from fitline.tables.opening import as_texts, read_options

    settings = Settings(
        features=given["features"] and as_texts(given["features"]),
        exclude=as_texts(given["exclude"]),
        categorical=as_texts(given["categorical"]),
        missing=given.get("missing", "drop"),
        seed=given.get("seed", 0),
    )
    options = read_options(**shared.reading(given))
    with progress_bar(), opened(given["files"], given["target"], given.get("weights"), settings, options) as pair:
        yield pair


def compare(
    files: shared.Files,
    target: shared.Target = None,
    features: shared.Features = None,
    exclude: shared.Exclude = None,
    categorical: shared.Categorical = None,
    weights: shared.Weights = None,
    missing: shared.Missing = "drop",
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
    na: shared.Na = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    encoding: shared.TextEncoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Rank kinds of model on the same folds, and print the command for the winner."""
    given = dict(locals())
    from fitline.model.result import plain
    from fitline.pipeline import comparing
    from fitline.render.terminal import comparison_text

    with _opened(given) as (table, settings):
        found = comparing.compare(table, settings)
    words = ["fitline", "fit", *files]
    for name, value in given.items():
        if name not in ("files", "as_json") and value and (name, value) != ("missing", "drop"):
            words += [
                word for each in (value if isinstance(value, list) else [value]) for word in (f"--{name}", str(each))
            ]
    commands = [None if entry.options is None else shlex.join([*words, *entry.options]) for entry in found.entries]
    if not as_json:
        print(comparison_text(found, commands))
        return
    models = [
        {"name": entry.name, "command": command, "reason": entry.reason, **plain(entry.metrics or {"rmse": None})}
        for entry, command in zip(found.entries, commands, strict=True)
    ]
    print_json({"target": found.target, "winner": models[0]["name"], "command": commands[0], "models": models})


def plot(
    files: shared.Files,
    output: Annotated[str, option(OUTPUT, "IMAGE", "The file to write: .png, .svg, .pdf or .jpg.")],
    target: shared.Target = None,
    features: shared.Features = None,
    exclude: shared.Exclude = None,
    categorical: shared.Categorical = None,
    na: shared.Na = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    encoding: shared.TextEncoding = None,
    sheet: shared.Sheet = None,
) -> None:
    """Draw each feature against the target, before any fit."""
    given = dict(locals())
    check_writable(output, files)
    from fitline.pipeline.fitting import sample_table
    from fitline.render import plots

    with _opened(given) as (table, settings):
        sample = sample_table(table, settings)
    image = plots.image(plots.scatter_figure(*sample), Path(output).suffix.lower())
    with replacing(output, files) as stream:
        stream.write(image)
