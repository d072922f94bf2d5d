"""The plots that show whether the model's assumptions hold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fitline.model.result import Fitted
from fitline.render.charts.chart import Axis, Chart, Detail, Layer, Panel
from fitline.render.charts.cloud import Cloud, sample_of
from fitline.support.devices import Array
from fitline.support.errors import counted

_ROUNDING = 1e-14  # residuals below this share of the target are rounding errors
_STANDARDISED = "Standardised residual"


@dataclass(frozen=True)
class _Errors:
    """All on the scale that was fitted."""

    cloud: Cloud
    predicted: Array
    predicted_axis: Axis
    residuals: Array  # on the scale of a row of weight 1
    residual_axis: Axis
    standardised: Array  # NaN for a row of leverage 1
    exact: bool

    @staticmethod
    def of(fitted: Fitted, detail: Detail) -> "_Errors":
        sample, encoding, uncertainty = sample_of(fitted), fitted.predictor.encoding, fitted.predictor.uncertainty
        cloud = Cloud.of(fitted, detail.points)
        exact = bool(np.abs(sample.residuals).max() <= _ROUNDING * np.abs(sample.rows.target).max())
        residuals = np.zeros(len(sample)) if exact else sample.weighted
        variance = uncertainty.variance * uncertainty.copies if uncertainty else np.nan
        if not variance > 0:
            variance = float(np.average(residuals**2, weights=cloud.stands_for))
        standardised = residuals if exact else residuals / np.sqrt(variance * sample.slack)
        target = f"log({encoding.target})" if encoding.log_target else encoding.target
        residual = "Weighted residual" if encoding.weights else "Residual"
        if encoding.log_target:
            residual += " (log scale)"
        return _Errors(
            cloud, _settled(sample.fitted), Axis(f"Predicted {target}"), residuals, Axis(residual), standardised, exact
        )

    def chart(self, title: str, healthy: str, panel: Panel, *notes: str) -> Chart:
        exact = ("The fit is exact, so every residual is 0.",) if self.exact else ()
        return Chart(title, healthy, (panel,), (*exact, *notes, *self.cloud.notes))

    def about_zero(self, x: Array, y: Array) -> tuple[Layer, ...]:
        return (*self.cloud.dots(x, y), _straight(x, slope=0), self.cloud.trend(x, y))

    @property
    def omitted(self) -> tuple[str, ...]:
        count = int(np.isnan(self.standardised).sum())
        return (f"Leaves out {counted(count, 'row')} of leverage 1.",) if count else ()


def predicted(fitted: Fitted, detail: Detail) -> Chart:
    cloud, encoding = Cloud.of(fitted, detail.points), fitted.predictor.encoding
    x, y = _settled(fitted.predictor.predict(cloud.rows)), cloud.target(encoding.log_target)
    layers = (*cloud.dots(x, y), _straight(np.append(x, y), slope=1, label="perfect prediction"))
    return Chart(
        "Predicted against actual",
        "When healthy: the points hug the diagonal, with no stripes and no pile at either end.",
        (Panel(Axis(f"Predicted {encoding.target}"), Axis(f"Actual {encoding.target}"), layers),),
        cloud.notes,
    )


def residuals(fitted: Fitted, detail: Detail) -> Chart:
    errors = _Errors.of(fitted, detail)
    return errors.chart(
        "Residuals",
        "When healthy: a shapeless band around 0, with a flat trend. A bend means a missing curve.",
        Panel(errors.predicted_axis, errors.residual_axis, errors.about_zero(errors.predicted, errors.residuals)),
    )


def order(fitted: Fitted, detail: Detail) -> Chart:
    errors = _Errors.of(fitted, detail)
    numbers = errors.cloud.rows.numbers.astype(np.float64)
    return errors.chart(
        "Residuals in row order",
        "When healthy: no waves, runs or drift. Each error says nothing about the next.",
        Panel(Axis("Row", "count"), errors.residual_axis, errors.about_zero(numbers, errors.residuals)),
    )


def spread(fitted: Fitted, detail: Detail) -> Chart:
    errors = _Errors.of(fitted, detail)
    x, y = errors.predicted, np.sqrt(np.abs(errors.standardised))
    return errors.chart(
        "Spread of the errors",
        "When healthy: a flat trend. A slope means that some predictions are less certain than others.",
        Panel(
            errors.predicted_axis,
            Axis("√|standardised residual|"),
            (*errors.cloud.dots(x, y), errors.cloud.trend(x, y)),
        ),
        *errors.omitted,
    )


def quantiles(fitted: Fitted, detail: Detail) -> Chart:
    errors = _Errors.of(fitted, detail)
    y = errors.standardised
    ranked = np.argsort(y, kind="stable")[: np.isfinite(y).sum()]
    counts = errors.cloud.stands_for[ranked]
    x = np.full(len(y), np.nan)
    x[ranked] = ndtri((counts.cumsum() - counts / 2) / counts.sum())
    layers = [*errors.cloud.dots(x, y)]
    if len(ranked) > 1:
        # Through the quartiles, as R's qqline, so that heavy tails do not tilt the line.
        quartile = ndtri(0.75)
        low, high = np.interp([-quartile, quartile], x[ranked], y[ranked])
        layers.append(_straight(x[ranked], (high - low) / (2 * quartile), (high + low) / 2, "normal errors"))
    return errors.chart(
        "Normal quantiles",
        "When healthy: the points follow the line. Ends that peel away mean skew or heavy tails.",
        Panel(Axis("Normal quantile"), Axis(_STANDARDISED), tuple(layers)),
        *errors.omitted,
    )


def influence(fitted: Fitted, detail: Detail) -> Chart:
    errors, uncertainty = _Errors.of(fitted, detail), fitted.predictor.uncertainty
    y = np.nan_to_num(errors.standardised)
    if uncertainty is None:
        x = errors.cloud.rows.numbers.astype(np.float64)
        return errors.chart(
            "Influence",
            "When healthy: nearly all points lie between −3 and 3.",
            Panel(Axis("Row", "count"), Axis(_STANDARDISED), (*errors.cloud.dots(x, y), _straight(x, slope=0))),
            "This fit has no leverage, so the rows stand in their order.",
        )
    x = _settled(sample_of(fitted).leverage)
    layers = [*errors.cloud.dots(x, y)]
    leverage = np.linspace(0, min(1.1 * x.max(), 1), 80)[1:]
    limit = np.sqrt(fitted.predictor.rank * (1 - leverage) / leverage)
    within_sight = bool(limit.min() < np.abs(y).max())
    if within_sight:
        layers += (Layer("guide", leverage, sign * limit, "Cook's distance 1") for sign in (1, -1))
    return errors.chart(
        "Influence",
        "When healthy: no point is both far to the right and far from 0, where it would pull the fit on its own.",
        Panel(Axis("Leverage"), Axis(_STANDARDISED), tuple(layers)),
        *(["Rows of leverage 1 have no standardised residual, and are drawn at 0."] if errors.omitted else []),
    )


def _straight(x: Array, slope: float, height: float = 0.0, label: str = "") -> Layer:
    """A guide that runs past both ends of the axis."""
    x = x[np.isfinite(x)]
    low, high = (x.min(), x.max()) if len(x) else (0.0, 0.0)
    reach = (high - low) or abs(high) or 1.0
    ends = np.array([low - reach, high + reach])
    return Layer("guide", ends, height + slope * ends, label)


def _settled(values: Array) -> Array:
    """Values that differ by rounding alone become equal, or the axis would magnify the noise."""
    return np.full(len(values), values[0]) if np.ptp(values) < _ROUNDING * np.abs(values).max() else values
