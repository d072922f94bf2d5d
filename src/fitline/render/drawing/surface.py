"""A surface as shaded bands between labelled contours."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from fitline.render.charts.chart import Legend, Surface
from fitline.render.drawing.canvas import INK
from fitline.render.wording import grouped
from fitline.support.devices import Array


def legend_of(surface: Surface) -> Legend:
    heights, shades = _bands(surface)
    labels = _labels(heights)
    return Legend(surface.label, ((f"under {labels[1]}", shades[0]), (f"over {labels[-2]}", shades[-1])), "■")


def draw_surface(axes: Axes, surface: Surface, font_size: float) -> None:
    heights, shades = _bands(surface)
    grid = surface.x, surface.y, np.ma.masked_invalid(surface.heights)
    axes.grid(False)
    axes.contourf(*grid, heights, colors=shades, extend="both", zorder=1)
    lines = axes.contour(*grid, heights[1:-1], colors=INK, linewidths=0.6, linestyles="solid", zorder=4)
    lines.set_gid("contours")
    axes.clabel(lines, fmt=dict(zip(heights, _labels(heights), strict=True)), fontsize=font_size, zorder=8)


def _bands(surface: Surface) -> tuple[Array, list[str]]:
    """Round heights, and a shade between each two. A steep corner does not take all the shades."""
    low, high = np.quantile(surface.heights[np.isfinite(surface.heights)], [0.02, 0.98])
    heights = np.asarray(MaxNLocator(8, steps=[1, 2, 2.5, 5, 10], min_n_ticks=4).tick_values(low, high))
    return heights, [to_hex(colormaps["YlOrBr"](float(each))) for each in np.linspace(0.14, 0.56, len(heights) - 1)]


def _labels(heights: Array) -> list[str]:
    step = heights[1] - heights[0]
    digits = 3 + int(np.log10(np.abs(heights).max() / step))
    return [grouped(0.0 if abs(each) < 1e-9 * step else each, digits) for each in heights]
