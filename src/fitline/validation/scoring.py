"""Scoring candidates: fit them in each round, and measure their errors on its test segments."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fitline.inference.held_out import CALIBRATION_ROWS, HeldOut, thinned
from fitline.inference.metrics import Errors, Metrics, blanked
from fitline.inference.scored import SELF_FITTED
from fitline.solvers.equation import Equation
from fitline.solvers.huber import Huber
from fitline.solvers.least_squares import LeastSquares, solve_roughly
from fitline.summary.summary import Summary
from fitline.support.devices import AnyArray, Array, beside, namespace, to_host
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, Key, resident
from fitline.terms.rows import Rows, weights_of
from fitline.validation.lone_rows import errors_of_absorbed
from fitline.validation.rounds import Summaries, held_rounds, with_own_effects
from fitline.validation.scheme import ASIDE, Round, Scheme
from fitline.validation.unseen_levels import averaged

S = TypeVar("S", Summary, Rows)
ROUGH_HUBER = Huber(LeastSquares(tolerance=1e-5), tolerance=1e-2)  # as precise as a comparison needs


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
    if not weights:
        raise FitlineError(
            "No held-out row can judge a choice, as each is in a cell of crossed categories that has no training row. "
            "Leave out the product of those categories."
        )
    return Scores(basis, np.array(squared), np.array(weights), np.array(coefficients))


def _squared_errors(basis: Basis, test: Summary | Rows, coefficients: Array) -> tuple[Array, float]:
    if isinstance(test, Summary):
        return test.squared_errors(coefficients), test.weight
    weights = weights_of(test)
    if basis.terms.stay_sparse(test.values):  # such terms are never shifted
        errors = test.target - basis.target_shifts - coefficients[0] - test.values @ coefficients[1:]
        return weights @ errors**2, weights.sum()
    expanded = basis.expand(test.values, test.target)
    return (expanded[-1] - coefficients.T @ expanded[:-1]) ** 2 @ weights, weights.sum()


def score_least_squares(scheme: Scheme, basis: Basis, allowed: Array | None = None) -> Scores:
    """Only the `allowed` terms may have a coefficient."""
    summaries = Summaries.of(scheme, basis)
    basis = summaries.basis
    return score(basis, summaries.rounds, lambda train: rounded(solve_roughly(basis, train, allowed).coefficients))


def score_huber(scheme: Scheme, basis: Basis) -> Scores:
    def fit(train: Rows) -> Array:
        return np.asarray(rounded(ROUGH_HUBER.solve(resident(train, scheme.data.labels), basis).coefficients))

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

    This takes a pass, and one more each for a log target and for absorbed effects that a round fits anew.
    Rows that the scheme sets aside count as left out.
    """
    total, done, share = _Tested(Errors(), []), 0, CALIBRATION_ROWS / scheme.data.training_rows()
    for data, rounds in scheme.passes():
        models = _models(scheme, data, rounds, scores.basis, scores.coefficients[done : done + len(rounds), :, 0].T)
        if log_target:
            sums = data.reduce(partial(_of_each, [each.exponentials for each in models]), _added)
            models = [replace(each, smearing=np.divide(*own)) for each, own in zip(models, sums, strict=True)]
        tested = data.reduce(partial(_of_each, [partial(each.errors, share) for each in models]), _added)
        total, done = sum(tested, total), done + len(rounds)
    return replace(total.errors.metrics(), method=scheme.name), total.sample


def _of_each(steps: Sequence[Callable[[Rows], Any]], rows: Rows) -> list[Any]:
    return [step(rows) for step in steps]


def _added(left: list[Any], right: list[Any]) -> list[Any]:
    return list(map(operator.add, left, right))


