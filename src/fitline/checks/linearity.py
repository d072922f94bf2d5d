"""Would a curve, an interaction, or a code read as a category fit clearly better?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from fitline.checks.additions import Addition, Additions
from fitline.checks.case import WORTHWHILE, Case
from fitline.checks.finding import LEVEL, Finding, Fix, NotApplicableError, evidence
from fitline.checks.phrases import figure, typed
from fitline.checks.promises import gain, log_trial, reported_scale
from fitline.checks.refit import Refit
from fitline.support.devices import Array
from fitline.support.errors import listed, quoted

NAME = "linearity"
_MOST_STEPS = 4
# Vectors that share a pass over the model's terms: those that stay in the cache, and more where a pass is long.
_BATCH, _WIDE_BATCH = 12, 128
# To join the advice, a term must remove this share of held-out error, and this share of what the earlier ones did.
_STEP_GAIN, _FURTHER_GAIN = 0.01, 0.2
_NEAR_EQUAL = 0.15  # of the best gain. Within it, the fix with the fewest terms is the one to explain


@dataclass(frozen=True)
class _Step:
    addition: Addition
    f: float
    p: float
    rmse: float


def check(case: Case) -> Finding:
    case.require_residuals(least=4)
    if case.wanders:
        raise NotApplicableError("The residuals wander, and any curve can seem to fit a walk, so no term was tried.")
    if case.options.auto:
        raise NotApplicableError("--auto has made this search already.")
    search = Additions(case)
    steps, strongest = _steps(case, search)
    before = case.refits.whole.held_out_rmse
    error = steps[-1].rmse if steps else before
    is_worthwhile = bool(steps) and error <= (1 - WORTHWHILE) * before
    # By later rows, by new groups or among very many terms the search takes seconds, which a mere figure is not worth.
    is_quick = not (case.refits.keyed_scheme or case.is_wide)
    auto = search.auto_rmse() if search.crowded or (is_worthwhile and len(steps) > 1 and is_quick) else None
    if search.crowded and auto is not None and auto < (1 - WORTHWHILE) * error:
        return _crowded(case, list(search.crowded), before, auto)
    if strongest is None:
        raise NotApplicableError("The columns allow no curve or interaction that the model lacks.")
    test = f"F test of the best added term, with p adjusted for {search.tests} candidates"
    if not is_worthwhile:
        clear = "No curve, interaction or category that was tried fits clearly better."
        if search.is_shortlisted:
            clear += " Among so many columns, a quick look at each chose those to try."
        return Finding(NAME, "ok", clear, evidence=evidence(test, strongest.f, strongest.p))
    advice, fix = _advice(case, search.taken, before, error, auto)
    return Finding(
        NAME,
        "warn",
        f"The model misses structure: {listed(dict.fromkeys(each.description for each in search.taken))}. "
        "Predictions are then too high in some ranges and too low in others.",
        advice,
        tuple(dict.fromkeys(name for each in search.taken for name in each.columns)),
        evidence=evidence(test, steps[0].f, steps[0].p, rmse_before=before, rmse_after=error),
        fix=fix,
    )


def _steps(case: Case, search: Additions) -> tuple[list[_Step], _Step | None]:
    """Those that are taken, one after another, and the one of least p at the first look."""
    refit = whole = case.refits.whole
    before = error = whole.held_out_rmse
    steps: list[_Step] = []
    strongest = None
    while len(steps) < _MOST_STEPS and refit.rss > 1e-6 * whole.rss:
        parts = _with_new_parts(refit, search.of(refit.residuals), _WIDE_BATCH if case.is_wide else _BATCH)
        tried = [step for each, new in parts if (step := _try(refit, each, new, search.tests))]
        strongest = strongest or min(tried, key=lambda step: step.p, default=None)
        needed = max(_STEP_GAIN * error, _FURTHER_GAIN * (before - error))
        useful = [step for step in tried if step.p < LEVEL and error - step.rmse > needed]
        if not useful:
            break
        least = min(step.rmse for step in useful)
        near = (step for step in useful if step.rmse <= least + _NEAR_EQUAL * (error - least))
        step = min(near, key=lambda step: (len(step.addition.vectors), step.rmse))
        steps.append(step)
        search.taken.append(step.addition)
        refit, error = _with(refit, step.addition, refit.new_parts([step.addition.vectors])[0]), step.rmse
    return steps, strongest


def _advice(case: Case, taken: list[Addition], before: float, after: float, auto: float | None) -> tuple[str, Fix]:
    """The figures are held-out RMSEs: the model's, that with what was taken, and that of --auto."""
    given = {"add": case.options.add, "categorical": case.options.categorical}
    fix: Fix = {}
    for each in taken:
        fix.setdefault(each.option, list(given[each.option])).append(each.value)
    words = " ".join(typed(f"--{each.option}", each.value) for each in taken)
    advice = f"Use {words}: {gain(case, before, after)}."
    share, on_logs = log_trial(case)
    if share >= 1 - after / before:
        advice, fix = f"{on_logs} Or use {words}: {gain(case, before, after)}.", {"log_target": True}
    if auto is not None:
        advice += f" With --auto, which chooses all such terms, it is about {figure(auto * reported_scale(case))}."
    elif len(taken) > 1 and case.allows(auto=True):
        advice += " Or use --auto, which chooses all such terms."
    return advice, fix


def _crowded(case: Case, names: list[str], before: float, after: float) -> Finding:
    acts = "act as categories" if len(names) > 1 else "acts as a category"
    return Finding(
        NAME,
        "warn",
        f"The model misses structure: {listed(map(quoted, names))} {acts}, with too many levels to fit unshrunk.",
        f"Use --auto: {gain(case, before, after, is_estimate=True)}.",
        tuple(names),
        evidence=evidence(
            "held-out RMSE of --auto over the model's", after / before, None, rmse_before=before, rmse_after=after
        ),
        fix={"auto": True},
    )


def _with_new_parts(refit: Refit, additions: Iterable[Addition], vectors: int) -> Iterator[tuple[Addition, Array]]:
    """About so many `vectors` are worked on at a time."""
    batch: list[Addition] = []
    for addition in additions:
        batch.append(addition)
        if sum(len(each.vectors) for each in batch) >= vectors:
            yield from zip(batch, refit.new_parts([each.vectors for each in batch]), strict=True)
            batch = []
    if batch:
        yield from zip(batch, refit.new_parts([each.vectors for each in batch]), strict=True)


def _with(refit: Refit, addition: Addition, new: Array) -> Refit:
    return refit.extended_by(new, addition.terms, are_levels=addition.kind == "category")


def _try(refit: Refit, addition: Addition, new: Array, tests: int) -> _Step | None:
    df = refit.df - len(new)
    if not len(new) or df < 3:
        return None
    shares = new @ refit.residuals
    explained = float(shares @ shares)
    f = explained / len(new) / max((refit.rss - explained) / df, 1e-30 * refit.rss)
    p = float(fdtrc(len(new), df, f)) * tests
    if p >= LEVEL:
        return _Step(addition, f, p, np.inf)
    larger = _with(refit, addition, new)
    if refit.keyed:
        p = refit.keyed.allowing_for_clusters(f, np.asarray(larger.orthonormal), new, larger.residuals, df) * tests
    # A term that merely lets one row fit itself has learned nothing. A category may well have a rare level.
    memorised = addition.kind != "category" and ((larger.leverage > 0.9999) & (refit.leverage < 0.999)).any()
    return _Step(addition, f, p, np.inf if memorised or p >= LEVEL else larger.held_out_rmse)
