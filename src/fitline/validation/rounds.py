"""Each round's training and test rows: as summaries, or held in memory for a solver that needs them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.solvers.least_squares import solve_roughly
from fitline.summary.absorbing import absorb, absorbed_within
from fitline.summary.partial_sums import PartialSums
from fitline.summary.summarise import Summariser, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.dataset import Dataset, Key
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
        basis, within = absorb(scheme.data, basis)
        if basis.absorbed and scheme.is_keyed:
            within = within or summarise(scheme.data, basis, Precision.DOUBLE)
            return Summaries(basis, within, _with_own_effects(scheme, basis))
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
        segments = summarise(data, basis, precision, by=scheme.segments)
        sums = PartialSums(segments)
        rounds += [(sums.of(each.train), [segments[key] for key in each.test if key in segments]) for each in together]
        training = segments if scheme.is_keyed else {key for each in together for key in each.train}
        every = sums.of(tuple(sorted(training)))
        is_whole = not scheme.is_keyed or every.rows == data.training_rows()  # a row with no key is in no segment
        total = every if data is scheme.data and is_whole else None
    return Summaries(basis, total or summarise(scheme.data, basis, precision), rounds)


def with_own_effects(data: Dataset, basis: Basis, segments: Key, rounds: list[Round]) -> list[tuple[Basis, Summary]]:
    """For each round, the basis whose absorbed effects come from its training rows alone, and their summary."""
    found = absorbed_within(data, replace(basis, absorbed=None), segments, [each.train for each in rounds])
    return [(replace(basis, absorbed=absorbed), summary) for absorbed, summary in found]


def _with_own_effects(scheme: Scheme, basis: Basis) -> list[tuple[Summary, list[Summary]]]:
    """As `Summaries.rounds`, so that no test row has a part in the effects that score it."""
    found = []
    for data, together in scheme.passes():
        fits = with_own_effects(data, basis, scheme.segments, together)
        steps = {
            key: Summariser.of(data, own, Precision.DOUBLE)
            for each, (own, _) in zip(together, fits, strict=True)
            for key in each.test
        }
        merged = data.reduce(partial(_tested, scheme.segments, steps), _merged, by=scheme.segments)
        tests = {key: summary for key, summary in merged.items() if summary is not None}
        for each, (_, train) in zip(together, fits, strict=True):
            found.append((train, [tests[key] for key in each.test if key in tests]))
    return found


def _tested(segments: Key, steps: dict[int, Summariser], rows: Rows) -> Summary | None:
    """Of rows that are all in one segment. None if no round tests it."""
    step = steps.get(int(segments(rows.take(slice(1)))[0]))
    return step.finished(step(rows)) if step else None


def _merged(left: Summary | None, right: Summary | None) -> Summary | None:
    return None if left is None or right is None else left + right


def held_rounds(scheme: Scheme, terms: Terms, solver: str) -> Iterator[tuple[Rows, list[Rows]]]:
    """As `Summaries.rounds`, one round at a time. `solver` is for the message, if the rows are too many."""
    for data, together in scheme.passes():
        rows = data.hold(terms, solver, (TRAIN, VALIDATION))
        keys = scheme.segments(rows)
        for each in together:
            tests = [rows.take(np.flatnonzero(keys == key)) for key in each.test]
            yield rows.take(np.flatnonzero(np.isin(keys, each.train))), [test for test in tests if len(test)]
