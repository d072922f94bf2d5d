"""The search itself: the stages in their order, on the target and on its logarithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.search.auto import blocks, stages
from fitline.search.auto.axes import Axis, LevelAxis
from fitline.search.auto.candidate import Candidate, Fold
from fitline.search.auto.restraint import restrain
from fitline.search.auto.sample import Sample
from fitline.support.devices import Array

_CLOSE = 1.2  # a ratio of squared errors within which the pairs may yet change which scale is best
_FEW_ROWS = 4000  # up to which it is worth the time to find out
_POWER = 0.75  # on squared errors when scales are compared on so few, so that one or two rows do not decide
_SURE = 2.3  # standard errors by which the logarithm must beat a plain straight line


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
        losses = [each.losses(folds) for each in candidates] if len(candidates) > 1 else []
        best = candidates[_best(candidates, losses)] if losses else candidates[0]
        if not self.lines_only:
            self._with_pairs(best, folds)
        pairs = [block for block in best.trial.blocks if block.kind == "pair"]
        if pairs and losses and len(rows) <= _FEW_ROWS and max(map(np.sum, losses)) < _CLOSE * min(map(np.sum, losses)):
            self._with_same_pairs(candidates[best is candidates[0]], best, folds)
            best = candidates[_best(candidates, [each.losses(folds) for each in candidates])]
        best.trial.release()
        return best

    def _additive(self, rows: Array, log_target: bool, folds: Sequence[Fold]) -> Candidate:
        candidate = Candidate.of(self.sample, rows, log_target)
        trial, axes = candidate.trial, self.sample.axes
        self._with_groups(candidate)
        stages.add_lines(trial, candidate.lines(), axes)
        self.tick()
        if not self.lines_only and stages.add_shapes(trial, axes):
            trial.tune(2)
        stages.prune(trial)
        self.tick()
        if useless := self._restrain(candidate, folds):
            return replace(candidate, sample=replace(self.sample, axes=tuple(e for e in axes if e not in useless)))
        return candidate

    def _with_pairs(self, candidate: Candidate, folds: Sequence[Fold]) -> None:
        trial, axes = candidate.trial, candidate.sample.axes
        self._with_groups(candidate)
        self._refine(candidate)
        trial.coarsen()
        for _ in stages.add_pairs(trial, axes):
            self.tick()
        self._finish(candidate, folds)

    def _with_same_pairs(self, candidate: Candidate, source: Candidate, folds: Sequence[Fold]) -> None:
        """A penalty is a ratio of two variances, so it is a fair start on the other scale."""
        places = [place for place, block in enumerate(source.trial.blocks) if block.kind == "pair"]
        self._with_groups(candidate)
        self._refine(candidate)
        candidate.trial.coarsen()
        candidate.trial.add([source.trial.blocks[each] for each in places], source.trial.penalties[places].tolist())
        self._finish(candidate, folds)

    def _with_groups(self, candidate: Candidate) -> None:
        if self.groups:
            candidate.trial.widen(blocks.levels(self.groups, self.groups.size), 1.0)
            candidate.trial.tune(3)

    def _restrain(self, candidate: Candidate, folds: Sequence[Fold]) -> set[Axis]:
        if self.groups:
            candidate.trial.drop_wide()
        return restrain(candidate, folds) if folds else set()

    def _refine(self, candidate: Candidate) -> None:
        if any(block.kind in ("curve", "step", "pair") for block in candidate.trial.blocks):
            stages.add_shapes(candidate.trial, candidate.sample.axes, candidate.lines())
            self.tick()

    def _finish(self, candidate: Candidate, folds: Sequence[Fold]) -> None:
        self._refine(candidate)
        candidate.trial.tune(2)
        stages.prune(candidate.trial, is_last=True)
        self._restrain(candidate, folds)
        self.tick()


def _best(candidates: Sequence[Candidate], losses: Sequence[Array]) -> bool:
    """Whether the second, which takes the logarithm, is the better."""
    power = _POWER if len(candidates[0].trial.rows) <= _FEW_ROWS else 1.0
    gains = losses[0] ** power - losses[1] ** power
    is_plain = all(block.kind in ("line", "levels") for block in candidates[0].trial.blocks)
    margin = _SURE * gains.std() / np.sqrt(len(gains)) if is_plain else 0.0
    return bool(candidates[1].trial.every_block) and bool(gains.mean() > margin)
