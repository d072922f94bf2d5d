"""Going over the rows again with a solution: its errors, its robust covariance, and what the checks find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.checks import run as checks
from fitline.checks.case import Case
from fitline.checks.large_categories import large_columns, terms_of
from fitline.checks.refits import FEW_TERMS
from fitline.inference import residuals
from fitline.inference.averaging import AVERAGES, Averaging
from fitline.inference.calibration import Calibration
from fitline.inference.covariances.heteroscedastic import Heteroscedastic
from fitline.inference.covariances.kinds import sandwich_of
from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.extent import Extent
from fitline.inference.held_out import HeldOut
from fitline.inference.identities import Identities
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.ranges import Ranges
from fitline.inference.residuals import Watcher
from fitline.inference.scored import Scored, joined_scores
from fitline.inference.smearing import Smearing
from fitline.model import outside
from fitline.model.result import Fitted
from fitline.pipeline import calibrating, standard_errors
from fitline.pipeline.describing import averaging_of, describe
from fitline.pipeline.validating import Validated, validated
from fitline.search import dependence
from fitline.search.choice import Choice
from fitline.solvers.solution import Solution
from fitline.support.deferred import Deferred
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.design import Design
from fitline.terms.kinds.date_part import DatePart
from fitline.terms.splits import PART_NAMES
from fitline.validation import leave_one_out

_LEVEL_ROWS = 8
_WHOLE = 2  # times the sample's size; drawing a sample holds it twice, so that many rows take no more memory
_WIDER = 1.1  # held-out RMSE over that in training, from which a classical 90% interval holds under 87%


def sample_size(terms: int) -> int:
    """Enough rows to see any effect that matters, in bounded memory."""
    return max(min(5000 + 10 * terms, 20_000_000 // max(terms, 1)), 200)


def checked_rows(basis: Basis) -> int:
    """The levels of a large category are not expanded, so they do not count."""
    return sample_size(len(basis.terms) - int(terms_of(basis, large_columns(basis)).sum()))


def _sampled_rows(solution: Solution) -> int:
    """A wide fit serves its own checks if they see every row, which costs less than to refit half of them or more."""
    rows, size = solution.summary.rows, checked_rows(solution.basis)
    is_wide = solution.rank > FEW_TERMS and solution.inference == "classical" and not large_columns(solution.basis)
    return rows if is_wide and size < rows <= _WHOLE * size else size


def _sampler(predictor: Predictor, rows: int, size: int, seed: int) -> residuals.Sampler:
    """A level that would have only a few rows in the sample could not be fitted there, so it is taken whole."""
    if large := large_columns(predictor.equation.basis):
        column = large[0]
        is_small = np.array(predictor.encoding.columns[column].shares) * size < _LEVEL_ROWS
        return residuals.Sampler(rows / size, seed, whole_levels=(column, is_small))
    return residuals.Sampler(rows / size, seed)


@dataclass(frozen=True)
class _Fit:
    """What each step of an assessment starts from."""

    design: Design
    choice: Choice
    solution: Solution
    sandwich: Sandwich | None
    averaging: Averaging

    @property
    def has_leave_one_out(self) -> bool:
        options = self.design.options
        return options.checks and not (options.split or options.select) and self.solution.inference == "classical"


def assess(design: Design, choice: Choice, solution: Solution, identities: tuple[Identities, ...]) -> Fitted:
    options, predictor = design.options, replace(Predictor.of(design.encoding, solution), identities=identities)
    sandwich = sandwich_of(options.kind_of_errors, design, solution, predictor)
    fit = _Fit(design, choice, solution, sandwich, averaging_of(solution, predictor))
    if options.checks or options.split or options.log_target or isinstance(sandwich, Heteroscedastic):
        return _by_residuals(fit, predictor)
    return _by_sample(fit, predictor)


def _by_sample(fit: _Fit, predictor: Predictor) -> Fitted:
    """With no pass but those that the standard errors or the effects need."""
    design, solution = fit.design, fit.solution
    predictor = standard_errors.in_one_pass(design, predictor, fit.sandwich)
    rows = None if design.data.table.distant else design.data.sample(checked_rows(solution.basis) // 4)
    predictor = predictor.with_median_weight(rows)
    sample = None if rows is None else Deferred(partial(Scored.of, predictor, rows))
    extent, watched = Extent.of_fit(design.encoding, solution, rows, None), {}
    if fit.averaging.needs_rows:
        watched = residuals.watch(design.data, predictor, fit.averaging.watchers(), leverage=False)
    fitted = replace(_described(fit, replace(predictor, extent=extent), watched), sample=sample)
    if not calibrating.has_closed_form(solution):
        calibration = _of_choice(fit, calibrating.by_choice(design, fit.choice))
    elif rows:
        calibration = calibrating.of_sample(solution, predictor, rows)
    else:
        calibration = _of_choice(fit, fit.choice.residuals)
    return calibrating.calibrated(fitted, solution, calibration)


def _by_residuals(fit: _Fit, predictor: Predictor) -> Fitted:
    options, solution, smearing = fit.design.options, fit.solution, None
    if options.log_target:
        smearing = Smearing.of(fit.design.data, predictor, with_gradient=fit.has_leave_one_out)
        predictor = replace(predictor, smearing=smearing.factor)
    data = dependence.with_suspects(fit.design).data
    watched = residuals.watch(data, predictor, _watchers(fit, data, predictor, smearing), leverage=True)

    sample = _own(watched.pop("sample"))
    predictor = standard_errors.applied(fit.design, predictor, fit.sandwich, watched).with_median_weight(sample.rows)
    predictor = replace(predictor, extent=Extent.of_fit(fit.design.encoding, solution, sample.rows, watched["ranges"]))
    fit = replace(fit, design=dependence.adopting(fit.design, solution, watched))
    fitted = _described(fit, predictor, watched)

    keyed = _by_keys(fit) if options.checks else {}
    metrics, held_out = _errors(fit, fitted.predictor, sample, watched, keyed)
    fitted = replace(fitted, result=fitted.result.amended(metrics=metrics), sample=Deferred.of(sample))
    if options.checks:
        fitted = _checked(fit, fitted, sample, watched | {"held out": held_out}, data.labels)
    return _calibrated(fit, fitted, keyed, held_out)


def _own(pieces: list[Scored]) -> Scored:
    """The sample outlives the call, so it must be no view of the caller's arrays. Joining pieces copies them."""
    return joined_scores(pieces if len(pieces) > 1 else [pieces[0].take(np.arange(len(pieces[0])))])


