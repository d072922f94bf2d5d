"""Results as terminal text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from fitline.inference.metrics import Metrics
from fitline.model.result import Result
from fitline.render import effects, listing, wording
from fitline.render.layout import filled, paragraph, table
from fitline.render.wording import number, p_value, share
from fitline.support.errors import counted, listed, printable, quoted

if TYPE_CHECKING:
    from fitline.pipeline.comparing import Ranking

_MOST_TERMS, _MOST_EFFECTS, _MOST_COLUMNS, _MOST_LEFT_OUT = 40, 20, 10, 8
_LONGEST_EFFECT = 36  # a longer name pushes its own line out, and not every other


def summary(result: Result) -> str:
    heading = paragraph(wording.heading(result.target, result.target_by_default))
    if result.auto:
        sections = [heading, _found_effects(result), _errors(result)]
    else:
        equation = filled(wording.equation_pieces(result), "  ", "      ")
        averages = [] if effects.are_coefficients(result) else _average_effects(result)
        sections = [
            heading + equation,
            averages,
            _errors(result),
            _degrees(result),
            _coefficients(result),
            _importance(result),
        ]
    sections += [_checks(result), _reading(result)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _found_effects(result: Result) -> list[str]:
    rows = [(printable(name), size, shape) for name, size, shape in wording.effect_rows(result)]
    if not rows:
        return paragraph(wording.NO_EFFECT)
    names = min(max(len("Effect") - 2, *(len(row[0]) for row in rows)), _LONGEST_EFFECT)
    sizes = max(len("size"), *(len(row[1]) for row in rows))
    lines = [f"{'Effect':<{names + 2}}  {'size':>{sizes}}  shape"]
    for name, size, shape in rows:
        lines.append(f"  {name:<{names}}  {size:>{sizes}}  {printable(shape)}")
    return lines + paragraph(wording.effects_note(result), "  ")


def _average_effects(result: Result) -> list[str]:
    every = effects.shown_effects(result)
    shown = [each for each in every if each.estimate != 0][:_MOST_EFFECTS]
    signed = partial(effects.signed, is_percent=result.log_target)
    columns = {
        "change": [signed(each.estimate) for each in shown],
        "95% interval": ["-" if x.low is None else f"{signed(x.low)} to {signed(x.high)}" for x in shown],
        "p": [p_value(each.p) for each in shown],
        "in units": [effects.signed(each.in_units) for each in shown],
    }
    columns = {title: cells for title, cells in columns.items() if title == "change" or set(cells) != {"-"}}
    rows = list(zip([each.label for each in shown], *columns.values(), strict=True))
    texts = {place: effects.span_text(result, each.span) for place, each in enumerate(shown) if each.span}
    lines = table(("Average effect", *columns), rows, texts)
    if hidden := len(every) - len(shown):
        lines.append(f"  and {hidden:,} more; --json lists all")
    return lines + paragraph(effects.caption(result), "  ") if shown else []


def _errors(result: Result) -> list[str]:
    lines = metrics_table(wording.labelled_errors(result))
    return lines + (paragraph(leading, "  ") if (leading := wording.leading_error(result)) else [])


def metrics_table(metrics: Mapping[str, Metrics], title: str = "Error") -> list[str]:
    rows = (
        (label, f"{each.rows:,}", *map(number, (each.mae, each.mse, each.rmse)), share(each.r2))
        for label, each in metrics.items()
    )
    return table((title, "rows", "MAE", "MSE", "RMSE", "R²"), rows)


def comparison_text(comparison: "Ranking", commands: Sequence[str | None]) -> str:
    """`commands` are those that fit each entry."""
    scored = {
        f"{each.name} *" if each.metrics.made_choice else each.name: each.metrics
        for each in comparison.entries
        if each.metrics
    }
    dependence = comparison.dependence
    rows = "10 folds" if not dependence.columns else "later rows" if dependence.time else "folds of new groups"
    lines = paragraph(f"Predicting {quoted(comparison.target)}: error on the same {rows}, best first")
    if dependence.was_found:
        lines += paragraph(f"Folds at random would flatter them, as the errors correlate {dependence.where()}.")
    lines.append("")
    lines += [
        *metrics_table(scored, "Model"),
        "  * These folds also made a choice for this model, so its error is a little optimistic.",
    ]
    for entry in comparison.entries:
        lines += paragraph(f"{entry.name} was not tried: {entry.reason}", "  ") if entry.reason else []
    if commands[0] is None:
        return "\n".join([*lines, "", "No model beats the mean alone: these columns do not predict the target."])
    return "\n".join([*lines, "", f"The winner is {comparison.entries[0].name}:", f"  {printable(commands[0])}"])


def history_lines(history: Sequence[float]) -> Iterator[str]:
    return (f"epoch {epoch}: cost {cost:.12g}\n" for epoch, cost in enumerate(history, 1))


def _degrees(result: Result) -> list[str]:
    rows = [
        (f"{degree} (chosen)" if degree == result.degree else str(degree), str(terms), number(train), number(held_out))
        for degree, terms, train, held_out in result.degrees
    ]
    return table(("Degree", "terms", "training RMSE", "held-out RMSE"), rows) if rows else []


def _interval(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{number(low)} to {number(high)}"


def _coefficients(result: Result) -> list[str]:
    shown, tested, rest = listing.of(result, _MOST_TERMS)
    rows = [
        (term, number(estimate, 6), number(error), number(t, 3), p_value(p), _interval(low, high))
        for term, estimate, error, t, p, low, high in (each.row for each in shown)
    ]
    width, texts = 6 if tested else 2, {place: each.span for place, each in enumerate(shown) if each.span}
    titles = ("Term", "estimate", "std error", "t", "p", "95% interval")
    lines = table(titles[:width], (row[:width] for row in rows), texts)
    if heading := wording.errors_heading(result):
        lines = paragraph(heading) + lines
    if rest:
        lines.append(f"  and {rest}; --json lists all")
    if result.effects and effects.has_products(result):
        lines += paragraph(effects.IN_PRODUCTS, "  ")
    if result.statistics.r2 is not None:
        lines += filled(re.split("(?<=,) ", wording.statistics_line(result)), "  ")
    return lines + (paragraph(result.statistics.undefined, "  ") if result.statistics.undefined else [])


def _importance(result: Result) -> list[str]:
    rows = [
        (column, share(loss), wording.DIRECTIONS[direction], wording.correlation(correlation), p_value(p))
        for column, loss, direction, correlation, p in result.importance[:_MOST_COLUMNS]
    ]
    width = 5 if any(each.p is not None for each in result.importance) else 4
    titles = ("Importance", "R² lost without it", "effect", "correlation", "p")
    hidden = len(result.importance) - len(rows)
    more = [f"  and {counted(hidden, 'more column')}"] if hidden else []
    return [*table(titles[:width], (row[:width] for row in rows)), *more] if rows else []


def _checks(result: Result) -> list[str]:
    if not result.checks:
        return []
    lines = paragraph(wording.verdict(result), "Checks: ", "  ")
    skipped: dict[str, list[str]] = {}
    for finding in result.checks:
        if finding.status == "warn":
            lines += paragraph(f"{finding.message} {finding.advice}", f"! {finding.name:<13}")
        elif finding.status == "skipped":
            skipped.setdefault(finding.message, []).append(finding.name)
    for reason, names in skipped.items():
        lines += paragraph(f"{listed(names, 9)}: {reason}", f"  {'skipped':<13}")
    return lines


def _reading(result: Result) -> list[str]:
    left_out = wording.left_out(result.left_out)
    if len(left_out) > _MOST_LEFT_OUT:
        left_out[_MOST_LEFT_OUT:] = [f"Left out more terms, {len(result.left_out):,} in all; --json lists them."]
    texts = [f"{wording.rows_line(result)} {wording.method(result)}", *left_out, *result.notes]
    return [line for text in texts for line in paragraph(text, "", "  ")]
