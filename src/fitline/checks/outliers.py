"""Do any rows lie far from the fit, or pull it on their own? Every row is looked at."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from fitline.checks.case import WORTHWHILE, Case
from fitline.checks.finding import LEVEL, Finding, Fix, evidence
from fitline.checks.promises import gain_by_folds
from fitline.inference.scored import SELF_FITTED, Scored, joined_scores
from fitline.solvers.solution import Solution
from fitline.support.devices import AnyArray, Array, namespace, where_true
from fitline.support.errors import FitlineError, listed
from fitline.terms.absorbed import Absorbed
from fitline.terms.rows import weights_of
from fitline.terms.splits import FOLDS
from fitline.validation.scoring import score_huber

NAME = "outliers"
MOST_ROWS = 1000
_LONE = 0.995  # a leverage from which the fit must pass through a row, wherever it lies


@dataclass(frozen=True)
class Scale:
    """What a row's residual and leverage are measured against."""

    rss: float
    rows: int
    rank: int
    absorbed: Absorbed | None

    @staticmethod
    def of(solution: Solution) -> "Scale":
        rank = 1 if solution.inference == "none" else solution.rank
        return Scale(float(solution.rss[0]), solution.summary.rows, rank, solution.basis.absorbed)

    def distances(self, scored: Scored) -> tuple[AnyArray, AnyArray]:
        """Each row's squared standardised residual, and its Cook's distance. Both are 0 if it fits itself."""
        xp = namespace(scored.residuals)
        slack = xp.where(scored.leverage < SELF_FITTED, 1 - scored.leverage, xp.inf)
        squares = scored.weighted**2 / slack * (max(self.rows - self.rank, 1) / (self.rss or np.inf))
        return squares, squares * scored.leverage / slack / max(self.rank, 1)

    def leverage(self, scored: Scored) -> AnyArray:
        """Each row's leverage, but 0 where absorbed levels fit it by themselves, since it then moves no slope."""
        if self.absorbed is None:
            return scored.leverage
        of_constant = weights_of(scored.rows) / self.absorbed.weights[0].sum()
        return np.where(self.absorbed.with_leverage(scored.rows, of_constant) > _LONE, 0.0, scored.leverage)

    def suspects(self, _: Scored, fitted: Scored) -> "Suspects":
        squares, cooks = self.distances(fitted)
        odd = (squares > (4 if self.rows < 20_000 else 16)) | (cooks > 0.5) | (self.leverage(fitted) > _LONE)
        return Suspects(self, fitted.take(where_true(odd)).on_host()).trimmed()


