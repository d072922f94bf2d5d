"""Applying each group's fit to the new rows that have its keys."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.model.many import LACKS, GroupModels
from fitline.model.matching import Matched, Scorer, name_arrays, open_new
from fitline.model.notes import EMPTY, Cause, Note, on_cells
from fitline.model.records import Inputs
from fitline.options import ReadOptions
from fitline.support.devices import AnyArray, Array, to_host
from fitline.support.errors import listed, quoted
from fitline.tables.opening import is_matrix
from fitline.tables.table import Block, Text
from fitline.terms.encoding import Column
from fitline.terms.groups import Groups, KeyLevels, as_given
from fitline.terms.rows import dense


def matched(models: GroupModels, inputs: Inputs, data: Any, options: ReadOptions, beside: dict[str, Any]) -> Matched:
    """`beside` holds keys that were given as arrays."""
    own = models.encoding
    keys = (_column(key) for key in models.groups.keys if key.name not in own.places)
    encoding = replace(own, columns=(*own.columns, *keys))
    if beside and is_matrix(data):
        X, names = name_arrays(own, inputs, data)
        data = dict(zip(names, X.T, strict=True))
    return Matched.of(open_new(encoding, inputs, data, options, beside), encoding, False, options.threads)


def _column(key: KeyLevels) -> Column:
    if key.kind_to_read == "text":
        return Column(key.name, "text", key.labels)
    return Column(key.name, "date" if key.kind == "date" else "number")


def scorer(models: GroupModels) -> Scorer:
    return partial(_predicted, models)


def _predicted(models: GroupModels, block: Block) -> tuple[list[AnyArray], list[Note]]:
    encoding, groups, found = models.encoding, models.groups, models.solutions
    rows, places = encoding.rows(block, target=False).on_host(), groups.places(block)
    notes = list(on_cells(encoding, block, rows, frozenset()))
    keys = partial(_keys_at, groups, block)
    unknown = f"no group was fitted for that {listed(map(quoted, groups.names))}"
    notes.append(Note(Cause(EMPTY, unknown), np.flatnonzero(places < 0), keys))

    rows = rows.take(np.flatnonzero(places[rows.places] >= 0))
    usable, predictions = np.asarray(rows.places), np.full(block.rows, np.nan)
    with np.errstate(all="ignore"):
        predictions[usable], is_arbitrary = found.predict(places[usable], dense(rows.values).T.astype(np.float64))
    arbitrary = "the group's fit left out a term, and the row does not keep to what made it redundant"
    notes.append(Note(Cause(EMPTY, arbitrary), usable[is_arbitrary], keys))
    empty = usable[np.isnan(predictions[usable]) & ~is_arbitrary]
    for lack, text in LACKS.items():
        notes.append(
            Note(Cause(EMPTY, f"the group has no fit: {text}"), empty[found.lacks[places[empty]] == lack], keys)
        )
    return [predictions], [note for note in notes if len(note.places)]


def _keys_at(groups: Groups, block: Block, row: int) -> str:
    cells = []
    for key in groups.keys:
        column = block.column(key.name)
        if isinstance(column, Text):
            cells.append(quoted(column.labels[column.codes[row]]) if column.codes[row] >= 0 else "missing")
        else:
            value: Array = to_host(column[row : row + 1])
            cells.append(str(as_given(key.kind, value)[0]) if np.isfinite(value[0]) else "missing")
    return ", ".join(cells)
