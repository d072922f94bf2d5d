"""Is the error on held-out rows clearly worse than in training?"""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from fitline.checks.case import WORTHWHILE, Case, gain
from fitline.checks.finding import LEVEL, Finding, Fix, NotApplicableError, evidence
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher, error_watchers
from fitline.search.alpha import choose_alpha, summaries_unless_wide
from fitline.solvers.problem import Penalty
from fitline.solvers.solution import raw_basis
from fitline.terms.dataset import Dataset
from fitline.terms.splits import FOLDS

NAME = "overfit"
_RATIO = 1.25  # of the two RMSEs
_HELD_OUT = {"test": "the test rows", "validation": "the validation rows", "cross_validated": "held-out rows"}


def watchers(data: Dataset, predictor: Predictor) -> dict[str, Watcher]:
    """A log target's errors have such heavy tails in its own units that the test is made on the logarithms."""
    if not predictor.encoding.log_target:
        return {}
    on_logs = replace(predictor, encoding=replace(predictor.encoding, log_target=False))
    return {f"log {name}": watcher for name, watcher in error_watchers(data, on_logs).items()}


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
        raise NotApplicableError("No row could be held out. Use --split.")
    train, held = case.metrics["train"], case.metrics[part]
    size = abs(case.target).max()
    if (held.rmse or 0.0) <= 1e-11 * size:
        raise NotApplicableError("The fit is exact, on held-out rows too.")
    ratio = (held.mse or 0.0) / max(train.mse or 0.0, (1e-15 * size) ** 2)
    tested = ratio
    if f"log {part}" in case.watched:
        tested = case.watched[f"log {part}"].metrics().mse / max(case.watched["log train"].metrics().mse, 1e-30)
    p = fdtrc(held.rows, train.rows, tested)
    found = evidence(f"F test of the MSE on {_HELD_OUT[part]} over that in training, on the fitted scale", tested, p)
    if p >= LEVEL or min(ratio, tested) < _RATIO**2:
        return Finding(
            NAME, "ok", f"The error on {_HELD_OUT[part]} is not clearly worse than in training.", evidence=found
        )
    advice, fix = _advice(case)
    times = "over 100" if ratio > 1e4 else f"{ratio**0.5:.1f}"
    return Finding(
        NAME,
        "warn",
        f"The error on {_HELD_OUT[part]} is {times} times that in training (RMSE {held.rmse:.4g} against "
        f"{train.rmse:.4g}): the model has learned noise, and R² flatters it.",
        advice,
        evidence=found,
        fix=fix,
    )


def _advice(case: Case) -> tuple[str, Fix]:
    fallback = "Trust the held-out figure. More rows or fewer columns would narrow the gap."
    if case.options.penalty or len(case.sample) < FOLDS or not case.can_refit:
        return fallback, {}
    errors: dict[tuple[str, int | str], float] = {}  # by an option and its value
    basis, ridge = case.solution.basis, ("penalty", "ridge")
    degrees = np.append(0, (basis.terms.factors >= 0).sum(axis=1))
    is_polynomial = case.options.degree != 1 and not case.options.add
    for degree in range(1, degrees[case.small_terms].max(initial=0) if is_polynomial else 0):
        errors["degree", degree] = case.refit_on(degrees <= degree).held_out_rmse()
    if case.allows(penalty="ridge") and not case.levels:
        raw = raw_basis(basis.terms, case.folds.data.preview, basis.intercept)
        _, scores = choose_alpha(case.folds, raw, summaries_unless_wide(case.folds, raw), Penalty(0.0), automatic=True)
        errors[ridge] = case.held_out(scores).rmse or np.inf
    before = case.refit.held_out_rmse()
    better = sorted((each for each in errors if errors[each] < (1 - WORTHWHILE) * before), key=errors.__getitem__)
    if not better:
        return fallback + (" (--penalty ridge was tried: held-out error was no better.)" if ridge in errors else ""), {}
    option, value = better[0]
    advice = f"Use --{option} {value}: {gain(before, errors[better[0]])}."
    if ridge in better[1:]:
        advice += f" Or use --penalty ridge: {gain(before, errors[ridge])}."
    return advice, {option: value}
