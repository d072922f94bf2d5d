"""Choosing a penalty's strength: the one with the least held-out error."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitline.solvers import active_set, wide_sparse
from fitline.solvers.penalised import SPARSE_SUMMARY_TERMS, WIDE_FIT, is_wide
from fitline.solvers.problem import Penalty, Problem, RowsProblem, SummaryProblem
from fitline.summary.summary import Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows
from fitline.validation.rounds import Summaries, held_rounds
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores, score


class AlphaScore(NamedTuple):
    alpha: float
    held_out_rmse: float


def summaries_unless_wide(scheme: Scheme, basis: Basis) -> Summaries | None:
    wide = len(basis.terms) > limits.FOLD_TERMS or is_wide(scheme.data, basis.terms)
    return None if wide else Summaries.of(scheme, basis)


def choose_alpha(
    scheme: Scheme, basis: Basis, summaries: Summaries | None, penalty: Penalty, automatic: bool
) -> tuple[Penalty, Scores, tuple[AlphaScore, ...]]:
    """The best penalty, its scores, and the error of each alpha that was compared.

    Without `automatic` the given penalty is scored alone. With no `summaries` the rows are held.
    """
    alphas = [penalty.alpha]
    if automatic:
        whole = summaries.total if summaries else scheme.data.hold(basis.terms, WIDE_FIT)
        alphas = _grid(problem_of(whole, basis, penalty), penalty)
    rounds = summaries.rounds if summaries else held_rounds(scheme, basis.terms, WIDE_FIT)
    scores = score_alphas(basis, rounds, penalty, np.array(alphas))
    errors = np.sqrt(scores.mse.clip(min=0.0)).tolist()
    compared = tuple(AlphaScore(*each) for each in zip(alphas, errors, strict=True) if np.isfinite(each[1]))
    return replace(penalty, alpha=alphas[scores.best()]), scores.only(scores.best()), compared if automatic else ()


def problem_of(train: Summary | Rows, basis: Basis, penalty: Penalty) -> Problem:
    if isinstance(train, Summary):
        return SummaryProblem(train, basis.intercept, penalty.standardise)
    return RowsProblem(train, basis, penalty.standardise)


def score_alphas(basis: Basis, rounds: Iterable[tuple[Any, Sequence[Any]]], penalty: Penalty, alphas: Array) -> Scores:
    """The rounds are all of summaries or all of rows. The alphas of a lasso go from the strongest down."""
    last: Array | None = None

    def fit(train: Summary | Rows) -> Array:
        nonlocal last
        last = path(problem_of(train, basis, penalty), penalty, alphas, last)
        return last

    return score(basis, rounds, fit)


def _grid(problem: Problem, penalty: Penalty) -> list[float]:
    """Round numbers, five to a decade, from where the slopes all but vanish to where the penalty no longer acts."""
    size, wide = len(problem.diagonal), len(problem.diagonal) > problem.rows
    l1, l2 = replace(penalty, alpha=1.0).strengths(problem.weight)
    # Each part of the penalty has a range in which it acts: the lasso's scales with the target, and the ridge's not.
    ranges = []
    if l1 > 1e-9 * l2:
        vanishing = np.abs(problem.correlations).max(initial=0.0) / l1 or 1.0
        ranges.append((vanishing, vanishing * (3e-3 if wide else 1e-6)))
    if l2:
        share = 1e-10
        if ranges:
            share = 1e-2 if wide else 1e-6
        ranges.append((100 * max(size, 1) * problem.weight / l2, share * problem.weight / l2))
    first, last = 5 * np.log10(np.min(ranges, axis=0))
    return [float(f"{10 ** (step / 5):.2g}") for step in np.arange(np.ceil(first), last, -1)]


def path(problem: Problem, penalty: Penalty, alphas: Array, guess: Array | None = None) -> Array:
    """Working coefficients for each alpha. Ridge on held rows may have several targets, which are a third axis.

    A lasso gets there sooner from a `guess`, such as the path of similar rows.
    """
    l1, l2 = np.outer(replace(penalty, alpha=1.0).strengths(problem.weight), alphas)
    if l1.any() or penalty.positive:
        start = None if guess is None else guess[1:] * problem.scales[:, None]
        return problem.working(active_set.path(problem, l1, l2, penalty.positive, start))
    if isinstance(problem, RowsProblem) and problem.sparse and len(problem.diagonal) > SPARSE_SUMMARY_TERMS:
        slopes = np.stack([wide_sparse.solve(problem, each, None)[0].T for each in l2], axis=1)
    else:
        directions, gains = problem.inverses(l2)
        along = np.atleast_2d(problem.correlations @ directions).T
        slopes = np.tensordot(directions, gains[:, :, None] * along[:, None, :], axes=1)
    return problem.working(slopes if problem.correlations.ndim == 2 else slopes[:, :, 0])