def _watchers(fit: _Fit, data: Dataset, predictor: Predictor, smearing: Smearing | None) -> dict[str, Watcher]:
    design, solution, seed = fit.design, fit.solution, fit.design.options.seed
    watchers = residuals.error_watchers(data, predictor, _unscored(solution, predictor) if data.split else None)
    watchers["sample"] = _sampler(predictor, solution.summary.rows, _sampled_rows(solution), seed)
    watchers["held out"] = calibrating.watcher(solution, seed)
    watchers["ranges"] = lambda _, fitted: Ranges.of(fitted.rows)
    watchers |= standard_errors.watchers(design, fit.sandwich) | dependence.watchers(design, solution)
    watchers |= fit.averaging.watchers()
    if fit.has_leave_one_out:
        watchers["leave-one-out"] = leave_one_out.watcher(predictor, smearing, solution.summary.weight)
    if design.options.checks:
        watchers |= checks.watchers(data, solution, predictor)
    return watchers


def _unscored(solution: Solution, predictor: Predictor) -> residuals.RowTest:
    """The held-out rows that `evaluate` would leave out. It does not read a column that has no term."""
    used = solution.basis.terms.subset(solution.kept[1:]).by_column(predictor.encoding.variables)
    return partial(outside.are_arbitrary, predictor, predictor.encoding.needing(frozenset(used)))


def _errors(
    fit: _Fit, predictor: Predictor, sample: Scored, watched: Mapping[str, Any], keyed: Mapping[str, Validated]
) -> tuple[dict[str, Metrics], list[HeldOut]]:
    """The result's metrics, and the residuals of rows that were held out at random."""
    options, choice, solution = fit.design.options, fit.choice, fit.solution
    metrics = {name: each.metrics for name, each in keyed.items()}
    metrics |= {name: watched[name].metrics() for name in PART_NAMES if name in watched}
    held_out = watched["held out"]
    if fit.has_leave_one_out:
        rows = solution.summary.rows
        metrics["cross_validated"] = leave_one_out.metrics(watched["leave-one-out"], predictor, sample, rows)
    elif options.checks and not options.split and (by_folds := _by_folds(fit)):
        metrics["cross_validated"], held_out = by_folds
    elif not options.split and not calibrating.has_closed_form(solution):
        held_out = calibrating.by_choice(fit.design, choice)
    if choice.judged_by in metrics:
        metrics[choice.judged_by] = replace(metrics[choice.judged_by], made_choice=options.makes_choice)
    return metrics, held_out


