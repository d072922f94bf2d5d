"""What `show` prints in place of the summary: a table, or SQL."""

from collections.abc import Sequence
from pathlib import Path

from fitline.api import functions as api
from fitline.render.tabular.kinds import KIND
from fitline.support.allowed import one_of
from fitline.support.errors import FitlineError

_FORMAT = one_of("text", "csv", "markdown", "latex", "sql")


def exported(paths: Sequence[str], kind: str | None, to: str | None) -> str:
    """Several models stand side by side. One gives its own table, by default of the coefficients."""
    to = "text" if to is None else _FORMAT.checked(to, "--to")
    if to == "sql" and kind is not None:
        raise FitlineError("--to sql writes the model's equation, and no table. Leave out --table, or use --to csv.")
    if len(paths) > 1:
        if to == "sql" or kind is not None:
            option = "--to sql" if to == "sql" else "--table"
            raise FitlineError(f"{option} takes one model, but {len(paths)} are named. Give one at a time.")
        return str(api.table(dict(zip(_headings(paths), paths, strict=True)), to))
    kind = "coefficients" if kind is None else KIND.checked(kind, "--table")
    model = api.load_model(paths[0])
    return f"{model.to_sql()}\n" if to == "sql" else str(model.table(kind, to))


def _headings(paths: Sequence[str]) -> list[str]:
    """The files' names, numbered if any two are the same."""
    names = [Path(path).stem for path in paths]
    return names if len(set(names)) == len(names) else [f"({at}) {name}" for at, name in enumerate(names, 1)]
