"""Restraining a candidate where rows depend on each other.

Evidence counts every row as new, so it credits a model for learning the fitted times or groups by heart. Folds that
hold out later rows or whole groups do not, and they decide how much more each family of blocks is shrunk.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fitline.search.auto.axes import ColumnAxis, is_time
from fitline.search.auto.candidate import Candidate, Fold
from fitline.search.auto.tuning import STRONGEST
from fitline.support.devices import Array
from fitline.terms.kinds.date_part import DatePart

_FACTORS = (np.inf, 100.0, 10.0)  # on a family's penalties; the first drops it
_GAIN = 0.01  # the share of the squared error that a change must remove, since a few folds are noisy


def _is_of_time(axis: ColumnAxis) -> bool:
    return isinstance(axis.expression, DatePart) or is_time(axis)


def _families(candidate: Candidate) -> Iterator[Array]:
    """Masks of the blocks: those of each axis that is made from a time, and then those of each kind."""
    every = candidate.trial.every_block
    for axis in filter(_is_of_time, candidate.sample.axes):
        yield np.array([axis in block.axes for block in every], dtype=bool)
    for kinds in (("pair",), ("curve", "step"), ("levels",), ("line",)):
        yield np.array([block.kind in kinds for block in every], dtype=bool)


def restrain(candidate: Candidate, folds: Sequence[Fold]) -> set[ColumnAxis]:
    """Returns the axes of time that the model is better without."""
    sample, trial, count = candidate.sample, candidate.trial, len(candidate.trial.blocks)
    fits = [(each := candidate.on(train), test, each.terms_at(test)) for train, test in folds]
    penalties = np.append(trial.penalties, [trial.wide_penalty] if trial.wide else [])

    def loss(factors: Array) -> float:
        own, total = np.minimum(penalties * factors, STRONGEST * len(trial.rows)), 0.0
        for fit, test, terms in fits:
            fit.trial.penalties, fit.trial.wide_penalty = own[:count], float(own[-1]) if trial.wide else 1.0
            fit.trial.solve()
            total += sample.weights[test] @ (sample.target[test] - fit.predict(test, terms)) ** 2
        return total

    factors = np.ones(len(penalties))
    least = loss(factors)
    for family in (each for each in _families(candidate) if np.isfinite(factors[each]).any()):
        trials = [np.where(family, factors * factor, factors) for factor in _FACTORS]
        losses = list(map(loss, trials))
        if min(losses) < (1 - _GAIN) * least:
            factors, least = trials[int(np.argmin(losses))], min(losses)
    before = {axis for block in trial.every_block for axis in block.axes}
    kept, penalties = np.isfinite(factors), penalties * np.where(np.isfinite(factors), factors, 1.0)
    trial.penalties = penalties[:count]
    if trial.wide:
        trial.wide_penalty = float(penalties[-1])
    trial.keep(kept[:count])
    if trial.wide and not kept[-1]:
        trial.drop_wide()
    return set(filter(_is_of_time, before)).difference(*(block.axes for block in trial.every_block))
