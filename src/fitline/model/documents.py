"""A saved file: JSON that names its format and version, with a checksum of the rest."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from fitline.support.errors import FitlineError, quoted
from fitline.support.files import PathLike, replacing

MODEL, GROUP_FITS = "fitline model", "fitline fits by group"
VERSIONS = {MODEL: 2, GROUP_FITS: 1}
_PARTS = ("result", "inputs", "predictor")
_AGAIN = "Save the model again with `fitline fit --save`."


class Document(NamedTuple):
    path: PathLike
    format: str
    version: int
    body: dict[str, Any]


def write(path: PathLike, inputs: tuple[PathLike, ...], format: str, body: dict[str, Any]) -> None:
    document = {"format": format, "version": VERSIONS[format], "checksum": _checksum(body), **body}
    with replacing(path, inputs) as stream:
        stream.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def read(path: PathLike) -> Document:
    try:
        with Path(os.path.expanduser(path)).open("rb") as stream:
            start = stream.read(64)
            # A data file given by mistake may be huge, so it is turned away by its first bytes.
            document = json.loads(start + stream.read()) if b"{" in start[:8] else None
    except OSError as error:
        raise FitlineError(f"Cannot read the model {quoted(path)}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise FitlineError(f"The model file {quoted(path)} is damaged: it is not whole JSON. {_AGAIN}") from None
    if not isinstance(document, dict) or document.get("format") not in tuple(VERSIONS):
        raise FitlineError(f"{quoted(path)} is not a fitline model. Give the file that `fitline fit --save` wrote.")
    version, newest = document.get("version"), VERSIONS[document["format"]]
    if isinstance(version, int) and version > newest:
        raise FitlineError(
            f"The model {quoted(path)} has format version {version}, which is newer than this fitline reads "
            f"({newest}). Upgrade fitline."
        )
    with distrusting(path):
        body = {key: document[key] for key in _PARTS}
        if version not in range(1, newest + 1) or document["checksum"] != _checksum(body):
            raise ValueError
    return Document(path, document["format"], document["version"], body)


@contextmanager
def distrusting(path: PathLike) -> Iterator[None]:
    """While a body is taken apart, whatever is not as it was written is damage."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise FitlineError(f"The model file {quoted(path)} is damaged, or was edited. {_AGAIN}") from None


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
