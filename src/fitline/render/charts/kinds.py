"""The kinds of plot, by name."""

from collections.abc import Callable

import numpy as np

from fitline.model.result import Fitted
from fitline.render.charts import contours, effects, features, fit, learning, residuals, results
from fitline.render.charts.chart import Chart, Detail
from fitline.support.errors import FitlineError, listed, quoted

KINDS: dict[str, Callable[[Fitted, Detail], Chart]] = {
    "features": features.features,
    "fit": fit.fit,
    "contours": contours.contours,
    "predicted": residuals.predicted,
    "residuals": residuals.residuals,
    "order": residuals.order,
    "spread": residuals.spread,
    "quantiles": residuals.quantiles,
    "influence": residuals.influence,
    "cost": results.cost,
    "effects": effects.effects,
    "importance": results.importance,
    "degrees": results.degrees,
    "alphas": results.alphas,
    "learning": learning.learning,
}
_ALIASES = {
    "features": ("feature", "scatter", "data"),
    "fit": ("fitted", "line", "curve"),
    "predicted": ("prediction", "predictions", "actual", "predicted-vs-actual"),
    "residuals": ("residual", "linearity"),
    "order": ("independence",),
    "spread": ("scale-location", "variance"),
    "quantiles": ("quantile", "qq", "q-q", "normal", "normality"),
    "influence": ("leverage", "cook", "cooks", "outliers"),
    "cost": ("history", "loss", "descent", "convergence"),
    "degrees": ("degree",),
    "contours": ("contour", "map", "interaction", "interactions"),
    "effects": ("effect", "forest"),
    "alphas": ("alpha", "penalty"),
    "learning": ("learning-curve",),
}


def chart(fitted: Fitted, kind: str, detail: Detail) -> Chart:
    name = str(kind).strip().lower().replace("_", "-").replace(" ", "-")
    name = next((known for known, aliases in _ALIASES.items() if name in aliases), name)
    if name not in KINDS:
        raise FitlineError(f"There is no plot {quoted(kind)}. The kinds are {listed(KINDS, len(KINDS))}.")
    with np.errstate(all="ignore"):
        return KINDS[name](fitted, detail)
