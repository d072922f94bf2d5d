"""What `--auto` found, as a result holds it."""

from dataclasses import dataclass
from typing import NamedTuple

from fitline.inference.metrics import Metrics


class Component(NamedTuple):
    name: str
    kind: str  # "line", "curve", "step", "category", "pair" or "added"
    columns: tuple[str, ...]  # of the table
    size: float  # the SD of what it adds to the predictions, on the scale that is fitted
    shape: str


@dataclass(frozen=True)
class Found:
    effects: tuple[Component, ...]  # the largest first
    straight_line: dict[str, Metrics]  # its errors, under the names of the model's own
    searched_rows: int
