"""Duan's (1983) factor for a log target: the mean of exp(residual) turns a fitted median into a mean."""

from dataclasses import dataclass

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.residuals import watch
from fitline.inference.scored import Scored
from fitline.support.devices import AnyArray, Array, namespace, to_host
from fitline.terms.dataset import Dataset
from fitline.terms.rows import weights_of


@dataclass(frozen=True)
class Smearing:
    """Weighted sums over the training rows."""

    weight: float
    total: float  # of exp(residual)
    gradient: Array  # of that times the whitened terms, which says how the total moves with the fit

    @staticmethod
    def of(data: Dataset, predictor: Predictor, *, with_gradient: bool) -> "Smearing":
        def sums(_: Scored, fitted: Scored) -> Array:
            values, blocks = exponentials(fitted), predictor.whitened(fitted.rows) if with_gradient else ()
            gradient = sum(to_host(whitened @ values[place]) for place, whitened in blocks)
            return np.append([float(weights_of(fitted.rows).sum()), float(values.sum())], gradient)

        found = watch(data, predictor, {"sums": sums}, leverage=False)["sums"]
        return Smearing(float(found[0]), float(found[1]), found[2:])

    @property
    def factor(self) -> float:
        return self.total / self.weight


def exponentials(fitted: Scored) -> AnyArray:
    return weights_of(fitted.rows) * namespace(fitted.residuals).exp(fitted.residuals)
