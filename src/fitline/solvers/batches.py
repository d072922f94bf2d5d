"""Mini-batch and stochastic descent. Rows stream through a window, which is shuffled and cut into batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fitline.passes.threads import Threads
from fitline.solvers.scaled import Space
from fitline.summary import compiled
from fitline.summary.products import block_rows
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.tables.table import Source
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN

WINDOW_CELLS = 2**24  # 128 MB
_COMPILED_STEPS = 20_000  # NumPy takes these in less time than numba needs to load
_CELLS_A_STEP = 1000  # that cost NumPy as much as a step's own overhead
_LEAST_FALL = 30  # how many times smaller the automatic rate becomes during a run of many batches


@dataclass(frozen=True)
class Schedule:
    """The rate at step t, from 0, is `rate / (1 + decay * t)`."""

    rate: float
    decay: float | None = None  # None for the textbook method

    def __str__(self) -> str:
        return f"{self.rate:g} / (1 + {self.decay:g} t)" if self.decay else f"{self.rate:g}"

    def of_batches(self, first: int, rows: int, batch: int) -> Array:
        """For each batch of so many rows, what its summed gradient is multiplied by."""
        rates = self.rate / batch / (1 + (self.decay or 0.0) * np.arange(first, first + -(-rows // batch)))
        # The textbook averages over a short last batch too. Its few rows then jolt the result, however long the run.
        if self.decay is None and rows % batch:
            rates[-1] *= batch / (rows % batch)
        return rates


def refuse_dask(table: Source) -> None:
    if not isinstance(table.runner, Threads):
        raise FitlineError(
            "--batch-size takes the rows in turn, in one process, so it cannot run on Dask. Leave it out: descent on "
            "all the rows needs only one pass."
        )


class Batches:
    def __init__(self, data: Dataset, space: Space, size: int) -> None:
        self.data, self.space, self.rows = data, space, space.solution.summary.rows
        self.size = min(size, self.rows)
        cells = len(space.solution.basis.terms) + 2
        self.window = min(max(WINDOW_CELLS // cells // self.size, 1) * self.size, self.rows)

    def automatic(self, epochs: int) -> Schedule:
        """A first rate at which no row's step overshoots, and the decay of 1 / t that averages the noise away.

        The decay is as quick as the flattest direction allows. Both are rounded, so that the summary can state them.
        """
        curvatures, count = np.linalg.eigvalsh(self.space.curvature), -(-self.rows // self.size)
        if curvatures[-1] <= 0:
            return Schedule(1.0, 0.0)
        longest: list[float] = []
        self._each_window(lambda rows: longest.append(np.einsum("ij,ij->i", rows[:, :-1], rows[:, :-1]).max()))
        rate = 1 / ((1 - 1 / self.size) * curvatures[-1] + max(longest) / self.size)
        flattest = curvatures[curvatures > 1e-12 * curvatures[-1]][0]
        decay = max(rate * flattest / 2 * (1 - self.size / self.rows), min(_LEAST_FALL, count - 1) / (count * epochs))
        return Schedule(float(f"{rate:.3g}"), float(f"{decay:.3g}"))

    def epochs(self, start: Array, schedule: Schedule, seed: int) -> Iterator[Array]:
        """The point after each epoch, as a column."""
        random, point, steps, work = np.random.default_rng(seed), start.copy(), 0, 0.0

        def descend(rows: Array) -> None:
            nonlocal steps, work
            order, rates = random.permutation(len(rows)), schedule.of_batches(steps, len(rows), self.size)
            steps, work = steps + len(rates), work + len(rates) + rows.size / _CELLS_A_STEP
            if work >= _COMPILED_STEPS and compiled.available():
                from fitline.summary.compiled.descending import take_steps

                take_steps(rows, order, self.size, rates, point)
            else:
                _take_steps(rows, order, self.size, rates, point)

        while True:
            self._each_window(descend)
            yield point[:, None].copy()

    def _each_window(self, use: Callable[[Array], None]) -> None:
        if self.window == self.rows:
            use(self._all_rows)
        else:
            self._stream(use)

    @cached_property
    def _all_rows(self) -> Array:
        windows: list[Array] = []
        self._stream(windows.append)
        return windows[0]

    def _stream(self, use: Callable[[Array], None]) -> None:
        """Parts are read on several threads, and merge in order on this one. Merging pours them into the window."""
        window, filled = np.empty((self.window, len(self.space.slope) + 1)), 0

        def pour(earlier: list[Array], later: list[Array]) -> list[Array]:
            nonlocal filled
            for block in earlier + later:
                while len(block):
                    count = min(len(block), len(window) - filled)
                    window[filled : filled + count], block = block[:count], block[count:]
                    filled = (filled + count) % len(window)
                    if not filled:
                        use(window)
            return []

        pour(self.data.reduce(partial(_scaled_blocks, self.space), pour), [])
        if filled:
            use(window[:filled])


def _scaled_blocks(space: Space, rows: Rows) -> list[Array]:
    rows = rows.part(TRAIN).on_host()
    return [space.of_rows(block) for block in rows.blocks(block_rows(rows, len(space.active) + 1)) if len(block)]


@np.errstate(all="ignore")
def _take_steps(rows: Array, order: Array, batch: int, rates: Array, point: Array) -> None:
    for step, rate in enumerate(rates.tolist()):
        chosen = rows.take(order[step * batch : (step + 1) * batch], axis=0)
        terms = chosen[:, :-1]
        point -= rate * (terms.dot(point) - chosen[:, -1]).dot(terms)
