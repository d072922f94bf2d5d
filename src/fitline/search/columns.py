"""Choosing columns by backward elimination. Held-out error sets how strong the evidence for a column must be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.solvers.least_squares import solve_roughly
from fitline.solvers.solution import Solution
from fitline.solvers.sweep import Sweep
from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.terms import Variable
from fitline.validation.rounds import Summaries
from fitline.validation.scoring import Scores, rounding_floor, score


@dataclass(frozen=True)
class _Groups:
    """Terms that go or stay together: those that differ only in the levels of their categories."""

    places: list[list[int]]  # among the coefficients
    needs: Array  # needs[i, j]: group i is a multiple of group j, which stays as long as i does

    @staticmethod
    def of(basis: Basis, variables: Sequence[Variable]) -> "_Groups":
        places: dict[tuple[str, ...], list[int]] = {}
        for place, product in enumerate(basis.terms.products, 1):
            key = tuple(sorted(variables[each].column for each in product))
            places.setdefault(key, []).append(place)
        index = {key: place for place, key in enumerate(places)}
        needs = np.zeros((len(places), len(places)), dtype=bool)
        for key, place in index.items():
            divisors = {key}
            while divisors := {each[:cut] + each[cut + 1 :] for each in divisors for cut in range(len(each))}:
                needs[place, [index[each] for each in divisors if each in index]] = True
        return _Groups(list(places.values()), needs)


def choose_columns(summaries: Summaries, variables: Sequence[Variable]) -> tuple[Array, Scores]:
    """A mask of the terms to keep, and the scores of the threshold that was chosen."""
    groups = _Groups.of(summaries.basis, variables)
    # The strictest threshold allows for the number of groups, so strong evidence always keeps a column.
    thresholds = np.geomspace(0.05 / max(len(groups.places), 2), 0.157, 5)

    def eliminated(train: Summary) -> tuple[Array, Array]:
        return _eliminate(solve_roughly(summaries.basis, train), groups, thresholds)

    scores = score(summaries.basis, summaries.rounds, lambda train: eliminated(train)[0])
    chosen = scores.simplest(rounding_floor(summaries.total))
    return eliminated(summaries.total)[1][1:, chosen], scores.only(chosen)


def _eliminate(solution: Solution, groups: _Groups, thresholds: Array) -> tuple[Array, Array]:
    """For each rising threshold, the coefficients and their mask once every group left has a p-value below it."""
    from scipy.special import fdtrc

    summary = solution.summary
    sweep = Sweep(rounded(solution.whitener), rounded(solution.projections)[:, 0])
    live = [[place for place in places if solution.kept[place]] for places in groups.places]
    present, mask = np.array([bool(places) for places in live], dtype=bool), np.ones(summary.size, dtype=bool)
    rss, df = float(solution.rss[0]), solution.df
    coefficients, masks = [], []
    for threshold in thresholds[::-1]:
        while len(free := np.flatnonzero(present & ~groups.needs[present].any(axis=0))):
            costs, sizes = sweep.costs([live[each] for each in free]), np.array([len(live[each]) for each in free])
            variance = max(rss / max(df, 1), rounding_floor(summary) * summary.weight, 1e-300)
            chances = fdtrc(sizes, max(df, 1), costs / sizes / variance)
            if chances[weakest := int(chances.argmax())] < threshold:
                break
            sweep.remove(live[free[weakest]])
            present[free[weakest]] = False
            rss, df = rss + costs[weakest], df + sizes[weakest]
        needed = present | groups.needs[present].any(axis=0)
        for places, stays in zip(groups.places, needed, strict=True):
            mask[places] = stays
        coefficients.append(sweep.coefficients)
        masks.append(mask.copy())
    return np.array(coefficients[::-1]).T, np.array(masks[::-1]).T
