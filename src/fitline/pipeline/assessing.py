"""Going over the rows again with a solution: its errors, its robust covariance, and what the checks find."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.checks import run as checks
from fitline.checks.case import Case
from fitline.checks.large_categories import large_columns, terms_of
from fitline.inference import residuals
from fitline.inference.covariances import hc3
from fitline.inference.extent import Extent
from fitline.inference.held_out import HeldOut
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.ranges import Ranges
from fitline.inference.scored import Scored, joined_scores
from fitline.inference.smearing import Smearing
from fitline.model.result import Fitted
from fitline.options import Options
from fitline.pipeline import calibrating
from fitline.pipeline.describing import describe
from fitline.search.choice import Choice, makes_choice, scheme_for
from fitline.solvers.solution import Solution
from fitline.terms.basis import Basis
from fitline.terms.design import Design
from fitline.terms.splits import FOLDS, PART_NAMES
from fitline.validation import leave_one_out
from fitline.validation.scoring import held_out_errors, score_huber

_LEVEL_ROWS = 8


def sample_size(terms: int) -> int:
    """Enough rows to see any effect that matters, in bounded memory."""
    return max(min(5000 + 10 * terms, 20_000_000 // max(terms, 1)), 200)


def checked_rows(basis: Basis) -> int:
    """The levels of a large category are not expanded, so they do not count."""
    return sample_size(len(basis.terms) - int(terms_of(basis, large_columns(basis)).sum()))


def _sampler(predictor: Predictor, rows: int, size: int, seed: int) -> residuals.Sampler:
    """A level that would have only a few rows in the sample could not be fitted there, so it is taken whole."""
    for column in large_columns(predictor.equation.basis)[:1]:
        is_small = np.array(predictor.encoding.columns[column].shares) * size < _LEVEL_ROWS
        return residuals.Sampler(rows / size, seed, whole_levels=(column, is_small))
    return residuals.Sampler(rows / size, seed)


def assess(design: Design, choice: Choice, solution: Solution, options: Options) -> Fitted:
    data, rows, size = design.data, solution.summary.rows, checked_rows(solution.basis)
    predictor = Predictor.of(design.encoding, solution)
    if not (options.checks or options.split or options.robust_errors or options.log_target):
        few = None if data.table.distant else Scored.of(predictor, data.sample(size // 4))
        if few is None:
            predictor = replace(predictor, extent=Extent.of_summary(design.encoding, solution))
        else:
            predictor = replace(predictor, extent=Extent.of(design.encoding, solution, few.rows, None))
        held_out = calibrating.without_pass(design, choice, solution, few)
        fitted = Fitted(describe(solution, predictor, sum(data.counts.read)), predictor, sample=few, sampled_from=rows)
        return calibrating.calibrated(fitted, solution, held_out)
    closed_form = options.checks and not (options.split or options.select) and solution.inference == "classical"
    smearing = Smearing.of(data, predictor, with_gradient=closed_form) if options.log_target else None
    if smearing:
        predictor = replace(predictor, smearing=smearing.factor)

    watchers = residuals.error_watchers(data, predictor) | {"sample": _sampler(predictor, rows, size, options.seed)}
    watchers["held out"] = calibrating.watcher(solution, options.seed)
    watchers["ranges"] = lambda _, fitted: Ranges.of(fitted.rows)
    if closed_form:
        watchers["leave-one-out"] = leave_one_out.watcher(predictor, smearing, solution.summary.weight)
    if options.robust_errors and predictor.uncertainty and predictor.uncertainty.df > 0:
        watchers["hc3"] = partial(hc3.filling, predictor)
    if options.checks:
        watchers |= checks.watchers(data, solution, predictor)
    watched = residuals.watch(data, predictor, watchers, leverage=True)

    if "hc3" in watched:
        predictor = hc3.applied(predictor, watched["hc3"])
    sample = joined_scores(watched["sample"])
    predictor = replace(predictor, extent=Extent.of(design.encoding, solution, sample.rows, watched["ranges"]))
    metrics = {name: watched[name].metrics() for name in PART_NAMES if name in watched}
    held_out = watched["held out"]
    if closed_form:
        metrics["cross_validated"] = leave_one_out.metrics(watched["leave-one-out"], predictor, sample, rows)
    elif options.checks and not options.split and (by_folds := _by_folds(design, choice, solution, options)):
        metrics["cross_validated"], held_out = by_folds
    elif not options.split and not calibrating.has_closed_form(solution):
        held_out = calibrating.by_choice(design, choice)
    for name in metrics.keys() & {"validation", "cross_validated"}:
        metrics[name] = replace(metrics[name], made_choice=makes_choice(options))
    result = replace(describe(solution, predictor, sum(data.counts.read)), metrics=metrics)
    if options.checks:
        watched["held out"] = held_out
        findings = checks.run(Case(options, solution, predictor, sample, metrics, watched, data.labels))
        result, suspects = replace(result, checks=findings), watched["outliers"].scored
        named = np.setdiff1d(result.named_rows(), sample.rows.numbers)
        sample = joined_scores([sample, suspects.take(np.flatnonzero(np.isin(suspects.rows.numbers, named)))])
    fitted = Fitted(result, predictor, sample=sample, sampled_from=rows, marked=result.named_rows())
    return calibrating.calibrated(fitted, solution, held_out)


def _by_folds(
    design: Design, choice: Choice, solution: Solution, options: Options
) -> tuple[Metrics, list[HeldOut]] | None:
    """Cross-validated error where leave-one-out has no closed form."""
    enough = solution.summary.rows >= max(FOLDS, 1.2 * solution.summary.size + 2)
    if not choice.scores and not (solution.inference == "huber" and enough):
        return None
    scheme = scheme_for(design, options)
    return held_out_errors(scheme, choice.scores or score_huber(scheme, solution.basis), options.log_target)
