"""Which columns matter: the R² lost by refitting without a column and all its terms. No refit reads the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.inference.metrics import defined
from fitline.inference.statistics import total_squares
from fitline.inference.uncertainty import Uncertainty
from fitline.inference.wald import wald
from fitline.solvers.least_squares import solve_roughly
from fitline.solvers.problem import Problem, SummaryProblem
from fitline.solvers.solution import Solution
from fitline.solvers.sweep import Sweep
from fitline.summary.summary import Precision
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.terms import Variable

_LARGE_GROUP = 100  # terms


class Importance(NamedTuple):
    column: str
    r2_loss: float | None
    direction: str  # "up" or "down" with the column; "varies" for a curve or an interaction; "by level"; or "none"
    correlation: float | None  # with the target; None for a category
    p: float | None = None  # of the joint test that all its terms are 0, under the fit's kind of standard errors


def importance(
    solution: Solution, variables: Sequence[Variable], uncertainty: Uncertainty | None
) -> tuple[Importance, ...]:
    """Empty where the solver held the rows, and they are gone; and for --auto, whose search gives its own."""
    tested, solution = solution, solution.surrogate or solution
    penalty, problem = solution.penalty, solution.problem
    if problem is None and not (solution.summarised and (penalty or solution.whitener is not None)):
        return ()
    if penalty and problem is None:
        problem = SummaryProblem(solution.summary, solution.basis.intercept, penalty.standardise)
    terms, slopes = solution.basis.terms, rounded(solution.coefficients)[1:, 0]
    kept = solution.kept[1:].tolist()
    live = kept if problem is None else (slopes != 0).tolist()
    places = {name: own for name, own in terms.by_column(variables).items() if any(map(kept.__getitem__, own))}
    groups = {name: group for name, own in places.items() if (group := list(filter(live.__getitem__, own)))}
    if not groups:
        costs = np.empty(0)
    elif problem is None:
        costs = _costs(solution, list(groups.values()))
    else:
        l2 = penalty.strengths(problem.weight)[1] if penalty else 0.0
        costs = _penalised_costs(problem, slopes * problem.scales, l2, list(groups.values()))
    total, correlations = total_squares(solution), _correlations(solution, problem).tolist()
    losses, signs = dict(zip(groups, costs.tolist(), strict=True)), np.sign(solution.estimates()[1:, 0])
    chances = _chances(tested, uncertainty, groups, costs) if uncertainty and uncertainty.df >= 1 else {}

    found = []
    for name, own in places.items():
        # Terms are in order of degree, so a column's own term comes first, if it has one.
        first, group = terms.products[own[0]], groups.get(name, [])
        variable = variables[first[0]] if len(first) == 1 else None
        if not group:
            direction = "none"
        elif variable and variable.level is not None:
            direction = "by level"
        elif variable and group == own[:1] and (variable.expression is None or variable.expression.is_increasing):
            direction = {1: "up", 0: "none", -1: "down"}[signs[own[0]]]
        else:
            direction = "varies"
        correlation = defined(correlations[own[0]]) if variable == Variable(name) else None
        loss = defined(losses.get(name, 0.0) / total) if total else None
        found.append(Importance(name, loss, direction, correlation, chances.get(name)))
    return tuple(sorted(found, key=lambda each: -(each.r2_loss or 0.0)))


def _chances(
    solution: Solution, uncertainty: Uncertainty, groups: Mapping[str, list[int]], costs: Array
) -> dict[str, float | None]:
    """Each column's p. The classical test is that of the rise in the RSS, which `costs` holds."""
    from scipy.special import fdtrc

    whitener, slopes = rounded(solution.whitener)[1:], rounded(solution.coefficients)[1:, 0]
    sizes, firsts = np.array([len(own) for own in groups.values()], dtype=int), [own[0] for own in groups.values()]
    if not uncertainty.variance:
        return {}
    with np.errstate(all="ignore"):
        if uncertainty.kind == "classical":
            statistics = costs / sizes / uncertainty.variance
        else:
            statistics = slopes[firsts] ** 2 / uncertainty.variances(whitener[firsts].T)
            for place, own in enumerate(groups.values()):
                if len(own) > 1:
                    test = wald(uncertainty, whitener[own], slopes[own])
                    statistics[place] = test.f if test else np.nan
    return dict(zip(groups, map(defined, fdtrc(sizes, uncertainty.df_of_tests, statistics).tolist()), strict=True))


def _costs(solution: Solution, groups: list[list[int]]) -> Array:
    """The rise in the RSS without each group. For a large category it is quicker to solve for the other terms."""
    summary, costs = solution.summary, np.full(len(groups), np.nan)
    for place, group in enumerate(groups):
        if len(group) > max(_LARGE_GROUP, summary.size / 3):
            others = solution.kept[1:].copy()
            others[group] = False
            plain = replace(summary.subset(others), precision=Precision.DOUBLE, rounding=None)
            costs[place] = max(solve_roughly(solution.basis.subset(others), plain).rss[0] - solution.rss[0], 0.0)
    if len(small := np.flatnonzero(np.isnan(costs))):
        sweep = Sweep(rounded(solution.whitener)[1:], rounded(solution.projections)[:, 0])
        costs[small] = sweep.costs([groups[place] for place in small])
    return costs


def _correlations(solution: Solution, problem: Problem | None) -> Array:
    with np.errstate(all="ignore"):
        if problem is not None and not solution.summarised:
            cosines: Array = problem.correlations / np.sqrt(problem.diagonal * problem.total)
            return cosines if solution.basis.intercept else np.full_like(cosines, np.nan)
        summary = solution.summary
        sums, spreads = summary.gram[0], np.sqrt(summary.centred_squares())
        with_target = rounded(summary.gram[-1] - sums * summary.mean_of_target)
        return np.asarray((with_target / spreads / spreads[-1])[1:-1].clip(-1, 1))


def _penalised_costs(problem: Problem, slopes: Array, l2: float, groups: list[list[int]]) -> Array:
    """The rise in the RSS when a group is held at 0 and the other active slopes adapt, under the same penalty.

    With H the inverse of the penalised cross-products, the slopes move by -H[:, group] t, where t solves
    H[group, group] t = slopes[group]. This is exact for ridge, and for a lasso while no other slope changes sign.
    """
    active = np.flatnonzero(slopes)
    values, vectors = problem.spectrum(active)
    inverse = 1 / np.maximum(values + l2, 1e-14 * values.max())
    outside = 1 / l2 if l2 and vectors.shape[1] < len(active) else 0.0
    drift = vectors @ (inverse * (problem.downhill(slopes)[active] @ vectors))
    firsts = np.searchsorted(active, [group[0] for group in groups])
    squares = vectors[firsts] ** 2
    steps = slopes[active[firsts]] / (squares @ (inverse - outside) + outside)
    costs = 2 * steps * drift[firsts] + steps**2 * (squares @ (values * inverse**2))
    for place, group in enumerate(groups):
        if len(group) > 1:
            rows = np.searchsorted(active, group)
            block = (vectors[rows] * (inverse - outside)) @ vectors[rows].T + outside * np.eye(len(group))
            step = np.linalg.solve(block, slopes[group])
            costs[place] = 2 * step @ drift[rows] + (step @ vectors[rows]) ** 2 @ (values * inverse**2)
    return np.asarray(costs)
