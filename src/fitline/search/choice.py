"""Making every choice that the settings leave open."""

from dataclasses import dataclass, replace

from fitline.inference.dependencies import dependent_terms
from fitline.options import Options
from fitline.search.alpha import choose_alpha
from fitline.search.columns import choose_columns
from fitline.search.degree import DegreeScore, choose_degree
from fitline.search.folds import Folds, Scores, Trial
from fitline.solvers import huber
from fitline.solvers.penalised import raw_basis
from fitline.solvers.problem import Penalty
from fitline.summary.summary import Summary
from fitline.support import limits
from fitline.support.errors import FitlineError, counted
from fitline.terms.basis import Basis
from fitline.terms.design import Design
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS
from fitline.terms.terms import INTERCEPT, LeftOut, Terms


@dataclass(frozen=True)
class Choice:
    glimpse: Rows
    degree: int
    basis: Basis
    penalty: Penalty | None
    summary: Summary | None = None  # of the training rows on that basis, if the choice took it
    degrees: tuple[DegreeScore, ...] = ()
    dropped: tuple[LeftOut, ...] = ()
    # The folds' models, for a fit whose held-out error has no closed form, and the basis that they are on.
    scores: Scores | None = None
    scores_basis: Basis | None = None


def makes_choice(settings: Options) -> bool:
    return settings.degree == "auto" or settings.select or (settings.penalty is not None and settings.alpha is None)


def trial_of(design: Design, glimpse: Rows, seed: int) -> Trial:
    data = design.data.divided(None, seed)
    return Trial(data, glimpse, replace(design, data=data).without_fold if design.census.filled else None)


def basis_for(terms: Terms, glimpse: Rows, settings: Options) -> Basis:
    raw = settings.penalty is not None or settings.learning_rate is not None
    glimpse = huber.steadied(glimpse) if settings.loss == "huber" else glimpse
    return (raw_basis if raw else Basis.choose)(terms, glimpse, settings.intercept)


def choose(design: Design, settings: Options) -> Choice:
    glimpse, automatic = design.data.glimpse(), settings.alpha is None
    ratio = None if settings.penalty == "ridge" else settings.l1_share
    penalty = Penalty(settings.alpha or 0.0, ratio) if settings.penalty else None
    trial = trial_of(design, glimpse, settings.seed) if makes_choice(settings) else None
    folds = None
    if trial and settings.degree == "auto":
        found = choose_degree(trial, design, settings.intercept, penalty, automatic)
        choice, folds = Choice(glimpse, found.degree, found.basis, penalty, found.folds.total, found.table), found.folds
    else:
        degree = int(settings.degree)
        choice = Choice(glimpse, degree, basis_for(design.terms(degree), glimpse, settings), penalty)
        # Counting costs a pass, which pays only where the summary is large or the count is known.
        if not penalty and (len(choice.basis.terms) > 300 or design.data.counts.read):
            require_rows(design.data.training_rows(), choice.basis)

    if penalty and settings.checks and not (trial or settings.split):
        rows = design.data.training_rows()
        if rows >= FOLDS and min(rows, len(choice.basis.terms)) <= limits.FOLD_TERMS:
            trial = trial_of(design, glimpse, settings.seed)  # there is nothing to choose, but the folds give the error
    if trial and penalty:
        best = choose_alpha(trial, choice.basis, penalty, automatic, folds)
        penalty = replace(penalty, alpha=best.alpha)
        choice = replace(choice, penalty=penalty, summary=best.summary, scores=best.scores, scores_basis=choice.basis)
    if trial and settings.select:
        choice = _selected(choice, trial, design, folds or Folds.of(trial, choice.basis))
    if settings.learning_rate is not None and trial:
        choice = replace(choice, basis=basis_for(choice.basis.terms, glimpse, settings), summary=None)
    return choice


def _selected(choice: Choice, trial: Trial, design: Design, folds: Folds) -> Choice:
    variables, terms = design.encoding.variables, choice.basis.terms
    selection = choose_columns(trial, choice.basis, variables, folds)
    gone = {name: places for name, places in terms.by_column(variables).items() if not selection.keep[places].any()}
    named = {place for places in gone.values() for place in places}
    names = terms.names(variables)
    singly = [name for place, name in enumerate(names) if not selection.keep[place] and place not in named]
    reasons = dict(dependent_terms(selection.full, [INTERCEPT, *names]))
    unhelpful = "dropped by --select: no clear evidence that it helps"
    return replace(
        choice,
        basis=choice.basis.subset(selection.keep),
        summary=folds.total.subset(selection.keep),
        dropped=tuple(LeftOut(name, reasons.get(name, unhelpful)) for name in [*gone, *singly]),
        scores=selection.scores,
        scores_basis=choice.basis,
    )


def require_rows(rows: int, basis: Basis) -> None:
    if rows < (size := len(basis.terms) + basis.intercept):
        raise FitlineError(
            f"The model has {counted(size, 'term')}{', the intercept included,' * basis.intercept} but there "
            f"{'is' if rows == 1 else 'are'} only {counted(rows, 'row')} to fit. Lower --degree, choose fewer columns "
            "with --features or --exclude, keep incomplete rows with --missing impute, or use --penalty ridge."
        )
