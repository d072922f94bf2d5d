"""The correlations of the columns as they are, without their powers and products."""

from dataclasses import dataclass

import numpy as np

from fitline.checks.case import Case
from fitline.support.devices import Array
from fitline.terms.rows import weights_of


@dataclass(frozen=True)
class Overlap:
    groups: dict[str, list[int]]  # each column's vectors: one for a number, one for each level of a category
    vectors: Array  # centred, weighted and of norm 1
    target: Array  # likewise

    @staticmethod
    def of(case: Case) -> "Overlap":
        owners = [name for name, places in case.linear_terms.items() for _ in places] + list(case.large_effects)
        variables = case.variables([place for each in case.linear_terms.values() for place in each])
        raw = np.vstack([variables, *case.large_effects.values(), case.target])
        weights = weights_of(case.sample.rows)
        raw -= raw[:, :1].copy()
        raw -= (raw @ weights / weights.sum())[:, None]
        raw *= np.sqrt(weights)
        norms = np.sqrt(np.einsum("ij,ij->i", raw, raw))
        raw /= np.where(norms > 0, norms, 1.0)[:, None]
        varying = np.flatnonzero(norms[:-1])
        groups: dict[str, list[int]] = {}
        for place, vector in enumerate(varying):
            groups.setdefault(owners[vector], []).append(place)
        return Overlap(groups, raw[varying], raw[-1])

    @property
    def df(self) -> int:
        return int(self.vectors.shape[1] - self.vectors.shape[0] - 1)

    def whitener(self) -> Array:
        """W such that W W' inverts the vectors' correlations, or comes as near as float64 allows."""
        values, vectors = np.linalg.eigh(self.vectors @ self.vectors.T)
        return np.asarray(vectors / np.sqrt(values.clip(min=1e-14)))
