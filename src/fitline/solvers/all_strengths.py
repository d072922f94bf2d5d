"""A lasso or elastic net at many strengths at once, so that each step is one matrix product for them all.

Each round admits the terms that violate the optimality conditions, takes conjugate-gradient steps on the quadratic that
the signs give, and stops at 0 any slope that would cross it. That is quick unless the terms are badly conditioned.
"""

import numpy as np

from fitline.solvers.problem import SummaryProblem
from fitline.support.devices import Array

# On the optimality conditions, beside the target's norm. It must not grow with the slopes, as a step along a dependency
# among the terms can make those as large as rounding allows.
_TOLERANCE = 2e-11
_ROUNDS, _STEPS, _RETREATS = 30, 40, 8
# So many rounds that use up their steps, or take so many for a rough goal, show badly conditioned terms.
_SLOW_ROUNDS, _SLOW_STEPS = 2, 8
_ADMITTED = 0.1  # of the worst violation; admitting all overshoots where terms are correlated
_ROUGHLY = 0.3  # what a round may leave of the gradient while many signs are still changing


@np.errstate(all="ignore")
def settle(problem: SummaryProblem, l1: Array, l2: Array, positive: bool, guess: Array | None) -> tuple[Array, Array]:
    """A row of slopes for each pair of strengths, and a mask of the rows that reached the optimum."""
    found, settled = np.zeros((len(l1), len(problem.diagonal))), np.zeros(len(l1), dtype=bool)
    pending, l1, l2, slow_rounds = np.arange(len(l1)), l1[:, None], l2[:, None], 0
    slopes, norms = found.copy(), np.sqrt(np.abs(problem.diagonal) + l2)
    norms[norms == 0] = 1.0
    tolerance = _TOLERANCE * np.sqrt(abs(problem.total))
    if guess is not None:
        slopes += guess * (problem.diagonal > 0)
    for _ in range(_ROUNDS):
        signs, downhill = np.sign(slopes), problem.correlations - slopes @ problem.gram - l2 * slopes
        excess = np.where(signs, np.abs(downhill - l1 * signs), (downhill if positive else np.abs(downhill)) - l1)
        excess /= norms
        worst = excess.max(axis=1, initial=0.0)
        enters = (signs == 0) & (excess > _ADMITTED * worst[:, None])
        signs += enters * np.sign(downhill)
        gradient, is_optimal = (downhill - l1 * signs) * np.abs(signs), worst <= tolerance
        found[pending[is_optimal]], settled[pending[is_optimal]] = slopes[is_optimal], True
        if is_optimal.all() or slow_rounds >= _SLOW_ROUNDS:
            break
        if is_optimal.any():
            rest = np.flatnonzero(~is_optimal)
            pending, l1, l2, norms = pending[rest], l1[rest], l2[rest], norms[rest]
            slopes, signs, gradient = slopes[rest], signs[rest], gradient[rest]
        scaling, goal = np.abs(signs) / norms**2, tolerance**2 / 4
        if is_rough := np.count_nonzero(enters.any(axis=1)) > len(pending) / 5:
            goal = np.maximum(goal, _ROUGHLY**2 * np.vecdot(gradient, gradient * scaling))
        step, taken = _conjugate_steps(problem.gram, l2, gradient.copy(), scaling, goal)
        slow_rounds += taken >= (_SLOW_STEPS if is_rough else _STEPS)
        _move(slopes, step, signs, gradient, problem.gram, l2)
    return found, settled


def _conjugate_steps(gram: Array, l2: Array, gradient: Array, scaling: Array, goal: Array) -> tuple[Array, int]:
    """How far each row moves, and the steps taken. `scaling` is 0 for a slope that stays at 0."""
    moved, direction = np.zeros(gradient.shape), gradient * scaling
    size, has_ridge = np.vecdot(gradient, direction), l2.any()
    for taken in range(1, _STEPS + 1):
        image = direction @ gram
        if has_ridge:
            image += l2 * direction
        length = (size / (np.vecdot(direction, image) + 1e-300))[:, None]
        moved += length * direction
        image *= length
        gradient -= image
        scaled = gradient * scaling
        last, size = size, np.vecdot(gradient, scaled)
        if (size <= goal).all():
            return moved, taken
        direction *= (size / (last + 1e-300))[:, None]
        direction += scaled
    return moved, _STEPS


def _move(slopes: Array, step: Array, signs: Array, gradient: Array, gram: Array, l2: Array) -> None:
    """In place, with no slope crossing 0. A row whose cost would not fall tries a shorter step."""
    rows = np.arange(len(step))
    for _ in range(_RETREATS):
        own = slopes[rows]
        moved = np.where((own + step) * signs[rows] > 0, step, -own)
        falls = np.vecdot(moved, gradient[rows] - (moved @ gram + l2[rows] * moved) / 2) > 0
        slopes[rows[falls]] += moved[falls]
        if falls.all():
            return
        rows, step = rows[~falls], step[~falls] / 3
