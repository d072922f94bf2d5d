"""One panel, in an area of fixed size. Margins come from the labels' widths: a layout engine is far slower."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Drawn
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fitline.render.charts.chart import COLOURS, Layer, Legend, Panel, Style
from fitline.render.drawing.canvas import INK, MUTED
from fitline.render.drawing.lettering import Lettering
from fitline.render.drawing.scales import limits, set_ticks
from fitline.render.drawing.surface import draw_surface, legend_of

_LABEL, _TICK = 9.5, 8.5  # font sizes
_LINE, _GAP = 0.2, 0.08  # inches: a line of text, and the space beside it
_SMALL_LINE = 0.16  # inches: a line of text of the ticks' size
_MANY_LEVELS = 12  # more are the hours of a day, of which every other may go unlabelled
_STROKES: dict[Style, dict[str, Any]] = {
    "dots": {"linestyle": "", "marker": "o", "markeredgewidth": 0, "zorder": 3},
    "marked": {"linestyle": "", "marker": "D", "markersize": 5, "markeredgewidth": 0, "zorder": 6},
    "line": {"linewidth": 1.8, "zorder": 5, "solid_capstyle": "butt"},
    "trend": {"linewidth": 1.8, "zorder": 5},
    "guide": {"linewidth": 1.1, "linestyle": (0, (4, 3)), "zorder": 4},
    "range": {"linewidth": 2.6, "zorder": 5, "solid_capstyle": "butt"},
    "span": {"linewidth": 7, "zorder": 2, "solid_capstyle": "butt"},
    "estimate": {"linestyle": "", "marker": "o", "markersize": 5.5, "markeredgewidth": 0, "zorder": 6},
}
_BACKING = {"boxstyle": "square,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0}


class Area(NamedTuple):
    """In inches, from the figure's lower left corner."""

    left: float
    bottom: float
    width: float
    height: float


def swatch(style: Style) -> Artist:
    return Line2D([], [], color=COLOURS[style], **_STROKES[style]) if style in _STROKES else Patch(fc=COLOURS[style])


def draw_panel(figure: Figure, panel: Panel, area: Area) -> None:
    lettering = Lettering.covering(panel.names)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.tick_params(length=0, pad=4, labelsize=_TICK, labelcolor=MUTED)
    _set_ranges(axes, panel)
    left = _vertical_ticks(axes, panel, area, lettering) + _GAP + (_LINE + _GAP / 2 if panel.y.label else 0)
    width = area.width - left - 2 * _GAP
    bottom = _horizontal_ticks(axes, panel, width, lettering) + _offset_height(axes.xaxis) + _GAP + _LINE
    legend = legend_of(panel.surface) if panel.surface else panel.legend
    height = area.height - bottom - _LINE
    if legend:
        height -= _draw_legend(figure, legend, area, lettering) + _offset_height(axes.yaxis)
    across, up = figure.get_size_inches()
    axes.set_position(((area.left + left) / across, (area.bottom + bottom) / up, width / across, height / up))

    font = lettering.font(_LABEL)
    axes.set_xlabel(lettering.shortened(panel.x.label, _LABEL, width), fontproperties=font, color=INK, va="baseline")
    axes.set_ylabel(lettering.shortened(panel.y.label, _LABEL, height + _LINE), fontproperties=font, color=INK)
    axes.xaxis.set_label_coords(0.5, (_GAP - bottom) / height)
    axes.yaxis.set_label_coords((_LINE - left) / width, 0.5)
    if panel.surface:
        draw_surface(axes, panel.surface, _TICK)
    crowding = sum(len(layer.x) for layer in panel.layers if layer.style == "dots") / (width * height)
    for layer in panel.layers:
        if len(layer.x):
            _draw_layer(axes, layer, crowding)


def _offset_height(axis: Drawn) -> float:
    """What the ticks have in common, such as 1e9 or a year, is written once, on a line of its own."""
    return _SMALL_LINE if axis.get_major_formatter().get_offset() else 0.0


def _draw_legend(figure: Figure, legend: Legend, area: Area, lettering: Lettering) -> float:
    """Along the top, on as many lines as it needs. Returns the height that it takes."""
    room = area.width - 2 * _GAP
    heading = lettering.shortened(legend.heading, _TICK, 0.7 * room) + ":"
    entries = [(lettering.shortened(label, _TICK, 0.4 * room), colour) for label, colour in legend.entries]
    left, line = 0.0, 1
    for label, colour in [(heading, ""), *entries]:
        indent = 1.7 * _GAP if colour else 0.0
        width = indent + lettering.width(label, _TICK)
        if left and left + width > room:
            left, line = 0.0, line + 1
        x, y = area.left + _GAP + left, area.bottom + area.height - _GAP - line * _SMALL_LINE
        placed: dict[str, Any] = {"transform": figure.dpi_scale_trans, "fontproperties": lettering.font(_TICK)}
        if colour:
            figure.text(x, y, legend.mark, color=colour, **placed)
        figure.text(x + indent, y, label, color=INK, **placed)
        left += width + 1.4 * _GAP
    return line * _SMALL_LINE


