"""Which columns matter: the R² lost by refitting without a column and all its terms. No refit reads the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitline.devices import Array
from fitline.extended import rounded
from fitline.solvers.problem import Problem
from fitline.solvers.solution import Fit
from fitline.solvers.sweep import Sweep
from fitline.stats.inference import total_squares
from fitline.stats.metrics import defined
from fitline.terms.terms import Variable


class Importance(NamedTuple):
    column: str
    r2_loss: float | None
    direction: str  # "up" or "down" with the column; "varies" for a curve or an interaction; "by level"; or "none"
    correlation: float | None  # with the target; None for a category


def importance(
    fit: Fit, variables: Sequence[Variable], problem: Problem | None = None, l2: float = 0.0
) -> tuple[Importance, ...]:
    """Give `problem` and `l2` for a penalised or constrained fit."""
    terms, slopes = fit.basis.terms, rounded(fit.solution.coefficients)[1:, 0]
    live = fit.solution.kept[1:] if problem is None else slopes != 0
    signs = np.sign(fit.estimates()[1:, 0])
    used = {name: places for name, places in terms.by_column(variables).items() if fit.solution.kept[1:][places].any()}
    groups = {name: [place for place in places if live[place]] for name, places in used.items()}
    active = [group for group in groups.values() if group]
    if not active:
        costs = np.empty(0)
    elif problem is None:
        costs = Sweep(rounded(fit.solution.whitener)[1:], rounded(fit.solution.projections)[:, 0]).costs(active)
    else:
        costs = _penalised_costs(problem, slopes * problem.scales, l2, active)
    total, losses, correlations = total_squares(fit), iter(costs.tolist()), _correlations(fit, problem).tolist()

    found = []
    for name, group in groups.items():
        own = [place for place in used[name] if len(terms.products[place]) == 1]
        variable = variables[terms.products[own[0]][0]] if own else None
        if not group:
            direction = "none"
        elif variable and variable.level is not None:
            direction = "by level"
        elif len(group) == 1 and group[0] in own:
            direction = ("none", "up", "down")[int(signs[group[0]])]
        else:
            direction = "varies"
        loss = next(losses) if group else 0.0
        correlation = defined(correlations[own[0]]) if variable == Variable(name) else None
        found.append(Importance(name, defined(loss / total) if total else None, direction, correlation))
    return tuple(sorted(found, key=lambda each: -(each.r2_loss or 0.0)))


def _correlations(fit: Fit, problem: Problem | None) -> Array:
    with np.errstate(all="ignore"):
        if problem is not None and not fit.summarised:
            return np.asarray(
                problem.correlations
                / np.sqrt(problem.diagonal * problem.total)
                * (1 if fit.basis.intercept else np.nan)
            )
        cross = fit.summary.centred()
        spreads = np.sqrt(cross.diagonal())
        return np.asarray((cross[:-1, -1] / spreads[:-1] / spreads[-1]).clip(-1, 1))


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