@dataclass(frozen=True)
class Suspects:
    """The rows that might be outliers: the worst of them, if there are many."""

    scale: Scale
    scored: Scored

    def __add__(self, other: "Suspects") -> "Suspects":
        return Suspects(self.scale, joined_scores([self.scored, other.scored])).trimmed()

    def trimmed(self) -> "Suspects":
        squares, cooks = self.scale.distances(self.scored)
        severity = np.maximum(squares, 50 * np.maximum(cooks, self.scale.leverage(self.scored) > _LONE))
        return Suspects(self.scale, self.scored.take(np.argsort(-severity, kind="stable")[:MOST_ROWS]))

    def far(self) -> tuple[Array, float, float]:
        """Which lie far from the fit; then the largest studentised residual and its adjusted p-value.

        Each is studentised without the worse ones, so that several outliers cannot hide each other.
        """
        squares, scale = self.scale.distances(self.scored)[0], self.scale
        order = np.argsort(-squares, kind="stable")[: max(min(scale.rows // 10, (scale.rows - scale.rank) // 4), 1)]
        df = scale.rows - scale.rank - np.arange(1, len(order) + 1)
        others = np.maximum(scale.rows - scale.rank - np.cumsum(squares[order]), 1e-12) / df
        t = np.sqrt(squares[order] / others)
        chances = 2 * stdtr(df, -t) * scale.rows * np.where(np.arange(len(t)) == 0, 1.2, 20)
        beyond = np.flatnonzero(chances < LEVEL)
        far = np.zeros(len(squares), dtype=bool)
        far[order[: beyond[-1] + 1 if len(beyond) else 0]] = True
        return far, float(t.max(initial=0.0)), float(chances.min(initial=1.0))


def check(case: Case) -> Finding:
    case.require_residuals()
    suspects: Suspects = case.watched[NAME]
    scored, scale = suspects.scored, suspects.scale
    far, t, p = suspects.far()
    squares, cooks = scale.distances(scored)
    df = scale.rows - scale.rank
    unlikely = 2 * stdtr(df - 1, -np.sqrt(squares * (df - 1) / np.maximum(df - squares, 1e-12))) < LEVEL / 2
    influential = (cooks > 1) & unlikely & (case.options.loss != "huber")
    lone = scale.leverage(scored) > (_LONE if scale.rows > 4 * scale.rank else SELF_FITTED)
    if not len(scored):
        t = float(np.sqrt(scale.distances(case.sample)[0].max()))
    greatest = max(cooks.max(initial=0.0), scale.distances(case.sample)[1].max())  # a penalised fit has no leverage
    found = evidence(
        "largest studentised residual, with Bonferroni's p",
        t,
        p,
        **({"cooks_distance": greatest} if case.predictor.uncertainty else {}),
    )
    numbers = scored.rows.numbers
    if not (far | influential | lone).any():
        clear = "No row is further from the fit than chance allows among so many."
        if (cooks > 1).any() and case.options.loss != "huber":
            clear += f" Row {numbers[cooks.argmax()]} sways the coefficients, but is not shown to be wrong."
        return Finding(NAME, "ok", clear, evidence=found)

    size = "over 100" if t > 100 else f"{t:.1f}"
    far_off = f"far from the fit ({'the furthest by ' if far.sum() > 1 else ''}{size} SDs), which widens the intervals"
    sentences = [
        _about(numbers[far], f"lies {far_off} and can tilt the fit", f"lie {far_off} and can tilt the fit"),
        _about(numbers[influential], "moves the coefficients on its own", "each move the coefficients on their own"),
        _about(
            numbers[lone],
            "is unlike any other (leverage 1), so it alone decides part of the fit",
            "are unlike any other (leverage 1), so each alone decides part of the fit",
        ),
    ]
    named = tuple(numbers[far | influential | lone].tolist())
    advice = "Check those rows for mistakes." if len(named) > 1 else "Check that row for a mistake."
    if lone.any():
        advice += " If the data are right, add similar rows or merge a rare level."
    on_huber, fix = _huber_trial(case) if (far | influential).any() else ("", {})
    return Finding(NAME, "warn", " ".join(filter(None, sentences)), advice + on_huber, (), named, found, fix)


def _about(rows: Array, one: str, many: str) -> str:
    if len(rows) < 2:
        return f"Row {rows[0]} {one}." if len(rows) else ""
    return f"Rows {listed(map(str, rows), 5)}{' at least' if len(rows) >= MOST_ROWS else ''} {many}."


def _huber_trial(case: Case) -> tuple[str, Fix]:
    """MAE is the measure, since no fit can predict the outliers, and they would swamp a squared error."""
    if case.options.loss == "huber":
        return " --loss huber already limits their effect.", {}
    rank = case.solution.rank
    if (
        not case.allows(loss="huber")
        or len(case.sample) < max(FOLDS, 1.3 * rank + 3)
        or rank > 200
        or case.refits.levels
        or case.encoding.weights  # which would turn from precisions into counts of rows
    ):
        return "", {}
    try:
        before = case.refits.by_least_squares(case.solution.basis).mae
        after = case.refits.held_out(score_huber(case.refits.folds, case.solution.basis)).mae
    except FitlineError:
        return "", {}
    # The gain is not clear if leave-one-out, which the summary shows, does as well without it.
    shown = case.reported.mae if case.reported and case.refits.has_every_row else None
    if before and after and after < min((1 - WORTHWHILE / 2) * before, shown or np.inf):
        promise = gain_by_folds(case, before, after, "MAE")
        return f" If the data are right, use --loss huber: {promise}.", {"loss": "huber"}
    return " (--loss huber was tried: held-out error was not clearly better.)", {}
