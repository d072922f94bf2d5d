"""Everything that the checks look at. No check reads the input: they share one pass and a bounded sample."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.checks import large_categories
from fitline.checks.finding import TOO_FEW_ROWS, Finding, NotApplicableError
from fitline.checks.keyed_trial import KeyedTrial
from fitline.checks.large_categories import Levels
from fitline.checks.refit import Refit
from fitline.checks.span import Span
from fitline.inference.metrics import Metrics, in_own_units
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.inference.walks import wanders
from fitline.options import Options
from fitline.solvers import cholesky
from fitline.solvers.solution import Solution
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.dataset import resident
from fitline.terms.dependence import Dependence
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Coded, columns_of, dense
from fitline.terms.splits import PART_NAMES
from fitline.validation import leave_one_out
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.folds import by_folds
from fitline.validation.later import by_time
from fitline.validation.new_groups import by_groups
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores, held_out_metrics

FEW_TERMS = 400  # past these, a copy of the sample's terms, or their eigenvectors, would cost more than the fit
_BLOCK_CELLS, _LINE_CELLS = 2**16, 8  # a block of columns stays in the cache, and takes whole cache lines of each row
_SHRUNK = 1e-12  # a share of the target's variance that the weakest penalties leave of an exact fit
WORTHWHILE = 0.03  # the least share of held-out error that a fix must remove to be called clearly better


@dataclass(frozen=True)
class Case:
    options: Options
    solution: Solution
    predictor: Predictor
    sample: Scored  # of the training rows; all of them, in a small input
    metrics: Mapping[str, Metrics]
    watched: Mapping[str, Any]  # what each check's watcher gathered from every row
    labels: tuple[str, ...]
    dependence: Dependence
    has_dropped: bool = False  # whether a choice left out columns, which could come back
    findings: dict[str, Finding] = field(default_factory=dict)  # those of the checks that have run
    _spans: dict[bytes, Span | None] = field(default_factory=dict)  # by their masks

    @property
    def encoding(self) -> Encoding:
        return self.predictor.encoding

    @property
    def rows(self) -> int:
        return self.solution.summary.rows

    @property
    def is_wide(self) -> bool:
        return len(self.solution.basis.terms) > FEW_TERMS

    @cached_property
    def columns(self) -> Array:
        """The sample's columns, a row for each, with categories as codes. Very many are left in the sample's order."""
        columns = columns_of(self.sample.rows.values).T[: len(self.encoding.columns)]
        return np.asarray(columns, np.float64, order="K" if self.is_wide else "C")

    def column_blocks(self, places: list[int]) -> Iterator[tuple[list[int], Array]]:
        """A few of these columns at a time, with their places."""
        size = max(_BLOCK_CELLS // len(self.sample), _LINE_CELLS)
        for start in range(0, len(places), size):
            own = places[start : start + size]
            is_run = own == list(range(own[0], own[-1] + 1))
            yield own, np.ascontiguousarray(self.columns[slice(own[0], own[-1] + 1) if is_run else own])

    def variables(self, places: list[int]) -> Array:
        """A row for each of these variables of the sample."""
        values = self.sample.rows.values
        if not isinstance(values, Coded):
            return np.ascontiguousarray(self.columns[places])
        return np.array(dense(Coded(values.columns, values.layout.subset(np.array(places, dtype=int)))).T, np.float64)

    @cached_property
    def large_effects(self) -> dict[str, Array]:
        return large_categories.effects(self.predictor, self.sample)

    @cached_property
    def small_terms(self) -> Array:
        """A mask of the coefficients that were kept, and belong to no large category."""
        basis = self.solution.basis
        large = large_categories.terms_of(basis, large_categories.large_columns(basis))
        return np.asarray(self.solution.kept & ~np.append(False, large))

    @cached_property
    def target(self) -> Array:
        """In its own units."""
        target = self.sample.rows.target[:, 0].astype(np.float64)
        return np.asarray(np.exp(target) if self.encoding.log_target else target)

    @cached_property
    def used_columns(self) -> list[int]:
        """The places of the columns that have a term in the model."""
        kept, terms = self.solution.kept[1:], self.solution.basis.terms.by_column(self.encoding.variables)
        return [place for place, name in enumerate(self.encoding.names) if kept[terms.get(name, [])].any()]

    @cached_property
    def linear_terms(self) -> dict[str, list[int]]:
        """For each column but the large categories, its variables that are terms on their own.

        An expression of one column counts only in that column's absence.
        """
        variables, alone = (
            self.encoding.variables,
            zip(self.solution.basis.terms.products, self.small_terms[1:], strict=True),
        )
        places = [product[0] for product, is_small in alone if is_small and len(product) == 1]
        found: dict[str, list[int]] = {}
        for place in sorted(places, key=lambda place: variables[place].expression is not None):
            if len(columns := variables[place].columns) == 1:
                own = found.setdefault(columns[0], [])
                if not own or variables[own[0]].expression == variables[place].expression:
                    own.append(place)
        return found

    def require_residuals(self, least: int = 3) -> None:
        summary = self.solution.summary
        if self.solution.is_exact or (self.options.auto and self.solution.rss[0] <= _SHRUNK * summary.total_squares()):
            raise NotApplicableError("The fit is exact, so its residuals are only rounding.")
        if not summary.total_squares() + self.solution.absorbed_squares:
            raise NotApplicableError("The target is constant.")
        if self.solution.is_unfinished:
            raise NotApplicableError(
                "Descent stopped short of the optimum, so the residuals hold what it has yet to fit."
            )
        if self.rows - (self.solution.rank if self.predictor.uncertainty else 1) < least:
            raise NotApplicableError(TOO_FEW_ROWS)

    @cached_property
    def expanded(self) -> Array:
        """The sample's `small_terms`."""
        basis, values = self.solution.basis, self.sample.rows.values
        if not self.large_effects:
            return np.asarray(basis.expand(values)[self.small_terms])
        part = replace(basis, absorbed=None).part(self.small_terms[1:])
        return np.asarray(part.expand(part.view(values))[int(not basis.intercept) :])

    @cached_property
    def levels(self) -> Levels | None:
        """Those of the largest category, if it is large."""
        columns = large_categories.large_columns(self.solution.basis)
        return Levels.of(self.sample.rows, columns[0]) if columns else None

    @property
    def can_refit(self) -> bool:
        levels = len(self.levels.weights) + len(self.large_effects) if self.levels else 0
        return len(self.sample) >= int(self.small_terms.sum()) + levels + 3

    @cached_property
    def held_out_residuals(self) -> Array:
        """The sample's, by leave-one-out, on the fitted scale."""
        return np.asarray(leave_one_out.residuals(self.predictor, self.sample, self.solution.summary.weight))

    @cached_property
    def _held_out_errors(self) -> Array:
        if not self.encoding.log_target:
            return self.held_out_residuals
        logarithms = self.sample.rows.target[:, 0]
        return np.asarray(in_own_units(logarithms, self.held_out_residuals, self.predictor.smearing))

    @cached_property
    def sample_summary(self) -> Summary:
        solution = self.solution
        if len(self.sample) == self.rows and solution.summarised and solution.inference != "huber":
            return solution.summary
        return summarise(resident(self.sample.rows, self.labels), solution.basis, Precision.DOUBLE)

    def span_on(self, keep: Array) -> Span | None:
        """Of the coefficients in this mask. None where they are few, or too nearly dependent on the sample."""
        if self.large_effects or not FEW_TERMS < keep.sum() < len(self.sample):
            return None
        if (key := keep.tobytes()) not in self._spans:
            basis, summary = self.solution.basis, self.sample_summary
            solved = self.solution if self._is_own(keep) else cholesky.solve(basis, summary, keep)
            self._spans[key] = Span.of(basis, self.sample.rows, summary, rounded(solved.whitener)) if solved else None
        return self._spans[key]

    def _is_own(self, keep: Array) -> bool:
        """Whether least squares on the sample with these coefficients is the model itself."""
        solution = self.solution
        is_plain = solution.inference == "classical" and solution.whitener is not None
        return is_plain and len(self.sample) == self.rows and np.array_equal(keep, solution.kept)

    @cached_property
    def refit(self) -> Refit:
        if not self.can_refit:
            raise NotApplicableError(TOO_FEW_ROWS)
        if span := self.span_on(self.small_terms):
            return self._refit(span, is_own=self._is_own(self.small_terms))
        if self.predictor.uncertainty and not self.levels:
            return self._refit(np.hstack([each for _, each in self.predictor.whitened(self.sample.rows)]))
        return self._refit(np.vstack([self.expanded, *self.large_effects.values()]))

    def refit_on(self, keep: Array) -> Refit:
        """With only those of the `small_terms` that are in this mask of the coefficients."""
        vectors = self.span_on(keep & self.small_terms) or np.vstack(
            [self.expanded[keep[self.small_terms]], *self.large_effects.values()]
        )
        return self._refit(vectors, shift=self.solution.basis.target_shifts[0])

    def _refit(self, vectors: Array | Span, shift: float | None = None, is_own: bool = False) -> Refit:
        log_target, fallback = self.encoding.log_target, self._held_out_errors
        return Refit.of(self.sample, vectors, log_target, self.levels, fallback, self._trial, shift, is_own)

    @cached_property
    def folds(self) -> Scheme:
        """The sample under the scheme that judges advice: by time or by group, or else with folds of its own."""
        data = resident(self.sample.rows, self.labels)
        return self.keyed_scheme or without_empty_cells(
            by_folds(data.divided(None, self.options.seed)), self.solution.basis
        )

    @cached_property
    def keyed_scheme(self) -> Scheme | None:
        """Of the sample, where the rows depend on each other."""
        if not self.dependence.columns:
            return None
        data, column = resident(self.sample.rows, self.labels), self.dependence.columns[0]
        if self.dependence.time:
            scheme = by_time(data, column, data.tally(column))
        else:
            scheme = by_groups(data, column, data.tally(column), self.options.seed)
        return without_empty_cells(scheme, self.solution.basis)

    @cached_property
    def _trial(self) -> KeyedTrial | None:
        scheme = self.keyed_scheme
        return (
            KeyedTrial.of(scheme, self.dependence, self.sample.rows, self.levels, self.options.intercept)
            if scheme
            else None
        )

    @property
    def judged_on(self) -> str:
        """Follows the name of a held-out error, where that is not the usual one."""
        return " on later rows" if self.dependence.time else " on new groups" if self.dependence.groups else ""

    @cached_property
    def wanders(self) -> bool:
        """Whether the residuals have a unit root: along the time, or with none known, in the order of the rows."""
        if self.dependence.columns or len(self.sample) < sum(
            each.rows for name, each in self.metrics.items() if name in PART_NAMES
        ):
            return self.dependence.wanders
        target = self.sample.rows.target[:, 0].astype(np.float64)
        is_sorted = (np.diff(target) >= 0).all() or (np.diff(target) <= 0).all()
        return not is_sorted and wanders(self.sample.weighted, len(self.solution.basis.terms)) and wanders(target)

    def held_out(self, scores: Scores) -> Metrics:
        """Of a candidate that was fitted on those folds."""
        return held_out_metrics(self.folds, scores, self.encoding.log_target)

    def allows(self, **changes: Any) -> bool:
        """Whether these options are new, and go with those in use."""
        try:
            return replace(self.options, **changes) != self.options
        except FitlineError:
            return False

    def gain(self, before: float, after: float) -> str:
        """Of a refit, which is by least squares whatever the model's own method."""
        other = self.options.penalty or self.options.loss == "huber"
        return gain(before, after, ("RMSE of least squares" if other else "RMSE") + self.judged_on)

    def is_positive(self, column: int) -> bool:
        """On every used row, so that advice to take a logarithm cannot fail. Column -1 is the target."""
        return bool(self.watched.get("used ranges", self.watched["ranges"]).low[column] > 0)

    @cached_property
    def log_trial(self) -> tuple[float, str]:
        """The share of held-out error that --log-target removes, and a sentence on it if it can be tried."""
        if self.options.auto or not self.allows(log_target=True) or not self.is_positive(-1) or not self.can_refit:
            return 0.0, ""
        before, after = self.refit.held_out_rmse(), self.refit.on_logarithms().held_out_rmse()
        if after < (1 - WORTHWHILE / 3) * before:
            return 1 - after / before, f"Use --log-target: {self.gain(before, after)}."
        return 0.0, f"(--log-target was tried: held-out error {'got worse' if after > before else 'barely changed'}.)"


def gain(before: float, after: float, measure: str = "RMSE") -> str:
    share = 1 - after / before
    percent = "over 99%" if share > 0.99 else f"{share:.0%}"
    return f"held-out {measure} falls {percent}, from {figure(before)} to {figure(after)}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def typed(option: str, value: str) -> str:
    """An option as it is typed into a shell."""
    return f"{option} {shlex.quote(value)}"
