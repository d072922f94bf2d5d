"""Looking for rows that depend on each other, where no option says that they do."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fitline.inference import correlation, residuals
from fitline.inference.correlation import CorrelationTest
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.walks import wanders
from fitline.options import Options
from fitline.search.choice import choose
from fitline.solvers.solution import Solution
from fitline.terms.dependence import Dependence
from fitline.terms.design import Design
from fitline.terms.keys import KeyColumn
from fitline.terms.splits import FOLDS
from fitline.terms.tally import Tally

_LEVEL = 0.01  # the chance of finding a time in independent rows, and that of finding groups
# From so many terms for each group, a model can fit what sets the groups apart, and so hide it from the residuals.
_TERMS_PER_GROUP = 0.75


def with_suspects(design: Design) -> Design:
    """With rows that carry the keys which the `watchers` need."""
    return design.carrying(tuple(dict.fromkeys((*design.keys, *design.suspects))))


def watchers(design: Design, solution: Solution) -> dict[str, Watcher]:
    stride = max(solution.summary.rows // correlation.ROWS, 1)
    shift = float(solution.basis.target_shifts[0])
    return {_watcher_name(each): partial(correlation.KeySums.of, each.name, stride, shift) for each in design.suspects}


def _watcher_name(column: KeyColumn) -> str:
    return f"residuals by {column.name}"


def looked_at(design: Design) -> Design:
    """Before any choice is made: from the residuals of the model that needs none."""
    options = design.options
    if not design.suspects:
        return design
    degree = 1 if options.degree == "auto" else options.degree
    ridge: dict[str, Any] = {"penalty": "ridge", "alpha": 1.0} if options.penalty or options.auto else {}
    choice = choose(design, Options(degree=degree, intercept=options.intercept, checks=False, **ridge))
    solution = choice.solver.solve(design.data, choice.basis, choice.summary)
    predictor = Predictor.of(design.encoding, solution)
    watched = residuals.watch(with_suspects(design).data, predictor, watchers(design, solution), leverage=False)
    return adopting(design, solution, watched)


def adopting(design: Design, solution: Solution, watched: Mapping[str, Any]) -> Design:
    """The design with the dependence that the watchers saw, and with no suspects left."""
    if not design.suspects:
        return design
    seen: dict[KeyColumn, Tally] = {each: watched[_watcher_name(each)].tally for each in design.suspects}
    dependence, keys = design.dependence, tuple(each for each in design.keys if each.is_named)
    if solution.is_exact or solution.is_unfinished or solution.summary.rows < FOLDS:
        return replace(design.carrying(keys), suspects=())
    if not keys:
        found = [each for role in ("time", "group") if (each := _clearest(design, solution, seen, role))]
        keys = tuple(column for column, _ in found)
        time, groups = ([each.name for each in keys if each.role == role] for role in ("time", "group"))
        dependence = Dependence(time[0] if time else None, tuple(groups), was_found=bool(keys))
        if found:
            _, leading = found[0]
            dependence = replace(dependence, correlation=leading.correlation, p=leading.p)
    for column in (each for each in keys if each.role == "time"):
        residual, _, target, _ = seen[column].sums.T / seen[column].counts
        dependence = replace(dependence, wanders=wanders(residual, len(solution.basis.terms)) and wanders(target))
    return replace(design.carrying(keys), dependence=dependence, suspects=())


def _clearest(
    design: Design, solution: Solution, seen: Mapping[KeyColumn, Tally], role: str
) -> tuple[KeyColumn, CorrelationTest] | None:
    """The suspect of this role with the clearest correlation that matters. Its p allows for all that were tested."""
    tested = []
    for column, tally in ((column, tally) for column, tally in seen.items() if column.role == role):
        tested.append((column, correlation.within_keys(tally)))
        if role == "time":
            tested.append((column, correlation.along_time(tally)))
        elif _can_memorise(design, solution, len(tally)):
            tested.append((column, replace(correlation.within_keys(tally, of_target=True), correlation=None)))
    adjusted = [(column, replace(each, p=each.p * len(tested))) for column, each in tested]
    clear = [(column, each) for column, each in adjusted if each.matters and each.p < _LEVEL]
    return min(
        clear, key=lambda each: (each[1].correlation is None, each[1].p, -(each[1].correlation or 0.0)), default=None
    )


def _can_memorise(design: Design, solution: Solution, groups: int) -> bool:
    """A category with about as many levels as there are groups is meant to."""
    most_levels = max((len(each.levels) for each in design.encoding.columns), default=0)
    return len(solution.basis.terms) >= _TERMS_PER_GROUP * groups and groups > 2 * most_levels
