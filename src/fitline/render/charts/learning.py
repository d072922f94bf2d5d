"""The learning curve, from the rows that the other plots draw."""

import numpy as np

from fitline.model.result import Fitted, Result
from fitline.render.charts.chart import Axis, Chart, Detail, Layer, Panel
from fitline.render.charts.cloud import Cloud, sample_of
from fitline.render.charts.results import error_axis
from fitline.support.errors import FitlineError
from fitline.validation.learning import learning_curve


def learning(fitted: Fitted, _: Detail) -> Chart:
    result, predictor = fitted.result, fitted.predictor
    cloud = Cloud.of(fitted, fitted.sampled_from or len(sample_of(fitted)))
    if result.alpha is not None and predictor.penalty is None:
        raise FitlineError("A learning curve needs the penalty, which this model's file does not hold. Fit it again.")
    rows = cloud.rows.take(cloud.fair)
    points, rounds = learning_curve(predictor, rows, is_huber=result.method == "Huber's loss")
    sizes, train, held_out = np.array(points, dtype=np.float64).T
    layers = (Layer("line", sizes, train, "training"), Layer("trend", sizes, held_out, "held out"))
    covered = f"all {len(rows):,}" if len(rows) >= cloud.total else f"a sample of {len(rows):,} of the {cloud.total:,}"
    times = "once" if rounds == 1 else f"{rounds} times over"
    return Chart(
        "Error by number of rows",
        "When healthy: the two lines meet. While held-out error still falls, more rows would help.",
        (Panel(Axis("Rows fitted", "log"), error_axis(np.append(train, held_out), of_logarithm=False), layers),),
        (
            f"Covers {covered} rows: a fifth is held out and the model fitted anew to some of the rest, {times}.",
            *_caveats(result),
        ),
    )


def _caveats(result: Result) -> list[str]:
    found = []
    if result.auto or result.degrees or result.alphas or any(each.made_choice for each in result.metrics.values()):
        found.append("The terms and any penalty stay as they were chosen on all the rows, which flatters small fits.")
    if result.dependence.columns:
        found.append("Rows are held out at random, so this is not the error on later rows or new groups.")
    if result.history:
        found.append("Each fit is the optimum that descent aims at.")
    return found
