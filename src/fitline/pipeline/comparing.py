"""Ranking kinds of model by their error on the same folds."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import fold_errors
from fitline.options import Options
from fitline.search import folds as fold_summaries
from fitline.search.alpha import choose_alpha
from fitline.search.choice import trial_of
from fitline.search.columns import choose_columns
from fitline.search.degree import choose_degree
from fitline.search.folds import Folds, Trial
from fitline.search.robust import huber_folds
from fitline.solvers.equation import Equation
from fitline.solvers.penalised import raw_basis
from fitline.solvers.problem import Penalty
from fitline.support.devices import Array
from fitline.support.errors import FitlineError
from fitline.support.extended import rounded
from fitline.tables.opening import surveying_if_surprised
from fitline.tables.table import Table
from fitline.terms.basis import Basis
from fitline.terms.design import Design, learn
from fitline.terms.splits import FOLDS


@dataclass(frozen=True)
class Entry:
    name: str
    options: tuple[str, ...] | None  # of `fitline fit`; None for the mean, which needs no fit
    metrics: Metrics | None = None
    reason: str | None = None  # why it could not be tried


@dataclass(frozen=True)
class Comparison:
    target: str
    entries: tuple[Entry, ...]  # the least RMSE first; of equals, the simplest


def compare(table: Table, settings: Options) -> Comparison:
    return surveying_if_surprised(lambda survey: _compare(learn(table, settings, survey=survey, folds=True), settings))


def _compare(design: Design, settings: Options) -> Comparison:
    trial = trial_of(design, design.data.glimpse(), settings.seed)
    terms, rows = design.terms(1), trial.data.training_rows()
    # With more terms than a fold has rows, only the penalised fits are defined.
    found = choose_degree(trial, design, True, None, False) if len(terms) + 2 < rows * (1 - 1 / FOLDS) else None
    degree = ("--degree", str(found.degree)) if found and found.degree > 1 else ()
    raw = raw_basis(found.basis.terms if found else terms, trial.glimpse, True)

    def chosen() -> tuple[Basis, Folds]:
        if found is None:
            raise FitlineError("there are too few rows for its terms")
        return found.basis, found.folds

    def least_squares(basis: Basis, folds: Folds | None = None) -> tuple[Basis, Array]:
        solutions = (folds or Folds.of(trial, basis)).each(
            lambda each: fold_summaries.solve(each, basis, trial.glimpse)
        )
        return basis, np.hstack([rounded(each.coefficients) for each in solutions])

    def line() -> tuple[Basis, Array]:
        chosen()
        return least_squares(Basis.choose(terms, trial.glimpse, True))

    def penalised(l1_ratio: float | None) -> tuple[Basis, Array]:
        return raw, choose_alpha(trial, raw, Penalty(0.0, l1_ratio), automatic=True).scores.by_fold

    def selected() -> tuple[Basis, Array]:
        basis, folds = chosen()
        return basis, choose_columns(trial, basis, design.encoding.variables, folds).scores.by_fold

    def robust() -> tuple[Basis, Array]:
        return chosen()[0], huber_folds(trial, chosen()[0])[1]

    at = f" at degree {degree[1]}" if degree else ""
    entries = [
        _scored(
            trial, design, "mean alone", None, False, lambda: least_squares(raw.subset(np.zeros(len(raw.terms), bool)))
        ),
        _scored(trial, design, "straight line", (), False, line),
        _scored(
            trial,
            design,
            f"chosen degree ({found.degree})" if found else "chosen degree",
            degree,
            True,
            lambda: least_squares(*chosen()),
        ),
        _scored(trial, design, f"ridge{at}", (*degree, "--penalty", "ridge"), True, lambda: penalised(None)),
        _scored(trial, design, f"lasso{at}", (*degree, "--penalty", "lasso"), True, lambda: penalised(1.0)),
        _scored(trial, design, f"selection{at}", (*degree, "--select"), True, selected),
        _scored(trial, design, f"Huber{at}", (*degree, "--loss", "huber"), bool(degree), robust),
    ]
    return Comparison(design.encoding.target, tuple(sorted(entries, key=lambda entry: _rank(entry, entries[0]))))


def _scored(
    trial: Trial,
    design: Design,
    name: str,
    options: tuple[str, ...] | None,
    made_choice: bool,
    fit_folds: Callable[[], tuple[Basis, Array]],
) -> Entry:
    try:
        predictor = Predictor(design.encoding, Equation(*fit_folds(), "shifted"), None)
    except FitlineError as error:
        if options is None:
            raise
        return Entry(name, options, reason=str(error))
    metrics = reduce(operator.add, fold_errors(trial.datasets(), predictor)).metrics()
    return Entry(name, options, replace(metrics, method=f"{FOLDS}-fold", made_choice=made_choice))


def _rank(entry: Entry, mean: Entry) -> float:
    """Rounded, so that rounding error never puts a complex model before a simple one."""
    if entry.metrics is None or entry.metrics.rmse is None or mean.metrics is None:
        return np.inf
    return round(entry.metrics.rmse / (mean.metrics.rmse or 1.0), 10)
