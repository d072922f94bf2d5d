"""Going over the rows again with a solution: its errors, its robust covariance, and what the checks find."""

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from fitline.checks import run as checks
from fitline.checks.case import Case
from fitline.checks.finding import Finding
from fitline.inference import residuals
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored, joined_scores
from fitline.options import Options
from fitline.search.choice import Choice, makes_choice, trial_of
from fitline.search.robust import huber_folds
from fitline.solvers.equation import Equation
from fitline.solvers.solution import Fit
from fitline.solvers.solved import Solved
from fitline.terms.design import Design
from fitline.terms.splits import FOLDS, PART_NAMES


@dataclass(frozen=True)
class Assessment:
    predictor: Predictor
    metrics: dict[str, Metrics]
    checks: tuple[Finding, ...] = ()
    sample: Scored | None = None


def sample_size(terms: int) -> int:
    """Enough rows to see any effect that matters, in bounded memory."""
    return max(min(5000 + 10 * terms, 20_000_000 // max(terms, 1)), 200)


def summary_metrics(fit: Fit) -> Metrics:
    """The training error, as far as it is known without a pass over the residuals."""
    summary = fit.summary
    return Metrics.of(summary.rows, summary.weight, None, float(fit.solution.rss[0]), summary.total_squares())


def assess(design: Design, choice: Choice, solved: Solved, settings: Options) -> Assessment:
    data, fit = design.data, solved.fit
    predictor = Predictor.of(design.encoding, fit)
    if settings.log_target:
        predictor = residuals.with_smearing(data, predictor)
    if not (settings.checks or settings.split or settings.robust_errors or settings.log_target):
        few = None if data.table.distant else Scored.of(predictor, data.sample(sample_size(len(fit.basis.terms)) // 4))
        return Assessment(predictor, {"train": summary_metrics(fit)}, (), few)

    wants_unseen = settings.checks and not settings.split
    closed_form = solved.caveat is None and not settings.select
    sandwich = settings.robust_errors and predictor.uncertainty is not None and predictor.uncertainty.df > 0
    watchers = residuals.error_watchers(data, predictor, leave_one_out=wants_unseen and closed_form)
    watchers["sample"] = residuals.Sampler(fit.summary.rows / sample_size(len(fit.basis.terms)), settings.seed)
    if sandwich:
        watchers["sandwich"] = partial(residuals.sandwich_filling, predictor)
    if settings.checks:
        watchers |= checks.watchers(data, fit, predictor)
    watched = residuals.watch(data, predictor, watchers, leverage=True)

    metrics = {name: watched[name].metrics() for name in PART_NAMES if name in watched}
    if "cross_validated" in watched:
        unseen = watched["cross_validated"].metrics()
        metrics["cross_validated"] = replace(unseen, method="leave-one-out", left_out=fit.summary.rows - unseen.rows)
    elif wants_unseen and (by_folds := _by_folds(design, choice, predictor, fit, settings)):
        metrics["cross_validated"] = by_folds
    for name in {"validation", "cross_validated"}.intersection(metrics) if makes_choice(settings) else ():
        metrics[name] = replace(metrics[name], made_choice=True)
    if sandwich:
        predictor = residuals.with_sandwich(predictor, watched["sandwich"])
    sample = joined_scores(watched["sample"])
    if not settings.checks:
        return Assessment(predictor, metrics, (), sample)

    findings = checks.run(Case(settings, fit, predictor, sample, metrics, watched, data.labels))
    suspects = watched["outliers"].scored
    named = np.setdiff1d([row for finding in findings for row in finding.rows], sample.rows.numbers)
    sample = joined_scores([sample, suspects.take(np.flatnonzero(np.isin(suspects.rows.numbers, named)))])
    return Assessment(predictor, metrics, findings, sample)


def _by_folds(design: Design, choice: Choice, predictor: Predictor, fit: Fit, settings: Options) -> Metrics | None:
    """Cross-validated error where leave-one-out has no closed form."""
    if choice.scores and choice.scores_basis:
        basis, coefficients = choice.scores_basis, choice.scores.by_fold
        datasets = trial_of(design, choice.glimpse, settings.seed).datasets()
    elif settings.loss == "huber" and fit.summary.rows >= max(FOLDS, 1.2 * fit.summary.size + 2):
        trial = trial_of(design, choice.glimpse, settings.seed)
        basis, coefficients, datasets = fit.basis, huber_folds(trial, fit.basis)[1], trial.datasets()
    else:
        return None
    folded = replace(predictor, equation=Equation(basis, coefficients, "shifted"))
    errors = reduce(operator.add, residuals.fold_errors(datasets, folded))
    return replace(errors.metrics(), method=f"{FOLDS}-fold")
