"""The commands' parameters, made from the options' declarations."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Annotated, Any

import typer

from fitline.options import Declaration, Options, ReadOptions, declarations, shell_name

Command = Callable[..., None]
OUTPUT = "Output"
READ_OPTIONS = tuple(declarations(ReadOptions))


def option(section: str, placeholder: str, text: str, *names: str) -> Any:
    """A flag has no `placeholder`. Words between bars in one are offered for completion."""
    words = [word for word in placeholder.split("|") if word.islower()]
    return typer.Option(
        *names,
        metavar=placeholder or " ",
        help=text,
        rich_help_panel=section,
        show_default=False,
        autocompletion=(lambda: words) if words else None,
    )


def _expanded(arguments: list[str] | None) -> list[str]:
    """The shells of Windows leave patterns to the program. A name that exists, or matches nothing, stays as it is."""
    if os.name != "nt":
        return arguments or []
    from glob import glob

    files = []
    for argument in arguments or []:
        matches = [] if os.path.exists(argument) else glob(os.path.expanduser(argument), recursive=True)
        files += sorted(matches) or [argument]
    return files


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Text, gzip, Excel, ODS or Parquet files with the same columns, or a Parquet folder; - is standard input.",
        callback=_expanded,
        show_default=False,
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --save.", show_default=False)]
ModelFiles = Annotated[
    list[str], typer.Argument(metavar="MODEL...", help="Files written by fit --save.", show_default=False)
]
Json = Annotated[bool, option(OUTPUT, "", "Print JSON in place of the summary.", "--json")]
Report = Annotated[str | None, option(OUTPUT, "HTML", "Write a one-file report with plots.")]


def taking(names: Iterable[str], kind: type[Options] = Options) -> Callable[[Command], Command]:
    """Give a command these options. It gets those that were typed in its `**keywords`, as `fit` takes them."""
    added = [_parameter(name, declarations(kind)[name]) for name in sorted(names, key=READ_OPTIONS.__contains__)]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            for name in (each.name for each in added):
                if given[name] is None or given[name] is False:
                    del given[name]
                elif given[name] is True:
                    given[name] = not declarations(kind)[name].default
            command(**given)

        *own, _ = inspect.signature(command).parameters.values()
        required = [each for each in own if each.default is each.empty]
        parameters = [*required, *added, *(each for each in own if each not in required)]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parameter(name: str, declared: Declaration) -> inspect.Parameter:
    spelling = shell_name(f"no_{name}" if declared.default is True else name)
    described = option(declared.section, declared.placeholder, declared.help, spelling)
    annotation = Annotated[declared.allowed.shell_type | None, described]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation)


def as_typed(keywords: Mapping[str, Any]) -> Iterator[str]:
    """The words of a command line that gives these options. A flag among them is one that is off by default."""
    for name, value in keywords.items():
        for each in value if isinstance(value, list) else [value]:
            yield from (shell_name(name),) if each is True else (shell_name(name), str(each))