def _checked(fit: _Fit, fitted: Fitted, sample: Scored, watched: dict[str, Any], labels: tuple[str, ...]) -> Fitted:
    """With the findings, and with the rows that they name added to the sample."""
    result, options, was_selected = fitted.result, fit.design.options, bool(fit.choice.dropped)
    case = Case(
        options,
        fit.solution,
        fitted.predictor,
        sample,
        result.metrics,
        watched,
        labels,
        result.dependence,
        was_selected,
    )
    result, suspects = result.amended(checks=checks.run(case)), watched["outliers"].scored
    named = np.setdiff1d(result.named_rows(), sample.rows.numbers)
    if len(named):
        sample = joined_scores([sample, suspects.take(np.flatnonzero(np.isin(suspects.rows.numbers, named)))])
    return replace(fitted, result=result, sample=Deferred.of(sample), marked=result.named_rows())


def _calibrated(fit: _Fit, fitted: Fitted, keyed: Mapping[str, Validated], held_out: list[HeldOut]) -> Fitted:
    """For rows like the fitted ones, and for strangers: later rows, and those of new groups."""
    design, solution = fit.design, fit.solution
    strangers = [each for metric, each in keyed.items() if _predicts_strangers(design, metric)]
    usual = fitted.result.metrics["train"].rmse or 0.0
    is_needed = any((each.metrics.rmse or 0.0) > _WIDER * usual for each in strangers)
    residuals_of_strangers = [each.residuals for each in strangers]
    if calibrating.has_closed_form(solution) or "cross_validated" in fitted.result.metrics:
        calibration = calibrating.of_residuals(solution, held_out, *residuals_of_strangers)
    else:
        calibration = _of_choice(fit, held_out, *residuals_of_strangers)
    return calibrating.calibrated(fitted, solution, calibration, is_needed=is_needed)


def _of_choice(fit: _Fit, held_out: Sequence[HeldOut], *strangers: Sequence[HeldOut]) -> Deferred[Calibration] | None:
    """From the rows that a choice or a split held out. Under a time or groups, these are strangers too."""
    if fit.design.dependence.columns:
        return calibrating.of_residuals(fit.solution, [], held_out, *strangers)
    return calibrating.of_residuals(fit.solution, held_out)


def _predicts_strangers(design: Design, metric: str) -> bool:
    """Whether a new row can be later, or in a new group: no level stands for it. A date's parts come round again."""
    encoding, dependence = design.encoding, design.dependence
    categories = [each.name for each in encoding.columns if each.kind == "text"]
    levelled = tuple(name for name in categories if not isinstance(encoding.derived.get(name), DatePart))
    column = dependence.time if metric == "later" else dependence.groups[0]
    return column not in {*levelled, *encoding.sources(levelled)}


def _described(fit: _Fit, predictor: Predictor, watched: Mapping[str, Any]) -> Fitted:
    design, solution = fit.design, fit.solution
    fitted = describe(solution, predictor, fit.averaging, watched.get(AVERAGES), sum(design.data.counts.read))
    result = fitted.result.amended(dependence=standard_errors.described(design, solution, predictor))
    return replace(fitted, result=result, sampled_from=solution.summary.rows)


def _by_keys(fit: _Fit) -> dict[str, Validated]:
    """On later rows and on new groups."""
    found = {name: validated(fit.design, fit.choice, fit.solution, name) for name in fit.design.dependence.metrics}
    return {name: each for name, each in found.items() if each}


def _by_folds(fit: _Fit) -> Validated | None:
    """Cross-validated error where leave-one-out has no closed form."""
    if fit.choice.scores is None and not fit.solution.is_huber and not fit.design.options.auto:
        return None
    return validated(fit.design, fit.choice, fit.solution, "cross_validated")
