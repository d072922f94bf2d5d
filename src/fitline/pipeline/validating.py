"""A fit's errors on the rows that each scheme holds out."""

from typing import NamedTuple

from fitline.inference.held_out import HeldOut
from fitline.inference.metrics import Metrics
from fitline.search.alpha import choose_alpha, summaries_unless_wide
from fitline.search.choice import Choice, scheme_of
from fitline.solvers.shrunk import Shrunk
from fitline.solvers.solution import Solution
from fitline.support import limits
from fitline.terms.design import Design
from fitline.terms.splits import FOLDS
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.rounds import Summaries
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores, held_out_errors, score, score_huber, score_least_squares


class Validated(NamedTuple):
    metrics: Metrics
    residuals: list[HeldOut]  # a sample


def validated(design: Design, choice: Choice, solution: Solution, metric: str) -> Validated | None:
    """None where the rows are too few for the terms, or the terms too many."""
    if metric in choice.errors:
        return Validated(*choice.errors[metric])
    scores = choice.scores if choice.judged_by == metric else None
    if scores is None and not _can_score(solution, metric):
        return None
    scheme = scheme_of(design, metric, design.options.seed)
    scores = scores or _scores(scheme, choice, solution)
    is_shrunk = solution.penalty or design.options.auto  # which decides what the rows do not
    scheme = scheme if is_shrunk else without_empty_cells(scheme, scores.basis)
    return Validated(*held_out_errors(scheme, scores, design.options.log_target))


def _can_score(solution: Solution, metric: str) -> bool:
    rows, terms = solution.summary.rows, len(solution.basis.terms)
    if (min(rows, terms) if solution.penalty else terms) > limits.FOLD_TERMS:
        return False
    if metric != "cross_validated" and not solution.is_huber:
        return True
    return rows >= FOLDS and (solution.penalty is not None or rows >= 1.2 * (terms + 1) + 2)


def _scores(scheme: Scheme, choice: Choice, solution: Solution) -> Scores:
    """Of the model as it was chosen."""
    basis = solution.basis
    if isinstance(choice.solver, Shrunk):
        return score(basis, Summaries.of(scheme, basis).rounds, choice.solver.coefficients)
    if solution.penalty:
        return choose_alpha(scheme, basis, summaries_unless_wide(scheme, basis), solution.penalty, automatic=False)[1]
    if solution.is_huber:
        return score_huber(scheme, basis)
    return score_least_squares(scheme, basis, solution.kept[1:])
