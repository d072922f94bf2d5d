"""The plots that need no rows."""

import numpy as np

from fitline.model.result import Fitted
from fitline.render.charts.chart import Axis, Chart, Detail, Layer, Panel
from fitline.render.wording import share
from fitline.support.devices import Array
from fitline.support.errors import FitlineError

_MOST_BARS = 15
_EPOCH_STEPS = 300


def cost(fitted: Fitted, _: Detail) -> Chart:
    history = fitted.result.history
    if not history:
        raise FitlineError("Only gradient descent has a cost by epoch. Fit with --solver gd.")
    # Most of the fall comes early, so the first epochs are all kept.
    steps = (space(1, len(history), _EPOCH_STEPS).round() for space in (np.linspace, np.geomspace))
    epochs = np.union1d(*steps)
    places, held_out = epochs.astype(np.intp) - 1, fitted.result.validation_history
    costs = np.array([history[place] for place in places], dtype=np.float64)
    layers = [Layer("line", epochs, costs, "training" if held_out else "")]
    if len(epochs) <= 30:
        layers.append(Layer("dots", epochs, costs))
    healthy = "When healthy: the cost falls, then levels off. A fall at the end means that descent stopped early."
    if held_out:
        layers.append(Layer("trend", epochs, np.array([held_out[place] for place in places]), "validation"))
        healthy = (
            "When healthy: both costs fall, then level off. If only the validation cost rises, that is overfitting."
        )
    costs = np.concatenate([layer.y for layer in layers])
    x = Axis("Epoch", "log" if len(history) > 2000 else "count")
    return Chart(
        "Cost by epoch",
        healthy,
        (Panel(x, Axis("Cost", "log" if 0 < 100 * costs.min() < costs.max() else "number"), tuple(layers)),),
        (f"Drawn through {len(epochs):,} of {len(history):,} epochs.",) if len(epochs) < len(history) else (),
    )


def importance(fitted: Fitted, _: Detail) -> Chart:
    known = [each for each in fitted.result.importance if each.r2_loss is not None]
    if not known:
        raise FitlineError(
            "This model has no importance to plot: that needs a target that varies, a column in the model, and a "
            'fit that converged. Plot "fit" or "residuals".'
        )
    shown = known[:_MOST_BARS]
    losses = np.array([each.r2_loss for each in shown], dtype=np.float64)
    bars = Layer("bars", losses, np.arange(len(shown)), tags=tuple(share(each.r2_loss) for each in shown))
    return Chart(
        "Importance",
        "When healthy: the columns you expect come first. Columns that overlap each look small.",
        (Panel(Axis("R² lost without the column"), Axis("", levels=tuple(each.column for each in shown)), (bars,)),),
        (f"These are the first {len(shown)} of {len(known):,} columns.",) if len(shown) < len(known) else (),
    )


def degrees(fitted: Fitted, _: Detail) -> Chart:
    result = fitted.result
    if not result.degrees:
        raise FitlineError("No degrees were compared for this model. Fit with --degree auto.")
    tried, _terms, train, held_out = np.array(result.degrees, dtype=np.float64).T
    chosen = tried == result.degree
    layers = (
        Layer("line", tried, train, "training"),
        Layer("trend", tried, held_out, "held out"),
        Layer("marked", tried[chosen], held_out[chosen], "chosen"),
    )
    return Chart(
        "Error by degree",
        "When healthy: held-out error stops falling at the chosen degree. A widening gap is overfitting.",
        (Panel(Axis("Degree", "count"), error_axis(np.append(train, held_out), result.log_target), layers),),
    )


def alphas(fitted: Fitted, _: Detail) -> Chart:
    result = fitted.result
    if not result.alphas:
        raise FitlineError(
            "This model holds no errors by alpha. Fit with --penalty ridge, and leave alpha to be chosen."
        )
    tried, held_out = np.array(result.alphas, dtype=np.float64).T
    chosen = tried == result.alpha
    layers = (Layer("trend", tried, held_out, "held out"), Layer("marked", tried[chosen], held_out[chosen], "chosen"))
    return Chart(
        "Error by alpha",
        "When healthy: a valley, with the choice at its bottom. Where the left is flat, the penalty hardly helps.",
        (Panel(Axis("Alpha", "log"), error_axis(held_out, result.log_target), layers),),
    )


def error_axis(errors: Array, of_logarithm: bool) -> Axis:
    errors = errors[np.isfinite(errors)]
    is_wide = bool(len(errors)) and 0 < 30 * errors.min() < errors.max()
    return Axis("RMSE of the logarithm" if of_logarithm else "RMSE", "log" if is_wide else "number")
