"""From the options to a solver and its terms, making every choice that they leave open."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fitline.inference.dependencies import dependent_terms
from fitline.inference.held_out import HeldOut
from fitline.inference.metrics import Metrics
from fitline.options import Options
from fitline.search.alpha import AlphaScore, choose_alpha, summaries_unless_wide
from fitline.search.columns import choose_columns
from fitline.search.degree import DegreeScore, choose_degree
from fitline.solvers.descent import Descent
from fitline.solvers.huber import Huber
from fitline.solvers.least_squares import LeastSquares, require_rows, solve_roughly
from fitline.solvers.penalised import Penalised
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import Solver
from fitline.summary.absorbing import absorb
from fitline.summary.summary import Summary
from fitline.support import limits
from fitline.terms.basis import Basis
from fitline.terms.design import Design
from fitline.terms.splits import FOLDS, VALIDATION
from fitline.terms.terms import LeftOut
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.folds import by_folds
from fitline.validation.later import by_time
from fitline.validation.new_groups import by_groups
from fitline.validation.part import by_validation_part
from fitline.validation.rounds import Summaries
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores


@dataclass(frozen=True)
class Choice:
    solver: Solver
    degree: int
    basis: Basis
    summary: Summary | None = None  # of the training rows on that basis, if a choice took it
    degrees: tuple[DegreeScore, ...] = ()
    alphas: tuple[AlphaScore, ...] = ()
    dropped: tuple[LeftOut, ...] = ()
    scores: Scores | None = None  # of a penalty or a selection
    judged_by: str | None = None  # the held-out error that made the choices, and that the scores are of
    # Of a search that tests itself: each held-out error with its residuals, and the best that it has for intervals.
    errors: Mapping[str, tuple[Metrics, list[HeldOut]]] = field(default_factory=dict)
    residuals: tuple[HeldOut, ...] = ()


def solver_for(options: Options) -> Solver:
    least_squares = LeastSquares(strict=True)
    if options.penalty:
        return Penalised(Penalty(options.alpha or 0.0, None if options.penalty == "ridge" else options.l1_share))
    if options.loss == "huber":
        return Huber(least_squares)
    if options.solver == "gd":
        scale, init = options.scale or "standard", options.init or "zeros"
        settings = (options.epochs, scale, init, options.tolerance, options.seed, options.batch_size)
        return Descent(least_squares, options.learning_rate, *settings)
    return least_squares


def scheme_for(design: Design, options: Options) -> Scheme:
    """The one that makes the choices."""
    return scheme_of(design, judging_metric(design), options.seed)


def judging_metric(design: Design) -> str:
    """A validation part is drawn at random unless an option names the time or the groups."""
    split, dependence = design.data.split, design.dependence
    if split and split.sizes[VALIDATION] and not dependence.was_found:
        return "validation"
    return next(iter(dependence.metrics), "cross_validated")


def scheme_of(design: Design, metric: str, seed: int) -> Scheme:
    """The one that gives this held-out error."""
    dependence, views = design.dependence, design.filled_from if design.census.filled else None
    if metric == "later":
        assert dependence.time is not None
        return by_time(design.data, dependence.time, design.tally(dependence.time), views)
    if metric == "new_groups":
        return by_groups(design.data, dependence.groups[0], design.tally(dependence.groups[0]), seed, views)
    data = design.data.divided(None, seed)
    if metric == "validation":
        return by_validation_part(data)
    return by_folds(data, replace(design, data=data).without_fold if design.census.filled else None)


def choose(design: Design, options: Options) -> Choice:
    solver, preview, automatic = solver_for(options), design.data.preview, options.alpha is None
    penalty = solver.penalty if isinstance(solver, Penalised) else None
    scheme = scheme_for(design, options) if options.makes_choice else None
    summaries = None
    if scheme and options.degree == "auto":
        degree, degrees, summaries = choose_degree(scheme, design, options.intercept, penalty, automatic)
        choice = Choice(solver, degree, summaries.basis, summaries.total, degrees)
    else:
        degree = int(options.degree)
        basis = solver.basis(design.expansion.terms(degree), preview, options.intercept)
        # Counting costs a pass, which pays only where the summary is large or the count is known.
        if not penalty and ((len(basis.terms) > 300 and not basis.slots) or design.data.counts.read):
            require_rows(design.data.training_rows(), basis)
        choice = Choice(solver, degree, *absorb(design.data, basis))

    if penalty and options.checks and not (scheme or options.split):
        rows = design.data.training_rows()
        if rows >= FOLDS and min(rows, len(choice.basis.terms)) <= limits.FOLD_TERMS:
            scheme = scheme_for(design, options)  # there is nothing to choose, but the folds give the error
    if scheme and penalty:
        summaries = summaries or summaries_unless_wide(scheme, choice.basis)
        penalty, scores, alphas = choose_alpha(scheme, choice.basis, summaries, penalty, automatic)
        choice = replace(
            choice,
            solver=Penalised(penalty),
            summary=summaries.total if summaries else None,
            scores=scores,
            alphas=alphas,
        )
    if scheme and options.select:
        summaries = summaries or Summaries.of(without_empty_cells(scheme, choice.basis), choice.basis)
        choice = _selected(choice, design, summaries)
    if scheme and (options.learning_rate or options.batch_size):
        basis, summary = absorb(design.data, solver.basis(choice.basis.terms, preview, options.intercept))
        choice = replace(choice, basis=basis, summary=summary)
    return replace(choice, judged_by=judging_metric(design)) if scheme else choice


def _selected(choice: Choice, design: Design, summaries: Summaries) -> Choice:
    variables, terms = design.encoding.variables, choice.basis.terms
    keep, scores = choose_columns(summaries, variables)
    gone = {name: places for name, places in terms.by_column(variables).items() if not keep[places].any()}
    named = {place for places in gone.values() for place in places}
    singly = [name for place, name in enumerate(terms.names(variables)) if not keep[place] and place not in named]
    reasons = dict(dependent_terms(solve_roughly(summaries.basis, summaries.total), design.encoding))
    unhelpful = "dropped by --select: no clear evidence that it helps"
    return replace(
        choice,
        basis=choice.basis.subset(keep),
        summary=summaries.total.subset(keep),
        dropped=tuple(LeftOut(name, reasons.get(name, unhelpful)) for name in [*gone, *singly]),
        scores=scores,
    )
