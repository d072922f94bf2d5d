"""Is the error on held-out rows clearly worse than in training, or than that of the mean alone?"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import fdtrc

from fitline.checks import mean_alone
from fitline.checks.case import WORTHWHILE, Case
from fitline.checks.finding import LEVEL, Finding, Fix, NotApplicableError, evidence
from fitline.checks.promises import gain, gain_by_folds
from fitline.inference.held_out import CALIBRATION_ROWS, HeldOut, joined_held_out, thinned
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher, error_watchers
from fitline.inference.scored import Scored
from fitline.search.alpha import choose_alpha, summaries_unless_wide
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import raw_basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import weights_of
from fitline.terms.splits import FOLDS, PART_NAMES, TEST, VALIDATION

NAME = "overfit"
_RATIO = 1.25  # of the two RMSEs
_RATIO_WITHOUT_WORST = 1.2  # a little less, or a gap that only just counts would be put down to a few rows
_WORST_SHARE = 0.01  # of the rows, and at least one, that may be outliers
_MOST_RIDGE_TERMS = 1000  # past these, choosing a penalty by folds takes tens of times as long as the fit
_ROWS_TO_BEAT_MEAN = 60  # on fewer, a useful model too often does worse than the mean by chance
_HELD_OUT = {"test": "the test rows", "validation": "the validation rows", "cross_validated": "held-out rows"}


def watchers(data: Dataset, predictor: Predictor) -> dict[str, Watcher]:
    """A log target's errors have such heavy tails in its own units that the test is made on the logarithms."""
    sizes = data.split.sizes if data.split else (0, 0, 0)
    found: dict[str, Watcher] = {
        f"{PART_NAMES[part]} sample": partial(_sample_of, part, CALIBRATION_ROWS / sizes[part])
        for part in (VALIDATION, TEST)
        if sizes[part]
    }
    if predictor.encoding.log_target:
        on_logs = replace(predictor, encoding=replace(predictor.encoding, log_target=False))
        found |= {f"log {name}": watcher for name, watcher in error_watchers(data, on_logs).items()}
    return found


