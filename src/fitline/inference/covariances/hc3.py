"""The sandwich of MacKinnon and White (1985), for independent errors whose variances differ."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.scored import SELF_FITTED, Scored
from fitline.summary.slotted import SlotSums
from fitline.summary.summarise import SMALLEST, Summariser
from fitline.summary.summary import Precision
from fitline.support.devices import namespace, to_host
from fitline.support.extended import rounded


def filling(predictor: Predictor, _: Scored, fitted: Scored) -> Any:
    """A watcher of the middle matrix, in the orthonormal basis. A row that fits itself gets the pooled variance."""
    uncertainty, rows, xp = predictor.require_uncertainty("robust errors"), fitted.rows, namespace(fitted.residuals)
    sizes = xp.where(fitted.leverage < SELF_FITTED, fitted.weighted / fitted.slack, uncertainty.variance**0.5)
    sizes = sizes if rows.weights is None else sizes * rows.weights**0.5
    if predictor.equation.uses_slots(rows.values):
        summariser = Summariser(predictor.equation.basis, Precision.DOUBLE, None, predictor.encoding.labels)
        return summariser(replace(rows, weights=sizes**2 + SMALLEST))
    scaled = (whitened * sizes[place] for place, whitened in predictor.whitened(rows))
    return to_host(sum(each @ each.T for each in scaled))


def applied(predictor: Predictor, middle: Any) -> Predictor:
    if isinstance(middle, SlotSums):
        whitener = rounded(predictor.require_uncertainty("robust errors").whitener)
        middle = whitener.T @ middle.summary().gram[:-1, :-1] @ whitener
    values, vectors = np.linalg.eigh(middle)
    uncertainty = replace(predictor.require_uncertainty("robust errors"), root=vectors * np.sqrt(values.clip(min=0)))
    return replace(predictor, uncertainty=uncertainty)
