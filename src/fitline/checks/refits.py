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
from fitline.checks.vectors import Vectors
from fitline.inference.metrics import Metrics, in_own_units
from fitline.inference.predictor import Predictor
from fitline.inference.scored import SELF_FITTED, Scored
from fitline.options import Options
from fitline.solvers import cholesky
from fitline.solvers.least_squares import solve_roughly
from fitline.solvers.solution import Solution
from fitline.summary.absorbing import absorb
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis, round_means
from fitline.terms.dataset import resident
from fitline.terms.dependence import Dependence
from fitline.terms.rows import Coded, Rows, dense, weights_of
from fitline.validation import leave_one_out
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.folds import by_folds
from fitline.validation.later import by_time
from fitline.validation.lone_rows import errors_as_new
from fitline.validation.new_groups import by_groups
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import Scores, held_out_metrics, score_least_squares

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
    def has_every_row(self) -> bool:
        return len(self.sample) == self.solution.summary.rows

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
        if self.has_every_row and solution.summarised and not solution.is_huber:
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
        return is_plain and self.has_every_row and np.array_equal(keep, solution.kept)

    @cached_property
    def whole(self) -> Refit:
        if not self.are_possible:
            raise NotApplicableError(TOO_FEW_ROWS)
        vectors: Array | Span | None = self.span_on(self.small_terms)
        is_own = vectors is not None and self._is_own(self.small_terms)
        if vectors is None and self.predictor.uncertainty and not self.levels:
            vectors = np.hstack([each for _, each in self.predictor.whitened(self.sample.rows)])
        elif vectors is None:
            vectors = np.vstack([self.expanded, *self.large_effects.values()])
        refit = self._refit(vectors, self.small_terms, self._held_out_errors, is_own=is_own)
        return refit if self.solution.inference == "classical" else self.with_lone_rows(refit, self.solution.kept)

    def on(self, keep: Array) -> Refit:
        """With only those of the `small_terms` that are in this mask of the coefficients."""
        if keep[self.small_terms].all():
            return self.whole
        span = self.span_on(keep & self.small_terms)
        vectors = span or np.vstack([self.expanded[keep[self.small_terms]], *self.large_effects.values()])
        return self._refit(vectors, keep, self.whole.fallback, shift=self.solution.basis.target_shifts[0])

    def _refit(
        self, vectors: Array | Span, keep: Array, fallback: Array, shift: float | None = None, is_own: bool = False
    ) -> Refit:
        log_target, keyed = self.predictor.encoding.log_target, self._keyed_folds
        terms = (self._terms(keep),) if keyed or not isinstance(vectors, Span) else ()
        return Refit.of(self.sample, vectors, log_target, self.levels, fallback, keyed, terms, shift, is_own)

    @cached_property
    def on_logarithms(self) -> Refit:
        """The whole model, with a log target."""
        return self.with_lone_rows(self.whole.on_logarithms(), self.solution.kept)

    def with_lone_rows(self, refit: Refit, keep: Array) -> Refit:
        """With its rows of leverage 1 scored by a real fit of the coefficients in this mask, and not by the model."""
        leverage = refit.leverage if self.has_every_row else self.sample.leverage
        lone = np.flatnonzero(leverage >= SELF_FITTED)
        if refit.keyed or not len(lone) or (predictor := self._fitted_to(refit.rows, keep)) is None:
            return refit
        errors = errors_as_new(predictor, refit.rows.take(lone), self.solution.summary.weight)
        if refit.log_target:
            weights = weights_of(refit.rows)
            total = weights @ np.exp(refit.residuals / refit.roots)
            smearing = (total - weights[lone]) / (weights.sum() - weights[lone])
            errors = in_own_units(refit.rows.target[lone, 0], errors, smearing)
        fallback = refit.fallback.copy()
        fallback[lone] = errors
        return replace(refit, fallback=fallback)

    def _fitted_to(self, rows: Rows, keep: Array) -> Predictor | None:
        """Least squares on the sample with these rows' target. None where many terms depend on each other there."""
        data = resident(rows, self.labels)
        basis = replace(self.solution.basis, target_shifts=round_means(rows.target.T), absorbed=None)
        basis, summary = absorb(data, basis)
        summary = summary or summarise(data, basis, Precision.DOUBLE)
        is_wide = len(basis.terms) > FEW_TERMS
        solution = cholesky.solve(basis, summary, keep) if is_wide else solve_roughly(basis, summary, keep[1:])
        return Predictor.of(self.predictor.encoding, solution) if solution else None

    def as_tested(self, vectors: Array, codes: Array) -> Array:
        """Vectors that follow a category's codes, as each row is scored when it is held out."""
        weights = weights_of(self.sample.rows)
        if self._keyed_folds:
            return self._keyed_folds.averaged(vectors, codes, weights)
        if not len(lone := np.flatnonzero(np.bincount(codes)[codes] == 1)):
            return vectors
        tested = vectors.copy()
        others = (vectors @ weights)[:, None] - vectors[:, lone] * weights[lone]
        tested[:, lone] = others / (weights.sum() - weights[lone])
        return tested

    def _terms(self, keep: Array) -> Vectors:
        """The `small_terms` that are in this mask of the coefficients, after the effects of the large categories."""
        basis, values, keep = self.solution.basis, self.sample.rows.values, keep & self.small_terms
        order = np.argsort(np.argsort(basis.precedence)[keep])
        fitted = np.vstack([*self.large_effects.values(), self.expanded[np.flatnonzero(keep[self.small_terms])[order]]])
        if not (self._keyed_folds and isinstance(values, Coded)):
            return Vectors(fitted, fitted)  # a refit's fallback scores the only rows of these levels
        part = replace(basis, absorbed=None).part(keep[1:])
        view, places = part.view(values), self.predictor.encoding.places
        variables = np.array(dense(view).T, np.float64)
        for column, own in view.layout.indicators.items():
            variables[own] = self.as_tested(variables[own], values.codes(column))
        effects = [self.as_tested(each[None], values.codes(places[name])) for name, each in self.large_effects.items()]
        return Vectors(fitted, np.vstack([*effects, part.expand(variables.T)[int(not basis.intercept) :][order]]))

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

    def by_least_squares(self, basis: Basis) -> Metrics:
        """On those folds."""
        return self.held_out(score_least_squares(self.folds, basis))
