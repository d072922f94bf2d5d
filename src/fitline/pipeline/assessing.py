"""Going over the rows again with a solution: its errors, its robust covariance, and what the checks find."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.checks import run as checks
from fitline.checks.case import Case
from fitline.checks.large_categories import large_columns, terms_of
from fitline.inference import residuals
from fitline.inference.averaging import AVERAGES, Averaging
from fitline.inference.covariances.heteroscedastic import Heteroscedastic
from fitline.inference.covariances.kinds import sandwich_of
from fitline.inference.extent import Extent
from fitline.inference.predictor import Predictor
from fitline.inference.ranges import Ranges
from fitline.inference.scored import Scored, joined_scores
from fitline.inference.smearing import Smearing
from fitline.model.result import Fitted, Result
from fitline.options import Options
from fitline.pipeline import calibrating, standard_errors
from fitline.pipeline.describing import averaging_of, describe
from fitline.pipeline.validating import Validated, validated
from fitline.search import dependence
from fitline.search.choice import Choice
from fitline.solvers.solution import Solution
from fitline.terms.basis import Basis
from fitline.terms.design import Design
from fitline.terms.splits import PART_NAMES
from fitline.validation import leave_one_out

_LEVEL_ROWS = 8
_WIDER = 1.1  # held-out RMSE over that in training, from which a classical 90% interval holds under 87%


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
    rows, size = solution.summary.rows, checked_rows(solution.basis)
    predictor = Predictor.of(design.encoding, solution)
    sandwich = sandwich_of(options.kind_of_errors, design, solution, predictor)
    averaging = averaging_of(solution, predictor)
    if not (options.checks or options.split or options.log_target or isinstance(sandwich, Heteroscedastic)):
        predictor = standard_errors.in_one_pass(design, predictor, sandwich)
        few = None if design.data.table.distant else Scored.of(predictor, design.data.sample(size // 4))
        predictor = replace(predictor, extent=Extent.of_fit(design.encoding, solution, few.rows if few else None, None))
        held_out = calibrating.without_pass(design, choice, solution, few)
        watched = (
            residuals.watch(design.data, predictor, averaging.watchers(), leverage=False)
            if averaging.needs_rows
            else {}
        )
        result, predictor = _described(design, solution, predictor, averaging, watched)
        fitted = Fitted(result, predictor, sample=few, sampled_from=rows)
        return calibrating.calibrated(fitted, solution, held_out)
    closed_form = options.checks and not (options.split or options.select) and solution.inference == "classical"
    smearing = Smearing.of(design.data, predictor, with_gradient=closed_form) if options.log_target else None
    if smearing:
        predictor = replace(predictor, smearing=smearing.factor)

    data = dependence.with_suspects(design).data
    watchers = residuals.error_watchers(data, predictor) | {"sample": _sampler(predictor, rows, size, options.seed)}
    watchers["held out"] = calibrating.watcher(solution, options.seed)
    watchers |= standard_errors.watchers(design, sandwich) | dependence.watchers(design, solution)
    watchers |= averaging.watchers()
    watchers["ranges"] = lambda _, fitted: Ranges.of(fitted.rows)
    if closed_form:
        watchers["leave-one-out"] = leave_one_out.watcher(predictor, smearing, solution.summary.weight)
    if options.checks:
        watchers |= checks.watchers(data, solution, predictor)
    watched = residuals.watch(data, predictor, watchers, leverage=True)

    predictor = standard_errors.applied(design, predictor, sandwich, watched)
    design = dependence.adopting(design, solution, watched)
    result, predictor = _described(design, solution, predictor, averaging, watched)
    sample = joined_scores(watched["sample"])
    keyed = _by_keys(design, choice, solution) if options.checks else {}
    metrics = {name: each.metrics for name, each in keyed.items()}
    metrics |= {name: watched[name].metrics() for name in PART_NAMES if name in watched}
    predictor = replace(predictor, extent=Extent.of_fit(design.encoding, solution, sample.rows, watched["ranges"]))
    held_out = watched["held out"]
    if closed_form:
        metrics["cross_validated"] = leave_one_out.metrics(watched["leave-one-out"], predictor, sample, rows)
    elif options.checks and not options.split and (by_folds := _by_folds(design, choice, solution)):
        metrics["cross_validated"], held_out = by_folds
    elif not options.split and not calibrating.has_closed_form(solution):
        held_out = calibrating.by_choice(design, choice)
    if choice.judged_by in metrics:
        metrics[choice.judged_by] = replace(metrics[choice.judged_by], made_choice=options.makes_choice)
    result = result.amended(metrics=metrics)
    if options.checks:
        watched["held out"] = held_out
        case = Case(
            options, solution, predictor, sample, metrics, watched, data.labels, result.dependence, bool(choice.dropped)
        )
        result, suspects = result.amended(checks=checks.run(case)), watched["outliers"].scored
        named = np.setdiff1d(result.named_rows(), sample.rows.numbers)
        sample = joined_scores([sample, suspects.take(np.flatnonzero(np.isin(suspects.rows.numbers, named)))])
    fitted = Fitted(result, predictor, sample=sample, sampled_from=rows, marked=result.named_rows())
    if keyed and _predicts_strangers(design):
        leading = next(iter(keyed.values()))
        is_wider = (leading.metrics.rmse or 0.0) > _WIDER * (metrics["train"].rmse or 0.0)
        is_needed = is_wider and not design.dependence.was_found
        return calibrating.calibrated(fitted, solution, leading.residuals, dependent=True, is_needed=is_needed)
    return calibrating.calibrated(fitted, solution, held_out)


def _predicts_strangers(design: Design) -> bool:
    """Whether a new row can be later or in a new group: no level of the model stands for either."""
    categories = {each.name for each in design.encoding.columns if each.kind == "text"}
    keyed = design.encoding.sources(tuple(categories))
    return set(design.dependence.columns).isdisjoint([*categories, *keyed])


def _described(
    design: Design, solution: Solution, predictor: Predictor, averaging: Averaging, watched: Mapping[str, Any]
) -> tuple[Result, Predictor]:
    fitted = describe(solution, predictor, averaging, watched.get(AVERAGES), sum(design.data.counts.read))
    return fitted.result.amended(dependence=standard_errors.described(design, solution, predictor)), fitted.predictor


def _by_keys(design: Design, choice: Choice, solution: Solution) -> dict[str, Validated]:
    """On later rows and on new groups."""
    found = {name: validated(design, choice, solution, name) for name in design.dependence.metrics}
    return {name: each for name, each in found.items() if each}


def _by_folds(design: Design, choice: Choice, solution: Solution) -> Validated | None:
    """Cross-validated error where leave-one-out has no closed form."""
    if choice.scores is None and solution.inference != "huber" and not design.options.auto:
        return None
    return validated(design, choice, solution, "cross_validated")
