"""Least squares on the levels of several categories at once, from their weights, their pairs' weights and their sums.

The largest category's block of the normal equations is diagonal, so it is eliminated exactly. What is left for the
others (the Schur complement) is solved by conjugate gradients where the levels mix well. Where they mix rarely those
stall, but the complement is then sparse, and is factorised.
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
from fitline.support.devices import Array, column_dots
from fitline.support.errors import FitlineError
from fitline.terms.absorbed import LevelVariances

DENSE_LEVELS = 500  # of the other categories together, up to which the complement is inverted outright
_DENSE_CELLS = 500_000  # the largest category's levels times those, up to which the variances are exact
_TRIAL_STEPS, _TRIAL_GAIN = 4, 1e-2  # where so many steps leave more of the error than this, the levels mix poorly
_PATIENCE, _MOST_STEPS = 60, 20_000
_MOST_PRODUCTS, _MOST_ELIMINATIONS = 5e8, 2e11  # to form the complement, and to factorise it
_SHARED_ENTRIES = 200_000  # pairs from which a product is shared between threads


class LevelEquations:
    """`pairs` has a sparse matrix for each two categories, in their order."""

    def __init__(self, weights: list[Array], pairs: dict[tuple[int, int], Any]) -> None:
        self.pairs, self.count = pairs, len(weights)
        self.largest = int(np.argmax([len(each) for each in weights]))
        self.others = [each for each in range(self.count) if each != self.largest]
        self.main, self.diagonal = weights[self.largest], np.concatenate([weights[each] for each in self.others])
        self.ends = np.cumsum([len(weights[each]) for each in self.others])
        self.crossings = [self._pair(self.largest, each).tocsr() for each in self.others]
        self.crossing = sparse.hstack(self.crossings, format="csr") if self.count > 2 else self.crossings[0]
        blocks = [
            [sparse.diags_array(weights[row]) if row == column else self._pair(row, column) for column in self.others]
            for row in self.others
        ]
        self.among_others = sparse.block_array(blocks, format="csr")

    def _pair(self, first: int, second: int) -> Any:
        return self.pairs[first, second] if first < second else self.pairs[second, first].T

    def effects(self, sums: list[Array], squares: Array) -> tuple[list[Array], Array]:
        """For each category, a row for each level; and the cross-products of the columns that those explain.

        `squares` are the columns' own, against which error is judged.
        """
        means = sums[self.largest] / self.main[:, None]
        right = np.vstack([sums[each] for each in self.others]) - self.crossing.T @ means
        # Below this, a column's right-hand side is the rounding error of its sums.
        floor = 1e-29 * squares + 1e-26 * column_dots(means, sums[self.largest])
        if len(self.diagonal) <= DENSE_LEVELS:
            solution = self._inverse @ right
            residual = right - self._complement @ solution
        else:
            solution, residual = self._iterated(right, floor)
        found = np.split(solution, self.ends[:-1])
        found.insert(self.largest, means - self.crossing @ solution / self.main[:, None])
        # With the residual's share, the error of these is the square of the solution's.
        return found, sums[self.largest].T @ means + right.T @ solution + solution.T @ residual

    @cached_property
    def rank(self) -> int:
        """Exact for two categories, and where the complement is inverted. Otherwise each further category loses the
        most levels that it would lose beside any one before it, which may count too many but never too few."""
        if self.count > 2 and len(self.diagonal) <= DENSE_LEVELS:
            return len(self.main) + int(np.count_nonzero(self._spectrum[0] > 1e-11))
        order = [self.largest, *self.others]
        lost = (
            max(_components(self._pair(order[at], each).tocsr()) for at in range(place))
            for place, each in enumerate(order)
            if place
        )
        return len(self.main) + len(self.diagonal) - sum(lost)

    def variances(self) -> LevelVariances:
        total = self.main.sum()
        own = np.append(1 / self.main - 1 / total, 0.0)
        if len(self.diagonal) > DENSE_LEVELS or len(self.main) * len(self.diagonal) > _DENSE_CELLS:
            # Each effect is taken as if the others' were known. On average over the rows that is right.
            alone, mobility = [], []
            for crossing, weights in zip(self.crossings, np.split(self.diagonal, self.ends[:-1]), strict=True):
                products = sparse.csr_array((crossing.data**2, crossing.indices, crossing.indptr), crossing.shape)
                left = weights - products.T @ (1 / self.main)
                alone.append(np.append(np.where(left > 1e-9 * weights, 1 / np.maximum(left, 1e-300), 0.0), 0.0))
                mobility.append(np.append(1 - products.sum(axis=1) / self.main**2, 1.0).clip(min=0))
            return LevelVariances(self.largest, own, [], [], alone, mobility)

        # The average level of a category is the blend of its levels, and is one more row of each of these.
        blends = np.split(np.eye(len(self.diagonal)), self.ends[:-1])
        blends = [np.vstack([each, (each @ self.diagonal / total) @ each]) for each in blends]
        mixes = np.vstack([self.crossing.toarray() / self.main[:, None], self.diagonal / total])
        projected = mixes @ self._inverse
        covariances = [first @ self._inverse @ second.T for first, second in combinations_with_replacement(blends, 2)]
        shared = [-projected @ each.T for each in blends]
        return LevelVariances(self.largest, own + np.vecdot(projected, mixes), covariances, shared, [], [])

    @cached_property
    def _complement(self) -> Any:
        scaled = sparse.diags_array(self.main**-0.5) @ self.crossing
        if scaled.nnz > 0.1 * np.prod(scaled.shape):
            scaled = scaled.toarray()
        return sparse.csr_array(self.among_others - scaled.T @ scaled)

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

        def step(_: int, part: tuple[Any, Array]) -> tuple[int, Array]:
            crossing, weights = part
            return 0, crossing.T @ (crossing @ vectors / weights[:, None])

        return np.asarray(self.among_others @ vectors - Threads()(map(Part, self._parts), step, operator.add).unwrap())

    @cached_property
    def _parts(self) -> list[tuple[Any, Array]]:
        parts = min(self.crossing.nnz // _SHARED_ENTRIES + 1, 8)
        cuts = np.linspace(0, len(self.main), parts + 1).astype(int)
        return [(self.crossing[start:stop], self.main[start:stop]) for start, stop in pairwise(cuts)]

    def _iterated(self, right: Array, floor: Array) -> tuple[Array, Array]:
        goal = np.maximum(1e-18 * column_dots(right, right / self.diagonal[:, None]), floor)
        solution, residual, first = np.zeros_like(right), right.copy(), 0.0
        steps = _conjugate(self._times, self.diagonal[:, None], residual, solution, goal)
        for step, left in enumerate(islice(steps, _PATIENCE)):
            first = first or left
            if left <= 1:
                return solution, residual
            if step == _TRIAL_STEPS and left > _TRIAL_GAIN**2 * first and self._is_thin:
                break
        if self._is_thin and (factors := _factorised(self._complement, self.diagonal)):
            steps = islice(
                _refined(self._complement, factors, self.diagonal[:, None], residual, solution, goal), _PATIENCE
            )
        if any(left <= 1 for left in islice(steps, _MOST_STEPS)):
            return solution, residual
        raise FitlineError(
            "The absorbed effects did not converge, as the categories' levels barely "
            "connect. Absorb fewer categories, or fit each connected set of rows on its own."
        )

    @cached_property
    def _is_thin(self) -> bool:
        return bool(np.sum(np.diff(self.crossing.indptr).astype(np.float64) ** 2) <= _MOST_PRODUCTS)


def _conjugate(
    times: Callable[[Array], Array], diagonal: Array, residual: Array, solution: Array, goal: Array
) -> Iterator[float]:
    """Updates `solution` and `residual` in place. Before each step, gives the worst column's error over its goal."""
    direction, last = np.zeros_like(residual), np.ones(residual.shape[1])
    while True:
        downhill = residual / diagonal
        size = column_dots(residual, downhill)
        yield float((size / (goal + 1e-300)).max())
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
    """Likewise, by solving for the residual again and again. Two rounds come first, since a slow mode hides in a small
    residual."""
    for done in count(1):
        step = solve(residual)
        solution += step
        residual -= complement @ step
        if done > 1:
            yield float((column_dots(residual, residual / diagonal) / (goal + 1e-300)).max())


