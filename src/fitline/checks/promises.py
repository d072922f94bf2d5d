"""What advice promises of a fix: the held-out error before and after it, and how sure that figure is."""

from fitline.checks.case import WORTHWHILE, Case
from fitline.checks.phrases import figure
from fitline.terms.splits import FOLDS

_SAME = 1e-4  # errors that differ by a smaller share print alike


def gain(case: Case, before: float, after: float, *, is_estimate: bool = False) -> str:
    """Of a refit. Beside a large category its rows' leverage is approximate."""
    scale, measure = reported_scale(case), f"RMSE{of_refit(case)}{_held_out_from(case)}"
    is_rough = abs(scale - 1) > _SAME or not case.refits.has_every_row or case.refits.levels is not None
    return _worded(before * scale, after * scale, measure, is_estimate or is_rough)


def gain_by_folds(case: Case, before: float, after: float, error: str = "RMSE") -> str:
    """Of a fix that has no leave-one-out error."""
    folds = "" if case.judged_on else f" over {FOLDS} folds"
    return _worded(before, after, error + folds + _held_out_from(case), not case.refits.has_every_row)


def log_trial(case: Case) -> tuple[float, str]:
    """The share of held-out error that --log-target removes, and a sentence on it if it can be tried."""
    if case.options.auto or not (case.allows(log_target=True) and case.is_positive(-1) and case.refits.are_possible):
        return 0.0, ""
    before, after = case.refits.whole.held_out_rmse, case.refits.on_logarithms.held_out_rmse
    if after < (1 - WORTHWHILE / 3) * before:
        return 1 - after / before, f"Use --log-target: {gain(case, before, after)}."
    return 0.0, f"(--log-target was tried: held-out error {'got worse' if after > before else 'barely changed'}.)"


def of_refit(case: Case) -> str:
    """Follows the name of a refit's error, which is by least squares whatever the model's own method."""
    return "" if case.solution.inference == "classical" else " of least squares"


def reported_scale(case: Case) -> float:
    """What takes a refit's RMSE to the result's, from which a sample, or numbers filled anew, set it apart."""
    is_other = case.options.penalty or case.options.auto or case.solution.is_huber
    if is_other or not (case.reported and case.reported.rmse and case.refits.whole.held_out_rmse):
        return 1.0
    return case.reported.rmse / case.refits.whole.held_out_rmse


def _held_out_from(case: Case) -> str:
    return case.judged_on or (" within the training rows" if case.options.split else "")


def _worded(before: float, after: float, measure: str, is_estimate: bool) -> str:
    share = 1 - after / before
    percent = "over 99%" if share > 0.99 else f"{share:.0%}"
    about = "about " if is_estimate else ""
    return f"held-out {measure} falls {percent}, from {figure(before)} to {about}{figure(after)}"
