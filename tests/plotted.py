"""Reading back what a figure shows."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text


def every(figure: Figure, style: str, panel: int = 0) -> list[Any]:
    """The x and y of each of a panel's sets of points, or of each of its lines."""
    return [each.get_xydata().T for each in figure.axes[panel].lines if each.get_gid() == style]


def drawn(figure: Figure, style: str, panel: int = 0) -> Any:
    return every(figure, style, panel)[0]


def panel_of(figure: Figure, column: str) -> int:
    return [axes.get_xlabel() for axes in figure.axes].index(column)


def words(figure: Figure) -> str:
    return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")
