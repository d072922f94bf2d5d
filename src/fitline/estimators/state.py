"""What a fit leaves behind, and the little of it that a pickle needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from fitline.solvers import cholesky, elimination
from fitline.solvers.equation import Equation
from fitline.solvers.minimum_norm import minimum_norm
from fitline.solvers.solution import Solution
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array
from fitline.support.extended import Extended, each_part

if TYPE_CHECKING:
    from fitline.api.model import Model


@dataclass
class State:
    """It holds no rows."""

    solutions: list[Solution]  # one for each group of targets
    groups: list[Array]  # the places of those targets
    labels: tuple[str, ...]
    rows_read: int

    def __post_init__(self) -> None:
        self.final = [minimum_norm(each) for each in self.solutions]  # scikit-learn's way with dependent columns
        # In the data's own units: the intercepts, then a row for each term.
        self.estimates = self.final[0].estimates()
        if len(self.final) > 1:
            self.estimates = np.hstack([each.estimates() for each in self.final])[:, self.order]

    @property
    def order(self) -> Array:
        """Where each target stands among those of the solutions."""
        return np.argsort(np.concatenate(self.groups))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (list(map(_packed, self.solutions)), self.groups, self.labels, self.rows_read)

    @cached_property
    def equations(self) -> list[Equation]:
        return [Equation.of(each) for each in self.final]

    @cached_property
    def raw(self) -> bool:
        """Whether X @ coef_ + intercept_ keeps the digits."""
        return all(each.arithmetic == "raw" for each in self.equations)

    @cached_property
    def models(self) -> list["Model"]:
        from fitline.estimators.statistics import models

        found: list[Model] = []
        for solution in map(factorised, self.solutions):
            found += models(solution, minimum_norm(solution), self.labels, self.rows_read)
        return [found[place] for place in self.order]


@dataclass(frozen=True)
class _Omitted:
    """Stands for a whitener that the summary can give again."""

    precision: Precision


def factorised(solution: Solution) -> Solution:
    """With the whitener that a pickle has left out."""
    if solution.surrogate:
        solution = replace(solution, surrogate=factorised(solution.surrogate))
    if not isinstance(solution.whitener, _Omitted):
        return solution
    basis, summary, kept = solution.basis, solution.summary, solution.kept
    again = None if solution.whitener.precision is Precision.EXTENDED else cholesky.solve(basis, summary, kept)
    again = again or elimination.solve(basis, summary, kept, None)
    return replace(solution, whitener=again.whitener, projections=again.projections)


class _Packed(NamedTuple):
    bare: Solution  # without the rest of these, or what its summary gives again
    summary: Summary | None  # folded; None in a surrogate that shares it
    shape: tuple[int, ...]  # of its sums
    surrogate: Any


def _packed(solution: Solution, shared: Summary | None = None) -> _Packed:
    summary, nothing = solution.summary, cast(Summary, None)
    bare = replace(solution, summary=nothing, surrogate=None)
    if not (solution.whitener is None or solution.is_refined or isinstance(solution.whitener, _Omitted)):
        precision = Precision.EXTENDED if isinstance(solution.whitener, Extended) else Precision.DOUBLE
        bare = replace(bare, whitener=_Omitted(precision), projections=None)
    surrogate = solution.surrogate and _packed(solution.surrogate, summary)
    return _Packed(bare, None if summary is shared else _folded(summary), summary.sums.shape, surrogate)


def _unpacked(packed: _Packed, shared: Summary | None = None) -> Solution:
    summary = _unfolded(packed.summary, packed.shape) if packed.summary else shared
    assert summary is not None
    return replace(packed.bare, summary=summary, surrogate=packed.surrogate and _unpacked(packed.surrogate, summary))


def _unpickled(packed: list[_Packed], *rest: Any) -> State:
    return State(list(map(_unpacked, packed)), *rest)


def _needed(size: int, shape: tuple[int, ...]) -> Array:
    """A mask of the sums that say all: one triangle, less the products of one target with another."""
    mask = np.eye(shape[0], shape[1], dtype=bool)
    mask[:size] = np.triu(np.ones((size, shape[1]), dtype=bool))
    return mask


def _folded(summary: Summary) -> Summary:
    """With only the needed sums, in one row."""
    return replace(summary, sums=summary.sums[_needed(summary.size, summary.sums.shape)])


def _unfolded(summary: Summary, shape: tuple[int, ...]) -> Summary:
    needed = _needed(shape[1] - summary.targets, shape)

    def mirrored(values: Array) -> Array:
        sums = np.zeros(shape)
        sums[needed] = values
        sums[:, : shape[0]] += np.triu(sums[:, : shape[0]], 1).T
        return sums

    return replace(summary, sums=each_part(summary.sums, mirrored))
