"""What the covariances that need the residuals share. Each estimates a middle matrix, in the orthonormal basis."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.terms.dataset import Dataset


@dataclass(frozen=True)
class Sandwich(ABC):
    data: Dataset
    solution: Solution
    predictor: Predictor

    @property
    def needs_leverage(self) -> bool:
        return False

    @abstractmethod
    def watchers(self) -> dict[str, Watcher]:
        """What it needs from every row."""

    @abstractmethod
    def estimate(self, watched: Mapping[str, Any]) -> Uncertainty: ...

    def _around(self, middle: Array, **described: Any) -> Uncertainty:
        """A negative variance, which only a difference of two matrices can give, counts as 0."""
        values, vectors = np.linalg.eigh(middle)
        root = vectors * np.sqrt(values.clip(min=0))
        return replace(self.predictor.require_uncertainty("robust errors"), root=root, **described)
