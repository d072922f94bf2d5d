"""Scoring candidates: fit them in each round, and measure their errors on its test segments."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from fitline.inference.metrics import Errors, Metrics
from fitline.solvers.equation import Equation
from fitline.solvers.huber import Huber
from fitline.solvers.least_squares import LeastSquares
from fitline.summary.products import block_rows
from fitline.summary.summary import Summary
from fitline.support.devices import AnyArray, Array, namespace
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Key, resident
from fitline.terms.rows import Rows
from fitline.validation.rounds import Summaries, held_rounds
from fitline.validation.scheme import Scheme

S = TypeVar("S", Summary, Rows)


@dataclass(frozen=True)
class Scores:
    """Of candidates, on the scale that is fitted."""

    basis: Basis
    squared: Array  # test segments × candidates: the sums of squared errors
    weights: Array  # of the test segments
    coefficients: Array  # rounds × coefficients × candidates

    @property
    def mse(self) -> Array:
        return np.asarray(self.squared.sum(axis=0) / self.weights.sum())

    def only(self, candidate: int) -> "Scores":
        return replace(self, squared=self.squared[:, [candidate]], coefficients=self.coefficients[:, :, [candidate]])

    def best(self) -> int:
        return int(np.argmin(self.mse))

    def simplest(self, floor: float) -> int:
        """The first candidate whose error is within one standard error of the best's, compared segment by segment.

        A difference in MSE below `floor` is rounding.
        """
        gaps = (self.squared - self.squared[:, [self.best()]]) / self.weights.mean()
        margins = gaps.std(axis=0, ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
        return int(np.argmax(gaps.mean(axis=0) <= margins + floor))


def rounding_floor(summary: Summary) -> float:
    """The least difference in MSE that means anything."""
    return float(max(256 * summary.precision, 1e-27) * summary.norms[-1] ** 2 / summary.weight)


def score(basis: Basis, rounds: Iterable[tuple[S, Sequence[S]]], fit: Callable[[S], Array]) -> Scores:
    """From a round's training rows, `fit` gives a column of coefficients for each candidate."""
    coefficients, squared, weights = [], [], []
    for train, tests in rounds:
        coefficients.append(fit(train))
        for test in tests:
            errors, weight = _squared_errors(basis, test, coefficients[-1])
            squared.append(errors)
            weights.append(weight)
    return Scores(basis, np.array(squared), np.array(weights), np.array(coefficients))


def _squared_errors(basis: Basis, test: Summary | Rows, coefficients: Array) -> tuple[Array, float]:
    if isinstance(test, Summary):
        return test.squared_errors(coefficients), test.weight
    expanded = basis.expand(test.values, test.target)
    weights = np.ones(len(test)) if test.weights is None else test.weights
    return (expanded[-1] - coefficients.T @ expanded[:-1]) ** 2 @ weights, weights.sum()


def score_least_squares(scheme: Scheme, basis: Basis) -> Scores:
    summaries = Summaries.of(scheme, basis)
    return score(basis, summaries.rounds, lambda train: rounded(summaries.solve(train).coefficients))


def score_huber(scheme: Scheme, basis: Basis) -> Scores:
    solver = Huber(LeastSquares(tolerance=1e-5), tolerance=1e-2)  # as precise as a comparison needs

    def fit(train: Rows) -> Array:
        return np.asarray(rounded(solver.solve(resident(train, scheme.data.labels), basis).coefficients))

    return score(basis, held_rounds(scheme, basis.terms, "--loss huber"), fit)


def held_out_metrics(scheme: Scheme, scores: Scores, smearing: float | None) -> Metrics:
    """The first candidate's errors in the target's own units, which takes a pass. A log target has a `smearing`."""
    equations = (Equation(scores.basis, each[:, :1], "shifted") for each in scores.coefficients)
    total = Errors()
    for data, together in scheme.passes():
        models = [(each.test, next(equations)) for each in together]
        total += data.reduce(partial(_test_errors, scheme.segments, models, smearing), operator.add)
    return replace(total.metrics(), method=scheme.name)


def _test_errors(
    segments: Key, models: list[tuple[tuple[int, ...], Equation]], smearing: float | None, rows: Rows
) -> Errors:
    keys, total = segments(rows), Errors()
    for tested, equation in models:
        test = rows.take(np.flatnonzero(np.isin(keys, tested)))
        total += Errors.of(test, _residuals(equation, test), smearing)
    return total


def _residuals(equation: Equation, rows: Rows) -> AnyArray:
    blocks = rows.blocks(block_rows(rows, len(equation.basis.terms) + 1, copies=6))
    return namespace(rows.target).concat([equation.residuals(each, equation.expand(each.values)) for each in blocks])
