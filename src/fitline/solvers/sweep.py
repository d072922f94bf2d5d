"""Holding coefficients at 0, one group after another, without solving again."""

import numpy as np

from fitline.support.devices import Array


class Sweep:
    """Coefficients are `whitener @ projections`. Holding some at 0 projects their rows of the whitener away."""

    def __init__(self, whitener: Array, projections: Array) -> None:
        self.whitener = whitener
        self.projections = projections

    @property
    def coefficients(self) -> Array:
        return np.asarray(self.whitener @ self.projections)

    def costs(self, groups: list[list[int]]) -> Array:
        """How much the residual sum of squares would rise without each group."""
        firsts = self.whitener[[group[0] for group in groups]]
        costs = (firsts @ self.projections) ** 2 / np.einsum("ij,ij->i", firsts, firsts)
        for place, group in enumerate(groups):
            if len(group) > 1:
                triangle = np.asarray(np.linalg.qr(np.vstack([self.whitener[group], self.projections]).T, mode="r"))
                costs[place] = np.sum(triangle[: len(group), -1] ** 2)
        return np.asarray(costs)

    def remove(self, group: list[int]) -> None:
        span = self._span(group)
        self.projections = self.projections - span @ (self.projections @ span)
        self.whitener = self.whitener - (self.whitener @ span) @ span.T
        self.whitener[group] = 0.0

    def _span(self, group: list[int]) -> Array:
        rows = self.whitener[group].T
        return np.asarray(rows / np.sqrt(rows.T @ rows) if len(group) == 1 else np.linalg.qr(rows)[0])
