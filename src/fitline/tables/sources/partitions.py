"""The keys in the names of a file's folders, as columns of its rows."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.support.folders import keys_of
from fitline.tables.cells.buffers import from_numpy, from_strings
from fitline.tables.sources.contents import Loading, Piece
from fitline.tables.sources.files import OpenFile


@dataclass(frozen=True)
class _KeyedPiece:
    piece: Piece
    keys: Mapping[str, str]
    categories: frozenset[str]
    any_name: str  # a column to count the rows by

    def load(self, names: Sequence[str], loading: Loading) -> Mapping[str, Any]:
        stored = [name for name in names if name not in self.keys] or [self.any_name]
        columns = dict(self.piece.load(stored, loading))
        every_row = from_numpy(np.zeros(len(columns[stored[0]]), np.int8))
        for name in self.keys.keys() & names:
            value = from_strings([self.keys[name]])
            if name in self.categories:
                value = value.dictionary_encode()
            elif re.fullmatch(r"-?[0-9]+\.[0-9]+", self.keys[name]) and not loading.verbatim:
                value = value.cast("float64")  # A program wrote it, so the point separates no thousands.
            columns[name] = value.take(every_row)
        return columns


def with_keys(opened: OpenFile, ignored: Set[str]) -> OpenFile:
    """A key stands where pandas had it, and otherwise first: the last column is the default target."""
    contents, stored, written = opened.contents, opened.contents.shape.names, opened.contents.pandas_types
    keys = {key: value for key, value in keys_of(opened.file.name).items() if key not in ignored and key not in stored}
    if not keys:
        return opened
    names = [*keys, *stored]
    if written.keys() >= set(names):
        names.sort(key=list(written).index)
    categories = frozenset(name for name in keys if written.get(name) == "category")

    def keyed(piece: Piece) -> Piece:
        return _KeyedPiece(piece, keys, categories, stored[0])

    wider = replace(
        contents,
        shape=replace(contents.shape, names=tuple(names)),
        pieces=lambda: ((keyed(piece), share) for piece, share in contents.pieces()),
        opening=contents.opening and keyed(contents.opening),
    )
    return replace(opened, contents=wider)
