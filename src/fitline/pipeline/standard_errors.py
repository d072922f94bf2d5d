"""The standard errors that the options ask for, and how far they are from those that the rows need."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.checks.large_categories import large_columns, terms_of
from fitline.inference import residuals
from fitline.inference.covariances.kinds import sandwich_of
from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.covariances.scores import watcher_name
from fitline.inference.metrics import defined
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.scored import Scored
from fitline.inference.statistics import standard_errors
from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.terms.dataset import count_keys
from fitline.terms.dependence import Dependence, require_enough
from fitline.terms.design import Design
from fitline.terms.tally import Tallies

_JACKKNIFED_TERMS = 300  # with more, the jackknife takes too long for errors that nobody has asked for


def watchers(design: Design, sandwich: Sandwich | None) -> dict[str, Watcher]:
    """The sandwich's, and a count of the rows at each key where it takes none."""
    found = sandwich.watchers() if sandwich else {}
    for column in design.dependence.columns:
        if column not in design.tallies:
            found.setdefault(watcher_name(column), partial(_counted, column))
    return found


def _counted(column: str, _: Scored, fitted: Scored) -> Tallies:
    return count_keys(column, fitted.rows)


def applied(design: Design, predictor: Predictor, sandwich: Sandwich | None, watched: Mapping[str, Any]) -> Predictor:
    """The predictor with the sandwich's covariance. The design learns the counts."""
    for column in design.keys:
        if watcher_name(column.name) in watched:
            design.tallies[column.name] = watched[watcher_name(column.name)].counted()
        if column.is_named:
            require_enough(column.name, column.role, design.tally(column.name))
    return replace(predictor, uncertainty=sandwich.estimate(watched)) if sandwich else predictor


def in_one_pass(design: Design, predictor: Predictor, sandwich: Sandwich | None) -> Predictor:
    """As `applied`, with a pass of its own if it needs one."""
    wanted = watchers(design, sandwich)
    leverage = sandwich is not None and sandwich.needs_leverage
    watched = residuals.watch(design.data, predictor, wanted, leverage=leverage) if wanted else {}
    return applied(design, predictor, sandwich, watched)


def described(design: Design, solution: Solution, predictor: Predictor) -> Dependence:
    """Where it was found, and the predictor's errors do not allow for it, this takes a pass to see what that costs."""
    dependence = replace(design.dependence, clusters=predictor.uncertainty.clusters if predictor.uncertainty else ())
    if not dependence.was_found or predictor.uncertainty is None or predictor.uncertainty.kind == "hac":
        return dependence
    clustered = "clustered" if len(solution.basis.terms) <= _JACKKNIFED_TERMS else "cr1"
    sandwich = sandwich_of(clustered if dependence.groups else "hac", design, solution, predictor)
    if sandwich is None:
        return dependence
    needed = in_one_pass(design, predictor, sandwich).require_uncertainty("robust errors")
    with np.errstate(all="ignore"):
        ratios = standard_errors(solution, needed) / standard_errors(solution, predictor.uncertainty)
    of_slopes = ratios[_telling(solution) & ~np.isnan(ratios)]
    if not len(of_slopes):
        return dependence
    return replace(dependence, largest_ratio=defined(of_slopes.max()), typical_ratio=defined(np.median(of_slopes)))


def _telling(solution: Solution) -> Array:
    """A mask of the kept coefficients: the slopes, but for those of a large category, whose levels have few rows."""
    basis = solution.basis
    is_slope = np.append(False, ~terms_of(basis, large_columns(basis)))[solution.kept]
    return np.asarray(is_slope if is_slope.any() else ~is_slope)
