"""A map of the prediction over two numbers that interact."""

import numpy as np

from fitline.model.result import Fitted
from fitline.render.charts.chart import Chart, Detail, Panel, Surface, first_of
from fitline.render.charts.cloud import Cloud
from fitline.render.charts.feature import Feature
from fitline.render.charts.held import Held
from fitline.support.devices import Array
from fitline.support.errors import FitlineError

_MOST_MAPS, _MOST_COLUMNS = 3, 12
_STEPS = 41
_REACH = 0.12  # as a share of each axis: how far from any row the map is still drawn


def contours(fitted: Fitted, detail: Detail) -> Chart:
    held = Held(fitted)
    # Between the two values of a 0/1 column there is nothing to map.
    numbers = [
        place
        for place in held.active
        if held.encoding.columns[place].kind != "text" and len(np.unique(held.columns[:, place])) > 2
    ]
    strengths = {
        (place, other): strength
        for rank, place in enumerate(numbers[:_MOST_COLUMNS])
        for other, strength in held.partners(place).items()
        if other in numbers[rank:]
    }
    if not strengths:
        raise FitlineError(
            "No two numbers interact in this model, so there is nothing to map. Add a product, as in --add a*b, or "
            'plot "fit", which draws a number by the levels of a category.'
        )
    pairs = sorted(strengths, key=lambda pair: -strengths[pair])[:_MOST_MAPS]
    cloud = Cloud.of(fitted, detail.points_among_many)
    maps = [each for pair in pairs if (each := _map(held, cloud, *pair))]
    if not maps:
        raise FitlineError("The numbers that interact have no prediction, or do not vary, among typical rows.")
    others = ["The other columns are held at typical values."] if len(held.active) > 2 else []
    return Chart(
        "Columns that act together",
        "Each line joins equal predictions. Where the lines bend or fan out, one column changes what the other does.",
        tuple(maps),
        (
            *others,
            "The map is blank where no row is near.",
            *first_of(len(maps), len(strengths), "strongest", "pairs"),
            *cloud.notes,
        ),
    )


def _map(held: Held, cloud: Cloud, across: int, up: int) -> Panel | None:
    first, second = (Feature.of(held.encoding, place, cloud.column(place)) for place in (across, up))
    shown = first.x[cloud.shown], second.x[cloud.shown]
    if not all(np.ptp(each) for each in shown):
        return None
    x, y = (np.linspace(each.min(), each.max(), _STEPS) for each in shown)
    rows, columns = np.nonzero(_is_near(*shown))
    heights = np.full((_STEPS, _STEPS), np.nan)
    heights[rows, columns] = held.at(len(rows), {across: x[columns], up: y[rows]}).predicted()
    if not np.isfinite(heights).any():
        return None
    surface = Surface(f"Predicted {held.encoding.target}", x, y, heights)
    return Panel(first.axis, second.axis, cloud.dots(first.x, second.x), surface=surface)


def _is_near(x: Array, y: Array) -> Array:
    """For each point of the grid, by y and then by x."""
    cells = np.unique([np.rint((each - each.min()) / np.ptp(each) * (_STEPS - 1)) for each in (y, x)], axis=1)
    up, across = (np.subtract.outer(np.arange(_STEPS), each) ** 2 for each in cells)
    return np.asarray((up[:, None] + across).min(axis=2) <= (_REACH * _STEPS) ** 2)
