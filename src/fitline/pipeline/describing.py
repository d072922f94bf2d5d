"""Putting a fit's findings together as a result."""

import re
from collections.abc import Iterator

from fitline.inference.importance import importance
from fitline.inference.statistics import coefficient_table, statistics
from fitline.model.result import Result, RowCounts
from fitline.options import Options
from fitline.pipeline.assessing import Assessment
from fitline.solvers.solved import Solved
from fitline.support.errors import counted, listed, quoted
from fitline.terms.design import Design
from fitline.terms.terms import INTERCEPT


def describe(solved: Solved, assessment: Assessment, rows: RowCounts, degree: int) -> Result:
    """The part of a result that needs no table."""
    fit, predictor, penalty = solved.fit, assessment.predictor, solved.penalty
    variables = predictor.encoding.variables
    l2 = penalty.strengths(fit.summary.weight)[1] if penalty else 0.0
    can_refit = solved.problem is not None or (solved.weighted or fit).solution.whitener is not None
    return Result(
        target=predictor.encoding.target,
        degree=degree,
        alpha=float(penalty.alpha) if penalty else None,
        rows=rows,
        coefficients=coefficient_table(fit, [INTERCEPT, *fit.basis.terms.names(variables)], predictor.uncertainty),
        left_out=solved.left_out,
        statistics=statistics(fit, solved.caveat),
        metrics=assessment.metrics,
        history=() if fit.solution.history is None else tuple(fit.solution.history.tolist()),
        importance=importance(solved.weighted or fit, variables, solved.problem, l2) if can_refit else (),
        checks=assessment.checks,
        method=solved.method,
        log_target=predictor.encoding.log_target,
    )


def notes(design: Design, assessment: Assessment, settings: Options) -> Iterator[str]:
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
    if settings.log_target:
        yield (
            "Coefficients and statistics are for the target's logarithm. Errors and predictions are in its own "
            f"units, times {assessment.predictor.smearing:.4g} to correct the bias of the back-transform."
        )
    if settings.solver == "gd" and assessment.predictor.uncertainty is None:
        yield "Importance is that of the optimum, which descent did not reach."
    if settings.robust_errors:
        yield "Standard errors, t, p and confidence intervals are robust (HC3); F is classical."
    if (settings.select or settings.degree == "auto") and not settings.penalty:
        yield "The terms were chosen on these rows, so their p-values are optimistic."
    if (unseen := assessment.metrics.get("cross_validated")) and unseen.left_out:
        yield f"Leave-one-out omits {counted(unseen.left_out, 'row')} of leverage 1, which the others cannot predict."
