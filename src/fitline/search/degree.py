"""Choosing the degree: the simplest that held-out error cannot tell from the best."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.search.alpha import choose_alpha
from fitline.solvers.least_squares import solve_roughly
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import raw_basis
from fitline.summary.summary import Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.design import Design
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.rounds import Summaries
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores, rounding_floor, score

_FIRST_DEGREES = 6  # tried in one pass while they are cheap, since a curve may show nothing below its own degree
_CHEAP_TERMS = 250
_LAST_DEGREE = 15


class DegreeScore(NamedTuple):
    degree: int
    terms: int
    train_rmse: float
    held_out_rmse: float


def choose_degree(
    scheme: Scheme, design: Design, intercept: bool, penalty: Penalty | None, automatic: bool
) -> tuple[int, tuple[DegreeScore, ...], Summaries]:
    """The degree, the scores of all that were tried, and the summaries of its terms."""

    def allowed(degree: int, most: float = limits.FOLD_TERMS) -> bool:
        if design.dependence.wanders:  # any curve fits a walk, and none foretells it
            return False
        lower, size = design.expansion.size(degree - 1), design.expansion.size(degree)
        return degree <= _LAST_DEGREE and lower < size <= min(most, scheme.training_rows - 2)

    top = 1
    while top < _FIRST_DEGREES and allowed(top + 1, _CHEAP_TERMS if top > 1 else 10 * _CHEAP_TERMS):
        top += 1
    while True:
        # One pass at the top degree serves all, since each lower model is a subset of its terms.
        terms, preview = design.expansion.terms(top), design.data.preview
        added = np.array([product in design.expansion.added for product in terms.products], dtype=bool)
        masks = [((terms.factors >= 0).sum(axis=1) <= degree) | added for degree in range(1, top + 1)]
        if penalty:
            summaries = Summaries.of(scheme, raw_basis(terms, preview, intercept))
            scores, train_mse = _penalised_scores(scheme, summaries, masks, penalty, automatic)
        else:
            basis = Basis.choose(terms, preview, intercept, design.expansion.terms(1).shiftable())
            summaries = Summaries.of(without_empty_cells(scheme, basis), basis)
            scores, train_mse = _least_squares_scores(summaries, masks, nested=not design.expansion.added)
        chosen = 1 + scores.simplest(rounding_floor(summaries.total))
        # An odd or even curve gains nothing at every other degree, so look two past the choice where that is cheap.
        reach = chosen + (2 if allowed(chosen + 2, _CHEAP_TERMS) else 1)
        if reach <= top or not allowed(reach):
            break
        top = reach
    table = tuple(
        DegreeScore(place + 1, int(mask.sum()), float(train_mse[place] ** 0.5), float(scores.mse[place] ** 0.5))
        for place, mask in enumerate(masks)
    )
    return chosen, table, summaries.subset(masks[chosen - 1])


def _least_squares_scores(summaries: Summaries, masks: list[Array], nested: bool) -> tuple[Scores, Array]:
    """Each degree's scores and training MSE. The models are `nested` if each mask is the first so many terms."""

    def fit(train: Summary) -> Array:
        if not nested:
            return np.hstack([rounded(solve_roughly(summaries.basis, train, mask).coefficients) for mask in masks])
        # One factorisation holds the solution of every lower degree.
        solution = solve_roughly(summaries.basis, train)
        within = np.array([np.append(True, mask)[solution.kept] for mask in masks]).T
        return np.asarray(rounded(solution.whitener) @ np.where(within, rounded(solution.projections), 0.0))

    total = summaries.total
    return score(summaries.basis, summaries.rounds, fit), total.squared_errors(fit(total)) / total.weight


def _penalised_scores(
    scheme: Scheme, summaries: Summaries, masks: list[Array], penalty: Penalty, automatic: bool
) -> tuple[Scores, Array]:
    """Each degree's scores at its best alpha, and the mean training MSE of its rounds."""
    squared, train_mse = [], []
    for lower in map(summaries.subset, masks):
        _, scores, _ = choose_alpha(scheme, lower.basis, lower, penalty, automatic)
        fits = zip(lower.rounds, scores.coefficients, strict=True)
        train_mse.append(np.mean([train.squared_errors(each)[0] / train.weight for (train, _), each in fits]))
        squared.append(scores.squared)
    return replace(scores, squared=np.hstack(squared)), np.array(train_mse)
