"""Plots as matplotlib figures. No window opens, and pyplot is never imported."""

import io
from math import ceil
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fitline.model.many import ManyFits
from fitline.model.result import Fitted
from fitline.render.charts import features, kinds, many
from fitline.render.charts.chart import Chart, Detail
from fitline.render.drawing.canvas import INK, MUTED, Sheet, styled
from fitline.render.drawing.lettering import Lettering
from fitline.render.drawing.panel import Area, draw_panel, height_of, swatch
from fitline.support.errors import FitlineError, listed, quoted
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows

_DETAIL = Detail(panels=12, points=6000, points_among_many=2000)
_MARGIN, _LINE = 0.2, 0.19  # inches
# A file holds no date, so the same figure gives the same bytes.
_FORMATS: dict[str, dict[str, Any]] = {
    ".png": {},
    ".svg": {"metadata": {"Date": None}},
    ".pdf": {"metadata": {"CreationDate": None}},
    ".jpg": {"pil_kwargs": {"quality": 92}},
}


def figure(fitted: Fitted, kind: str) -> Figure:
    return _drawn(kinds.chart(fitted, kind, _DETAIL))


def scatter_figure(encoding: Encoding, rows: Rows, total: int) -> Figure:
    """Each feature against the target, before any fit. `rows` is a sample of `total` rows."""
    with np.errstate(all="ignore"):
        return _drawn(features.before_fit(encoding, rows, total, _DETAIL))


def slopes_figure(fits: ManyFits) -> Figure:
    with np.errstate(all="ignore"):
        return _drawn(many.slopes(fits, _DETAIL))


def image_format(suffix: str) -> str:
    known = suffix.lower().replace(".jpeg", ".jpg")
    if known not in _FORMATS:
        cause = f"A plot cannot be saved as {quoted(suffix)}" if suffix else "The image's name has no ending"
        raise FitlineError(f"{cause}. The endings that work are {listed(_FORMATS)}.")
    return known


def image(figure: Figure, suffix: str) -> bytes:
    """The contents of an image file whose name ends in `suffix`."""
    known = image_format(suffix)
    stream = io.BytesIO()
    figure.savefig(stream, format=known[1:], dpi=150, **_FORMATS[known])
    return stream.getvalue()


def _drawn(chart: Chart) -> Figure:
    count = len(chart.panels)
    across = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    width, height = (6.8, height_of(chart.panels[0], 4.2)) if count == 1 else (3.6, 2.9)
    full_width = across * width + 2 * _MARGIN
    with styled():
        healthy, notes = (
            Lettering().wrapped(text, 9, across * width) for text in (chart.healthy, " ".join(chart.notes))
        )
        head = _MARGIN + 0.3 + _LINE * len(healthy) + (0.25 if chart.legend else 0)
        full_height = head + ceil(count / across) * height + _LINE * len(notes) + _MARGIN
        sheet = Sheet((full_width, full_height), dpi=100)

        left, top = _MARGIN / full_width, 1 - _MARGIN / full_height
        sheet.suptitle(chart.title, x=left, y=top, ha="left", size=13, weight="bold", color=INK)
        sheet.text(left, top - 0.3 / full_height, "\n".join(healthy), va="top", color=MUTED, linespacing=1.4)
        if notes:
            sheet.text(left, 0.7 * _MARGIN / full_height, "\n".join(notes), va="bottom", color=MUTED, linespacing=1.4)
        if chart.legend:
            sheet.legend(
                [swatch(style) for style in chart.legend.values()],
                chart.legend,
                loc="lower left",
                bbox_to_anchor=(left, 1 - head / full_height),
                ncols=len(chart.legend),
                frameon=False,
                borderpad=0,
                borderaxespad=0,
                handlelength=1.6,
                handletextpad=0.5,
            )
        for place, panel in enumerate(chart.panels):
            row, column = divmod(place, across)
            area = Area(_MARGIN + column * width, full_height - head - (row + 1) * height, width, height)
            draw_panel(sheet, panel, area)
    return sheet
