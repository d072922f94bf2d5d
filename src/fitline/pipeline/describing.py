"""Putting a fit's findings together as a result."""

import re
from collections.abc import Iterator

from fitline.inference.importance import importance
from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.statistics import coefficient_table, statistics
from fitline.model.result import Fitted, Result, RowCounts
from fitline.options import Options
from fitline.solvers.solution import Solution
from fitline.support.errors import counted, listed, quoted
from fitline.terms.design import Design
from fitline.terms.terms import INTERCEPT


def describe(solution: Solution, predictor: Predictor, rows_read: int) -> Result:
    """The part of a result that needs no table, and no pass over the residuals."""
    summary, terms, variables = solution.summary, solution.basis.terms, predictor.encoding.variables
    train = Metrics.of(summary.rows, summary.weight, None, float(solution.rss[0]), summary.total_squares())
    return Result(
        target=predictor.encoding.target,
        degree=terms.factors.shape[1],
        alpha=float(solution.penalty.alpha) if solution.penalty else None,
        rows=RowCounts(rows_read, summary.rows, rows_read - summary.rows),
        coefficients=coefficient_table(solution, [INTERCEPT, *terms.names(variables)], predictor.uncertainty),
        left_out=(),
        statistics=statistics(solution),
        metrics={"train": train},
        history=() if solution.history is None else tuple(solution.history.tolist()),
        importance=importance(solution, variables),
        method=solution.method,
        log_target=predictor.encoding.log_target,
    )


def notes(design: Design, fitted: Fitted, options: Options) -> Iterator[str]:
    """What the user should know that no figure says."""
    encoding = design.encoding
    categories = [column for column in encoding.columns if column.kind == "text"]
    with_term = {(variable.column, variable.level) for variable in encoding.variables}
    untrained = {name for name, _ in design.left_out}
    described = []
    for column in categories:
        bases = [
            each
            for each in column.levels
            if (column.name, each) not in with_term and f"{column.name}={each}" not in untrained
        ]
        against = "".join(f", against {quoted(each)}" for each in bases)
        described.append(f"{quoted(column.name)} ({counted(len(column.levels), 'level')}{against})")
    if described:
        yield f"Categories: {listed(described)}."
    for column in categories:
        spellings: dict[str, list[str]] = {}
        for level in column.levels:
            spellings.setdefault(re.sub(r"\s+", " ", level.casefold()).rstrip(".,;"), []).append(level)
        for alike in [levels for levels in spellings.values() if levels[1:]][:3]:
            yield (
                f"In {quoted(column.name)}, {listed(map(quoted, alike))} are separate levels, though they differ "
                "only in letter case, spaces or a final stop. If they mean the same, spell them the same."
            )
    if dates := [quoted(column.name) for column in encoding.columns if column.kind == "date"]:
        yield f"Dates count as days since 1970-01-01: {listed(dates)}."
    if filled := design.census.filled:
        columns = listed(f"{quoted(name)} ({count:,})" for name, count in filled.items())
        yield f"Missing numbers were filled with the training mean: {columns}."
    if encoding.weights:
        yield f"Rows are weighted by {quoted(encoding.weights)}, in the errors too."
    if options.log_target:
        yield (
            "Coefficients and statistics are for the target's logarithm. Errors and predictions are in its own "
            f"units, times {fitted.predictor.smearing:.4g} to correct the bias of the back-transform."
        )
    if options.solver == "gd" and fitted.predictor.uncertainty is None:
        yield "Importance is that of the optimum, which descent did not reach."
    if options.robust_errors:
        yield "Standard errors, t, p and confidence intervals are robust (HC3); F is classical."
    if (options.select or options.degree == "auto") and not options.penalty:
        yield "The terms were chosen on these rows, so their p-values are optimistic."
    if (unseen := fitted.result.metrics.get("cross_validated")) and unseen.left_out:
        yield f"Leave-one-out omits {counted(unseen.left_out, 'row')} of leverage 1, which the others cannot predict."
