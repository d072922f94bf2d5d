"""Notes on new rows that lie outside the fitted ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.inference.identities import Identities
from fitline.inference.limits import Limits
from fitline.inference.predictor import Predictor
from fitline.model.notes import UNDETERMINED, Cause, Note
from fitline.support.devices import Array, beside, namespace, to_host, where_true
from fitline.support.errors import listed, quoted
from fitline.tables.table import Block
from fitline.terms.encoding import Encoding
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Rows, columns_of

_DOUBTFUL = "The prediction is an extrapolation"
_LAST_DAY = 2_900_000  # in the year 9909; a count of days further from 1970 is shown as a number


@dataclass(frozen=True)
class _Cells:
    """Those of some usable rows."""

    encoding: Encoding
    rows: Rows
    block: Block | None  # that they came from; None where no value was filled

    def note(self, cause: Cause, among: Array, detail: Callable[[Array], str]) -> Note:
        """On the rows at these places. `detail` is given a row's columns."""
        columns, places = columns_of(self.rows.values), self.in_block(among)
        values = to_host(columns[beside(columns, among)])
        return Note(cause, places, lambda place: detail(values[np.searchsorted(places, place)]))

    def in_block(self, among: Array) -> Array:
        places = self.rows.places
        return np.asarray(places.start + among * places.step if isinstance(places, range) else places[among])

    def are_known(self, among: Array, names: Sequence[str], *, average_too: bool = False) -> Array:
        """Whether each of these rows has its own value in all these columns, and not one that was filled in."""
        if not self.encoding.idle.isdisjoint(names):
            return np.zeros(len(among), dtype=bool)
        known = np.ones(len(among), dtype=bool)
        for place in (self.encoding.places[name] for name in names):
            column = self.encoding.columns[place]
            if column.kind == "text":
                known &= average_too | (self.rows.values.codes(place)[among] != AVERAGE)
            elif column.fill is not None and self.block is not None:
                known &= ~np.isnan(to_host(self.block.column(column.name))[self.in_block(among)])
        return known


def on_rows(predictor: Predictor, encoding: Encoding, rows: Rows, block: Block | None = None) -> list[Note]:
    """`encoding` is the one that made the rows."""
    cells, extent = _Cells(encoding, rows, block), predictor.extent.value
    notes = _on_dependencies(cells, predictor)
    if extent.limits:
        notes += _on_limits(cells, extent.limits)
    if (mixes := extent.mixes) is not None:
        coordinates = mixes.coordinates(columns_of(rows.values))
        among = where_true(namespace(coordinates).einsum("ij,ij->i", coordinates, coordinates) > 1)
        if len(among):
            among = among[cells.are_known(among, [encoding.names[place] for place in np.unique(mixes.columns)])]
            cause = Cause(_DOUBTFUL, "the mix of values is far from those of the fitted rows")
            notes.append(
                cells.note(cause, _unnoted(cells, among, notes), lambda row: _held(encoding, row, mixes.at_odds(row)))
            )
    return [note for note in notes if len(note.places)]


def are_arbitrary(predictor: Predictor, encoding: Encoding, rows: Rows) -> Array:
    """A mask of the rows for which the fit implies no prediction."""
    cells = _Cells(encoding, rows, None)
    if not (notes := _on_dependencies(cells, predictor)):
        return np.zeros(len(rows), dtype=bool)
    return np.isin(cells.in_block(np.arange(len(rows))), np.concatenate([note.places for note in notes]))


def _on_dependencies(cells: _Cells, predictor: Predictor) -> list[Note]:
    notes = list(_on_absorbed_levels(cells, predictor))
    for identities in predictor.identities:
        for cause, among in _broken(cells, identities):
            notes.append(Note(cause, cells.in_block(_unnoted(cells, among, notes))))
    return notes


def _unnoted(cells: _Cells, among: Array, notes: Sequence[Note]) -> Array:
    if not notes:
        return among
    return among[~np.isin(cells.in_block(among), np.concatenate([note.places for note in notes]))]


def _on_limits(cells: _Cells, limits: Limits) -> list[Note]:
    encoding, notes = cells.encoding, list[Note]()

    def detail(at: int, row: Array) -> str:
        place = int(limits.places[at])
        value = _shown(encoding, place, row[place])
        if not limits.seen.size:
            return value
        return f"{value}, against about {' to '.join(_shown(encoding, place, end) for end in limits.seen[:, at])}"

    for at, among in limits.passed(columns_of(cells.rows.values)).items():
        place = int(limits.places[at])
        cause = Cause(_DOUBTFUL, f"{quoted(_name(encoding, place))} is far outside its fitted range")
        is_expression = place >= len(encoding.columns)
        notes.append(cells.note(cause, _unnoted(cells, among, notes) if is_expression else among, partial(detail, at)))
    return notes


def _broken(cells: _Cells, identities: Identities) -> Iterator[tuple[Cause, Array]]:
    """For each set of columns with a dependency, the rows that break it."""
    among, is_broken = identities.broken(cells.rows)
    by_columns: dict[tuple[str, ...], Array] = {}
    for each in np.flatnonzero(is_broken.any(axis=0)).tolist():
        names = identities.columns[each]
        by_columns[names] = by_columns.get(names, False) | is_broken[:, each]
    for names, mask in by_columns.items():
        relation = "among" if len(names) > 1 else "of the terms of"
        reason = f"it breaks a dependency {relation} {listed(map(quoted, names))} that held in the fit"
        own = among[mask]
        # The average level blends them all, so it takes in any mix of levels that never occurs.
        are_crossed = _are_crossed(cells.encoding, identities, names)
        yield Cause(UNDETERMINED, reason), own[cells.are_known(own, names, average_too=are_crossed)]


def _are_crossed(encoding: Encoding, identities: Identities, names: Sequence[str]) -> bool:
    """Whether some term multiplies levels of two of these columns."""
    is_level = [each.level is not None and each.column in names for each in encoding.variables]
    return bool((np.append(is_level, False)[identities.equation.basis.terms.factors].sum(axis=1) > 1).any())


def _on_absorbed_levels(cells: _Cells, predictor: Predictor) -> Iterator[Note]:
    absorbed, encoding = predictor.equation.basis.absorbed, cells.encoding
    if absorbed is None:
        return
    for sets in absorbed.sets:
        places = [absorbed.columns[each] for each in sets.categories]
        first, second = (cells.rows.values.codes(place) for place in places)
        among = np.flatnonzero((sets.first[first] != sets.second[second]) & (first != AVERAGE) & (second != AVERAGE))
        names = listed(quoted(encoding.names[place]) for place in places)
        cause = Cause(UNDETERMINED, f"no chain of fitted rows links its levels of {names}")
        yield cells.note(cause, among, partial(_held, encoding, places=places))


def _name(encoding: Encoding, place: int) -> str:
    if place < len(encoding.columns):
        return encoding.names[place]
    assert encoding.layout is not None
    return encoding.variables[int(np.argmax(encoding.layout.sources == place))].column


def _held(encoding: Encoding, row: Array, places: Sequence[int]) -> str:
    return listed(f"{quoted(encoding.names[place])} is {_shown(encoding, place, row[place])}" for place in places)


def _shown(encoding: Encoding, place: int, value: float) -> str:
    kind = encoding.columns[place].kind if place < len(encoding.columns) else "number"
    if kind == "text":
        return quoted(encoding.columns[place].levels[int(value)])
    if kind == "date" and abs(value) < _LAST_DAY:
        return str(np.datetime64(int(value // 1), "D"))
    return f"{value:.12g}" if abs(value) >= 1e6 else f"{value:.6g}"
