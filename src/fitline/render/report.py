"""Results as HTML: a page that needs no network, and a view for notebooks."""

import re
from functools import cache, partial
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fitline.checks.finding import Finding
from fitline.model.result import Fitted, Result
from fitline.render import effects, findings, listing, wording
from fitline.render.charts.chart import COLOURS, Chart, Detail
from fitline.support.errors import FitlineError, counted, printable
from fitline.version import __version__

# These bound the page's size, and the time to draw it.
_DETAIL = Detail(panels=6, points=1200, points_among_many=600)
_LONGEST_NAME, _LONGEST_TEXT = 160, 2000

_ALONE, _AMONG_MANY, _WIDE = (4.0, 2.7), (3.5, 2.6), (4.6, 3.0)  # inches; the page scales them
_PLOT_OF_CHECK = {
    "continuous": "predicted",
    "linearity": "residuals",
    "outliers": "influence",
    "variance": "spread",
    "normality": "quantiles",
    "independence": "order",
}
_EVIDENCE_LABELS = {
    "cooks_distance": "largest Cook's distance",
    "rmse_before": "held-out RMSE now",
    "rmse_after": "with the fix",
    "breusch_pagan": "Breusch-Pagan",
    "breusch_pagan_p": "its p",
}
# An option with its value, if that is quoted, a number, or follows an option that always takes one.
_OPTION = re.compile(
    r"`fitline [a-z]+`|(?<![^\s(])--(?:(?:add|categorical|exclude|features|loss|penalty|degree|alpha|weights|"
    r"time|group|errors) (?:(?:'[^']*'|\"'\")+|\S*[^\s.,:;)])|[a-z][a-z-]+)"
)
_ANY_NUMBER = re.compile(r"( -?)(\d{4,})")
_LEADING_NUMBER = re.compile(r"^([+-]? ?)(\d{4,})")  # what follows it may be a name


class _Plot(NamedTuple):
    chart: Chart
    drawings: list[Markup]


def page(fitted: Fitted) -> str:
    """One HTML file, with no scripts."""
    template = _templates().get_template("page.html")
    return template.render(
        result=fitted.result,
        plots=_plots(fitted),
        products=findings.products(fitted),
        doubts=findings.doubts(fitted),
        has_rows=fitted.sample is not None,
    )


def fragment(result: Result) -> str:
    """A notebook's view. Its styles reach nothing outside it."""
    return _templates().get_template("notebook.html").render(result=result)


def _plots(fitted: Fitted) -> dict[str, _Plot]:
    """Those that apply. Each panel is a drawing of its own, so that panels can stack on a phone."""
    from fitline.render.charts import kinds
    from fitline.render.drawing.inline import inline_svg

    plots = {}
    for kind in kinds.KINDS:
        try:
            chart = kinds.chart(fitted, kind, _DETAIL)
        except FitlineError:
            continue
        size = (
            _AMONG_MANY if chart.panels[1:] else _WIDE if kind in ("fit", "features", "contours", "effects") else _ALONE
        )
        drawings = [Markup(inline_svg(panel, *size, f"{kind}{place}")) for place, panel in enumerate(chart.panels)]
        plots[kind] = _Plot(chart, drawings)
    return plots


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("fitline.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: _cut(value, _LONGEST_TEXT) if type(value) is str else value,
    )
    templates.globals.update(
        wording=wording,
        effects=effects,
        listing=listing,
        findings=findings,
        counted=counted,
        version=__version__,
        colours=COLOURS,
        plot_of_check=_PLOT_OF_CHECK,
    )
    templates.filters.update(
        number=wording.grouped,
        share=wording.share,
        p_value=wording.p_value,
        name=lambda text: _cut(text, _LONGEST_NAME),
        with_options=_with_options,
        evidence=_evidence,
        separated=partial(_separated, _ANY_NUMBER),
        first_separated=partial(_separated, _LEADING_NUMBER),
    )
    return templates


def _cut(text: str, most: int) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 31]}…{text[-30:]}")


def _separated(pattern: re.Pattern[str], text: str) -> str:
    """With separators in the whole numbers that the pattern finds, each after the text of its first group."""
    return pattern.sub(lambda found: f"{found[1]}{int(found[2]):,}", text)


def _with_options(text: str) -> Markup:
    """What the user should type is set as code."""
    text, pieces, end = _cut(text, _LONGEST_TEXT), [], 0
    for found in _OPTION.finditer(text):
        typed = found[0][1:-1] if found[0].startswith("`") else found[0]
        pieces += [escape(text[end : found.start()]), Markup("<code>{}</code>").format(typed)]
        end = found.end()
    return Markup().join([*pieces, text[end:]])


def _evidence(finding: Finding) -> str:
    figures = []
    for key, value in finding.evidence.items():
        if value is not None and not isinstance(value, str):
            shown = wording.p_value(value) if key.split("_")[-1] == "p" else wording.grouped(value)
            figures.append(f"{_EVIDENCE_LABELS.get(key, key.replace('_', ' '))} {shown}")
    test = str(finding.evidence.get("test", ""))
    return f"{test[:1].upper()}{test[1:]}: {', '.join(figures)}." if figures else ""