def _set_ranges(axes: Axes, panel: Panel) -> None:
    layers = [layer for layer in panel.layers if layer.style != "guide"]
    if panel.surface:
        layers.append(Layer("line", panel.surface.x, panel.surface.y))
    x = np.concatenate([layer.x for layer in layers])
    y = np.concatenate([each for layer in layers for each in (layer.y, layer.top) if each is not None])
    if panel.x.scale == "log":
        axes.set_xscale("log")
    if panel.y.scale == "log":
        axes.set_yscale("log")
    if any(layer.style == "bars" for layer in layers):
        # Bars start at 0, and leave room for their values.
        axes.set_xlim(min(x.min(), 0), 1.25 * x.max() if x.max() > 0 else 1)
    elif panel.y.levels:
        axes.set_xlim(limits(panel.x, np.append(x, 0.0)))
    else:
        axes.set_xlim(limits(panel.x, x))
    axes.set_ylim(limits(panel.y, y)[::-1] if panel.y.levels else limits(panel.y, y))


def _vertical_ticks(axes: Axes, panel: Panel, area: Area, lettering: Lettering) -> float:
    """Returns the width that they take."""
    if panel.y.levels:
        labels = [lettering.shortened(level, _TICK, 0.5 * area.width) for level in panel.y.levels]
        axes.set_yticks(range(len(labels)), labels, fontproperties=lettering.font(_TICK), color=INK)
        axes.yaxis.grid(False)
    else:
        labels = set_ticks(axes.yaxis, panel.y, round(2.3 * area.height))
    return max(lettering.width(label, _TICK) for label in labels)


def _horizontal_ticks(axes: Axes, panel: Panel, width: float, lettering: Lettering) -> float:
    """Returns the height that they take."""
    if not panel.x.levels:
        widest = lettering.width(max(set_ticks(axes.xaxis, panel.x, 7), key=len), _TICK)
        set_ticks(axes.xaxis, panel.x, int(np.clip(width / (widest + 2 * _GAP), 2, 7)))
        return _LINE
    room = width / (len(panel.x.levels) + 0.2)
    labels = [lettering.shortened(level, _TICK, max(room - _GAP, 0.95)) for level in panel.x.levels]
    widest = max(lettering.width(label, _TICK) for label in labels)
    if len(labels) > _MANY_LEVELS and widest < 2 * room - _GAP / 2:
        labels, widest = [label if place % 2 == 0 else "" for place, label in enumerate(labels)], 0.0
    slanted = widest > room - _GAP / 2
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "va": "center", "rotation_mode": "anchor"} if slanted else {}
    )
    axes.set_xticks(range(len(labels)), labels, fontproperties=lettering.font(_TICK), **slant)
    axes.xaxis.grid(False)
    return 0.71 * widest + 1.5 * _GAP if slanted else _LINE


def _draw_layer(axes: Axes, layer: Layer, crowding: float) -> None:
    """`crowding` is the panel's dots to a square inch."""
    colour = layer.colour or COLOURS[layer.style]
    if layer.style == "bars":
        axes.barh(layer.y, layer.x, height=0.66, color=colour, gid=layer.style)
    elif layer.top is not None:
        order = 2 if layer.style == "inner" else 1
        fill = to_rgba(colour, 0.25 if layer.colour else 1.0)
        axes.fill_between(layer.x, layer.y, layer.top, facecolor=fill, linewidth=0, zorder=order, gid=layer.style)
    else:
        stroke = {"color": colour, **_STROKES[layer.style]}
        if layer.style == "dots":
            stroke["markersize"] = float(np.interp(crowding, [2, 30, 200], [5.5, 3.8, 2.8]))
            stroke["alpha"] = round(float(np.interp(crowding, [2, 30, 200], [0.85, 0.55, 0.35])), 2)
        elif layer.colour and crowding:
            stroke["color"] = tuple(0.7 * each for each in to_rgb(colour))  # to stand out from its own dots
        axes.add_line(Line2D(layer.x, layer.y, gid=layer.style, **stroke))
    _draw_tags(axes, layer)


def _draw_tags(axes: Axes, layer: Layer) -> None:
    """A tag goes on the side of its point that has room, and is left out if it would cover another."""
    taken: list[tuple[float, float]] = []
    bars = layer.style == "bars"
    for tag, x, y in zip(layer.tags, layer.x, layer.y, strict=False):
        across, up = (axes.transScale + axes.transLimits).transform((x, y))
        sides = [1] if bars or across < 0.15 else [-1] if across > 0.85 else [1, -1]
        reach = 0.015 + 0.013 * len(tag)
        for side in sides:
            middle = across + side * reach
            if bars or all(abs(middle - left) > 2 * reach or abs(up - high) > 0.055 for left, high in taken):
                taken.append((middle, up))
                axes.annotate(
                    tag,
                    (max(x, 0) if bars else x, y),
                    (5 * side, 0),
                    textcoords="offset points",
                    ha="left" if side > 0 else "right",
                    va="center_baseline",
                    size=_TICK,
                    color=MUTED if bars else COLOURS[layer.style],
                    bbox=None if bars else _BACKING,
                    zorder=7,
                )
                break


def height_of(panel: Panel, usual: float) -> float:
    """Bars keep their thickness, however many there are."""
    return 0.9 + 0.27 * len(panel.y.levels) if panel.y.levels else usual
