"""Conjugate gradients: descent whose steps never undo one another, so that it needs no learning rate."""

from collections.abc import Callable, Iterator

import numpy as np

from fitline.support.devices import Array


def conjugate_steps(curvature: Array, downhill: Callable[[Array], Array], point: Array) -> Iterator[Array]:
    """Runs of iterates, one a column. Each run starts from a fresh gradient and has at most a step for each term."""
    size = len(point)
    while True:
        residual = downhill(point)
        small = 1e-28 * (residual @ residual)
        directions, bent, run = np.empty((size, size)), np.empty((size, size)), [point]
        for step in range(size):
            # In exact arithmetic only the last direction need be removed. In floating point, removing them all
            # keeps badly conditioned problems to about one step a term.
            direction = residual - (bent[:step] @ residual) @ directions[:step]
            direction -= (bent[:step] @ direction) @ directions[:step]
            image = curvature @ direction
            if not (bend := direction @ image) > 0 or residual @ residual <= small:
                break
            directions[step], bent[step] = direction / np.sqrt(bend), image / np.sqrt(bend)
            length = directions[step] @ residual
            point, residual = point + length * directions[step], residual - length * bent[step]
            run.append(point)
        yield np.array(run[1:] or run).T
