"""Are the residuals skewed or heavy-tailed enough to mislead the intervals?

A prediction interval rests on the shape of the errors however many rows there are, so the size of the departure
decides, and the test only guards against chance.
"""

import numpy as np
from scipy.special import ndtr

from fitline.checks import outliers
from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, Finding, evidence
from fitline.checks.promises import log_trial

NAME = "normality"
_SKEW, _KURTOSIS = 0.6, 1.5


def check(case: Case) -> Finding:
    case.require_residuals(least=15)
    sample, suspects = case.sample, case.watched[outliers.NAME]
    scaled = sample.weighted / np.sqrt(sample.slack)
    # A stray row or two is reported as an outlier, and says little of the shape.
    strays = suspects.scored.rows.numbers[suspects.far()[0]]
    if len(strays) <= max(1, 0.002 * case.rows):
        scaled[np.isin(sample.rows.numbers, strays)] = np.nan
    scaled = scaled[~np.isnan(scaled)]
    scaled = (scaled - scaled.mean()) / scaled.std()
    squares = scaled * scaled
    rows = len(scaled)
    skew, kurtosis = float(squares @ scaled) / rows, float(squares @ squares) / rows - 3
    z_skew, z_tails = _z_of_skew(skew, rows), _z_of_kurtosis(kurtosis, rows)
    p_skew, p_tails = 4 * ndtr(-abs(z_skew)), 2 * ndtr(-z_tails)
    skewed, heavy = p_skew < LEVEL and abs(skew) >= _SKEW, p_tails < LEVEL and kurtosis >= _KURTOSIS
    test = ("D'Agostino's test of skewness", z_skew, p_skew)
    if not skewed and (heavy or p_tails < p_skew):
        test = ("Anscombe and Glynn's test of heavy tails", z_tails, p_tails)
    found = evidence(*test, skewness=skew, excess_kurtosis=kurtosis)
    if not skewed and not heavy:
        clear = "No skew or heavy tails were found that would mislead the intervals."
        if abs(skew) >= _SKEW or kurtosis >= _KURTOSIS:
            clear = (
                f"The residuals have skewness {skew:.1f} and excess kurtosis {kurtosis:.1f}, "
                "but so few rows can show that by chance."
            )
        return Finding(NAME, "ok", clear, evidence=found)
    if skewed:
        shape = f"skewed to the {'right' if skew > 0 else 'left'} (skewness {skew:.1f})"
        above, below = np.mean(scaled > 1.96), np.mean(scaled < -1.96)
        cost = f"a classical 95% interval misses {above:.1%} of rows above and {below:.1%} below, not 2.5% each"
    else:
        shape = f"heavy-tailed (excess kurtosis {kurtosis:.1f})"
        missed = np.mean(squares > 2.576**2)
        cost = f"classical intervals are too wide for most rows, yet a 99% one misses {missed:.1%}"
    share, on_logs = log_trial(case)
    fallback = f"Keep the default, calibrated intervals; the coefficients suffer little. {on_logs}".strip()
    advice, fix = (on_logs, {"log_target": True}) if share else (fallback, {})
    return Finding(NAME, "warn", f"The residuals are {shape}, so {cost}.", advice, evidence=found, fix=fix)


def _z_of_skew(skew: float, n: int) -> float:
    """D'Agostino (1970)."""
    scaled = skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = np.sqrt(2 * (beta - 1)) - 1
    return float(np.arcsinh(scaled * np.sqrt((w2 - 1) / 2)) / np.sqrt(np.log(w2) / 2))


def _z_of_kurtosis(excess: float, n: int) -> float:
    """Anscombe and Glynn (1983). Only the heavy side is of use, so very light tails are cut short."""
    scaled = (excess + 6 / (n + 1)) / np.sqrt(24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5)))
    third = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / third * (2 / third + np.sqrt(1 + 4 / third**2))
    ratio = (1 - 2 / a) / max(1 + scaled * np.sqrt(2 / (a - 4)), 1e-3)
    return float((1 - 2 / (9 * a) - np.cbrt(ratio)) / np.sqrt(2 / (9 * a)))
