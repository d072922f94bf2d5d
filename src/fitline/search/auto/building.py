"""The search itself: the stages in their order, on the target and on its logarithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.search.auto import blocks, stages, weak_pairs
from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.search.auto.candidate import Candidate, Fold, straight_line
from fitline.search.auto.restraint import restrain
from fitline.search.auto.sample import Sample
from fitline.search.auto.tuning import tune
from fitline.support.devices import Array

# Up to so many rows, scales are compared by this power of the squared errors, so that one or two rows do not decide.
_FEW_ROWS, _POWER = 4000, 0.75
_SURE = 2.3  # standard errors by which the logarithm must beat a plain straight line
_HEAD_START = 0.5  # and by which it may trail any other model, since the step of the log link is still to come
# The straight line takes the place of the search's model if it leaves under this share of the squared error, and if the
# rows times the logarithm of the errors' ratio reach this evidence, which an unshrunk line rarely has by chance.
_LINE_SHARE, _LINE_EVIDENCE = 0.96, 8.0


@dataclass(frozen=True)
class Search:
    sample: Sample
    scales: tuple[bool, ...]  # whether the target's logarithm is taken, in each that is tried
    # For some rows of the sample, folds by time or by group. With none, each row is left out in turn.
    folds: Callable[[Array], Sequence[Fold]] = lambda rows: ()
    lines_only: bool = False
    # Groups that are no feature. They get effects of their own while evidence is weighed, so that a group's rows
    # count as the one observation that they are. The effects are then dropped, as they say nothing of a new group.
    groups: LevelAxis | None = None
    tick: Callable[[], None] = lambda: None  # called after each piece of work

    def run(self, rows: Array) -> Candidate:
        folds = self.folds(rows)
        candidates = [self._additive(rows, log_target, folds) for log_target in self.scales]
        best = _best(candidates, folds) if len(candidates) > 1 else candidates[0]
        if not self.lines_only:
            self._with_pairs(best, folds)
        stages.drop_rounding(best.trial)
        best = best.finished()
        line = straight_line(self.sample, rows) if False in self.scales else None
        if line and _is_clearly_better(line, best, folds):
            stages.drop_rounding(line.trial)
            return line
        return best

    def _additive(self, rows: Array, log_target: bool, folds: Sequence[Fold]) -> Candidate:
        candidate = self._with_lines(rows, log_target)
        trial, axes = candidate.trial, self.sample.axes
        self.tick()
        if not self.lines_only and stages.add_shapes(trial, axes):
            tune(trial, 2)
        stages.prune(trial)
        self.tick()
        if useless := self._restrain(candidate, folds):
            return replace(candidate, sample=replace(self.sample, axes=tuple(e for e in axes if e not in useless)))
        return candidate

    def _with_lines(self, rows: Array, log_target: bool) -> Candidate:
        """Lines that run on through their tails leave smaller errors, among which others may be seen to do so."""
        limits: dict[NumberAxis, tuple[float, float]] = {}
        while True:
            candidate = replace(Candidate.of(self.sample, rows, log_target), limits=limits)
            self._with_groups(candidate)
            stages.add_lines(candidate.trial, candidate.lines(), self.sample.axes)
            if not (log_target and (longer := candidate.longer_lines())):
                return candidate
            limits = limits | longer

    def _with_pairs(self, candidate: Candidate, folds: Sequence[Fold]) -> None:
        trial, axes = candidate.trial, candidate.sample.axes
        self._with_groups(candidate)
        trial.coarsen()
        self._refine(candidate)
        for _ in stages.add_pairs(trial, axes):
            self.tick()
        self._refine(candidate)
        tune(trial, 2)
        stages.prune(trial, is_last=True)
        stages.discount_pairs(trial)
        weak_pairs.add(trial, axes)
        self._restrain(candidate, folds)
        self.tick()

    def _with_groups(self, candidate: Candidate) -> None:
        if self.groups:
            candidate.trial.widen(blocks.levels(self.groups, self.groups.size), 1.0)
            tune(candidate.trial, 3)

    def _restrain(self, candidate: Candidate, folds: Sequence[Fold]) -> set[ColumnAxis]:
        if self.groups:
            candidate.trial.drop_wide()
        return restrain(candidate, folds) if folds else set()

    def _refine(self, candidate: Candidate) -> None:
        if stages.is_bent(candidate.trial):
            stages.add_shapes(candidate.trial, candidate.sample.axes, candidate.lines())
            self.tick()


def _best(candidates: Sequence[Candidate], folds: Sequence[Fold]) -> Candidate:
    """The target or its logarithm. They are compared without pairs, whose choice would flatter the errors."""
    own, logarithm = candidates
    power = _POWER if len(own.trial.rows) <= _FEW_ROWS else 1.0
    gains = own.losses(folds) ** power - logarithm.losses(folds) ** power
    is_plain = all(block.kind in ("line", "levels") for block in own.trial.blocks)
    margin = (_SURE if is_plain else -_HEAD_START) * gains.std() / np.sqrt(len(gains))
    return logarithm if logarithm.trial.every_block and gains.mean() > margin else own


def _is_clearly_better(line: Candidate, found: Candidate, folds: Sequence[Fold]) -> bool:
    """The search discounts outlying rows, and shrinks columns that tell only together. Either can cost it dearly."""
    own, other = line.losses(folds), found.losses(folds)
    return bool(own.sum() < min(_LINE_SHARE, np.exp(-_LINE_EVIDENCE / len(own))) * other.sum())
