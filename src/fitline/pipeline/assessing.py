"""Going over the rows again with a solution: its errors, its robust covariance, and what the checks find."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.checks import run as checks
from fitline.checks.case import Case
from fitline.inference import residuals
from fitline.inference.covariances import hc3
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored, joined_scores
from fitline.model.result import Fitted
from fitline.options import Options
from fitline.pipeline.describing import describe
from fitline.search.choice import Choice, makes_choice, scheme_for
from fitline.solvers.solution import Solution
from fitline.terms.design import Design
from fitline.terms.splits import FOLDS, PART_NAMES
from fitline.validation import leave_one_out
from fitline.validation.scoring import held_out_metrics, score_huber


def sample_size(terms: int) -> int:
    """Enough rows to see any effect that matters, in bounded memory."""
    return max(min(5000 + 10 * terms, 20_000_000 // max(terms, 1)), 200)


def assess(design: Design, choice: Choice, solution: Solution, options: Options) -> Fitted:
    data, rows, size = design.data, solution.summary.rows, sample_size(len(solution.basis.terms))
    predictor = Predictor.of(design.encoding, solution)
    if not (options.checks or options.split or options.robust_errors or options.log_target):
        few = None if data.table.distant else Scored.of(predictor, data.sample(size // 4))
        return Fitted(describe(solution, predictor, sum(data.counts.read)), predictor, sample=few, sampled_from=rows)
    if options.log_target:
        predictor = residuals.with_smearing(data, predictor)

    watchers = residuals.error_watchers(data, predictor) | {"sample": residuals.Sampler(rows / size, options.seed)}
    if options.checks and not options.split and solution.inference == "classical" and not options.select:
        watchers["leave-one-out"] = leave_one_out.watcher(predictor)
    if options.robust_errors and predictor.uncertainty and predictor.uncertainty.df > 0:
        watchers["hc3"] = partial(hc3.filling, predictor)
    if options.checks:
        watchers |= checks.watchers(data, solution, predictor)
    watched = residuals.watch(data, predictor, watchers, leverage=True)

    if "hc3" in watched:
        predictor = hc3.applied(predictor, watched["hc3"])
    metrics = _metrics(design, choice, solution, predictor, options, watched)
    result = replace(describe(solution, predictor, sum(data.counts.read)), metrics=metrics)
    sample = joined_scores(watched["sample"])
    if options.checks:
        findings = checks.run(Case(options, solution, predictor, sample, metrics, watched, data.labels))
        result, suspects = replace(result, checks=findings), watched["outliers"].scored
        named = np.setdiff1d(result.named_rows(), sample.rows.numbers)
        sample = joined_scores([sample, suspects.take(np.flatnonzero(np.isin(suspects.rows.numbers, named)))])
    return Fitted(result, predictor, sample=sample, sampled_from=rows, marked=result.named_rows())


def _metrics(
    design: Design, choice: Choice, solution: Solution, predictor: Predictor, options: Options, watched: dict[str, Any]
) -> dict[str, Metrics]:
    metrics = {name: watched[name].metrics() for name in PART_NAMES if name in watched}
    summary = solution.summary
    huber_folds = options.loss == "huber" and summary.rows >= max(FOLDS, 1.2 * summary.size + 2)
    if "leave-one-out" in watched:
        metrics["cross_validated"] = leave_one_out.metrics(watched["leave-one-out"], summary.rows)
    elif options.checks and not options.split and (choice.scores or huber_folds):
        scheme = scheme_for(design, options)
        scores = choice.scores or score_huber(scheme, solution.basis)
        metrics["cross_validated"] = held_out_metrics(
            scheme, scores, predictor.smearing if options.log_target else None
        )
    for name in metrics.keys() & {"validation", "cross_validated"}:
        metrics[name] = replace(metrics[name], made_choice=makes_choice(options))
    return metrics
