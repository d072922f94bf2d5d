"""A figure that looks the same whatever the caller's matplotlib settings, and leaves them as they were."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

INK, MUTED = "#1c2733", "#55616e"

_GROUPS = ("axes", "date", "figure", "font", "grid", "legend", "lines", "patch", "path", "text", "xtick", "ytick")
_SETTINGS: dict[Any, Any] = {
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key.split(".")[0] in _GROUPS},
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab3bd",
    "axes.formatter.limits": [-4, 8],
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.0,
    "font.size": 9.0,
    "grid.color": "#e9ecf0",
    "svg.fonttype": "none",
    "svg.hashsalt": "fitline",
    "text.color": INK,
    "text.parse_math": False,
}
_lock = threading.RLock()


@contextmanager
def styled(salt: str = "fitline") -> Iterator[None]:
    """Matplotlib has only global settings and shares its fonts, so one thread draws at a time.

    `salt` goes into the ids of an SVG's parts.
    """
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        settings: dict[Any, Any] = _SETTINGS | {"svg.hashsalt": salt}
        current = matplotlib.rcParams
        before = {key: current[key] for key, value in settings.items() if current[key] != value}
        try:
            current.update({key: settings[key] for key in before})
            yield
        finally:
            current.update(before)


class Sheet(Figure):
    """Some settings are read only when a figure is drawn or saved, so they are applied again then."""

    def draw(self, renderer: Any) -> None:
        with styled(matplotlib.rcParams["svg.hashsalt"]):
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        """A notebook shows this even if pyplot was never imported."""
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()
