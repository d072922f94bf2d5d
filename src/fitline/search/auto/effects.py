"""What the winning candidate found: one line for each effect, and how much each column matters."""

from collections import defaultdict

import numpy as np

from fitline.inference.importance import Importance
from fitline.search.auto import shapes
from fitline.search.auto.axes import Axis, LevelAxis, NumberAxis
from fitline.search.auto.blocks import Block
from fitline.search.auto.candidate import Candidate
from fitline.search.auto.found import Component
from fitline.support.devices import Array


def effects(winner: Candidate, added: str) -> tuple[Component, ...]:
    """The largest first. `added` names the terms that the options add."""
    trial, rows = winner.trial, winner.trial.rows
    parts: dict[tuple[Axis, ...], Array] = defaultdict(lambda: np.zeros(len(rows)))
    owners: dict[tuple[Axis, ...], list[Block]] = defaultdict(list)
    numbers: dict[str, Axis] = {axis.name: axis for axis in winner.sample.axes}

    def credit(axes: tuple[Axis, ...], values: Array) -> tuple[Axis, ...]:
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

    found = []
    for axes, values in parts.items():
        if owners[axes]:
            size = np.sqrt(np.cov(values, aweights=trial.weights, bias=True))
            kind, shape = shapes.described(axes, owners[axes], values, rows, winner.log_target)
            columns = tuple(dict.fromkeys(name for axis in axes for name in axis.expression.sources()))
            found.append(Component(" × ".join(map(shapes.name_of, axes)) or added, kind, columns, float(size), shape))
    return tuple(sorted(found, key=lambda each: -each.size))


def _own_parts(block: Block, coefficients: Array, rows: Array) -> list[tuple[Axis, Array]]:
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
    trial = winner.trial
    total = float(trial.observed @ trial.observed)
    places: dict[Axis, list[int]] = {axis: [] for block in trial.every_block for axis in block.axes}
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
