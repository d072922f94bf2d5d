"""Fitting any number of targets, with as few passes and factorisations as their solvers allow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.estimators.base import load, refuse_zero_weights
from fitline.solvers.penalised import Penalised, is_wide
from fitline.solvers.problem import RowsProblem
from fitline.solvers.solution import Solution, Solver
from fitline.summary.bordered import Bordered, summarise_bordered
from fitline.summary.summarise import Batch, summarise
from fitline.summary.summary import Precision, Summary
from fitline.support.devices import Array, is_sparse, on_device
from fitline.tables.sources.arrays import ArrayTable
from fitline.terms.basis import Basis
from fitline.terms.dataset import Counts, Dataset
from fitline.terms.terms import Terms

# An ordinary summary is a square matrix of the terms and the targets, so it takes many targets a piece at a time.
# A piece is at least this large, and as large as the terms, whose own products each piece holds again.
_PIECE = 128
_FEW_TARGETS = 16  # for so many, their products with each other cost little


class Group(NamedTuple):
    """Targets that one solver takes together."""

    targets: Array
    solver: Solver


@dataclass(slots=True)
class Task:
    table: ArrayTable
    labels: tuple[str, ...]
    terms: Terms
    intercept: bool
    targets: int
    dataset: Callable[..., Dataset]  # a `Batch` where more rows may follow
    held: RowsProblem | None = None  # of all the rows and targets, where a search has made it

    def data(self, targets: Array | None = None, earlier: Summary | None = None) -> Dataset:
        table = self.table
        if targets is not None and len(targets) < self.targets:
            is_run = targets[-1] - targets[0] == len(targets) - 1
            table = table.of_targets(slice(targets[0], targets[-1] + 1) if is_run else targets)
        read = partial(load, self.labels)
        complete = (type(table.X) is np.ndarray or is_sparse(table.X)) and table.weights is None
        if earlier:
            return Batch(table, read, self.labels, complete=complete, earlier=earlier)
        return self.dataset(table, read, self.labels, vet=_vet, complete=complete)

    def pieces(self, targets: Array) -> list[Array]:
        if len(targets) <= _PIECE:
            return [targets]
        most = max(_PIECE, len(self.terms))
        return [targets[start : start + most] for start in range(0, len(targets), most)]


# Some targets, their solution, and the rows that it read.
Solved = tuple[Array, Solution, Dataset]


class Shared(NamedTuple):
    """A pass that serves every target."""

    data: Dataset
    basis: Basis
    summary: Bordered


def solve(task: Task, groups: list[Group], shared: Shared | None) -> list[Solved]:
    if not shared and (len(groups) > 1 or task.targets > _FEW_TARGETS) and _is_dense_here(task.table):
        data = task.data()
        if not is_wide(data, task.terms):
            shared = shared_pass(task, data, groups[0].solver.basis(task.terms, data.preview, task.intercept))
    if task.held and len(groups) == 1 and isinstance(ridge := groups[0].solver, Penalised):
        data = task.data()
        if is_wide(data, task.terms):
            return [(groups[0].targets, replace(ridge, held=task.held).solve(data, task.held.basis), data)]
    solved: list[Solved] = []
    for targets, solver in groups:
        if shared:
            solved += _from_shared(task, targets, solver, *shared)
            continue
        for piece in task.pieces(targets):
            data = task.data(piece)
            solved.append((piece, solver.solve(data, solver.basis(task.terms, data.preview, task.intercept)), data))
    return solved


def _is_dense_here(table: ArrayTable) -> bool:
    return not (table.distant or table.mlx or on_device(table.X) or is_sparse(table.X))


def shared_pass(task: Task, data: Dataset, basis: Basis) -> Shared:
    if task.targets <= _FEW_TARGETS or on_device(task.table.X):
        return Shared(data, basis, Bordered.of(summarise(data, basis, Precision.DOUBLE)))
    summary = summarise_bordered(data, basis)
    for piece in task.pieces(np.arange(task.targets)) if summary.is_doubtful else ():
        summarise(task.data(piece), _of_targets(basis, piece), Precision.DOUBLE)  # it raises, and names the cause
    return Shared(data, basis, summary)


def _from_shared(
    task: Task, targets: Array, solver: Solver, data: Dataset, basis: Basis, summary: Bordered
) -> Iterator[Solved]:
    if solution := solver.solve_at_once(data, _of_targets(basis, targets), summary.of_targets(targets)):
        yield targets, solution, data
        return
    for piece in task.pieces(targets):
        square = summary.of_targets(piece).square()
        yield piece, solver.solve(task.data(piece), _of_targets(basis, piece), square), data


def go_on(task: Task, targets: Array, solver: Solver, last: Solution) -> Iterator[Solved]:
    """Add a batch to the `last` solution of these targets."""
    for places in task.pieces(np.arange(len(targets))):
        earlier = last.summary.of_targets(places).square() if isinstance(last.summary, Bordered) else last.summary
        data = task.data(targets[places], earlier)
        if len(data.preview):
            yield targets[places], solver.solve(data, _of_targets(last.basis, places)), data
        else:  # every weight is 0, so the batch only adds to the rows read
            yield targets, last, data
            return


def _of_targets(basis: Basis, targets: Array) -> Basis:
    return replace(basis, target_shifts=basis.target_shifts[targets])


def _vet(counts: Counts) -> None:
    refuse_zero_weights(sum(counts.used))
