"""Effects as a reader is shown them: the most important first, in steps that suit each column."""

import math
from collections import defaultdict
from typing import NamedTuple

from fitline.inference.effects import Effect
from fitline.model.result import Result
from fitline.support.errors import counted

MOST_LEVELS = 8  # of a category that has a line for each
IN_PRODUCTS = (
    "The coefficient of a column that is also in a product holds only where its partner is 0, or at the reference "
    "level. Go by its average effect."
)


class ShownEffect(NamedTuple):
    """The figures are for the change that the label names: in percent under a log target, or else in its units."""

    column: str
    label: str
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    in_units: float | None = None  # the estimate, where that is a percentage
    span: tuple[Effect, Effect] | None = None  # of a large category: its lowest and highest level, with no figures


def has_products(result: Result) -> bool:
    return any(len(each.columns) > 1 for each in result.families)


def are_coefficients(result: Result) -> bool:
    """Whether each effect can be read from the table of coefficients as it stands."""
    estimates = {each.term: each.estimate for each in result.coefficients}
    return not result.log_target and all(
        each.estimate == estimates.get(each.column if each.level is None else f"{each.column}={each.level}")
        for each in result.effects
    )


def shown_effects(result: Result) -> list[ShownEffect]:
    by_column: dict[str, list[Effect]] = defaultdict(list)
    for effect in result.effects:
        by_column[effect.column].append(effect)
    # A jump such as a>30 has no importance of its own, and stands with its column.
    ranks = {each.column: rank for rank, each in enumerate(result.importance)}
    for family in result.families:
        if family.name not in ranks:
            ranks[family.name] = min(ranks.get(name, len(ranks)) for name in family.columns)
    found: list[ShownEffect] = []
    for column in sorted(by_column, key=lambda name: ranks.get(name, len(ranks))):
        own = by_column[column]
        if len(own) < MOST_LEVELS:
            found += (_shown(result, each) for each in own)
            continue
        known = sorted((each for each in own if size(result, each) is not None), key=lambda x: size(result, x) or 0.0)
        span = (known[0], known[-1]) if known else None
        found.append(ShownEffect(column, f"{column} ({counted(len(own) + 1, 'level')})", span=span))
    return found


def size(result: Result, effect: Effect) -> float | None:
    return effect.percent if result.log_target else effect.estimate


def _label(effect: Effect) -> str:
    if effect.unit:
        return f"each {effect.step:,.12g} {effect.unit}{'' if effect.step == 1 else 's'} later in {effect.column}"
    if effect.level is None:
        return f"each {effect.step:,.12g} more {effect.column}"
    if effect.reference == "False" and effect.level == "True":
        return f"{effect.column}, against not"
    return f"{effect.column}={effect.level}, against {effect.reference}"


def _shown(result: Result, effect: Effect) -> ShownEffect:
    if effect.change:
        return ShownEffect(effect.column, _label(effect), *effect.change)
    step = effect.step or 1.0
    own, low, high = (None if each is None else each * step for each in (effect.estimate, effect.low, effect.high))
    if not result.log_target:
        return ShownEffect(effect.column, _label(effect), own, low, high, effect.p)
    percent, low, high = (_compounded(each, step) for each in (effect.percent, effect.percent_low, effect.percent_high))
    return ShownEffect(effect.column, _label(effect), percent, low, high, effect.p, own)


def _compounded(percent: float | None, times: float) -> float | None:
    if percent is None or percent <= -100:
        return None
    return 100 * math.expm1(min(times * math.log1p(percent / 100), 700))


def signed(value: float | None, *, is_percent: bool = False) -> str:
    """With separators, and three or four digits."""
    if value is None:
        return "-"
    if is_percent:
        return f"{value:+,.0f}%" if 100 <= abs(value) < 1e10 else f"{value:+.3g}%"
    return f"{value:+,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:+.4g}"


def span_text(result: Result, span: tuple[Effect, Effect]) -> str:
    low, high = (f"{signed(size(result, each), is_percent=result.log_target)} ({each.level})" for each in span)
    return f"from {low} to {high}, against {span[0].reference}"


def caption(result: Result) -> str:
    text = f"The change in {result.target}, averaged over the fitted rows, with the other columns held as they are."
    if any((each.estimate or 0) * (each.in_units or 0) < 0 for each in shown_effects(result)):
        text += " A percentage counts all rows alike, and units count large ones more, so the two can differ in sign."
    if any(each.change and each.change.estimate is None for each in result.effects):
        text += " A number has a dash where its step would take some rows to where a term is undefined."
    if any(size(result, each) is None for each in result.effects if not each.change):
        text += " A dash is an effect that the rows do not decide, as where some mix of levels never occurs."
    return text
