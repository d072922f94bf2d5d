"""Opened files, of any formats, as one table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fitline.options import ReadOptions
from fitline.passes.outcome import Part
from fitline.support.errors import listed
from fitline.tables.arrow import ArrowTable, Load
from fitline.tables.cells.values import Markers
from fitline.tables.sources.contents import Contents, Loading, Piece
from fitline.tables.sources.spool import Input


@dataclass(frozen=True)
class OpenFile:
    file: Input
    format: str
    size: int
    contents: Contents


class FileTable(ArrowTable):
    def __init__(self, files: Sequence[OpenFile], options: ReadOptions) -> None:
        first = files[0].contents
        self.files, self.options = files, options
        self.names, self.unnamed, self.has_header = first.shape.names, first.shape.unnamed, first.shape.has_header
        self.presumed = first.presumed if all(each.contents.presumed == first.presumed for each in files) else {}
        self.description = listed(map(_described, files), most=3)

    def parts(self) -> Iterator[Part]:
        total = sum(each.size for each in self.files)
        for each in self.files:
            for piece, share in each.contents.pieces():
                yield Part(piece, each.file.name, share * each.size / total)

    def loader(self) -> Load:
        return partial(_load, Loading())

    def number_loader(self, marks: Mapping[str, str]) -> Load:
        return partial(_load, Loading(marks, Markers.including(self.options.na).texts))

    def verbatim_loader(self) -> Load:
        """A loader of the cells as the user would see them."""
        return partial(_load, Loading(verbatim=True))


def _load(loading: Loading, piece: Piece, names: Sequence[str]) -> Mapping[str, Any]:
    return piece.load(names, loading)


def _described(opened: OpenFile) -> str:
    contents = opened.contents
    details = ", ".join(filter(None, [*contents.details, "" if contents.shape.has_header else "no header"]))
    # Models and reports get passed on, so they do not tell in which folder the data lay.
    name = os.path.basename(opened.file.shown)
    return f"{name} ({details})" if details else name
