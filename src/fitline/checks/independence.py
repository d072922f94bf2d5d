"""Are neighbouring rows' errors correlated?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, Finding, NotApplicableError, evidence
from fitline.inference.scored import Scored
from fitline.support.devices import Array, namespace, to_host

NAME = "independence"
_CORRELATION = 0.2  # the least that matters: it moves a standard error by about a fifth


@dataclass(frozen=True)
class Neighbours:
    """Sums over a run of consecutive rows."""

    rows: int
    sums: Array  # of the residuals, their squares and their neighbours' products; then the target's rises and falls
    first: Array  # the residual and target of the first row
    last: Array

    @staticmethod
    def of(scored: Scored, _: Scored) -> "Neighbours":
        if not len(scored):
            return Neighbours(0, np.zeros(5), np.zeros(2), np.zeros(2))
        xp, errors, target = namespace(scored.residuals), scored.weighted, scored.rows.target[:, 0]
        steps = [xp.count_nonzero(target[1:] > target[:-1]), xp.count_nonzero(target[1:] < target[:-1])]
        found = [
            xp.sum(errors),
            errors @ errors,
            errors[1:] @ errors[:-1],
            *steps,
            errors[0],
            target[0],
            errors[-1],
            target[-1],
        ]
        numbers = to_host(xp.stack([xp.asarray(each, dtype=xp.float64) for each in found]))
        return Neighbours(len(scored), numbers[:5], numbers[5:7], numbers[7:])

    def __add__(self, other: "Neighbours") -> "Neighbours":
        if not self.rows or not other.rows:
            return self if self.rows else other
        seam = [0, 0, self.last[0] * other.first[0], other.first[1] > self.last[1], other.first[1] < self.last[1]]
        return Neighbours(self.rows + other.rows, self.sums + other.sums + seam, self.first, other.last)


def check(case: Case) -> Finding:
    case.require_residuals(least=8)
    seen: Neighbours = case.watched[NAME]
    total, squares, products, rises, falls = seen.sums
    if not rises or not falls:
        raise NotApplicableError("The rows are sorted by the target, which makes neighbours alike whatever the errors.")
    durbin_watson = (2 * squares - 2 * products - seen.first[0] ** 2 - seen.last[0] ** 2) / squares
    common = total**2 / seen.rows
    correlation = (products - common) / (squares - common)
    # Fitting a smooth term pulls the correlation down, by up to 1 / rows for each term.
    allowance = (case.solution.rank if correlation < 0 else 1) / seen.rows
    p = 2 * ndtr(-max(np.sign(correlation) * (correlation + allowance), 0.0) * np.sqrt(seen.rows))
    found = evidence("Durbin-Watson, with the normal approximation's p", durbin_watson, p, autocorrelation=correlation)
    if p >= LEVEL or abs(correlation) < _CORRELATION:
        return Finding(NAME, "ok", "Neighbouring rows' errors are unrelated.", evidence=found)
    factor = np.sqrt((1 + abs(correlation)) / max(1 - abs(correlation), 1e-4))
    return Finding(
        NAME,
        "warn",
        f"Neighbouring rows' errors are correlated ({correlation:.2f}), so standard errors may be up to {factor:.1f} "
        f"times too {'small, and the error on unseen rows too hopeful' if correlation > 0 else 'large'}.",
        "If the rows are in order of time, place or group, add a column for that (a trend, a season, the group, "
        "the previous value), and judge the model on later rows with `fitline evaluate`.",
        evidence=found,
    )