@dataclass(frozen=True)
class _Models:
    """Those of some rounds that share a basis."""

    equation: Equation  # with a column of coefficients for each round
    segments: Key
    trains: list[tuple[int, ...]]
    tests: list[tuple[int, ...]]
    has_seen_tests: bool  # whether the basis has absorbed effects that the test rows had a part in
    smearing: Array | None = None  # for each round

    def exponentials(self, rows: Rows) -> Array:
        """For each round, the weighted sum of exp(residual) over its training rows, and their weight."""
        sums, trains = np.zeros((2, len(self.trains))), _membership(self.trains)
        for block in self.equation.blocks(rows, copies=6):
            residuals, member = self._residuals(block), trains[:, self.segments(block)]
            xp, weights = namespace(residuals), beside(residuals, member.astype(np.float64)) * weights_of(block)
            exponentials = weights * xp.exp(xp.where(weights > 0, residuals, 0.0))
            sums += [to_host(xp.sum(exponentials, axis=1)), to_host(xp.sum(weights, axis=1))]
        return sums

    def errors(self, share: float, rows: Rows) -> _Tested:
        """`share` of the rows join the sample."""
        segments = self.segments(rows)
        tests = _membership([(*own, *(ASIDE + key for key in own)) for own in self.tests])
        rounds = np.where(tests.any(axis=0), tests.argmax(axis=0), -1).take(segments)
        if rounds.min(initial=0) < 0:
            tested = np.flatnonzero(rounds >= 0)
            rows, rounds, segments = rows.take(tested), rounds[tested], segments[tested]
        errors, absorbed = self._own_residuals(rows, rounds), self.equation.basis.absorbed
        if absorbed and self.has_seen_tests:
            # The levels' effects come from all the folds. This takes a row's own part in them back out.
            leverage = absorbed.with_leverage(rows, weights_of(rows) / absorbed.weights[0].sum())
            errors = errors / np.where(leverage < SELF_FITTED, 1 - leverage, np.nan)
            if len(lone := np.flatnonzero(leverage >= SELF_FITTED)):
                as_new = errors_of_absorbed(self.equation, rows.take(lone), absorbed.weights[0].sum())
                errors[lone] = as_new[np.arange(len(lone)), rounds[lone]]
        errors = blanked(errors, segments >= ASIDE)
        smearing = None if self.smearing is None else beside(errors, self.smearing[rounds])
        sampled = thinned(rows, share)
        return _Tested(Errors.of(rows, errors, smearing), [HeldOut.of(rows, errors, sampled)])

    def _own_residuals(self, rows: Rows, rounds: Array) -> AnyArray:
        """Each row's under the model of its own round."""
        equation = self.equation
        if equation.suits_loops(rows):
            from fitline.summary.compiled.scores import own_residuals

            target = self._shifted_target(rows).astype(np.float64, copy=False)
            return own_residuals(rounds, rows.values, equation.basis.shifts, equation.coefficients, target)
        pieces, start = [], 0
        for block in equation.blocks(rows, copies=6):
            fitted, own = self._fitted(block), rounds[start : start + len(block)]
            by_own_round = fitted.reshape(-1)[beside(fitted, own * len(block) + np.arange(len(block)))]
            pieces.append(self._shifted_target(block) - by_own_round)
            start += len(block)
        return namespace(pieces[0]).concat(pieces)

    def _residuals(self, block: Rows) -> AnyArray:
        """Rounds × rows."""
        return self._shifted_target(block) - self._fitted(block)

    def _fitted(self, block: Rows) -> AnyArray:
        return self.equation.combine(self.equation.expand(block.values))

    def _shifted_target(self, block: Rows) -> AnyArray:
        return block.target[:, 0] - self.equation.target_shifts(block)[0]


def _models(scheme: Scheme, data: Dataset, rounds: list[Round], basis: Basis, coefficients: Array) -> list[_Models]:
    trains, tests = [each.train for each in rounds], [each.test for each in rounds]
    if not (basis.absorbed and scheme.is_keyed):
        return [_Models(Equation(basis, coefficients, "shifted"), scheme.segments, trains, tests, True)]
    return [
        _Models(Equation(own, coefficients[:, [at]], "shifted"), scheme.segments, [trains[at]], [tests[at]], False)
        for at, (own, _) in enumerate(with_own_effects(data, basis, scheme.segments, rounds))
    ]


def _membership(chosen: list[tuple[int, ...]]) -> Array:
    """Rounds × segments. The last column is for the rows that are in no segment."""
    member = np.zeros((len(chosen), 2 * ASIDE + 1), dtype=bool)
    for own, segments in zip(member, chosen, strict=True):
        own[list(segments)] = True
    return member
