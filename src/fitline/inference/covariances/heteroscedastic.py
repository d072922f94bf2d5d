"""HC0 to HC3 (White, 1980; MacKinnon and White, 1985), for independent errors whose variances differ."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.scored import SELF_FITTED, Scored
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.solution import Solution
from fitline.summary.slotted import SlotSums
from fitline.summary.summarise import SMALLEST, Summariser
from fitline.summary.summary import Precision
from fitline.support.devices import AnyArray, Array, namespace, to_host
from fitline.support.extended import rounded
from fitline.terms.rows import Rows

POWERS = {"hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}  # of 1 - leverage, by which each divides a residual


@dataclass(frozen=True)
class Heteroscedastic(Sandwich):
    kind: str

    @property
    def needs_leverage(self) -> bool:
        return POWERS[self.kind] > 0

    def watchers(self) -> dict[str, Watcher]:
        return {"middle": partial(_middle, self.predictor, POWERS[self.kind])}

    def estimate(self, watched: Mapping[str, Any]) -> Uncertainty:
        middle = whitened_products(self.solution, watched["middle"])
        correction = self.solution.summary.rows / self.solution.df if self.kind == "hc1" else 1.0
        return self._around(middle * correction, kind=self.kind)


def _middle(predictor: Predictor, power: float, _: Scored, fitted: Scored) -> Any:
    """Where the division is undefined, for a row that fits itself, the pooled variance stands in."""
    uncertainty, rows, xp = predictor.require_uncertainty("robust errors"), fitted.rows, namespace(fitted.residuals)
    sizes = fitted.weighted
    if power:
        sizes = xp.where(fitted.leverage < SELF_FITTED, sizes / fitted.slack**power, uncertainty.variance**0.5)
    return products_of(predictor, rows, sizes if rows.weights is None else sizes * rows.weights**0.5)


def products_of(predictor: Predictor, rows: Rows, sizes: AnyArray) -> Any:
    """The cross-products of the terms, with each row times its size. They add, and `whitened_products` reads them."""
    if predictor.equation.uses_slots(rows.values):
        summariser = Summariser(predictor.equation.basis, Precision.DOUBLE, None, predictor.encoding.labels)
        return summariser(replace(rows, weights=sizes**2 + SMALLEST))
    scaled = (whitened * sizes[place] for place, whitened in predictor.whitened(rows))
    return to_host(sum(each @ each.T for each in scaled))


def whitened_products(solution: Solution, products: Any) -> Array:
    if not isinstance(products, SlotSums):
        return np.asarray(products)
    whitener = rounded(solution.whitener)
    return np.asarray(whitener.T @ products.summary().gram[:-1, :-1] @ whitener)