def _factorised(complement: Any, diagonal: Array) -> Callable[[Array], Array] | None:
    """Solves with the complement, made definite by a trace of its diagonal. None if its factors would be too full."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    # The band of a banded order bounds the work. Levels that meet very many others, such as years, go last.
    damped = sparse.csr_array(complement + sparse.diags_array(1e-13 * diagonal))
    degrees = np.diff(damped.indptr)
    ordinary = np.flatnonzero(degrees <= 10 * np.sqrt(len(degrees)))
    work = float(len(degrees)) * (len(degrees) - len(ordinary)) ** 2
    if len(ordinary):
        graph = damped[ordinary][:, ordinary]
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        place = np.argsort(order)
        work += np.sum((place - np.minimum.reduceat(place[graph.indices], graph.indptr[:-1])).astype(np.float64) ** 2)
    if work > _MOST_ELIMINATIONS:
        return None
    factors = splu(damped.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    return lambda vectors: np.ascontiguousarray(factors.solve(vectors))


def _components(pairs: Any) -> int:
    """The connected sets of levels. A few of the pairs join most levels, which leaves few of the rest to look at."""
    from scipy.sparse.csgraph import connected_components

    sets = pairs.shape[1]
    # Each row's levels are joined to its first.
    left, right = np.repeat(pairs.indices[pairs.indptr[:-1]], np.diff(pairs.indptr)), pairs.indices
    for stride in (max(len(left) // (10 * sets), 1), 1):
        edges = (left[::stride], right[::stride])
        sets, labels = connected_components(sparse.coo_array((np.ones(len(edges[0])), edges), (sets, sets)), False)
        if sets == 1 or stride == 1:
            break
        left, right = labels[left], labels[right]
        left, right = left[left != right], right[left != right]
    return int(sets)
