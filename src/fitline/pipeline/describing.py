"""Putting a fit's findings together as a result."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fitline.checks import mean_alone, overfit
from fitline.inference.averaging import Averaging, Sums
from fitline.inference.covariances.heteroscedastic import POWERS
from fitline.inference.effects import effects
from fitline.inference.importance import importance
from fitline.inference.metrics import Metrics
from fitline.inference.moments import means_and_variances
from fitline.inference.predictor import Predictor
from fitline.inference.readable import Printed, families, printed
from fitline.inference.statistics import coefficient_table, statistics
from fitline.model.records import RowCounts
from fitline.model.result import Fitted, Result
from fitline.options import Options
from fitline.solvers.solution import Solution
from fitline.support.deferred import Deferred
from fitline.support.errors import counted, listed, quoted
from fitline.support.extended import rounded
from fitline.terms.design import Design
from fitline.terms.levels import on_spellings
from fitline.terms.terms import INTERCEPT

T = TypeVar("T")
_KEPT_CELLS = 2**23


def averaging_of(solution: Solution, predictor: Predictor) -> Averaging:
    return Averaging(predictor, solution.kept, *means_and_variances(solution), solution.summary.rows)


def describe(
    solution: Solution, predictor: Predictor, averaging: Averaging, sums: Sums | None, rows_read: int
) -> Fitted:
    """The part of a result that needs no residuals. `sums` are those that `averaging` watches for, if any."""
    deferred = partial(later, solution)
    summary, terms, variables = solution.summary, solution.basis.terms, predictor.encoding.variables
    encoding, total = predictor.encoding, summary.total_squares() + solution.absorbed_squares
    train = Metrics.of(summary.rows, summary.weight, None, float(solution.rss[0]), total)
    table = coefficient_table(solution, [INTERCEPT, *terms.names(variables)], predictor.uncertainty)
    equation = Deferred(Printed)
    if solution.summarised:
        cross_products = rounded(summary.sums)[: summary.size, : summary.size]
        equation = deferred(printed, predictor.equation, encoding, cross_products, (total / summary.weight) ** 0.5)
    result = Result(
        target=predictor.encoding.target,
        degree=terms.factors.shape[1],
        alpha=float(solution.penalty.alpha) if solution.penalty else None,
        rows=RowCounts(rows_read, summary.rows, rows_read - summary.rows),
        coefficients=table,
        left_out=(),
        statistics=statistics(solution, predictor.uncertainty),
        metrics={"train": train},
        history=() if solution.history is None else tuple(solution.history.tolist()),
        validation_history=() if solution.validation_history is None else tuple(solution.validation_history.tolist()),
        importance=deferred(importance, solution.detached(), variables, predictor.uncertainty),
        effects=deferred(effects, averaging, sums, predictor, table, None if solution.penalty else solution.null),
        equation=equation,
        families=families(terms, variables, solution.kept),
        method=solution.method,
        log_target=encoding.log_target,
        weights=encoding.weights,
        absorbed={name: len(encoding.columns[encoding.places[name]].levels) for name in encoding.absorbed},
    )
    return Fitted(result, replace(predictor, moments=averaging.moments(sums)))


def later(solution: Solution, make: Callable[..., T], *arguments: Any) -> Deferred[T]:
    """Worked out when it is first read, unless the model would have to keep a large solution until then."""
    terms, rows = len(solution.basis.terms), solution.summary.rows
    is_small = terms * (terms if solution.summarised else rows) <= _KEPT_CELLS
    return Deferred(partial(make, *arguments)) if is_small else Deferred.of(make(*arguments))


def _on_categories(design: Design) -> Iterator[str]:
    encoding, references = design.encoding, {} if design.options.auto else design.expansion.references
    listed_ones: list[str] = []
    absorbed: list[str] = []
    for column in (each for each in encoding.columns if each.kind == "text"):
        against = f", against {quoted(references[column.name])}" if column.name in references else ""
        described = f"{quoted(column.name)} ({counted(len(column.levels), 'level')}{against})"
        (absorbed if column.name in encoding.absorbed else listed_ones).append(described)
    if listed_ones:
        yield f"Categories: {listed(listed_ones)}."
    if absorbed:
        yield f"Absorbed: {listed(absorbed)}. The intercept is that of the average level."
    yield from on_spellings(design.spellings, design.options.categorical)


def _on_dependence(result: Result, options: Options) -> Iterator[str]:
    dependence, kind = result.dependence, result.statistics.errors or "classical"
    if kind in POWERS:
        yield f"Standard errors, t, p and confidence intervals are robust ({kind.upper()}); F is classical."
    elif kind not in ("classical", "huber") and result.statistics.f is not None:
        yield "F is classical, so it takes the rows to be independent."
    if dependence.columns and options.split:
        column = quoted(dependence.columns[0])
        if dependence.was_found:
            yield f"The split is at random, so its held-out rows are alike in {column} to those that are fitted."
        else:
            yield f"The split holds out {'the last rows by' if dependence.time else 'whole groups of'} {column}."
    if options.checks and not set(dependence.metrics) <= result.metrics.keys():
        yield "The terms are too many, or the rows too few, to refit for later rows or new groups. Use --split."
    if dependence.wanders and options.degree == "auto":
        yield "No higher degree was tried, since the residuals wander."


def notes(design: Design, fitted: Fitted, options: Options) -> Iterator[str]:
    """What the user should know that no figure says."""
    encoding = design.encoding
    yield from _on_categories(design)
    if dates := [quoted(column.name) for column in encoding.columns if column.kind == "date"]:
        yield f"Dates count as days since 1970-01-01: {listed(dates)}."
    if filled := design.census.filled:
        columns = listed(f"{quoted(name)} ({count:,})" for name, count in filled.items())
        yield f"Missing numbers were filled with the training mean: {columns}."
    if encoding.weights:
        yield f"Rows are weighted by {quoted(encoding.weights)}, in the errors too."
        if options.loss == "huber":
            yield "Under Huber's loss a weight counts as so many rows. If it is no count, divide it by its mean."
    if options.log_target:
        yield (
            "Coefficients and statistics are for the target's logarithm. Errors and predictions are in its own "
            f"units, times {fitted.predictor.smearing:.4g} to correct the bias of the back-transform."
        )
    if options.solver == "gd" and fitted.predictor.uncertainty is None:
        yield "Importance is that of the optimum, which descent did not reach."
    if fitted.result.intervals == "calibrated":
        yield "Prediction intervals come from the errors on held-out rows."
    yield from _on_dependence(fitted.result, options)
    if (options.select or options.degree == "auto") and not options.penalty:
        yield "The terms were chosen on these rows, so their p-values are optimistic."
    found = next((each.evidence for each in fitted.result.checks if each.name == overfit.NAME), {})
    if against_mean := mean_alone.note(fitted.result.metrics, fitted.predictor, found):
        yield against_mean
    for name, each in fitted.result.metrics.items():
        if each.left_out:
            error, rows = name.replace("_", " "), counted(each.left_out, "row")
            yield f"The {error} error omits {rows} for which the rows that it is fitted on imply no prediction."
