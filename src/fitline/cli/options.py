"""The options that several commands share."""

from typing import Annotated, Any

import typer

from fitline.support.errors import FitlineError, quoted


def option(panel: str | None, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    """A flag has no `metavar`. Words between bars in one are offered for completion."""
    words = [word for word in (metavar or "").split("|") if word.islower()]
    if words:
        more["autocompletion"] = lambda: words
    return typer.Option(*names, metavar=metavar or " ", help=text, rich_help_panel=panel, show_default=False, **more)


COLUMNS, READING, OUTPUT = "Columns", "Reading the file", "Output"

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Text, gzip, Excel, ODS or Parquet files with the same columns; - is standard input.",
        show_default=False,
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --save.", show_default=False)]
Target = Annotated[str | None, option(COLUMNS, "NAME", "The column to predict. Default: the last.")]
Features = Annotated[list[str] | None, option(COLUMNS, "A,B", "The columns to predict from. Default: all others.")]
Exclude = Annotated[list[str] | None, option(COLUMNS, "A,B", "Columns to leave out.")]
Categorical = Annotated[list[str] | None, option(COLUMNS, "A,B", "Numeric columns to read as categories.")]
Weights = Annotated[str | None, option(COLUMNS, "NAME", "A column of row weights.")]
Missing = Annotated[str, option(COLUMNS, "drop|impute", "Drop rows with a missing value (default), or fill it.")]
Seed = Annotated[int, option(None, "N", "Seeds the split, the folds and --init random. Default: 0.")]
Na = Annotated[list[str] | None, option(READING, "TEXT", "Another marker for a missing value. Repeatable.")]
Separator = Annotated[str | None, option(READING, "C", "The character between cells, or tab or space.")]
Decimal = Annotated[str | None, option(READING, ".|,", "The decimal mark.")]
Dates = Annotated[str | None, option(READING, "dmy|mdy", "Whether the day or the month comes first.")]
TextEncoding = Annotated[str | None, option(READING, "NAME", "The text's encoding, such as cp1252.")]
Sheet = Annotated[str | None, option(READING, "NAME", "The sheet of a workbook.")]
Json = Annotated[bool, option(OUTPUT, None, "Print JSON in place of the summary.", "--json")]

READING_NAMES = ("na", "separator", "decimal", "dates", "encoding", "sheet")


def reading(given: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that say how to read a file."""
    return {name: given[name] for name in READING_NAMES}


def check_ending(path: str | None, written: str) -> None:
    """A file under the ending of another format would not open."""
    if path and path.lower().endswith((".xlsx", ".xls", ".ods", ".parquet", ".gz", ".pdf", ".docx", ".png")):
        raise FitlineError(
            f"Cannot write {quoted(path)}: this output is {written}. End the name in .{written.lower()}."
        )


def number_or_auto(text: str, kind: type, name: str) -> Any:
    try:
        return "auto" if text.strip().lower() == "auto" else kind(text)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise FitlineError(f"{name} must be {wanted} or auto, but it is {quoted(text)}.") from None
