"""Opening files as one table. A file's first bytes tell its format; its name plays no part."""

import os
import re
import sys
from collections.abc import Sequence

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError, counted, listed, printable, quoted
from fitline.support.folders import files_in, is_folder, is_marker, keys_of
from fitline.tables.cells.values import Markers
from fitline.tables.sources.files import FileTable, OpenFile
from fitline.tables.sources.partitions import with_keys
from fitline.tables.sources.shape import Hints
from fitline.tables.sources.spool import Input, Spool, chunks, copied, format_of, unzipped, version_of
from fitline.tables.sources.totals import refuse_totals
from fitline.tables.table import Table

_APPLIES_TO = {"separator": "text", "encoding": "text", "sheet": "a workbook"}


def open_files(paths: Sequence[str | os.PathLike[str]], options: ReadOptions, expected: Sequence[str] = ()) -> Table:
    """The rows of files that have the same columns. "-" is standard input.

    `expected` holds names that the caller will look for. They help to tell a header from a row of data.
    """
    if not paths:
        raise FitlineError("No file was given. Name at least one.")
    hints = Hints(Markers.including(options.na), frozenset(name.strip().casefold() for name in expected))
    names, spool = list(map(os.fsdecode, paths)), Spool()
    names = [name for name in names if not is_marker(name)] or names
    words = [name for name in names[1:] if re.fullmatch(r"[\w ]+", name) and not os.path.exists(name)]
    if words and os.path.exists(names[0]):
        raise FitlineError(
            f"Cannot read {quoted(words[0])}: there is no such file. If it is a column, give it with --target, or in a "
            "list with commas and no spaces, as in --exclude a,b."
        )
    # A key above all that was named, as in run=3/data.csv, tells no rows apart. It is a column only when asked for.
    shared = set.intersection(*(set(keys_of(name).items()) for name in names))
    idle = {key for key, _ in shared if key.casefold() not in hints.expected}
    files = [_open(path, options, hints, spool) for name in names for path in _files(name, spool)]
    files = [with_keys(each, idle) for each in files]
    for option, format in _APPLIES_TO.items():
        if getattr(options, option) is not None and all(each.format != format for each in files):
            raise FitlineError(
                f"--{option} applies to {format}, but {files[0].file.shown} is {files[0].format}. Leave the option out."
            )
    for each in files[1:]:
        for one, other in ((files[0], each), (each, files[0])):
            others = set(other.contents.shape.names)
            if lacking := [quoted(name) for name in one.contents.shape.names if name not in others]:
                raise FitlineError(
                    f"The files' columns differ: {one.file.shown} has {listed(lacking)}, and {other.file.shown} does "
                    "not. Give files with the same columns."
                )
    table = FileTable(files, options)
    if any(map(is_folder, names)):
        shown = listed((printable(os.path.basename(os.path.abspath(name))) for name in names), most=3)
        table.description = f"{shown} ({counted(len(files), 'file')})"
    return table


def _files(name: str, spool: Spool) -> list[str]:
    if not is_folder(name):
        return [name]
    try:
        paths = list(files_in(name))
        # Other files lie side by side for many reasons, and are not taken for one table unasked.
        for path in paths:
            if keys_of(path) == keys_of(name) and format_of(_regular(path, spool).read(0, 8)) != "Parquet":
                raise FitlineError(f"The folder {quoted(name)} holds {quoted(path)}, which is not Parquet. Name files.")
    except OSError as error:
        raise FitlineError(f"Cannot read {quoted(error.filename)}: {error.strerror}. Check the path.") from None
    if not paths:
        raise FitlineError(f"The folder {quoted(name)} holds no file of data. Check the path.")
    return paths


def _open(name: str, options: ReadOptions, hints: Hints, spool: Spool) -> OpenFile:
    try:
        file = _regular(name, spool)
        if format_of(file.read(0, 8)) == "gzip":
            file = unzipped(file)
        format = format_of(file.read(0, 8))
        # Each format's library is loaded only for a file that needs it.
        if format in ("text", "gzip"):
            from fitline.tables.sources.delimited import open_text as open_source
        elif format == "Parquet":
            from fitline.tables.sources.parquet import open_parquet as open_source
        else:
            from fitline.tables.sources.workbook import open_workbook as open_source
        opened = OpenFile(file, format, file.size, open_source(file, options, hints))
        refuse_totals(opened, options, hints)
        return opened
    except OSError as error:
        raise FitlineError(f"Cannot read {quoted(name)}: {error.strerror or error}. Check the path.") from None


def _regular(name: str, spool: Spool) -> Input:
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise FitlineError(
                '"-" stands for standard input, but nothing is piped in. Pipe a table in, or name a file.'
            )
        return copied(Input("standard input", "", spool=spool), chunks(sys.stdin.buffer))
    if "\0" in name or "://" in name:
        raise FitlineError(f"Cannot read {quoted(name)}: it is not a path. Download the file, and give its path.")
    file = Input(name, os.path.realpath(given := os.path.expanduser(name)), spool=spool)
    if os.path.isfile(file.path):
        return Input(name, file.path, version_of(file.path), spool=spool)
    with open(given, "rb") as stream:
        return copied(file, chunks(stream))
