"""Opened files, of any formats, as one table."""

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fitline.options import ReadOptions
from fitline.passes.outcome import Part
from fitline.support.errors import listed
from fitline.tables.arrow import ArrowTable, LoadColumns
from fitline.tables.cells.readings import Conventions
from fitline.tables.cells.values import Markers
from fitline.tables.sources.contents import Contents, Loading, Piece
from fitline.tables.sources.spool import Input


@dataclass(frozen=True)
class OpenFile:
    file: Input
    format: str
    size: int
    contents: Contents


@dataclass(frozen=True, slots=True)
class _FilePiece:
    piece: Piece
    file: Input  # without its copy, which the piece brings if it needs it
    host: str  # another machine may have the same file under another version

    def load(self, names: Sequence[str], loading: Loading) -> Mapping[str, Any]:
        try:
            return self.piece.load(names, loading)
        finally:
            # A change also explains whatever error the piece ran into.
            if self.host == platform.node():
                self.file.refuse_if_changed()


class FileTable(ArrowTable):
    def __init__(self, files: Sequence[OpenFile], options: ReadOptions) -> None:
        shape = files[0].contents.shape
        self.files, self.options = files, options
        self.names, self.unnamed, self.has_header = shape.names, shape.unnamed, shape.has_header
        self.conventions = {
            each.file.name: Conventions(each.contents.presumed, has_nulls=each.format == "Parquet") for each in files
        }
        self.description = listed(map(_described, files), most=3)

    def parts(self) -> Iterator[Part]:
        total = sum(each.size for each in self.files)
        for each in self.files:
            each.file.refuse_if_changed()
            for piece, share in each.contents.pieces():
                yield _part(each.file, piece, share * each.size / total)

    def first_parts(self) -> list[Part]:
        others = [_part(each.file, each.contents.opening) for each in self.files[1:] if each.contents.opening]
        return [next(self.parts()), *others]

    @staticmethod
    def file_of(payload: _FilePiece) -> str:
        return payload.file.name

    def loader(self) -> LoadColumns:
        return partial(_FilePiece.load, loading=Loading())

    def number_loader(self, marks: Mapping[str, Mapping[str, str]]) -> LoadColumns:
        return partial(_load_numbers, marks, Markers.including(self.options.na).texts)

    def verbatim_loader(self) -> LoadColumns:
        """A loader of the cells as the user would see them."""
        return partial(_FilePiece.load, loading=Loading(verbatim=True))


def _part(file: Input, piece: Piece, share: float = 0.0) -> Part:
    return Part(_FilePiece(piece, replace(file, copy=None), platform.node()), file.name, share)


def _load_numbers(
    marks: Mapping[str, Mapping[str, str]], missing: tuple[str, ...], piece: _FilePiece, names: Sequence[str]
) -> Mapping[str, Any]:
    return piece.load(names, Loading(marks[piece.file.name], missing))


def _described(opened: OpenFile) -> str:
    contents = opened.contents
    details = ", ".join(filter(None, [*contents.details, "" if contents.shape.has_header else "no header"]))
    # Models and reports get passed on, so they do not tell in which folder the data lay.
    name = os.path.basename(opened.file.shown)
    return f"{name} ({details})" if details else name
