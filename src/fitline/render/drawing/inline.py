"""A panel as compact SVG that can stand inside a page."""

import io
import re

from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from fitline.render.charts.chart import Panel
from fitline.render.drawing.canvas import styled
from fitline.render.drawing.panel import Area, draw_panel, height_of

# Each pattern starts at a "<", which is escaped in text, so no name can match one.
_ROOT = re.compile(r"\A.*?<svg [^>]*>\s*<defs>\s*<style.*?</defs>", re.DOTALL)
_GROUP_ID = re.compile(r'<g id="[^"]*"')
_MARKER = re.compile(r'<use xlink:href="#\w+" x="(\S+)" y="(\S+)"')
_MARKERS = re.compile(r'<use xlink:href="(#\w+)"[^>]* (style="[^"]*")/>(?:\s*<use xlink:href="\1"[^>]*/>)*')
_PATH = re.compile(r'<path d="[^"]*"')


def inline_svg(panel: Panel, width: float, height: float, name: str) -> str:
    """`name` is unique in the page. The drawing has no size of its own, so it fills the width that it is given."""
    height, stream = height_of(panel, height), io.StringIO()
    with styled(salt=name):
        figure = Figure((width, height), dpi=72, frameon=False)
        draw_panel(figure, panel, Area(0, 0, width, height))
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(stream, metadata=metadata)  # type: ignore[no-untyped-call]
    text = _ROOT.sub(f'<svg viewBox="0 0 {72 * width:g} {72 * height:g}">', stream.getvalue())
    text = _PATH.sub(lambda found: re.sub(r"(\.\d\d)\d+|\s(?=\s)", r"\1", found[0]), _GROUP_ID.sub("<g", text))
    return re.sub(r"\n *(?=<)", "", _MARKERS.sub(_shared_style, text))


def _shared_style(run: re.Match[str]) -> str:
    """A run of markers states its style once, and its places to a tenth of a point."""
    uses = (f'<use href="{run[1]}" x="{float(x):.1f}" y="{float(y):.1f}"/>' for x, y in _MARKER.findall(run[0]))
    return f"<g {run[2]}>{''.join(uses)}</g>"
