"""Are the errors correlated: along a time, within groups, or from each row to the next?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from fitline.checks import nested
from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, Evidence, Finding, Fix, NotApplicableError, evidence
from fitline.inference.scored import Scored
from fitline.inference.walks import autocorrelation, wanders
from fitline.support.devices import Array, namespace, to_host
from fitline.support.errors import listed, quoted
from fitline.terms.tally import Tally

NAME = "independence"
_WORSE = 1.05  # the least ratio of two errors that rounds to more than 1.0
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
    if case.wanders:
        return _of_walk(case)
    if case.dependence.was_found:
        return _of_found(case)
    return _of_neighbours(case)


def _of_walk(case: Case) -> Finding:
    time, rows = case.dependence.time, case.sample.rows
    keys = rows.keys[time] if time and rows.keys else rows.numbers.astype(np.float64)
    numeric = [place for place in case.used_columns if case.encoding.columns[place].kind == "number"]
    seen = Tally.of(keys, [case.sample.weighted, *case.columns[numeric]])
    residuals, *columns = seen.sums.T / seen.counts
    others = [case.encoding.names[place] for place, each in zip(numeric, columns, strict=True) if wanders(each)]
    names = [case.encoding.target, *(name for name in others if name != time)]
    order = f"along {quoted(time)}" if time else "in the order of the rows"
    correlation = autocorrelation(residuals - residuals.mean())
    return Finding(
        NAME,
        "warn",
        f"The residuals wander {order} like a random walk (a unit root), as {'do' if names[1:] else 'does'} "
        f"{listed(map(quoted, names))}. Series that wander seem related even when they are not, so R² and the "
        "p-values mean little, whatever the kind of standard errors.",
        "Fit the changes from each time to the next, in the target and the features, in place of their levels.",
        tuple(names[1:]),
        evidence=evidence(
            "Dickey-Fuller: times × (1 - the residuals' autocorrelation), too small to rule out a unit root",
            len(seen) * (1 - correlation),
            None,
            autocorrelation=correlation,
        ),
    )


def _of_found(case: Case) -> Finding:
    found, name = case.dependence, case.dependence.metrics[0]
    cause = f"The errors correlate {found.where()} ({found.correlation or 0:.2f})"
    if found.correlation is None:
        groups = f"the groups of {quoted(found.groups[0])}"
        cause = f"The target differs between {groups}, and there are terms enough to fit each"
    usual = next((case.metrics[each] for each in ("cross_validated", "test") if each in case.metrics), None)
    cost = ""
    keyed = case.metrics.get(name)
    if usual and usual.rmse and keyed and (ratio := (keyed.rmse or 0.0) / usual.rmse) >= _WORSE:
        cost = f" RMSE{case.judged_on} is {ratio:.1f} times that on rows held out at random."
    fix: Fix = {"time": found.time} if found.time else {}
    fix |= {"group": list(found.groups)} if found.groups else {}
    gains = [f"a --split that holds out {'the last rows' if found.time else 'whole groups'}"]
    if case.predictor.uncertainty:
        gains.insert(0, "standard errors that allow for it")
        fix |= {"errors": None} if case.options.errors else {}
        fix |= {"robust_errors": False} if case.options.robust_errors else {}
    instead = " in place of the kind of errors that you chose" if fix.keys() - {"time", "group"} else ""
    test = (
        "correlation of the residuals within each time, or between one and the next"
        if found.time
        else "correlation of the residuals within each group, with the F test's p"
    )
    return Finding(
        NAME,
        "warn",
        f"{cause}, so the rows tell less than their number suggests.{cost}",
        f"Use {found.as_options()}{instead}: it gives {' and '.join(gains)}.",
        found.columns,
        evidence=evidence(test, np.nan if found.correlation is None else found.correlation, found.p),
        fix=fix,
    )


def _of_neighbours(case: Case) -> Finding:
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
    if case.dependence.columns:
        return _of_named(case, correlation, found)
    if p >= LEVEL or abs(correlation) < _CORRELATION:
        return Finding(NAME, "ok", _not_shown(case, correlation, p), evidence=found)
    cause = f"Neighbouring rows' errors are correlated ({correlation:.2f})"
    if case.options.errors == "hac":
        allowed = "which the HAC standard errors allow for. The error on unseen rows does not: for that, use --time."
        return Finding(NAME, "ok", f"{cause}, {allowed}", evidence=found)
    cost, advice = _cost_and_advice(case, correlation)
    return Finding(NAME, "warn", f"{cause}{cost}.", advice, evidence=found)


def _of_named(case: Case, correlation: float, found: Evidence) -> Finding:
    within = nested.categories(case)
    if unasked := {name: repeats for name, repeats in within.items() if nested.came_unasked(case, name)}:
        advice, fix = nested.advice(case, list(unasked))
        found = evidence("the most groups in which a level of the category occurs", 1, None)
        return Finding(NAME, "warn", nested.described(case, unasked), advice, tuple(unasked), evidence=found, fix=fix)
    also = f" {nested.described(case, within)}" if within else ""
    return Finding(NAME, "ok", _allowed_for(case, correlation) + also, evidence=found)


def _cost_and_advice(case: Case, correlation: float) -> tuple[str, str]:
    if case.predictor.uncertainty is None:
        cost = ", so the error on unseen rows may be too hopeful" if correlation > 0 else ""
        return cost, "If the rows are in order of time or of group, name that column in --time or --group."
    factor = np.sqrt((1 + abs(correlation)) / max(1 - abs(correlation), 1e-4))
    way = "small, and the error on unseen rows too hopeful" if correlation > 0 else "large"
    return (
        f", so standard errors may be up to {factor:.1f} times too {way}",
        "If the rows are in order of time, name a column that says when in --time, or use --errors hac. If they are "
        "in order of group, name that column in --group.",
    )


def _allowed_for(case: Case, correlation: float) -> str:
    uncertainty = case.predictor.uncertainty
    errors = "The held-out error allows"
    if uncertainty and uncertainty.test_df is not None:
        errors = "The held-out error and the standard errors allow"
    return (
        f"{errors} for correlation {case.dependence.where()}; no other was looked for. In the order of the file, "
        f"neighbouring rows' errors correlate at {correlation:.2f}."
    )


def _not_shown(case: Case, correlation: float, p: float) -> str:
    """A test that finds nothing has not shown that the errors are independent."""
    seen = f"In the order of the file, neighbouring rows' errors correlate at {correlation:.2f}"
    if abs(correlation) >= _CORRELATION:
        return (
            f"{seen}. That would matter, but {case.rows:,} rows are too few to tell it from chance (p = {p:.2g}), so "
            "neither dependence nor independence was shown."
        )
    return f"{seen}, too little to matter. That does not show that they are independent in another order, or in groups."
