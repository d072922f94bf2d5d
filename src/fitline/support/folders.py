"""Folders that hold one table in many files, as Spark, pandas and polars write them: `year=2024/part-0.parquet`."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePath

from fitline.support.errors import FitlineError, quoted

_NULL = "__HIVE_DEFAULT_PARTITION__"
# Beside these logs lie files whose rows have since been deleted or replaced.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def is_folder(path: str | os.PathLike[str]) -> bool:
    return path != "-" and os.path.isdir(os.path.expanduser(path))


def is_marker(path: str) -> bool:
    """Whether a writer left this file beside the data. A pattern such as `folder/*` takes it in."""
    return re.fullmatch(r"_SUCCESS|_(common_)?metadata|\..*\.crc", os.path.basename(path)) is not None


def files_in(folder: str) -> Iterator[str]:
    """The files of data, with `part-9` before `part-10`. Markers, checksums and other hidden files are passed over."""
    names = sorted(os.listdir(os.path.expanduser(folder)), key=_naturally)
    if kinds := [_LOGS[name] for name in names if name in _LOGS]:
        raise FitlineError(f"Cannot read {quoted(folder)}: it is a {kinds[0]} table. Export it as plain Parquet.")
    for name in names:
        path = os.path.join(folder, name)
        if _is_key(name) and is_folder(path):
            yield from files_in(path)
        elif name.startswith(("_", ".")):
            continue
        elif is_folder(path):
            raise FitlineError(
                f"Cannot read the folder {quoted(folder)}: {quoted(name)} in it is not named like key=value. "
                "Name the files to read."
            )
        elif not name.endswith("_$folder$"):  # Hadoop's stand-in for a folder on an object store
            yield path


def keys_of(path: str) -> dict[str, str]:
    """What the `key=value` folders that end a folder's path, or a file's, say of the rows. A null is ""."""
    if "=" not in (whole := os.path.abspath(os.path.expanduser(path))) or path == "-":
        return {}
    from urllib.parse import unquote

    folders = PurePath(whole if os.path.isdir(whole) else os.path.dirname(whole)).parts
    pairs = [name.split("=", 1) for name in takewhile(_is_key, reversed(folders))]
    return {unquote(key).strip(): "" if value == _NULL else unquote(value) for key, value in reversed(pairs)}


def _is_key(name: str) -> bool:
    return name.find("=") > 0 and not name.startswith(".")


def _naturally(name: str) -> list[int | str]:
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
