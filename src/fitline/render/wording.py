"""Numbers and phrases as the terminal and the report both show them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fitline.inference.readable import MOST_PRINTED, format_number
from fitline.support.errors import counted, listed, quoted, tallied
from fitline.terms.terms import INTERCEPT, LeftOut

if TYPE_CHECKING:
    from fitline.inference.metrics import Metrics
    from fitline.model.result import Result
    from fitline.search.auto.found import Component

DIRECTIONS = {"up": "raises it", "down": "lowers it", "varies": "varies", "by level": "by level", "none": "none"}
NO_EFFECT = "No column has a clear effect, so the model predicts the mean."
_SLIGHT = 0.1  # of the largest effect's size
_HELD_OUT = {"cross_validated": "unseen", "later": "later rows", "new_groups": "new groups"}


def number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else format_number(value, digits)


def grouped(value: float | None, digits: int = 4) -> str:
    """As `number`, with separators between thousands."""
    text = number(value, digits)
    whole, point, fraction = text.partition(".")
    return f"{int(whole):,}{point}{fraction}" if value is not None and abs(value) >= 1 and "e" not in text else text


def share(value: float | None) -> str:
    """An R², or a correlation in a table. One just short of 1 does not round up to it."""
    if value is None or abs(value) >= 100:
        return number(value)
    if not 0.99995 <= value < 1 - 1e-12:
        return f"{value:.4f}"
    decimals = f"{value:.12f}".removeprefix("0.").rstrip("0")
    nines = len(decimals) - len(decimals.lstrip("9"))
    return f"0.{decimals[: nines + 2]}"


def correlation(value: float | None) -> str:
    return "-" if value is None else f"{value:+.2f}"


def p_value(value: float | None) -> str:
    return "-" if value is None else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def equation_pieces(result: Result, most: int = MOST_PRINTED) -> list[str]:
    """The left side, then each term with its sign. A long equation is cut short."""
    addends = result.equation.centred or result.coefficients
    shown = [each[:2] for each in addends if each.estimate or each.term == INTERCEPT]
    pieces: list[str] = []
    first = shown if len(shown) <= most else shown[: most - 2]
    for term, estimate in first:
        plus, minus = ("+ ", "- ") if pieces else ("", "-")
        sign = minus if estimate < 0 else plus
        pieces.append(
            sign + number(abs(estimate), result.equation.digits) + ("" if term == INTERCEPT else f" × {term}")
        )
    rest = [f"+ {len(shown) - len(pieces):,} more terms"] if len(shown) > len(pieces) else []
    effects = [f"+ effect of {name}" for name in result.absorbed]
    return [
        f"log({result.target}) =" if result.log_target else f"{result.target} =",
        *(pieces or ["0"]),
        *rest,
        *effects,
    ]


def heading(target: str, is_default: bool) -> str:
    default = ", the last column (choose another with --target)" if is_default else ""
    return f"Predicting {quoted(target)}{default}"


def left_out(entries: Sequence[LeftOut]) -> list[str]:
    """A sentence for each reason."""
    reasons: dict[str, list[str]] = {}
    for name, reason in entries:
        reasons.setdefault(reason, []).append(quoted(name))
    return [f"Left out {listed(names)} ({reason})." for reason, names in reasons.items()]


def method(result: Result) -> str:
    if result.degrees:
        return f"Fitted by {result.method}, degree {result.degree} (chosen by held-out error)."
    return f"Fitted by {result.method}, degree {result.degree}." if result.degree > 1 else f"Fitted by {result.method}."


def part_label(name: str, metrics: Metrics) -> str:
    label = f"{_HELD_OUT[name]} ({metrics.method})" if name in _HELD_OUT else name
    return f"{label}, also made the choice" if metrics.made_choice else label


def leading_error(result: Result) -> str:
    """Which error to go by, where the rows depend on each other."""
    dependence = result.dependence
    name = next((each for each in dependence.metrics if each in result.metrics), None)
    if name is None:
        return ""
    cause = f"The errors correlate {dependence.where()}, so go" if dependence.was_found else "Go"
    text = f"{cause} by the error on {_HELD_OUT[name]}, which also judges every choice and all advice."
    if "cross_validated" in result.metrics:
        among = "among the times" if dependence.time else "of the groups"
        text += f' "Unseen" is for further rows {among} that were fitted.'
    return text


def errors_heading(result: Result) -> str:
    """What stands over standard errors that allow for dependent rows, or fail to."""
    found, dependence = result.statistics, result.dependence
    df = f"t has {round(found.df_tests or 0, 1):,g} df"
    if found.errors == "hac":
        order = quoted(dependence.time) if dependence.time and not dependence.was_found else "the order of the rows"
        caveat = " The residuals wander, so even these are too small." if dependence.wanders else ""
        return f"Standard errors are HAC (Newey-West, {counted(found.lags or 0, 'lag')}) along {order}; {df}.{caveat}"
    if dependence.clusters:
        ways = zip(dependence.groups, dependence.clusters, strict=True)
        by = " and ".join(f"{quoted(name)} ({counted(count, 'group')})" for name, count in ways)
        return (
            f"Standard errors are clustered by {by}, {'jackknifed (CR3)' if found.errors == 'cr3' else 'as CR1'}; {df}."
        )
    if dependence.largest_ratio is None or dependence.typical_ratio is None:
        return ""
    typical, largest = f"{dependence.typical_ratio:.1f}", f"{dependence.largest_ratio:.1f}"
    size = f"{typical} times as large" + (
        "" if typical == largest else f" for a typical slope, and up to {largest} times"
    )
    return (
        f"These standard errors, p-values and intervals do not hold, as the errors correlate {dependence.where()}. "
        f"With {dependence.as_options()} the standard errors are {size}."
    )


def labelled_errors(result: Result) -> dict[str, Metrics]:
    """Under --auto, a held-out error is followed by the straight line's."""
    found = {}
    for name, each in result.metrics.items():
        found[part_label(name, each)] = each
        if result.auto and name in result.auto.straight_line:
            found[f"straight line, {_HELD_OUT.get(name, name)}"] = result.auto.straight_line[name]
    return found


