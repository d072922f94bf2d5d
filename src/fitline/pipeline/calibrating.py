"""Choosing the held-out residuals that calibrate a model's prediction intervals, and whether they are its default."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.checks import normality, variance
from fitline.inference.calibration import LEAST_ROWS, Calibration
from fitline.inference.held_out import CALIBRATION_ROWS, HeldOut, joined_held_out
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Sampler, Watcher
from fitline.inference.scored import SELF_FITTED, Scored
from fitline.model.result import Fitted
from fitline.pipeline.describing import later
from fitline.search.choice import Choice, scheme_for
from fitline.solvers.solution import Solution
from fitline.support.deferred import Deferred
from fitline.support.devices import Array
from fitline.tables.table import spread
from fitline.terms.design import Design
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.scoring import held_out_errors

# With so many rows for each coefficient, training residuals are within about 5% of held-out ones.
_ROWS_PER_COEFFICIENT = 20


def has_closed_form(solution: Solution) -> bool:
    """Whether the training residuals tell the held-out ones: by their leverage, or because that must be small."""
    return solution.inference != "none" or solution.summary.rows >= _ROWS_PER_COEFFICIENT * solution.rank


def _left_out_singly(solution: Solution, scored: Scored, places: Array) -> HeldOut:
    """Of the training rows at these places, where `has_closed_form`."""
    if solution.inference == "none":
        return HeldOut.of(scored.rows, scored.residuals / (1 - solution.rank / solution.summary.rows), places)
    return HeldOut.of(scored.rows, scored.residuals, places, scored.leverage)


def watcher(solution: Solution, seed: int) -> Watcher:
    """Gathers a list of `HeldOut`: by the closed form, or else from the rows that a split holds out."""
    sampler = Sampler(solution.summary.rows / CALIBRATION_ROWS, seed)

    def singly(scored: Scored, _: Scored) -> list[HeldOut]:
        return [_left_out_singly(solution, scored, sampler.chosen(scored.rows))]

    def of_split(scored: Scored, _: Scored) -> list[HeldOut]:
        groups = np.zeros(0) if scored.rows.groups is None else scored.rows.groups
        return [HeldOut.of(scored.rows, scored.residuals, np.flatnonzero(groups >= FOLDS))]

    return singly if has_closed_form(solution) else of_split


def by_choice(design: Design, choice: Choice) -> list[HeldOut]:
    """From the folds that chose the model, if any did. This takes a pass."""
    if choice.scores is None:
        return list(choice.residuals)
    scheme = scheme_for(design, design.options)
    if not design.options.penalty:
        scheme = without_empty_cells(scheme, choice.scores.basis)
    return held_out_errors(scheme, choice.scores, log_target=False)[1]


def of_sample(solution: Solution, predictor: Predictor, rows: Rows) -> Deferred[Calibration] | None:
    """From a sample of the training rows, where `has_closed_form`."""

    def held_out(some: Rows) -> HeldOut:
        return _usable(solution, _left_out_singly(solution, Scored.of(predictor, some), np.arange(len(some))))

    # No more rows than the rank can fit themselves. Where that leaves it open whether enough do not, a few tell.
    if len(rows) - solution.rank < LEAST_ROWS and len(held_out(rows.take(spread(len(rows))))) < LEAST_ROWS:
        return None
    return later(solution, lambda: Calibration.of([held_out(rows)]))


def of_residuals(
    solution: Solution, alike: Sequence[HeldOut], *strangers: Sequence[HeldOut]
) -> Deferred[Calibration] | None:
    """From the pieces of each kind of row, whichever scheme held them out. None if every kind has too few."""

    def enough(*kinds: Sequence[HeldOut]) -> list[HeldOut]:
        usable = (_usable(solution, joined_held_out(pieces)) for pieces in kinds if pieces)
        return [each for each in usable if len(each) >= LEAST_ROWS]

    own, others = enough(alike), enough(*strangers)
    return Deferred(partial(Calibration.of, own, others)) if own or others else None


def _usable(solution: Solution, held_out: HeldOut) -> HeldOut:
    """A row that fits itself is like one with a new level, whose interval is widened on its own account."""
    held_out = held_out.take(np.isfinite(held_out.residuals) & (held_out.leverage < SELF_FITTED))
    return held_out.as_copies() if solution.is_huber else held_out


def calibrated(
    fitted: Fitted, solution: Solution, calibration: Deferred[Calibration] | None, *, is_needed: bool = False
) -> Fitted:
    """The model with these intervals. They are its default if they are needed, as the caller or the checks may say."""
    warned = {each.name for each in fitted.result.checks if each.status == "warn"}
    is_preferred = is_needed or solution.inference != "classical" or bool(warned & {variance.NAME, normality.NAME})
    predictor = replace(fitted.predictor, calibration=calibration, prefers_calibration=is_preferred)
    return replace(fitted, predictor=predictor, result=fitted.result.amended(intervals=predictor.default_method()))
