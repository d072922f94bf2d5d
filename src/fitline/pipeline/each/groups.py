"""A fit for each group. One pass serves all that lie near a common origin; only the others are summed again."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.model.many import Figures, GroupModels, ManyFits
from fitline.model.records import RowCounts
from fitline.pipeline.each.alone import refit
from fitline.pipeline.each.plan import Plan
from fitline.solvers.batched.solutions import Lack, Solutions
from fitline.solvers.batched.solving import refine, solve
from fitline.summary.batched import LONGEST_SUM, GroupSums
from fitline.summary.rounding import Rounding
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.extended import Real
from fitline.tables.sources.arrays import Columns, realised
from fitline.tables.table import Reader
from fitline.terms.dataset import Counts, Dataset, Load, resident
from fitline.terms.encoding import Encoding, Unseen
from fitline.terms.groups import Groups, missing_key
from fitline.terms.origins import BatchBasis, points_of
from fitline.terms.rows import Coded, NotFiniteError, Rows, dense, joined
from fitline.terms.tally import coded

_GROUP = "group"  # the key that rows carry
_BLOCK_CELLS = 2**18
_HELD_CELLS = 2**24  # up to so many, the rows of the groups that are summed again are kept, which spares reading them


def fit_groups(plan: Plan) -> ManyFits:
    design, basis, groups = plan.design, plan.basis, plan.groups
    assert groups is not None
    load = partial(_load, design.encoding, design.reader, design.unseen, groups)
    data = replace(design.data, load=load, counts=Counts())
    compiled = plan.compiles(groups.rows * (basis.size + 1))
    found, unsure = _Summariser(basis, len(groups), basis.common_origin(design.data.preview), compiled).solved(data)
    if len(unsure):
        found.put(unsure, _improved(found, unsure, data, compiled))
    read, used = sum(data.counts.read), sum(data.counts.used)
    models = GroupModels(design.encoding, groups, found, plan.order)
    return plan.result(groups.columns(), Figures.of(found), RowCounts(read, used, read - used), models=models)


def _load(
    encoding: Encoding, reader: Reader, unseen: Unseen, groups: Groups, payload: Any, screen: bool
) -> tuple[int, Rows]:
    block = reader(payload, tuple(dict.fromkeys((*encoding.needed, *groups.names))))
    rows, places = None if screen else encoding.unstacked(block), groups.places(block)
    rows = encoding.rows(block, screen=screen, unseen=unseen).on_host() if rows is None else rows
    places = places if len(rows) == block.rows else places[rows.places]
    if places.min(initial=0) < 0:
        if not screen:  # a row that is dropped anyway needs no key
            return _load(encoding, reader, unseen, groups, payload, True)
        raise missing_key("--by", groups.names, block, int(rows.places[int(places.argmin())]))
    rows.keys = {_GROUP: places}
    return block.rows, rows


def _places(rows: Rows) -> Array:
    assert rows.keys is not None
    return rows.keys[_GROUP]


def _matrix(rows: Rows) -> Array:
    return np.asarray(realised(rows.values) if isinstance(rows.values, Columns) else dense(rows.values))


@dataclass(frozen=True)
class _Summariser:
    basis: BatchBasis
    groups: int
    origins: Array  # one, or one for each group
    compiled: bool
    extended: bool = False
    lines: Array | None = None

    def total(self, data: Dataset) -> GroupSums:
        with np.errstate(all="ignore"):
            found: GroupSums = data.reduce(self, operator.add, screen=False)
            return found.whole()

    def solved(self, data: Dataset) -> tuple[Solutions, Array]:
        total = self.total(data)
        assert total.sums is not None
        return solve(self.basis, total.sums, total.rows, self.origins, self.compiled)

    def __call__(self, rows: Rows) -> GroupSums:
        sums = GroupSums.for_places(self.groups, self.compiled, _places(rows))
        is_plain = self.basis.terms.plain and rows.weights is None and not isinstance(rows.values, Coded)
        if is_plain and self.compiled and self.origins.shape[1] == 1 and sums.span and not self.extended:
            columns = rows.values.columns if isinstance(rows.values, Columns) else rows.values.T
            sums.add_columns(_places(rows), [*columns, rows.target[:, 0]], self.origins[:, 0])
        else:
            with np.errstate(all="ignore"):
                for block in rows.blocks(max(_BLOCK_CELLS // (self.basis.size + 1), LONGEST_SUM)):
                    sums.add_rows(_places(block), self._working(block))
        if not rows.screened and not sums.is_finite():
            raise NotFiniteError
        return sums

    def _working(self, rows: Rows) -> Real:
        origins = self.origins if self.origins.shape[1] == 1 else self.origins.take(_places(rows), axis=1)
        lines = None if self.lines is None else self.lines.take(_places(rows), axis=1)
        variables, target = _matrix(rows).T, rows.target[:, 0]
        return self.basis.working(variables, target, origins, rows.weights, extended=self.extended, lines=lines)


def _improved(found: Solutions, unsure: Array, data: Dataset, compiled: bool) -> Solutions:
    """Each of these groups gets an origin of its own, then extended precision, then a fit alone, as far as it needs."""
    basis, data = found.basis, _only(data, unsure, found)
    origins = basis.origins_at(data.reduce(partial(_Ranges.of, len(unsure)), operator.add).middles())
    better, still = _Summariser(basis, len(unsure), origins, compiled).solved(data)

    def extended(fits: Array, lines: Array | None) -> tuple[Real, Array | None]:
        summariser = _Summariser(basis, len(fits), origins[:, fits], compiled, extended=True, lines=lines)
        return summariser.total(_only(data, fits, better)).sums, lines

    if len(still):
        refine(better, still, extended, data.reduce(lambda rows: Rounding.of(rows.values, LONGEST_SUM), operator.add))
    if len(last := np.flatnonzero(better.lacks == Lack.UNSURE)):
        limits.check_held(int(better.rows[last].sum()), basis.size, "Refining these badly conditioned fits")
        pieces = _only(data, last, better).reduce(lambda rows: [rows], operator.add, by=_places)
        refit(better, last, lambda fit: joined(pieces[int(np.searchsorted(last, fit))]))
    return better


def _only(data: Dataset, chosen: Array, found: Solutions) -> Dataset:
    """The rows of these groups, which are numbered anew."""
    renumbered = np.full(len(found.rows), -1)
    renumbered[chosen] = np.arange(len(chosen))
    data = replace(data, load=partial(_load_only, data.load, renumbered), counts=Counts())
    if data.table.distant or found.rows[chosen].sum() * (found.basis.size + 3) > _HELD_CELLS:
        return data
    return resident(joined(data.reduce(lambda rows: [rows], operator.add)), data.labels)


def _load_only(load: Load, renumbered: Array, payload: Any, _: bool) -> tuple[int, Rows]:
    read, rows = load(payload, True)
    places = renumbered.take(_places(rows))
    rows = replace(rows, keys={_GROUP: places})
    return read, rows if places.min(initial=0) >= 0 else rows.take(np.flatnonzero(places >= 0))


@dataclass(frozen=True)
class _Ranges:
    """The least and the greatest point of some groups. A sum takes the place of its first addend."""

    groups: int  # in all
    present: Array
    least: Array
    greatest: Array

    @staticmethod
    def of(groups: int, rows: Rows) -> "_Ranges":
        points, (present, places) = points_of(rows), coded(_places(rows))
        least, greatest = np.full((len(points), len(present)), np.inf), np.full((len(points), len(present)), -np.inf)
        for values, low, high in zip(points, least, greatest, strict=True):
            np.minimum.at(low, places, values)
            np.maximum.at(high, places, values)
        return _Ranges(groups, present, least, greatest)

    def __add__(self, other: "_Ranges") -> "_Ranges":
        total = self
        if len(self.present) < self.groups:
            unknown = np.full((len(self.least), self.groups), np.inf)
            total = _Ranges(self.groups, np.arange(self.groups), unknown, -unknown) + self
        total.least[:, other.present] = np.minimum(total.least[:, other.present], other.least)
        total.greatest[:, other.present] = np.maximum(total.greatest[:, other.present], other.greatest)
        return total

    def middles(self) -> Array:
        """A constant's is itself, so that its working values are exactly 0."""
        return np.asarray(self.least + (self.greatest / 2 - self.least / 2))