def effect_rows(result: Result) -> list[tuple[str, str, str]]:
    """The name, size and shape of each effect that --auto found. Slight pairs share a row, if there are several."""

    def size(effect: Component) -> str:
        return f"±{number(100 * math.expm1(effect.size), 2)}%" if result.log_target else f"±{number(effect.size, 3)}"

    effects = result.auto.effects if result.auto else ()
    slight = [each for each in effects if each.kind == "pair" and each.size < _SLIGHT * effects[0].size]
    if len(slight) < 3:
        return [(each.name, size(each), each.shape) for each in effects]
    rows = [(each.name, size(each), each.shape) for each in effects if each not in slight]
    return [
        *rows,
        (f"{len(slight)} slight pairs", size(slight[0]), f"at most, as for {slight[0].name}; --json lists them"),
    ]


def effects_note(result: Result) -> str:
    joined = "multiply" if result.log_target else "add up"
    terms = counted(len(result.coefficients), "coefficient")
    return f"Size is how far an effect typically moves a prediction. The effects {joined}; --json lists their {terms}."


def statistics_line(result: Result) -> str:
    found = result.statistics
    pieces = {
        f"{'Uncentred R²' if found.r2_kind == 'uncentred' else 'R²'} {share(found.r2)}": found.r2,
        f"adjusted {share(found.adjusted_r2)}": found.adjusted_r2,
        f"within {share(found.within_r2)}": found.within_r2,
        f"residual SD {number(found.residual_sd)} on {round(found.df_residual or 0, 1):,} df": found.residual_sd,
        f"F {number(found.f)} (p {p_value(found.f_p)})": found.f,
        f"AIC {number(found.aic, 5)}": found.aic,
        f"BIC {number(found.bic, 5)}": found.bic,
    }
    return ", ".join(text for text, value in pieces.items() if value is not None)


def verdict(result: Result) -> str:
    if not result.checks:
        return "The assumptions were not checked."
    warned = [finding.name for finding in result.checks if finding.status == "warn"]
    ran = sum(finding.status != "skipped" for finding in result.checks)
    if warned:
        return f"{counted(len(warned), 'warning')} from {counted(ran, 'check')}: {listed(warned, 9)}."
    return f"No warning from {counted(ran, 'check')}."


def rows_line(result: Result) -> str:
    rows, source = result.rows, f" from {result.source}" if result.source else ""
    read = f"Read {counted(rows.read, 'row')}{source}"
    if not rows.dropped:
        return f"{read}, and used all."
    causes = [f"a missing value in {tallied(result.missing)}"] if result.missing else []
    if result.weights:
        causes.append("a weight of 0")
    return f"{read}; used {rows.used:,} and dropped {rows.dropped:,} with {' or '.join(causes) or 'a missing value'}."
