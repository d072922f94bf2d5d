"""Steps of mini-batch descent, with the shuffled rows fetched ahead."""

import numpy as np

from fitline.summary.compiled.machinery import dot, index, prefetch, run
from fitline.support.devices import Array

_AHEAD = 16  # rows


def _steps(cells: Array, order: Array, batch: Array, rates: Array, point: Array) -> None:
    size, last = len(point), len(order) - 1
    width, gradient = size + 1, np.zeros(size)
    for step in range(len(rates)):
        for place in range(step * batch[0], min((step + 1) * batch[0], len(order))):
            ahead = np.intp(cells.ctypes.data) + 8 * width * order[min(place + _AHEAD, last)]
            for offset in range(0, 8 * width + 56, 64):
                prefetch(ahead + offset)
            row = cells[width * order[place] :]
            error = dot(row, point, size) - row[size]
            for term in range(size):
                gradient[index(term)] += error * row[index(term)]
        for term in range(size):
            point[index(term)] -= rates[step] * gradient[index(term)]
            gradient[index(term)] = 0.0


def take_steps(rows: Array, order: Array, batch: int, rates: Array, point: Array) -> None:
    """Move `point` against each batch's summed gradient, by its rate. A row holds its terms, then its target."""
    run(_steps, (rows.ravel(), order, np.array([batch]), rates), (point,))
