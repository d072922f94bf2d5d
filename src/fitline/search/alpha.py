"""Choosing a penalty's strength: the one with the least held-out error."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.search.folds import Folds, Scores, Trial
from fitline.solvers import active_set
from fitline.solvers.penalised import hold_wide, is_wide
from fitline.solvers.problem import Penalty, Problem, RowsProblem, SummaryProblem
from fitline.summary.summary import Summary
from fitline.support import limits
from fitline.support.devices import Array
from fitline.terms.basis import Basis
from fitline.terms.splits import FOLDS, TRAIN, VALIDATION


@dataclass(frozen=True)
class Penalised:
    alpha: float
    scores: Scores  # of that alpha alone
    summary: Summary | None  # of the training rows, unless they were held


def choose_alpha(
    trial: Trial, basis: Basis, penalty: Penalty, automatic: bool, folds: Folds | None = None
) -> Penalised:
    """Without `automatic`, the penalty's own alpha is scored."""
    if folds is None and (len(basis.terms) > limits.FOLD_TERMS or is_wide(trial.data, basis.terms, trial.glimpse)):
        alphas, scores = _on_rows(trial, basis, penalty, automatic)
    else:
        folds = folds or Folds.of(trial, basis)
        alphas = _grid(SummaryProblem(folds.total, basis.intercept, True), penalty) if automatic else [penalty.alpha]
        scores = folds.score(lambda each: _path(SummaryProblem(each, basis.intercept, True), penalty, alphas))
    best = scores.best()
    return Penalised(alphas[best], scores.only(best), folds.total if folds else None)


def _grid(problem: Problem, penalty: Penalty) -> list[float]:
    """Round numbers, five to a decade, from where the slopes all but vanish to where the penalty no longer acts."""
    size, wide = len(problem.diagonal), len(problem.diagonal) > problem.rows
    l1, l2 = replace(penalty, alpha=1.0).strengths(problem.weight)
    # Each part of the penalty has a range in which it acts: the lasso's scales with the target, and the ridge's not.
    ranges = []
    if l1 > 1e-9 * l2:
        vanishing = np.abs(problem.correlations).max(initial=0.0) / l1 or 1.0
        ranges.append((vanishing, vanishing * (3e-3 if wide else 1e-6)))
    if l2:
        ranges.append(
            (
                100 * max(size, 1) * problem.weight / l2,
                ((1e-2 if wide else 1e-6) if ranges else 1e-10) * problem.weight / l2,
            )
        )
    first, last = 5 * np.log10(np.min(ranges, axis=0))
    return [float(f"{10 ** (step / 5):.2g}") for step in np.arange(np.ceil(first), last, -1)]


def _path(problem: Problem, penalty: Penalty, alphas: list[float]) -> Array:
    """Working coefficients for each alpha."""
    l1, l2 = np.array([replace(penalty, alpha=alpha).strengths(problem.weight) for alpha in alphas]).T
    if not l1.any():
        values, vectors = problem.spectrum(np.arange(len(problem.diagonal)))
        shrunk = (problem.correlations @ vectors)[:, None] / np.maximum(
            values[:, None] + l2, 1e-14 * values.max(initial=0.0) + 1e-300
        )
        return problem.working(vectors @ shrunk)
    return problem.working(active_set.path(problem, l1, l2))


def _on_rows(trial: Trial, basis: Basis, penalty: Penalty, automatic: bool) -> tuple[list[float], Scores]:
    datasets = trial.datasets()
    first = hold_wide(datasets[0], basis.terms, trial.glimpse, (TRAIN, VALIDATION))
    alphas = _grid(RowsProblem(first.part(TRAIN), basis, True), penalty) if automatic else [penalty.alpha]
    errors, weights = [], []
    paths: list[Array] = []
    for fold, group in enumerate(trial.held_groups):
        rows = first if len(datasets) == 1 else hold_wide(datasets[fold], basis.terms, trial.glimpse)
        groups = np.asarray(rows.groups)
        unseen = rows.take(np.flatnonzero(groups == group))
        if not len(unseen):
            continue
        if paths and trial.validated:
            paths.append(paths[0])
        else:
            seen = rows.take(np.flatnonzero((groups < FOLDS) & (groups != group)))
            paths.append(_path(RowsProblem(seen, basis, True), penalty, alphas))
        lines = basis.expand(unseen.values, unseen.target)
        row_weights = np.ones(len(unseen)) if unseen.weights is None else unseen.weights
        errors.append((lines[-1] - paths[-1].T @ lines[:-1]) ** 2 @ row_weights)
        weights.append(row_weights.sum())
    return alphas, Scores(np.array(errors), np.array(weights), np.array(paths))
