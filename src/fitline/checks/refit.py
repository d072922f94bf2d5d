"""Least squares on the sample, in a form to which terms can be added. Held-out error is exact leave-one-out.

Where the rows depend on each other it is that on later rows or on new groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.checks.keyed_folds import KeyedFolds
from fitline.checks.large_categories import Levels
from fitline.checks.span import Span
from fitline.checks.vectors import Vectors, solved, stacked
from fitline.inference.metrics import in_own_units
from fitline.inference.scored import Scored
from fitline.support.devices import Array
from fitline.terms.rows import Rows, weights_of
from fitline.validation.leave_one_out import EXACT_ROWS, smearing_factors


def _orthonormal(vectors: Array, norms: Array | None = None) -> Array:
    """Orthonormal vectors with the same span. What is rounding beside `norms`, their first size, is left out."""
    gram = vectors @ vectors.T
    norms = np.sqrt(gram.diagonal()) if norms is None else norms
    scales = 1 / np.where(norms > 0, norms, np.inf)
    values, directions = np.linalg.eigh(gram * scales * scales[:, None])
    real = values > 1e-11
    return np.asarray((directions[:, real] * scales[:, None] / np.sqrt(values[real])).T @ vectors)


def _joined(span: Array | Span, new: Array) -> Array | Span:
    return replace(span, added=np.vstack([span.added, new])) if isinstance(span, Span) else np.vstack([span, new])


def _within(levels: Levels | None, vectors: Array) -> Array:
    return levels.removed(np.atleast_2d(vectors)).reshape(vectors.shape) if levels else vectors


@dataclass(frozen=True)
class Refit:
    """Vectors and residuals are scaled by the roots of the weights."""

    orthonormal: Array | Span  # vectors that span the terms
    residuals: Array
    leverage: Array
    roots: Array
    rows: Rows  # with the target on the scale that is fitted
    log_target: bool
    levels: Levels | None  # of a category that is fitted too, without a vector for each
    fallback: Array  # held-out errors, in the target's units, for rows that fit themselves here
    keyed: KeyedFolds | None
    terms: tuple[Vectors, ...]  # none where they are many, and the rows are independent

    @staticmethod
    def of(
        sample: Scored,
        vectors: Array | Span,
        log_target: bool,
        levels: Levels | None,
        fallback: Array,
        keyed: KeyedFolds | None,
        terms: tuple[Vectors, ...],
        shift: float | None = None,
        is_own: bool = False,
    ) -> "Refit":
        """Give the target's `shift` unless the vectors span the fitted model, whose small residuals then stand in.

        `is_own` says that a span is that of the model on these very rows, so that its residuals and leverage stand.
        """
        roots = np.sqrt(weights_of(sample.rows))
        span: Array | Span
        if isinstance(vectors, Span):
            span = vectors
            leverage = sample.leverage if is_own else span.leverage()
        else:
            vectors = vectors * roots
            span = _orthonormal(_within(levels, vectors), np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
            leverage = np.einsum("ij,ij->j", span, span)
        own = sample.rows.target[:, 0].astype(np.float64)
        start = _within(levels, (sample.residuals if shift is None else own - shift) * roots)
        if levels:
            # The other large categories have a leverage too, which only the whole fit knows.
            leverage = np.maximum(leverage + levels.leverage, sample.leverage)
        residuals = start if is_own else start - (span @ start) @ span
        return Refit(span, residuals, leverage, roots, sample.rows, log_target, levels, fallback, keyed, terms)

    @property
    def df(self) -> int:
        return len(self.residuals) - len(self.orthonormal) - (len(self.levels.weights) if self.levels else 0)

    @cached_property
    def rss(self) -> float:
        return float(self.residuals @ self.residuals)

    def new_parts(self, candidates: Sequence[Array]) -> list[Array]:
        """For each set of vectors, orthonormal ones for what it adds to the model. They share a pass over its terms."""
        vectors = np.vstack(candidates) * self.roots
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        left = _within(self.levels, vectors) - (self.orthonormal @ vectors.T).T @ self.orthonormal
        ends = np.cumsum([len(each) for each in candidates])[:-1]
        return list(map(_orthonormal, np.split(left, ends), np.split(norms, ends)))

    def extended_by(self, new: Array, added: Vectors, *, are_levels: bool) -> "Refit":
        """`new` is what `new_parts` gives for these vectors. Levels are kept before a term that depends on them."""
        residuals = self.residuals - (new @ self.residuals) @ new
        leverage = self.leverage + np.einsum("ij,ij->j", new, new)
        span, terms = _joined(self.orthonormal, new), self.terms
        if terms:
            terms = (added, *terms) if are_levels else (*terms, added)
        return replace(self, orthonormal=span, residuals=residuals, leverage=leverage, terms=terms)

    def on_logarithms(self) -> "Refit":
        rows = replace(self.rows, target=np.log(self.rows.target.astype(np.float64)))
        scaled = _within(self.levels, rows.target[:, 0] * self.roots)
        residuals = scaled - (self.orthonormal @ scaled) @ self.orthonormal
        return replace(self, residuals=residuals, rows=rows, log_target=True)

    @cached_property
    def held_out_rmse(self) -> float:
        """In the target's own units. Every refit is scored on the same rows, so that any two can be compared."""
        if self.keyed:
            return self.keyed.rmse(stacked(self.terms), self.rows, self.log_target)
        fitted = Scored(self.rows, self.residuals / self.roots, self.leverage)
        errors = fitted.residuals / fitted.slack
        if any(each.tested is not each.fitted for each in self.terms):
            errors = self._with_new_levels(errors, stacked(self.terms))
        is_lone = np.isnan(errors)
        if self.log_target:
            errors = in_own_units(self.rows.target[:, 0], errors, smearing_factors(fitted, self._whitened()))
        known, errors = ~np.isnan(self.fallback), np.where(is_lone, self.fallback, errors)
        return float(np.linalg.norm((errors * self.roots)[known]) / np.linalg.norm(self.roots[known]))

    def _whitened(self) -> Array | Span:
        """The levels' vectors matter to the smearing only where the rows are few."""
        whitened = self.orthonormal / self.roots
        if not self.levels or len(self.roots) > EXACT_ROWS:
            return whitened
        return np.vstack([np.asarray(whitened), np.diag(self.levels.weights**-0.5)[:, self.levels.codes]])

    def _with_new_levels(self, errors: Array, terms: Vectors) -> Array:
        """The only row of an added category's level is fitted exactly, so its error is its step to the average level.

        The category's levels stand for the constant too.
        """
        joint = np.vstack([terms.fitted, self.rows.target[:, 0]]) * self.roots
        within, steps = _within(self.levels, joint), terms.fitted - terms.tested
        coefficients = solved(within @ within.T, np.linalg.norm(joint[:-1], axis=1))
        return np.where(steps.any(axis=0), coefficients @ steps, errors)
