"""Choosing the degree: the simplest that held-out error cannot tell from the best."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.search.alpha import choose_alpha
from fitline.search.folds import Folds, Scores, Trial, rounding_floor, solve
from fitline.solvers.penalised import raw_basis
from fitline.solvers.problem import Penalty
from fitline.summary.summary import Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.design import Design
from fitline.terms.splits import FOLDS

_FIRST_DEGREES = 6  # tried in one pass while they are cheap, since a curve may show nothing below its own degree
_CHEAP_TERMS = 250
_LAST_DEGREE = 15


class DegreeScore(NamedTuple):
    degree: int
    terms: int
    train_rmse: float
    held_out_rmse: float


@dataclass(frozen=True)
class Degree:
    degree: int
    table: tuple[DegreeScore, ...]
    basis: Basis
    folds: Folds


def choose_degree(trial: Trial, design: Design, intercept: bool, penalty: Penalty | None, automatic: bool) -> Degree:
    rows = trial.data.training_rows() * (1 if trial.validated else (FOLDS - 1) / FOLDS)

    def allowed(degree: int, most: float = limits.FOLD_TERMS) -> bool:
        size = design.size(degree)
        return degree <= _LAST_DEGREE and design.size(degree - 1) < size <= min(most, rows - 2)

    top = 1
    while top < _FIRST_DEGREES and allowed(top + 1, _CHEAP_TERMS if top > 1 else 10 * _CHEAP_TERMS):
        top += 1
    while True:
        found = _up_to(top, trial, design, intercept, penalty, automatic)
        # An odd or even curve gains nothing at every other degree, so look two past the choice where that is cheap.
        reach = found.degree + (2 if allowed(found.degree + 2, _CHEAP_TERMS) else 1)
        if reach <= top or not allowed(reach):
            return found
        top = reach


def _up_to(top: int, trial: Trial, design: Design, intercept: bool, penalty: Penalty | None, automatic: bool) -> Degree:
    """One pass at the top degree serves all, since each lower model is a subset of its terms."""
    terms = design.terms(top)
    if penalty:
        basis = raw_basis(terms, trial.glimpse, intercept)
    else:
        basis = Basis.choose(terms, trial.glimpse, intercept, design.terms(1).shiftable())
    folds = Folds.of(trial, basis)
    degrees = (terms.factors >= 0).sum(axis=1)
    added = np.array([product in design.added for product in terms.products], dtype=bool)
    masks = [(degrees <= degree) | added for degree in range(1, top + 1)]

    def nested(summary: Summary) -> Array:
        if design.added:
            return np.column_stack([_alone(summary, basis, trial, mask) for mask in masks])
        # Terms are in order of degree, so one factorisation holds the solution of every lower degree.
        solution = solve(summary, basis, trial.glimpse)
        within = np.array([np.append(True, mask)[solution.kept] for mask in masks]).T
        return np.asarray(rounded(solution.whitener) @ (rounded(solution.projections) * within))

    if penalty:
        each = [
            choose_alpha(trial, basis.subset(mask), penalty, automatic, folds.subset(mask)).scores for mask in masks
        ]
        scores = Scores(np.hstack([one.squared for one in each]), each[0].weights, np.empty(0))
        fitted = np.array(
            [
                np.mean(
                    [
                        train.subset(mask).squared_errors(b)[0] / train.weight
                        for train, b in zip(folds.training, one.coefficients, strict=True)
                    ]
                )
                for mask, one in zip(masks, each, strict=True)
            ]
        )
    else:
        scores, fitted = folds.score(nested), folds.total.squared_errors(nested(folds.total)) / folds.total.weight
    chosen = scores.simplest(rounding_floor(folds.total))
    rows = zip(
        range(1, top + 1),
        (int(mask.sum()) for mask in masks),
        (fitted**0.5).tolist(),
        (scores.mse**0.5).tolist(),
        strict=True,
    )
    return Degree(
        chosen + 1, tuple(DegreeScore(*row) for row in rows), basis.subset(masks[chosen]), folds.subset(masks[chosen])
    )


def _alone(summary: Summary, basis: Basis, trial: Trial, mask: Array) -> Array:
    coefficients = np.zeros(summary.size)
    solution = solve(summary.subset(mask), basis.subset(mask), trial.glimpse)
    coefficients[np.append(True, mask)] = rounded(solution.coefficients)[:, 0]
    return coefficients
