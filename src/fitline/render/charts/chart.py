"""A plot as plain data, which a figure and the report both draw."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from fitline.support.devices import Array

Style = Literal["dots", "marked", "line", "trend", "guide", "inner", "outer", "bars", "range", "span", "estimate"]

COLOURS: dict[Style, str] = {
    "dots": "#2f6aa8",
    "marked": "#c62f2f",
    "line": "#14304f",
    "trend": "#d9730d",
    "guide": "#6b7683",
    "inner": "#a9c6e4",
    "outer": "#e3edf7",
    "bars": "#4a82bd",
    "range": "#4a82bd",
    "span": "#c3ccd6",
    "estimate": "#14304f",
}
# For the lines of one panel. They differ under the common kinds of colour blindness, and from an outlier's red.
SERIES = ("#0072b2", "#d98200", "#009e73", "#b8609a", "#56a9dc", "#5d5d5d", "#8a6d1d", "#5e3c99")


class Axis(NamedTuple):
    label: str
    scale: Literal["number", "count", "date", "log"] = "number"
    levels: tuple[str, ...] = ()  # the names of the places 0, 1, 2, ...


class Layer(NamedTuple):
    """NaN breaks a line or a band. A guide never widens the axes."""

    style: Style
    x: Array
    y: Array
    label: str = ""
    top: Array | None = None  # of a band, whose bottom is `y`
    tags: tuple[str, ...] = ()  # written beside the first points
    colour: str = ""  # in place of the style's own


class Surface(NamedTuple):
    label: str
    x: Array
    y: Array
    heights: Array  # by y and then by x; NaN where there is none


class Legend(NamedTuple):
    """What a panel's own colours mean."""

    heading: str
    entries: tuple[tuple[str, str], ...]  # each a label and a colour
    mark: str = "●"


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    layers: tuple[Layer, ...]
    legend: Legend | None = None
    surface: Surface | None = None

    @property
    def names(self) -> str:
        """All its text that may come from the data."""
        texts = [self.x.label, self.y.label, *self.x.levels, *self.y.levels]
        if self.legend:
            texts += [self.legend.heading, *(label for label, _ in self.legend.entries)]
        if self.surface:
            texts.append(self.surface.label)
        return "".join(texts)


@dataclass(frozen=True)
class Chart:
    title: str
    healthy: str  # how to read it
    panels: tuple[Panel, ...]
    notes: tuple[str, ...] = ()  # what it leaves out

    @property
    def legend(self) -> dict[str, Style]:
        layers = (layer for panel in self.panels for layer in panel.layers)
        return {layer.label: layer.style for layer in layers if layer.label and len(layer.x)}


class Detail(NamedTuple):
    """The most that a chart holds."""

    panels: int  # of the features
    points: int  # in a panel that stands alone
    points_among_many: int
    fit_panels: int = 9

    def points_each(self, panels: int) -> int:
        return self.points if panels == 1 else self.points_among_many


def first_of(shown: int, total: int, ranking: str, things: str) -> tuple[str, ...]:
    """The note for a chart that has no room for all."""
    return (f"These are the {shown} {ranking} of {total:,} {things}.",) if shown < total else ()
