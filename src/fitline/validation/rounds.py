"""Each round's training and test rows: as summaries, or held in memory for a solver that needs them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from fitline.solvers.least_squares import solve_roughly
from fitline.summary.absorbing import absorb
from fitline.summary.summarise import summarise
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows
from fitline.terms.splits import TRAIN, VALIDATION
from fitline.terms.terms import Terms
from fitline.validation.scheme import Round, Scheme


@dataclass(frozen=True)
class Summaries:
    basis: Basis
    total: Summary  # of all the training rows
    rounds: list[tuple[Summary, list[Summary]]]  # of the rows that train, and of each segment that tests

    @staticmethod
    def of(scheme: Scheme, basis: Basis) -> "Summaries":
        limits.check_terms(len(basis.terms), limits.FOLD_TERMS, " for a choice by cross-validation")
        basis, _ = absorb(scheme.data, basis)
        summaries = _summarised(scheme, basis, Precision.DOUBLE)
        # Held-out errors come from the summaries, so these must resolve an RSS that is tiny beside the total.
        total, solution = summaries.total, solve_roughly(basis, summaries.total)
        reach = total.norms**2 @ np.append(solution.coefficients, 1.0) ** 2
        unsure = Precision.DOUBLE * reach > 1e-6 * solution.rss[0] and total.rows > total.size
        return _summarised(scheme, basis, Precision.EXTENDED) if unsure else summaries

    def subset(self, keep: Array) -> "Summaries":
        rounds = [(train.subset(keep), [each.subset(keep) for each in tests]) for train, tests in self.rounds]
        return Summaries(self.basis.subset(keep), self.total.subset(keep), rounds)


def _summarised(scheme: Scheme, basis: Basis, precision: Precision) -> Summaries:
    rounds, total = [], None
    for data, together in scheme.passes():
        sums, every = _sums(summarise(data, basis, precision, by=scheme.segments), together)
        rounds += sums
        total = every if data is scheme.data else None
    return Summaries(basis, total or summarise(scheme.data, basis, precision), rounds)


def _sums(segments: dict[int, Summary], rounds: list[Round]) -> tuple[list[tuple[Summary, list[Summary]]], Summary]:
    """Each round's summaries, and that of all the segments that ever train.

    They are sums, never differences from the total, so a term with no training row stays exactly 0.
    """

    @cache
    def total(keys: tuple[int, ...]) -> Summary:
        """Keys are halved at their highest bit that differs, so that rounds share their partial sums."""
        if len(keys) == 1:
            return segments[keys[0]]
        bit = 1 << ((keys[0] ^ keys[-1]).bit_length() - 1)
        return total(tuple(key for key in keys if not key & bit)) + total(tuple(key for key in keys if key & bit))

    sums = [(total(each.train), [segments[key] for key in each.test if key in segments]) for each in rounds]
    every = total(tuple(sorted({key for each in rounds for key in each.train})))
    total.cache_clear()
    return sums, every


def held_rounds(scheme: Scheme, terms: Terms, solver: str) -> Iterator[tuple[Rows, list[Rows]]]:
    """As `Summaries.rounds`, one round at a time. `solver` is for the message, if the rows are too many."""
    for data, together in scheme.passes():
        rows = data.hold(terms, solver, (TRAIN, VALIDATION))
        keys = scheme.segments(rows)
        for each in together:
            tests = [rows.take(np.flatnonzero(keys == key)) for key in each.test]
            yield rows.take(np.flatnonzero(np.isin(keys, each.train))), [test for test in tests if len(test)]
