"""Training and held-out summaries for choosing among models. Test rows are in none of them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import TypeVar

import numpy as np

from fitline.solvers import accuracy, cholesky, elimination
from fitline.solvers.solution import Solution
from fitline.summary.summarise import summarise, summarise_groups
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS, TRAIN, VALIDATION

R = TypeVar("R")


@dataclass(frozen=True)
class Trial:
    """The rows on which a choice is made."""

    data: Dataset  # it has folds
    glimpse: Rows
    # Where missing values are filled: the rows as each fold's model sees them.
    refilled: Callable[[int], Dataset] | None = None

    def __post_init__(self) -> None:
        if not self.validated and self.data.training_rows() < FOLDS:
            raise FitlineError(
                f"Cross-validation needs at least {FOLDS} training rows, one for each fold, but there are only "
                f"{counted(self.data.training_rows(), 'row')}. Use more rows, or fit a model that needs no choice: "
                "no --select, and --degree and --alpha as numbers."
            )

    @property
    def validated(self) -> bool:
        return bool(self.data.split and self.data.split.sizes[VALIDATION])

    @property
    def held_groups(self) -> range:
        """The validation part is cut into folds too, only so that the spread of its errors is known."""
        start = (VALIDATION if self.validated else TRAIN) * FOLDS
        return range(start, start + FOLDS)

    def datasets(self) -> list[Dataset]:
        """One for all folds, or one for each."""
        return [self.refilled(fold) for fold in range(FOLDS)] if self.refilled and not self.validated else [self.data]


@dataclass(frozen=True)
class Folds:
    total: Summary  # of all the training rows
    training: list[Summary]
    held: list[Summary]

    @staticmethod
    def of(trial: Trial, basis: Basis) -> "Folds":
        limits.check_terms(len(basis.terms), limits.FOLD_TERMS, " for a choice by cross-validation")
        folds = Folds._at(trial, basis, Precision.DOUBLE)
        # Held-out errors come from the summaries, so these must resolve an RSS that is tiny beside the total.
        solution = solve(folds.total, basis, trial.glimpse)
        reach = folds.total.norms**2 @ np.append(solution.coefficients, 1.0) ** 2
        unsure = Precision.DOUBLE * reach > 1e-6 * solution.rss[0] and folds.total.rows > folds.total.size
        return Folds._at(trial, basis, Precision.EXTENDED) if unsure else folds

    @staticmethod
    def _at(trial: Trial, basis: Basis, precision: Precision) -> "Folds":
        if trial.validated:
            total = summarise(trial.data, basis, precision)
            held = [each for each in summarise_groups(trial.data, basis, precision, trial.held_groups) if each.rows]
            return Folds(total, [total] * len(held), held)
        passes = [summarise_groups(data, basis, precision, range(FOLDS)) for data in trial.datasets()]
        if len(passes) > 1:
            training = [reduce(operator.add, each[:fold] + each[fold + 1 :]) for fold, each in enumerate(passes)]
            return Folds(
                summarise(trial.data, basis, precision), training, [each[fold] for fold, each in enumerate(passes)]
            )
        # Sums of the other folds, never differences from the total: a term with no training row stays exactly 0.
        held = passes[0]
        before, after = list(accumulate(held)), list(accumulate(held[::-1]))[::-1]
        return Folds(before[-1], [after[1], *map(operator.add, before[:-2], after[2:]), before[-2]], held)

    def subset(self, keep: Array) -> "Folds":
        return Folds(
            self.total.subset(keep),
            self.each(lambda each: each.subset(keep)),
            [each.subset(keep) for each in self.held],
        )

    def each(self, function: Callable[[Summary], R]) -> list[R]:
        """`function` of each training summary, computed once where they are all the same."""
        if self.training[0] is self.training[-1]:
            return [function(self.training[0])] * len(self.training)
        return list(map(function, self.training))

    def score(self, candidates: Callable[[Summary], Array]) -> "Scores":
        """`candidates` gives a column of coefficients for each model."""
        coefficients = self.each(candidates)
        errors = [held.squared_errors(each) for held, each in zip(self.held, coefficients, strict=True)]
        return Scores(np.array(errors), np.array([held.weight for held in self.held]), np.array(coefficients))


@dataclass(frozen=True)
class Scores:
    squared: Array  # folds × models: the held-out sums of squared errors
    weights: Array  # of the folds
    coefficients: Array  # folds × coefficients × models

    @property
    def mse(self) -> Array:
        return np.asarray(self.squared.sum(axis=0) / self.weights.sum())

    def only(self, model: int) -> "Scores":
        return Scores(self.squared[:, [model]], self.weights, self.coefficients[:, :, [model]])

    @property
    def by_fold(self) -> Array:
        """A single model's coefficients, with a column for each fold."""
        return self.coefficients[:, :, 0].T

    def best(self) -> int:
        return int(np.argmin(self.mse))

    def simplest(self, floor: float = 0.0) -> int:
        """The first model whose error is within one standard error of the best's, the two compared fold by fold.

        A difference in MSE below `floor` is rounding.
        """
        gaps = (self.squared - self.squared[:, [self.best()]]) / self.weights.mean()
        margins = gaps.std(axis=0, ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
        return int(np.argmax(gaps.mean(axis=0) <= margins + floor))


def solve(summary: Summary, basis: Basis, glimpse: Rows) -> Solution:
    """Least squares to the accuracy that a comparison needs. A term that the summary cannot resolve is left out."""
    candidates = np.append(basis.intercept, np.ones(summary.size - 1, dtype=bool))
    if summary.precision is not Precision.EXTENDED:
        solution = cholesky.solve(summary, candidates)
        if solution and (summary.norms[:-1] @ np.abs(rounded(solution.whitener))).max(initial=0.0) < 1e4:
            return solution
    return elimination.solve(summary, candidates, accuracy.data_noise(summary, basis, glimpse))


def rounding_floor(summary: Summary) -> float:
    """The least difference in MSE that means anything."""
    return float(max(256 * summary.precision, 1e-27) * summary.norms[-1] ** 2 / summary.weight)
