"""Fitting the model anew on the sample, so that a check can try its advice before giving it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fitline.checks import large_categories
from fitline.checks.finding import TOO_FEW_ROWS, NotApplicableError
from fitline.checks.keyed_folds import KeyedFolds
from fitline.checks.large_categories import Levels
from fitline.checks.refit import Refit
from fitline.checks.span import Span
from fitline.inference.metrics import Metrics, in_own_units
from fitline.inference.predictor import Predictor
from fitline.inference.scored import Scored
from fitline.options import Options
from fitline.solvers import cholesky
from fitline.solvers.solution import Solution
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.dataset import resident
from fitline.terms.dependence import Dependence
from fitline.validation import leave_one_out
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.folds import by_folds
from fitline.validation.later import by_time
from fitline.validation.new_groups import by_groups
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores, held_out_metrics

FEW_TERMS = 400  # past these, a copy of the sample's terms, or their eigenvectors, would cost more than the fit


@dataclass(frozen=True)
class Refits:
    options: Options
    solution: Solution
    predictor: Predictor
    sample: Scored
    labels: tuple[str, ...]
    dependence: Dependence
    _spans: dict[bytes, Span | None] = field(default_factory=dict)  # by their masks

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
    def are_possible(self) -> bool:
        levels = len(self.levels.weights) + len(self.large_effects) if self.levels else 0
        return len(self.sample) >= int(self.small_terms.sum()) + levels + 3

    @cached_property
    def held_out_residuals(self) -> Array:
        """The sample's, by leave-one-out, on the fitted scale."""
        return np.asarray(leave_one_out.residuals(self.predictor, self.sample, self.solution.summary.weight))

    @cached_property
    def _held_out_errors(self) -> Array:
        if not self.predictor.encoding.log_target:
            return self.held_out_residuals
        logarithms = self.sample.rows.target[:, 0]
        return np.asarray(in_own_units(logarithms, self.held_out_residuals, self.predictor.smearing))

    @cached_property
    def summary(self) -> Summary:
        solution = self.solution
        if len(self.sample) == self.solution.summary.rows and solution.summarised and not solution.is_huber:
            return solution.summary
        return summarise(resident(self.sample.rows, self.labels), solution.basis, Precision.DOUBLE)

    def span_on(self, keep: Array) -> Span | None:
        """Of the coefficients in this mask. None where they are few, or too nearly dependent on the sample."""
        if self.large_effects or not FEW_TERMS < keep.sum() < len(self.sample):
            return None
        if (key := keep.tobytes()) not in self._spans:
            basis, summary = self.solution.basis, self.summary
            solved = self.solution if self._is_own(keep) else cholesky.solve(basis, summary, keep)
            self._spans[key] = Span.of(basis, self.sample.rows, summary, rounded(solved.whitener)) if solved else None
        return self._spans[key]

    def _is_own(self, keep: Array) -> bool:
        """Whether least squares on the sample with these coefficients is the model itself."""
        solution = self.solution
        is_plain = solution.inference == "classical" and solution.whitener is not None
        return is_plain and len(self.sample) == self.solution.summary.rows and np.array_equal(keep, solution.kept)

    @cached_property
    def whole(self) -> Refit:
        if not self.are_possible:
            raise NotApplicableError(TOO_FEW_ROWS)
        if span := self.span_on(self.small_terms):
            return self._refit(span, is_own=self._is_own(self.small_terms))
        if self.predictor.uncertainty and not self.levels:
            return self._refit(np.hstack([each for _, each in self.predictor.whitened(self.sample.rows)]))
        return self._refit(np.vstack([self.expanded, *self.large_effects.values()]))

    def on(self, keep: Array) -> Refit:
        """With only those of the `small_terms` that are in this mask of the coefficients."""
        if keep[self.small_terms].all():
            return self.whole
        span = self.span_on(keep & self.small_terms)
        vectors = span or np.vstack([self.expanded[keep[self.small_terms]], *self.large_effects.values()])
        return self._refit(vectors, shift=self.solution.basis.target_shifts[0])

    def _refit(self, vectors: Array | Span, shift: float | None = None, is_own: bool = False) -> Refit:
        log_target, fallback = self.predictor.encoding.log_target, self._held_out_errors
        return Refit.of(self.sample, vectors, log_target, self.levels, fallback, self._keyed_folds, shift, is_own)

    @cached_property
    def folds(self) -> Scheme:
        """The sample under the scheme that judges advice: by time or by group, or else with folds of its own."""
        if self.keyed_scheme:
            return self.keyed_scheme
        data = resident(self.sample.rows, self.labels).divided(None, self.options.seed)
        return without_empty_cells(by_folds(data), self.solution.basis)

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
    def _keyed_folds(self) -> KeyedFolds | None:
        if self.keyed_scheme is None:
            return None
        return KeyedFolds.of(self.keyed_scheme, self.dependence, self.sample.rows, self.levels, self.options.intercept)

    def held_out(self, scores: Scores) -> Metrics:
        """Of a candidate that was fitted on those folds."""
        return held_out_metrics(self.folds, scores, self.predictor.encoding.log_target)
