"""What each level of each category adds to a prediction."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fitline.model.result import Fitted
from fitline.model.scoring import trimmed
from fitline.terms.terms import Product, product_name, without


class LevelEffect(NamedTuple):
    column: str
    level: str
    times: str | None  # the rest of a product, which the effect multiplies; None for the level by itself
    effect: float
    share: float | None  # of the fitted rows' weight
    absorbed: bool


def level_effects(fitted: Fitted) -> Iterator[LevelEffect]:
    """With the coefficients of the terms that have no level, these make up the whole equation.

    A product of several categories is listed under the first of them.
    """
    encoding, equation = trimmed(fitted), fitted.predictor.equation
    variables = encoding.variables
    effects: dict[str, dict[Product, dict[str | None, float]]] = defaultdict(lambda: {(): {}})
    for product, estimate in zip(equation.basis.terms.products, equation.estimates[1:, 0].tolist(), strict=True):
        first = next((place for place in product if variables[place].level is not None), None)
        if first is not None:
            variable = variables[first]
            effects[variable.column].setdefault(without(product, first), {})[variable.level] = estimate + 0.0  # not -0
    for place, column in enumerate(encoding.columns):
        if column.kind != "text" or column.name in encoding.idle:
            continue
        is_absorbed = column.name in encoding.absorbed
        if is_absorbed:
            effects[column.name][()] = dict(zip(column.levels, equation.level_effects(place).tolist(), strict=False))
        for rest, by_level in effects[column.name].items():
            times = product_name(rest, variables) if rest else None
            for code, level in enumerate(column.levels):
                share = column.shares[code] if column.shares else None
                yield LevelEffect(column.name, level, times, by_level.get(level, 0.0), share, is_absorbed)
