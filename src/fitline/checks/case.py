"""Everything that the checks look at. No check reads the input: they share one pass and a bounded sample."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.checks.finding import TOO_FEW_ROWS, NotApplicableError
from fitline.checks.refit import Refit
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.options import Options
from fitline.search.folds import Trial
from fitline.solvers.solution import Fit
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.tables.table import spread
from fitline.terms.basis import Basis
from fitline.terms.dataset import resident
from fitline.terms.encoding import Encoding
from fitline.terms.rows import columns_of, dense
from fitline.terms.splits import Split

WORTHWHILE = 0.03  # the least share of held-out error that a fix must remove to be called clearly better


@dataclass(frozen=True)
class Case:
    settings: Options
    fit: Fit
    predictor: Predictor
    sample: Scored  # of the training rows; all of them, in a small input
    metrics: Mapping[str, Metrics]
    watched: Mapping[str, Any]  # what each check's watcher gathered from every row
    labels: tuple[str, ...]

    @property
    def encoding(self) -> Encoding:
        return self.predictor.encoding

    @property
    def rows(self) -> int:
        return self.fit.summary.rows

    @cached_property
    def columns(self) -> Array:
        """The sample's columns as lines, with categories as codes."""
        return np.array(columns_of(self.sample.rows.values).T[: len(self.encoding.columns)], np.float64, order="C")

    @cached_property
    def variables(self) -> Array:
        return self.columns if self.encoding.plain else np.array(dense(self.sample.rows.values).T, np.float64)

    @cached_property
    def target(self) -> Array:
        """In its own units."""
        target = self.sample.rows.target[:, 0].astype(np.float64)
        return np.asarray(np.exp(target) if self.encoding.log_target else target)

    @cached_property
    def used_columns(self) -> list[int]:
        """The places of the columns that have a term in the model."""
        kept, terms = self.fit.solution.kept[1:], self.fit.basis.terms.by_column(self.encoding.variables)
        return [place for place, name in enumerate(self.encoding.names) if kept[terms.get(name, [])].any()]

    @cached_property
    def linear_terms(self) -> dict[str, list[int]]:
        """For each column, its variables that are terms on their own. A logarithm counts only in a column's absence."""
        alone = zip(self.fit.basis.terms.products, self.fit.solution.kept[1:], strict=True)
        found: dict[str, list[int]] = {}
        for place in (product[0] for product, kept in alone if kept and len(product) == 1):
            variable = self.encoding.variables[place]
            if not (variable.log and variable.column in found):
                found.setdefault(variable.column, []).append(place)
        return found

    def require_residuals(self, least: int = 3) -> None:
        summary = self.fit.summary
        size = summary.norms[-1] + abs(self.fit.basis.target_shifts[0]) * summary.norms[0]
        if self.fit.solution.rss[0] ** 0.5 <= 1e-14 * size:
            raise NotApplicableError("The fit is exact, so its residuals are only rounding.")
        if not summary.total_squares():
            raise NotApplicableError("The target is constant.")
        if self.fit.solution.shortfall**2 * summary.total_squares() > 0.01 * self.fit.solution.rss[0]:
            raise NotApplicableError(
                "Descent stopped short of the optimum, so the residuals hold what it has yet to fit."
            )
        if self.rows - (self.fit.solution.kept.sum() if self.predictor.uncertainty else 1) < least:
            raise NotApplicableError(TOO_FEW_ROWS)

    @cached_property
    def lines(self) -> Array:
        """The kept working terms of the sample."""
        return np.asarray(self.fit.basis.expand(self.sample.rows.values)[self.fit.solution.kept])

    @property
    def can_refit(self) -> bool:
        return len(self.sample) >= int(self.fit.solution.kept.sum()) + 3

    @cached_property
    def refit(self) -> Refit:
        if not self.can_refit:
            raise NotApplicableError(TOO_FEW_ROWS)
        uncertainty = self.predictor.uncertainty
        lines = (
            uncertainty.whitened(self.predictor.equation.lines(self.sample.rows.values)) if uncertainty else self.lines
        )
        return Refit.of(self.sample, rounded(lines), self.encoding.log_target)

    @cached_property
    def trial(self) -> Trial:
        """The sample with folds of its own."""
        rows = self.sample.rows
        return Trial(resident(rows, self.labels).divided(None, self.settings.seed), rows.take(spread(len(rows))))

    def fold_error(self, basis: Basis, coefficients: Array, power: int = 2) -> float:
        """The sample's RMSE, or with power 1 its MAE, under a column of coefficients for each of the trial's folds."""
        rows = self.sample.rows
        folds = Split.of(len(rows), None, self.settings.seed).groups(0, len(rows))
        lines = basis.expand(rows.values, rows.target)
        return self.refit.error_of(lines[-1] - np.einsum("ij,ij->j", coefficients[:, folds], lines[:-1]), power)

    def allows(self, **changes: Any) -> bool:
        """Whether these options are new, and go with those in use."""
        try:
            return replace(self.settings, **changes) != self.settings
        except FitlineError:
            return False

    def gain(self, before: float, after: float) -> str:
        """Of a refit, which is by least squares whatever the model's own method."""
        other = self.settings.penalty or self.settings.loss == "huber"
        return gain(before, after, "RMSE of least squares" if other else "RMSE")

    def is_positive(self, column: int) -> bool:
        """On every used row, so that advice to take a logarithm cannot fail. Column -1 is the target."""
        return bool(self.watched["lowest"].values[column] > 0)

    @cached_property
    def log_trial(self) -> tuple[float, str]:
        """The share of held-out error that --log-target removes, and a sentence on it if it can be tried."""
        if not self.allows(log_target=True) or not self.is_positive(-1) or not self.can_refit:
            return 0.0, ""
        before, after = self.refit.held_out_rmse(), self.refit.on_logarithms().held_out_rmse()
        if after < (1 - WORTHWHILE / 3) * before:
            return 1 - after / before, f"Use --log-target: {self.gain(before, after)}."
        return 0.0, f"(--log-target was tried: held-out error {'got worse' if after > before else 'barely changed'}.)"


def gain(before: float, after: float, measure: str = "RMSE") -> str:
    share = 1 - after / before
    percent = "over 99%" if share > 0.99 else f"{share:.0%}"
    return f"held-out {measure} falls {percent}, from {_figure(before)} to {_figure(after)}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def typed(option: str, value: str) -> str:
    """An option as it is typed into a shell."""
    return f"{option} {shlex.quote(value)}"
