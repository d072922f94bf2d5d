"""A plot as plain data, which a figure and the report both draw."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from fitline.support.devices import Array

Style = Literal["dots", "marked", "line", "trend", "guide", "inner", "outer", "bars"]

COLOURS: dict[Style, str] = {
    "dots": "#2f6aa8",
    "marked": "#c62f2f",
    "line": "#14304f",
    "trend": "#d9730d",
    "guide": "#6b7683",
    "inner": "#a9c6e4",
    "outer": "#e3edf7",
    "bars": "#4a82bd",
}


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


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    layers: tuple[Layer, ...]

    @property
    def names(self) -> str:
        """All its text that may come from the data."""
        return "".join((self.x.label, self.y.label, *self.x.levels, *self.y.levels))


@dataclass(frozen=True)
class Chart:
    title: str
    healthy: str  # how to read it
    panels: tuple[Panel, ...]
    notes: tuple[str, ...] = ()  # what it leaves out

    @property
    def key(self) -> dict[str, Style]:
        layers = (layer for panel in self.panels for layer in panel.layers)
        return {layer.label: layer.style for layer in layers if layer.label and len(layer.x)}


class Detail(NamedTuple):
    """The most that a chart holds."""

    panels: int
    points: int  # in a panel that stands alone
    points_among_many: int

    def points_each(self, panels: int) -> int:
        return self.points if panels == 1 else self.points_among_many
