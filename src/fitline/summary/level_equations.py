"""Least squares on the levels of several categories at once, from their weights, their pairs' weights and their sums.

The largest category's block of the normal equations is diagonal, so it is eliminated exactly. What is left for the
others (the Schur complement) is inverted where it is small, and solved by conjugate gradients where the levels mix
well. Where they mix rarely those stall, but the complement is then sparse, and is factorised.
"""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import combinations_with_replacement, count, islice, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.summary.level_graphs import connected_sets, factorised, set_of_each
from fitline.support.devices import Array, column_dots
from fitline.support.errors import FitlineError
from fitline.terms.absorbed import LevelSets, LevelVariances

DENSE_LEVELS = 500  # of the other categories together, up to which the complement is inverted outright
_DENSE_CELLS = 500_000  # the largest category's levels times those, up to which the variances are exact
_TRIAL_STEPS, _TRIAL_GAIN = 3, 1e-4  # where so many steps leave more of the squared error, the levels mix poorly
_PATIENCE, _MOST_STEPS = 60, 20_000
_MOST_PRODUCTS = 5e8  # that forming the complement may take
_SHARED_LEVELS = 50_000  # of the largest category, for each part of a product that threads share


class LevelEquations:
    """`pairs` has a matrix of weights, sparse or dense, for each two categories in their order."""

    def __init__(self, weights: list[Array], pairs: dict[tuple[int, int], Any]) -> None:
        self.pairs, self.weights = pairs, weights
        self.largest = int(np.argmax([len(each) for each in weights]))
        self.others = [each for each in range(len(weights)) if each != self.largest]
        self.main, self.diagonal = weights[self.largest], np.concatenate([weights[each] for each in self.others])
        self.cuts = np.cumsum([len(weights[each]) for each in self.others])[:-1]
        self.crossings = [self._pair(self.largest, each) for each in self.others]
        self.among_others = _assembled([[self._pair(row, column) for column in self.others] for row in self.others])

    def _pair(self, first: int, second: int) -> Any:
        if first == second:
            return sparse.diags_array(self.weights[first])
        if first < second:
            return self.pairs[first, second]
        turned = self.pairs[second, first].T
        return turned.tocsr() if sparse.issparse(turned) else turned

    def effects(self, sums: list[Array], squares: Array) -> tuple[list[Array], Array]:
        """For each category, a row for each level; and the cross-products of the columns that those explain.

        `squares` are the columns' own, against which error is judged.
        """
        means = sums[self.largest] / self.main[:, None]
        by_largest = sums[self.largest].T @ means
        right = np.vstack([sums[each] for each in self.others]) - _gathered(self.crossings, means)
        if len(self.diagonal) <= DENSE_LEVELS:
            solution = self._inverse @ right
            residual = right - self._complement @ solution
        else:
            # Below this, a column's right-hand side is the rounding error of its sums.
            solution, residual = self._iterated(right, 1e-29 * squares + 1e-26 * by_largest.diagonal())
        found = np.split(solution, self.cuts)
        found.insert(self.largest, means - _spread(self.crossings, found, self.main))
        # With the residual's share, the error of the cross-products is the square of the solution's.
        return found, by_largest + right.T @ solution + solution.T @ residual

    @cached_property
    def rank(self) -> int:
        """Exact for two categories, and where the complement is inverted.

        Otherwise each further category loses the most levels that it would beside any one before it.
        """
        if len(self.others) > 1 and len(self.diagonal) <= DENSE_LEVELS:
            return len(self.main) + int(np.count_nonzero(self._spectrum[0] > 1e-11))
        order = [self.largest, *self.others]
        lost = [
            max(connected_sets(self._pair(earlier, order[at])) for earlier in order[:at]) for at in range(1, len(order))
        ]
        return len(self.main) + len(self.diagonal) - sum(lost)

    def sets(self) -> tuple[LevelSets, ...]:
        """For each two categories whose levels are not all connected."""
        if self.rank == len(self.main) + len(self.diagonal) - len(self.others):
            return ()
        found = (LevelSets(np.array(both), *set_of_each(pairs)) for both, pairs in self.pairs.items())
        return tuple(each for each in found if each.second.any())

    def variances(self) -> LevelVariances:
        total = self.main.sum()
        own = np.append(1 / self.main - 1 / total, 0.0)
        if len(self.diagonal) > DENSE_LEVELS or len(self.main) * len(self.diagonal) > _DENSE_CELLS:
            # Each effect is taken as if the others' were known. On average over the rows that is right.
            alone, mobility = [], []
            for crossing, other in zip(self.crossings, self.others, strict=True):
                squares = crossing**2
                left = self.weights[other] - squares.T @ (1 / self.main)
                alone.append(np.append(1 / np.where(left > 1e-9 * self.weights[other], left, np.inf), 0.0))
                mobility.append(np.append(1 - squares @ np.ones(len(left)) / self.main**2, 1.0).clip(min=0))
            return LevelVariances(self.largest, own, [], [], alone, mobility)

        # The average level of a category is the blend of its levels, and is one more row of each of these.
        levels = np.split(np.eye(len(self.diagonal)), self.cuts)
        levels = [np.vstack([each, (each @ self.diagonal / total) @ each]) for each in levels]
        mixes = np.vstack([_assembled([self.crossings]).toarray() / self.main[:, None], self.diagonal / total])
        projected = mixes @ self._inverse
        covariances = [first @ self._inverse @ second.T for first, second in combinations_with_replacement(levels, 2)]
        shared = [-projected @ each.T for each in levels]
        return LevelVariances(self.largest, own + np.vecdot(projected, mixes), covariances, shared, [], [])

    @cached_property
    def _complement(self) -> Any:
        scaled = [sparse.diags_array(1 / self.main) @ each for each in self.crossings]
        return self.among_others - _assembled([[row.T @ column for column in scaled] for row in self.crossings])

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        scales = self.diagonal**-0.5
        values, vectors = np.linalg.eigh(self._complement.toarray() * scales * scales[:, None])
        return values, vectors * scales[:, None]

    @cached_property
    def _inverse(self) -> Array:
        values, vectors = (each[..., len(self.diagonal) + len(self.main) - self.rank :] for each in self._spectrum)
        return np.asarray((vectors / np.maximum(values, 1e-15)) @ vectors.T)

    def _times(self, vectors: Array) -> Array:
        """The complement times these, without forming it."""

        def step(_: int, part: tuple[list[Any], Array]) -> tuple[int, Array]:
            crossings, weights = part
            return 0, _gathered(crossings, _spread(crossings, np.split(vectors, self.cuts), weights))

        return np.asarray(self.among_others @ vectors - Threads()(map(Part, self._parts), step, operator.add).unwrap())

    @cached_property
    def _parts(self) -> list[tuple[list[Any], Array]]:
        edges = np.linspace(0, len(self.main), min(2 * (len(self.main) // _SHARED_LEVELS), 16) + 2).astype(int)
        parts = (slice(start, stop) for start, stop in pairwise(edges))
        return [([each[part] for each in self.crossings], self.main[part]) for part in parts]

    def _iterated(self, right: Array, floor: Array) -> tuple[Array, Array]:
        """The solution and its residual."""
        diagonal = self.diagonal[:, None]
        goal = np.maximum(1e-18 * column_dots(right, right / diagonal), floor) + 1e-300
        solution, residual = np.zeros_like(right), right.copy()
        # The work of forming the complement, in which each level of the largest category pairs all that it meets.
        products = sum(
            np.sum(np.diff(each.indptr).astype(float) ** 2) for each in self.crossings if sparse.issparse(each)
        )
        steps, first = _conjugate(self._times, diagonal, residual, solution, goal), 0.0
        for step, left in enumerate(islice(steps, _PATIENCE)):
            first = first or left
            if left <= 1:
                return solution, residual
            if step == _TRIAL_STEPS and left > _TRIAL_GAIN * first and products <= _MOST_PRODUCTS / 10:
                break
        if products <= _MOST_PRODUCTS and (solve := factorised(self._complement, self.diagonal)):
            steps = islice(_refined(self._complement, solve, diagonal, residual, solution, goal), _PATIENCE)
        if any(left <= 1 for left in islice(steps, _MOST_STEPS)):
            return solution, residual
        raise FitlineError(
            "The absorbed effects did not converge, as the categories' levels barely connect. Absorb fewer "
            "categories, or fit each connected set of rows on its own."
        )


def _assembled(blocks: list[list[Any]]) -> Any:
    return sparse.block_array([[sparse.coo_array(block) for block in row] for row in blocks], format="csr")


def _spread(crossings: list[Any], effects: list[Array], weights: Array) -> Array:
    """For each level of the largest category, the mean of the others' effects over its rows."""
    total = crossings[0] @ effects[0]
    for crossing, each in zip(crossings[1:], effects[1:], strict=True):
        total += crossing @ each
    total /= weights[:, None]
    return np.asarray(total)


def _gathered(crossings: list[Any], effects: Array) -> Array:
    """For each level of the other categories, the sum of the largest's effects over its rows."""
    return np.vstack([each.T @ effects for each in crossings])


def _conjugate(
    times: Callable[[Array], Array], diagonal: Array, residual: Array, solution: Array, goal: Array
) -> Iterator[float]:
    """Updates `solution` and `residual` in place. Before each step, gives the worst column's error over its goal."""
    direction, last = np.zeros_like(residual), np.ones(residual.shape[1])
    while True:
        downhill = residual / diagonal
        size = column_dots(residual, downhill)
        yield float((size / goal).max())
        moving = size > goal
        direction = (downhill + size / last * direction) * moving
        image = times(direction)
        length = size / np.where(moving, column_dots(direction, image), np.inf)
        solution += length * direction
        residual -= length * image
        last = np.where(moving, size, 1.0)


def _refined(
    complement: Any, solve: Callable[[Array], Array], diagonal: Array, residual: Array, solution: Array, goal: Array
) -> Iterator[float]:
    """Likewise, by solving for the residual again and again: at least twice, as a slow mode hides in a small one."""
    for done in count(1):
        step = solve(residual)
        solution += step
        residual -= complement @ step
        if done > 1:
            yield float((column_dots(residual, residual / diagonal) / goal).max())
