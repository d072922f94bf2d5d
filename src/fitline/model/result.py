"""A fitted model as plain data."""

from dataclasses import dataclass, field
from typing import Any

from fitline.checks.finding import Finding
from fitline.inference.effects import Effect
from fitline.inference.importance import Importance
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.readable import Family, Printed
from fitline.inference.scored import Scored
from fitline.inference.statistics import Coefficients, Statistics
from fitline.model.records import Inputs, RowCounts, plain
from fitline.search.alpha import AlphaScore
from fitline.search.auto.found import Found
from fitline.search.degree import DegreeScore
from fitline.support.deferred import Deferred, DeferredField
from fitline.terms.dependence import Dependence
from fitline.terms.terms import LeftOut


@dataclass(frozen=True)
class Result:
    """What a fit found. Its fields are the keys of `--json`."""

    target: str
    degree: int
    alpha: float | None
    rows: RowCounts
    coefficients: Coefficients
    left_out: tuple[LeftOut, ...]
    statistics: Statistics
    metrics: dict[str, Metrics]  # of "later", "new_groups", "train", "validation", "test" and "cross_validated"
    history: tuple[float, ...] = ()
    validation_history: tuple[float, ...] = ()
    importance: DeferredField[tuple[Importance, ...]] = DeferredField(())
    effects: DeferredField[tuple[Effect, ...]] = DeferredField(())
    equation: DeferredField[Printed] = DeferredField(Printed())
    families: tuple[Family, ...] = ()
    checks: tuple[Finding, ...] = ()
    degrees: tuple[DegreeScore, ...] = ()  # those that `--degree auto` tried
    alphas: tuple[AlphaScore, ...] = ()  # those that were compared to choose a penalty's strength
    method: str = "least squares"
    log_target: bool = False
    target_by_default: bool = False
    source: str = ""  # what was read
    notes: tuple[str, ...] = ()
    weights: str | None = None
    absorbed: dict[str, int] = field(default_factory=dict)  # each category's number of levels
    missing: dict[str, int] = field(default_factory=dict)  # for each column, the dropped rows that lack it
    intervals: str | None = None  # the default method of prediction intervals: "classical" or "calibrated"
    dependence: Dependence = field(default_factory=Dependence)
    auto: Found | None = None

    def amended(self, **changes: Any) -> "Result":
        """As `dataclasses.replace`, which would work out the deferred fields."""
        return Result(**vars(self) | changes)

    def named_rows(self) -> tuple[int, ...]:
        return tuple(row for finding in self.checks for row in finding.rows)

    def to_dict(self) -> dict[str, Any]:
        found = {name: plain(getattr(self, name)) for name in vars(self)}
        for finding in found["checks"]:
            if not finding["fix"]:
                del finding["fix"]
        return found


@dataclass(frozen=True)
class Fitted:
    result: Result
    predictor: Predictor
    inputs: Inputs = field(default_factory=Inputs)
    # A bounded sample of the training rows, with every row that a check names. It is for plots, and is never saved.
    sample: Deferred[Scored] | None = None
    sampled_from: int = 0  # the number of rows that it stands for
    marked: tuple[int, ...] = ()  # the numbers of the outliers among them, worst first
