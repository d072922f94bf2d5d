"""Lasso, elastic net and non-negative least squares by an active-set method.

Once the signs of the slopes are fixed, the cost is a quadratic. Each round admits the terms that most violate the
optimality conditions, and moves to that quadratic's minimum, releasing any term that reaches 0 on the way. The cost
falls in every round, and the end is the exact optimum however correlated the terms are.
"""

from contextlib import suppress

import numpy as np

from fitline.solvers import all_strengths
from fitline.solvers.cholesky import whitener_of
from fitline.solvers.problem import Penalty, Problem, SummaryProblem
from fitline.support.devices import Array
from fitline.support.errors import FitlineError

MOST_ROUNDS = 1000
_DIRECT_SOLVES = 4  # that together cost about as much as one inverse
_TERMS_PER_STRENGTH = 8  # past this, taking the strengths together saves little and may waste much


def minimise(
    problem: Problem,
    l1: float,
    l2: float,
    positive: bool = False,
    start: Array | None = None,
    most_rounds: int | None = None,
) -> tuple[Array, int]:
    """The slopes, and the number of rounds taken. A `start` for another number of terms is ignored."""
    rounds = most_rounds or MOST_ROUNDS
    usable = start is not None and len(start) == len(problem.diagonal)
    slopes = np.array(start) if usable else np.zeros(len(problem.diagonal))
    norms = np.sqrt(np.abs(problem.diagonal) + l2)
    norms[norms == 0] = 1.0
    for done in range(rounds + 1):
        signs = np.sign(slopes)
        downhill = problem.downhill(slopes) - l2 * slopes
        excess = (downhill if positive else np.abs(downhill)) - l1
        excess = np.where(signs, np.abs(downhill - l1 * signs), excess) / norms
        tolerance = 1e-13 * (np.sqrt(abs(problem.total)) + np.abs(slopes) @ norms)
        if excess.max(initial=0.0) <= tolerance:
            return slopes, max(done, 1)
        places, entering = np.flatnonzero(signs), np.flatnonzero((excess > tolerance) & (signs == 0))
        # A lasso keeps no more terms than there are rows, so admitting many more is wasted work.
        room = max(32, len(places) if l2 else min(len(places), problem.rows - len(places)))
        if len(entering) > room:
            entering = entering[np.argpartition(-excess[entering], room)[:room]]
        signs[entering] = np.sign(downhill[entering])
        places = np.concatenate([places, entering])
        scales = 1 / norms[places]
        curvature = problem.block(places) * scales * scales[:, None]
        # The trace of damping makes dependent terms solvable; the next round removes its effect.
        curvature.flat[:: len(places) + 1] = 1 + 1e-15 * (len(places) + 50)
        gradient = (l1 * signs - downhill)[places] * scales
        quadratic = (curvature, gradient, slopes[places] / scales, signs[places])
        point = _directly(*quadratic)
        slopes[places] = (_within_signs(*quadratic) if point is None else point) * scales
    raise FitlineError(
        f"The penalised fit did not converge in {rounds:,} rounds. Allow more of them, use a larger --alpha, "
        "or lower --degree."
    )


def _directly(curvature: Array, gradient: Array, point: Array, signs: Array) -> Array | None:
    """The quadratic's minimum, without those new terms that would start off with the wrong sign.

    A solve is several times quicker than the inverse that `_within_signs` needs. None where this does not lead
    downhill, or an earlier slope would cross 0.
    """
    free, own = np.arange(len(point)), curvature
    with suppress(np.linalg.LinAlgError):
        for _ in range(_DIRECT_SOLVES):
            moved = point.copy()
            moved[free] -= np.linalg.solve(own, gradient[free])
            crosses = moved * signs < 0
            if not np.count_nonzero(crosses):
                return moved if gradient @ (moved - point) < 0 else None
            if np.count_nonzero(point[crosses]):
                return None
            free = free[~crosses[free]]
            own = curvature.take(free, axis=0).take(free, axis=1)
    return None


def _within_signs(curvature: Array, gradient: Array, point: Array, signs: Array) -> Array:
    """Head for the quadratic's minimum. A slope that would change sign is held at 0, and the rest go on."""
    whitener = _damped_whitener(curvature)
    projections = -gradient @ whitener
    held = np.empty((0, len(point)))  # orthonormal directions that would move a held slope
    free = np.ones(len(point), dtype=bool)
    while True:
        step = np.where(free, whitener @ projections, 0.0)
        crossing = np.flatnonzero((point + step) * signs < 0)
        if not len(crossing):
            return np.asarray(point + step)
        shares = -point[crossing] / step[crossing]
        first = crossing[np.lexsort(((step * signs)[crossing], shares))[0]]
        point = point + shares.min() * step
        point[(point * signs < 0)] = point[first] = 0.0
        free[first] = False
        direction = whitener[first] - (held @ whitener[first]) @ held
        direction -= (held @ direction) @ held
        direction /= np.sqrt(direction @ direction)
        held = np.vstack([held, direction])
        projections = (1 - shares.min()) * (projections - direction * (direction @ projections))


def _damped_whitener(curvature: Array) -> Array:
    for damping in (0.0, 1e-11, 1e-8):
        try:
            return whitener_of(curvature + damping * np.eye(len(curvature)) if damping else curvature)
        except np.linalg.LinAlgError:
            continue
    raise FitlineError("The terms are too nearly constant for a penalised fit. Centre them, or lower --degree.")


def path(problem: Problem, l1: Array, l2: Array, positive: bool = False, guess: Array | None = None) -> Array:
    """A column of slopes for each pair of strengths, from the strongest down. A `guess` is laid out alike.

    Those that do not settle all at once are taken one by one, each starting from those before.
    """
    found, settled = np.zeros((len(l1), len(problem.diagonal))), np.zeros(len(l1), dtype=bool)
    if isinstance(problem, SummaryProblem) and len(l1) > max(1, len(problem.diagonal) / _TERMS_PER_STRENGTH):
        found, settled = all_strengths.settle(problem, l1, l2, positive, None if guess is None else guess.T)
    for place in np.flatnonzero(~settled):
        start = _extrapolated(found[:place], l1[: place + 1]) if place else None
        found[place] = minimise(problem, l1[place], l2[place], positive, start)[0]
    return found.T


def _extrapolated(found: Array, l1: Array) -> Array:
    """The slopes at the next strength, if they go on as they have. A lasso's do, until one enters or leaves."""
    if len(found) < 2 or not l1[-3] - l1[-2] >= l1[-2] - l1[-1] > 0:
        return np.asarray(found[-1])
    ahead = found[-1] + (found[-1] - found[-2]) * (l1[-2] - l1[-1]) / (l1[-3] - l1[-2])
    return np.where(ahead * found[-1] > 0, ahead, 0.0)


def duality_gap(problem: Problem, penalty: Penalty, slopes: Array) -> float:
    """A bound on how far the cost is above its least, for each unit of weight. It is 0 at the optimum."""
    l1, l2 = penalty.strengths(problem.weight)
    downhill = problem.downhill(slopes) - l2 * slopes
    largest = (downhill if penalty.positive else np.abs(downhill)).max(initial=0.0)
    # The residuals, shrunk until they are feasible, are the dual point.
    shrink = l1 / largest if largest > l1 > 0 else 1.0
    squares = problem.total - slopes @ (problem.correlations + downhill)
    gap = (1 - shrink) ** 2 * squares / 2 + l1 * np.abs(slopes).sum() - shrink * (slopes @ downhill)
    return float(max(gap, 0.0) / problem.weight)
