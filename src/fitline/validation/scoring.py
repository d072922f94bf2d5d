"""Scoring candidates: fit them in each round, and measure their errors on its test segments."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from fitline.inference.held_out import CALIBRATION_ROWS, HeldOut, thinned
from fitline.inference.metrics import Errors, Metrics
from fitline.inference.scored import SELF_FITTED
from fitline.solvers.equation import Equation
from fitline.solvers.huber import Huber
from fitline.solvers.least_squares import LeastSquares, solve_roughly
from fitline.summary.summary import Summary
from fitline.support.devices import AnyArray, Array, beside, namespace, to_host
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Key, resident
from fitline.terms.rows import Rows, weights_of
from fitline.validation.lone_rows import errors_of_absorbed
from fitline.validation.rounds import Summaries, held_rounds
from fitline.validation.scheme import Scheme
from fitline.validation.unseen_levels import averaged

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
        coefficients.append(averaged(fit(train), basis, train))
        for test in tests:
            errors, weight = _squared_errors(basis, test, coefficients[-1])
            squared.append(errors)
            weights.append(weight)
    return Scores(basis, np.array(squared), np.array(weights), np.array(coefficients))


def _squared_errors(basis: Basis, test: Summary | Rows, coefficients: Array) -> tuple[Array, float]:
    if isinstance(test, Summary):
        return test.squared_errors(coefficients), test.weight
    expanded = basis.expand(test.values, test.target)
    weights = weights_of(test)
    return (expanded[-1] - coefficients.T @ expanded[:-1]) ** 2 @ weights, weights.sum()


def score_least_squares(scheme: Scheme, basis: Basis) -> Scores:
    summaries = Summaries.of(scheme, basis)
    return score(basis, summaries.rounds, lambda train: rounded(solve_roughly(basis, train).coefficients))


def score_huber(scheme: Scheme, basis: Basis) -> Scores:
    solver = Huber(LeastSquares(tolerance=1e-5), tolerance=1e-2)  # as precise as a comparison needs

    def fit(train: Rows) -> Array:
        return np.asarray(rounded(solver.solve(resident(train, scheme.data.labels), basis).coefficients))

    return score(basis, held_rounds(scheme, basis.terms, "--loss huber"), fit)


@dataclass(frozen=True)
class _Tested:
    errors: Errors
    sample: list[HeldOut]

    def __add__(self, later: "_Tested") -> "_Tested":
        return _Tested(self.errors + later.errors, self.sample + later.sample)


def held_out_metrics(scheme: Scheme, scores: Scores, log_target: bool) -> Metrics:
    return held_out_errors(scheme, scores, log_target)[0]


def held_out_errors(scheme: Scheme, scores: Scores, log_target: bool) -> tuple[Metrics, list[HeldOut]]:
    """The first candidate's errors in the target's own units, and a bounded sample of its residuals.

    This takes a pass, and for a log target two.
    """
    total, done, share = _Tested(Errors(), []), 0, CALIBRATION_ROWS / scheme.data.training_rows()
    for data, rounds in scheme.passes():
        equation = Equation(scores.basis, scores.coefficients[done : done + len(rounds), :, 0].T, "shifted")
        smearing = None
        if log_target:
            trains = partial(_exponentials, equation, scheme.segments, [each.train for each in rounds])
            smearing = np.divide(*data.reduce(trains, operator.add))
        tests = partial(_errors, equation, scheme.segments, [each.test for each in rounds], smearing, share)
        total, done = total + data.reduce(tests, operator.add), done + len(rounds)
    return replace(total.errors.metrics(), method=scheme.name), total.sample


def _exponentials(equation: Equation, segments: Key, trains: list[tuple[int, ...]], rows: Rows) -> Array:
    """For each round, the weighted sum of exp(residual) over its training rows, and their weight."""
    sums = np.zeros((2, len(trains)))
    for block, residuals, member in _by_round(equation, segments, trains, rows):
        xp, weights = namespace(residuals), beside(residuals, member.astype(np.float64)) * weights_of(block)
        exponentials = weights * xp.exp(xp.where(weights > 0, residuals, 0.0))
        sums += [to_host(xp.sum(exponentials, axis=1)), to_host(xp.sum(weights, axis=1))]
    return sums


def _errors(
    equation: Equation, segments: Key, tests: list[tuple[int, ...]], smearing: Array | None, share: float, rows: Rows
) -> _Tested:
    """`share` of the rows join the sample."""
    total = _Tested(Errors(), [])
    for block, residuals, member in _by_round(equation, segments, tests, rows):
        places, rounds = np.nonzero(member.T)
        tested = block if len(places) == len(block) else block.take(places)
        own = residuals[beside(residuals, rounds), beside(residuals, places)]
        if absorbed := equation.basis.absorbed:
            # The levels' effects come from all the folds. This takes a row's own part in them back out.
            leverage = absorbed.with_leverage(tested, weights_of(tested) / absorbed.weights[0].sum())
            own = own / np.where(leverage < SELF_FITTED, 1 - leverage, np.nan)
            if len(lone := np.flatnonzero(leverage >= SELF_FITTED)):
                as_new = errors_of_absorbed(equation, tested.take(lone), absorbed.weights[0].sum())
                own[lone] = as_new[np.arange(len(lone)), rounds[lone]]
        errors = Errors.of(tested, own, None if smearing is None else beside(own, smearing[rounds]))
        sampled = thinned(tested, share, np.arange(len(tested)))
        total += _Tested(errors, [HeldOut.of(tested, own, sampled)])
    return total


def _by_round(
    equation: Equation, segments: Key, chosen: list[tuple[int, ...]], rows: Rows
) -> Iterator[tuple[Rows, AnyArray, Array]]:
    """Blocks, each with two arrays of rounds × rows: the residuals, and whether the row is in a chosen segment."""
    for block in equation.blocks(rows, copies=6):
        keys, inverse = np.unique(segments(block), return_inverse=True)
        member = np.array([[key in each for key in keys.tolist()] for each in chosen], dtype=bool)
        shifted = block.target[:, 0] - equation.target_shifts(block)[0]
        yield block, shifted - equation.combine(equation.expand(block.values)), member[:, inverse]
