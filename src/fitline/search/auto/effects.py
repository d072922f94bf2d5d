"""What the winning candidate found: one line for each effect, and how much each column matters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fitline.inference.importance import Importance
from fitline.search.auto import shapes
from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.search.auto.blocks import TermBlock
from fitline.search.auto.candidate import Candidate
from fitline.search.auto.found import Component
from fitline.support.devices import Array
from fitline.support.errors import listed

_TWINS = 0.98  # the correlation of two columns' first waves, from which they put the rows in nearly the same order
_CANCELLED = 0.8  # the size of some curves' sum, over the sum of their sizes


def effects(winner: Candidate, added: str) -> tuple[Component, ...]:
    """The largest first. `added` names the terms that the options add."""
    trial, rows = winner.trial, winner.trial.rows
    parts: dict[tuple[ColumnAxis, ...], Array] = defaultdict(lambda: np.zeros(len(rows)))
    owners: dict[tuple[ColumnAxis, ...], list[TermBlock]] = defaultdict(list)
    numbers: dict[str, ColumnAxis] = {axis.name: axis for axis in winner.sample.axes}

    def credit(axes: tuple[ColumnAxis, ...], values: Array) -> tuple[ColumnAxis, ...]:
        """A whole number is one effect, whether its terms take it as a number or as a category."""
        axes = tuple(numbers.get(shapes.name_of(axis), axis) for axis in axes)
        axes = next((each for each in parts if set(each) == set(axes)), axes)
        parts[axes] += values
        return axes

    for place, block in enumerate(trial.blocks):
        span = slice(trial.starts[place], trial.starts[place + 1])
        values = trial.coefficients[span].astype(trial.terms.dtype) @ trial.terms[span] / trial.roots
        for axis, own in _own_parts(block, trial.coefficients[span] * block.scales, rows):
            credit((axis,), own)
            values = values - own
        owners[credit(block.axes, values)].append(block)
    if trial.wide:
        owners[credit(trial.wide.axes, np.append(trial.level_effects, 0.0)[trial.codes])].append(trial.wide)

    def component(axes: tuple[ColumnAxis, ...], values: Array, name: str, kind: str, shape: str) -> Component:
        columns = tuple(dict.fromkeys(source for axis in axes for source in axis.expression.sources()))
        size = np.sqrt(np.cov(values, aweights=winner.plain.weights, bias=True))
        return Component(name, kind, columns, float(size), shape)

    found = []
    curves = {axes[0]: parts[axes] for axes, own in owners.items() if any(block.kind == "curve" for block in own)}
    for twins in _cancelling(curves, rows):
        values = np.sum([parts.pop((axis,)) for axis in twins], axis=0)
        name = listed(axis.name for axis in twins)
        found.append(component(twins, values, name, "curve", shapes.of_twins(twins[0], values, rows)))
    for axes, values in parts.items():
        if owners[axes]:
            kind, shape = shapes.described(axes, owners[axes], values, rows, winner.log_target)
            found.append(component(axes, values, " × ".join(map(shapes.name_of, axes)) or added, kind, shape))
    return tuple(sorted(found, key=lambda each: -each.size))


def _cancelling(curves: dict[ColumnAxis, Array], rows: Array) -> Iterator[tuple[NumberAxis, ...]]:
    """Sets of columns that nearly repeat each other, and whose curves partly cancel. The largest leads each set.

    Such curves say how the columns' small differences matter. Apart, each would tell of an effect that no row shows.
    """
    left = sorted((axis for axis in curves if isinstance(axis, NumberAxis)), key=lambda axis: -curves[axis].std())
    orders = {axis: axis.take(np.arange(1), rows)[0] for axis in left}
    while left:
        first, *others = left
        twins = (first, *(axis for axis in others if abs(np.corrcoef(orders[first], orders[axis])[0, 1]) > _TWINS))
        left = [axis for axis in others if axis not in twins]
        if np.std(sum(curves[axis] for axis in twins)) < _CANCELLED * sum(curves[axis].std() for axis in twins):
            yield twins


def _own_parts(block: TermBlock, coefficients: Array, rows: Array) -> list[tuple[ColumnAxis, Array]]:
    """What a pair adds to the effect of each of its axes: its mean over the other, where that is a category."""
    found = []
    for own, other in ((0, 1), (1, 0)) if block.kind == "pair" else ():
        axis, partner = block.axes[own], block.axes[other]
        if isinstance(partner, LevelAxis):
            shares = np.bincount(partner.codes[rows], minlength=partner.size) / len(rows)
            parts, places = np.unique(block.parts[own], return_inverse=True)
            found.append(
                (axis, np.bincount(places, coefficients * shares[block.parts[other]]) @ axis.take(parts, rows))
            )
    return found


def importance(winner: Candidate) -> tuple[Importance, ...]:
    """The R² that is lost on the sample without a column and all its blocks, under the same penalties."""
    trial = winner.plain
    total = float(trial.observed @ trial.observed)
    places: dict[ColumnAxis, list[int]] = {axis: [] for block in trial.every_block for axis in block.axes}
    for place, block in enumerate(trial.blocks):
        for axis in block.axes:
            places[axis].append(place)
    found = []
    for axis, own in places.items():
        without = trial.snapshot()
        if trial.wide and axis in trial.wide.axes:
            without.drop_wide()
        lost = without.rss - trial.rss
        lost += without.loss(np.concatenate([trial.terms_of(each) for each in own]))[0] if own else 0.0
        direction, correlation = "by level", None
        if isinstance(axis, NumberAxis):
            is_line = [trial.blocks[each].kind for each in own] == ["line"]
            direction = "varies" if not is_line else "up" if trial.coefficients[trial.starts[own[0]]] > 0 else "down"
            values = axis.values[trial.rows]
            centred = (values - np.average(values, weights=trial.weights)) * trial.roots
            correlation = float(centred @ trial.observed / (np.sqrt(centred @ centred * total) or 1.0))
        found.append(Importance(axis.name, min(max(lost / total, 0.0), 1.0), direction, correlation))
    return tuple(sorted(found, key=lambda each: -(each.r2_loss or 0.0)))