def _sample_of(part: int, share: float, scored: Scored, _: Scored) -> list[HeldOut]:
    places = thinned(scored.rows, share)
    return [HeldOut.of(scored.rows, scored.residuals, places[np.asarray(scored.rows.groups)[places] // FOLDS == part])]


def check(case: Case) -> Finding:
    part = next((name for name in _HELD_OUT if name in case.metrics and case.metrics[name].mse is not None), None)
    if part is None:
        if case.predictor.uncertainty and case.predictor.uncertainty.df < 1:
            message = "The model has as many coefficients as rows, so it fits them exactly whatever they hold."
            return Finding(
                NAME,
                "warn",
                message,
                "Use more rows or fewer terms.",
                evidence=evidence("residual degrees of freedom", 0, None),
            )
        if case.solution.shortfall and not case.predictor.uncertainty:
            raise NotApplicableError(
                "Descent stopped short of the optimum, so it has no held-out error of its own. For one, use --split."
            )
        raise NotApplicableError("No row could be held out. Use --split.")
    train, held = case.metrics["train"], case.metrics[part]
    size = abs(case.target).max()
    if (held.rmse or 0.0) <= 1e-11 * size:
        raise NotApplicableError("The fit is exact, on held-out rows too.")
    ratio = (held.mse or 0.0) / max(train.mse or 0.0, (1e-15 * size) ** 2)
    tested, as_fitted = ratio, held
    if f"log {part}" in case.watched:
        as_fitted = case.watched[f"log {part}"].metrics()
        tested = (as_fitted.mse or 0.0) / max(case.watched["log train"].metrics().mse, 1e-30)
    p = fdtrc(held.rows, train.rows, tested)
    found = evidence(f"F test of the MSE on {_HELD_OUT[part]} over that in training, on the fitted scale", tested, p)
    times = "over 100" if ratio > 1e4 else f"{ratio**0.5:.1f}"
    figures = f"RMSE {held.rmse:.4g} against {train.rmse:.4g}"
    gap = f"The error on {_HELD_OUT[part]} is {times} times that in training ({figures})"
    has_gap = min(ratio, tested) >= _RATIO**2
    has_clear_gap = has_gap and p < LEVEL
    is_overfit = has_clear_gap and _has_gap_without_worst(case, part)
    against_mean = mean_alone.evidence(case)
    found, useless = found | against_mean, mean_alone.verdict(case.metrics, against_mean)
    is_below_zero = all(mean_alone.is_below_zero(each, case.predictor) for each in (held, as_fitted))
    is_useless = bool(useless) and is_below_zero and not has_clear_gap
    judged, name = held, _HELD_OUT[part]
    if case.judged_on and case.reported:  # the verdict is on later rows or new groups
        is_useless, judged, name = bool(useless), case.reported, case.judged_on.removeprefix(" on ")
    also = f" {useless}" if useless else ""
    if is_overfit:
        message = f"{gap}: the model has learned noise, and R² flatters it." + also
    elif is_useless and judged.rows >= _ROWS_TO_BEAT_MEAN:
        message = useless
        found = evidence(f"R² on {name}", judged.r2 or 0.0, None, **against_mean)
    elif has_clear_gap:
        message = f"{gap}, but it rests on a few rows, so it is not put down to overfitting.{also}"
        return Finding(NAME, "ok", message, evidence=found)
    elif has_gap:
        return Finding(NAME, "ok", f"{gap}, but so few rows can show that by chance.{also}", evidence=found)
    else:
        message = f"The error on {_HELD_OUT[part]} is not clearly worse than in training.{also}"
        return Finding(NAME, "ok", message, evidence=found)
    trust = "Trust the held-out figure. More rows would narrow the gap."
    remedy = f"Predict the mean{case.judged_on}, or find columns that tell more."
    if case.solution.is_huber:
        remedy = (
            "Huber's loss gives up the outliers, which sway RMSE, so go by MAE too: `fitline compare` has the mean's."
        )
    advice, fix = _advice(case, trust if is_overfit else remedy)
    return Finding(NAME, "warn", message, advice, evidence=found, fix=fix)


def _has_gap_without_worst(case: Case, part: str) -> bool:
    """Whether the gap stays once each side loses its worst few rows. That of an outlier does not."""
    if case.metrics[part].method == "leave-one-out":
        squares = case.refits.held_out_residuals**2 * weights_of(case.sample.rows)
    else:
        held_out = joined_held_out(case.watched.get(f"{part} sample") or case.watched["held out"])
        squares = held_out.residuals**2 * held_out.weights
    squares = squares[~np.isnan(squares)]  # of rows that no held-out error counts
    kept = np.sort(squares)[: max(len(squares) - math.ceil(_WORST_SHARE * len(squares)), 1)]
    trained = np.sort(case.sample.weighted**2)
    # A training side with no outlier would lose an ordinary row, so it keeps one more.
    trained = trained[: len(trained) - math.ceil(_WORST_SHARE * len(trained)) + 1]
    ratio = float(kept.mean() / max(trained.mean(), 1e-300))
    # The parts of a split are different rows, so chance alone can leave a gap between them.
    is_chance = part in PART_NAMES and fdtrc(len(squares), len(case.sample), ratio) >= LEVEL
    return ratio >= _RATIO_WITHOUT_WORST**2 and not is_chance


def _advice(case: Case, fallback: str) -> tuple[str, Fix]:
    """Each fix and the model itself are scored on the same rows and folds."""
    if case.options.penalty or case.options.auto or len(case.sample) < FOLDS or not case.refits.are_possible:
        return fallback, {}
    errors: dict[tuple[str, int | str], float] = {}  # by an option and its value
    basis, ridge = case.solution.basis, ("penalty", "ridge")
    degrees = np.append(0, (basis.terms.factors >= 0).sum(axis=1))
    is_polynomial = case.options.degree != 1 and not case.options.add
    by_folds = case.allows(penalty="ridge") and not case.refits.levels
    if by_folds and len(basis.terms) > _MOST_RIDGE_TERMS:
        by_folds, fallback = False, f"{fallback} --penalty ridge may help; with so many terms it was not tried."

    def error(degree: int) -> float:
        if not by_folds:
            return case.refits.on(degrees <= degree).held_out_rmse
        return case.refits.by_least_squares(basis.subset((degrees <= degree)[1:])).rmse or np.inf

    for degree in range(1, degrees[case.refits.small_terms].max(initial=0) if is_polynomial else 0):
        errors["degree", degree] = error(degree)
    if by_folds:
        raw = raw_basis(basis.terms, case.refits.folds.data.preview, basis.intercept)
        scores = choose_alpha(
            case.refits.folds, raw, summaries_unless_wide(case.refits.folds, raw), Penalty(0.0), automatic=True
        )[1]
        errors[ridge] = case.refits.held_out(scores).rmse or np.inf
    if not errors:
        return fallback, {}
    before = error(degrees.max())
    better = sorted((each for each in errors if errors[each] < (1 - WORTHWHILE) * before), key=errors.__getitem__)
    if not better:
        return fallback + (" (--penalty ridge was tried: held-out error was no better.)" if ridge in errors else ""), {}
    option, value = better[0]
    promise = gain_by_folds(case, before, errors[better[0]])
    if option == "degree":
        # Its fit will show leave-one-out error, so that is the figure to give, unless only the folds see a gain.
        keep = case.solution.kept & (degrees <= int(value))
        lower = case.refits.with_lone_rows(case.refits.on(keep), keep).held_out_rmse
        if not by_folds or lower < (1 - WORTHWHILE) * case.refits.whole.held_out_rmse:
            promise = gain(case, case.refits.whole.held_out_rmse, lower)
    advice = f"Use --{option} {value}: {promise}."
    if ridge in better[1:]:
        advice += f" Or use --penalty ridge: {gain_by_folds(case, before, errors[ridge])}."
    return advice, {option: value}
