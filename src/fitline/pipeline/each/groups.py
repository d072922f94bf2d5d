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
from fitline.solvers.batched.solutions import Cause, Solutions
from fitline.solvers.batched.solving import batches, missed, seem_exact, solve, solve_extended
from fitline.summary.batched import LONGEST_SUM, GroupSums
from fitline.summary.rounding import Rounding
from fitline.support import limits
from fitline.support.devices import Array
from fitline.tables.table import Reader
from fitline.terms.dataset import Counts, Dataset, Load, resident
from fitline.terms.encoding import Encoding, Unseen
from fitline.terms.groups import Groups, missing_key
from fitline.terms.origins import BatchBasis, points_of
from fitline.terms.rows import NotFiniteError, Rows, dense, joined

_GROUP = "group"  # the key that rows carry
_BLOCK_CELLS = 2**17
_HELD_CELLS = 2**24  # up to so many, the rows of the groups that are summed again are kept, which spares reading them


def fit_groups(plan: Plan) -> ManyFits:
    design, basis, groups = plan.design, plan.basis, plan.groups
    assert groups is not None
    load = partial(_load, design.encoding, design.reader, design.unseen, groups)
    data = replace(design.data, load=load, counts=Counts())
    compiled = plan.compiles(groups.rows * (basis.size + 1))
    found, unsure = _in_double(data, basis, len(groups), basis.common_origin(design.data.preview), compiled)
    if len(unsure):
        _improve(found, unsure, data, compiled)
    read, used = sum(data.counts.read), sum(data.counts.used)
    models = GroupModels(design.encoding, groups, found, plan.order)
    return plan.result(groups.columns(), Figures.of(found), RowCounts(read, used, read - used), models=models)


def _load(
    encoding: Encoding, reader: Reader, unseen: Unseen, groups: Groups, payload: Any, screen: bool
) -> tuple[int, Rows]:
    block = reader(payload, tuple(dict.fromkeys((*encoding.needed, *groups.names))))
    rows, places = encoding.rows(block, screen=screen, unseen=unseen).on_host(), groups.places(block)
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


def _summaries(basis: BatchBasis, groups: int, origins: Array, compiled: bool, extended: bool, rows: Rows) -> GroupSums:
    def working(block: Rows) -> Any:
        own = origins if origins.shape[1] == 1 else origins.take(_places(block), axis=1)
        return basis.working(dense(block.values).T, block.target[:, 0], own, block.weights, extended=extended)

    sums = GroupSums.for_places(groups, compiled, _places(rows))
    with np.errstate(all="ignore"):
        for block in rows.blocks(max(_BLOCK_CELLS // (basis.size + 1), LONGEST_SUM)):
            sums.add_rows(_places(block), working(block))
    if not rows.screened and not sums.is_finite():
        raise NotFiniteError
    return sums


def _summed(data: Dataset, basis: BatchBasis, groups: int, origins: Array, compiled: bool, *, extended: bool) -> Any:
    step = partial(_summaries, basis, groups, origins, compiled, extended)
    with np.errstate(all="ignore"):
        return data.reduce(step, operator.add, screen=False).whole()


def _in_double(
    data: Dataset, basis: BatchBasis, groups: int, origins: Array, compiled: bool
) -> tuple[Solutions, Array]:
    total = _summed(data, basis, groups, origins, compiled, extended=False)
    return solve(basis, total.sums, total.rows, origins, compiled)


def _improve(found: Solutions, unsure: Array, data: Dataset, compiled: bool) -> None:
    """Each of these groups gets an origin of its own, then extended precision, then a fit alone, as far as it needs."""
    basis, own_rows = found.basis, _only(data, unsure, found)
    ranges = own_rows.reduce(partial(_Ranges.of, len(unsure)), operator.add)
    origins = basis.origins_at(ranges.middles())
    better, still = _in_double(own_rows, basis, len(unsure), origins, compiled)
    if len(still):
        data, origins = _only(own_rows, still, better), origins[:, still]
        total = _summed(data, basis, len(still), origins, compiled, extended=True)
        rounding = data.reduce(lambda rows: Rounding.of(rows.values, LONGEST_SUM), operator.add)
        for own in batches(basis, len(still)):
            better.put(still[own], solve_extended(basis, total.sums[own], total.rows[own], origins[:, own], rounding))
        if seem_exact(better)[still].any():
            off = data.reduce(lambda rows: missed(better, still[_places(rows)], points_of(rows)), np.union1d)
            better.give_up(off, Cause.UNSURE)
    if len(last := np.flatnonzero(better.causes == Cause.UNSURE)):
        limits.check_held(int(better.rows[last].sum()), basis.size, "Refining these badly conditioned fits")
        pieces = _only(own_rows, last, better).reduce(lambda rows: [rows], operator.add, by=_places)
        refit(better, last, lambda fit: joined(pieces[int(np.searchsorted(last, fit))]))
    found.put(unsure, better)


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
    """The least and the greatest point of each group."""

    least: Array
    greatest: Array

    @staticmethod
    def of(groups: int, rows: Rows) -> "_Ranges":
        points = points_of(rows)
        found = _Ranges(np.full((len(points), groups), np.inf), np.full((len(points), groups), -np.inf))
        for values, least, greatest in zip(points, found.least, found.greatest, strict=True):
            np.minimum.at(least, _places(rows), values)
            np.maximum.at(greatest, _places(rows), values)
        return found

    def __add__(self, other: "_Ranges") -> "_Ranges":
        return _Ranges(np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest))

    def middles(self) -> Array:
        """A constant's is itself, so that its working values are exactly 0."""
        return np.asarray(self.least + (self.greatest / 2 - self.least / 2))
