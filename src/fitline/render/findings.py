"""What a report opens with: how well the model predicts, and what its averages leave unsaid."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np

from fitline.model.result import Fitted, Result
from fitline.model.testing import joint_test
from fitline.render.charts.held import Held
from fitline.render.effects import ShownEffect
from fitline.render.wording import grouped, p_value, share
from fitline.support.errors import FitlineError, listed

_MOST_PRODUCTS, _MOST_COMPARED = 6, 30
_OVERLAP, _LEAST_ROWS = 0.9, 10  # a correlation, and the rows from which chance seldom gives it
# The held-out errors, from the one that says most about new rows.
_JUDGED_ON = {
    "later": "later rows",
    "new_groups": "new groups",
    "test": "the test rows",
    "cross_validated": "rows that it has not seen",
    "validation": "the validation rows",
    "train": "the rows that it was fitted on",
}


class Headline(NamedTuple):
    value: str
    meaning: str


class Accuracy(NamedTuple):
    figures: list[Headline]
    basis: str  # which rows they are of


def accuracy(result: Result) -> Accuracy:
    name = next(each for each in _JUDGED_ON if each in result.metrics)
    metrics, figures = result.metrics[name], []
    if metrics.r2 is not None and metrics.r2 >= 0:
        figures.append(Headline(_percent(metrics.r2), "of the variation is explained (R²)"))
    elif metrics.r2 is not None:
        figures.append(Headline(share(metrics.r2), "R²: none of the variation is explained"))
    if metrics.mae is not None:
        figures.append(Headline(grouped(metrics.mae, 3), "is the average miss (MAE)"))
    if metrics.rmse is not None:
        figures.append(Headline(grouped(metrics.rmse, 3), "when large misses weigh more (RMSE)"))
    method = f" ({metrics.method})" if metrics.method else ""
    basis = f"Measured on {_JUDGED_ON[name]}{method}."
    if name == "train":
        basis += " Expect larger misses on new rows."
    elif metrics.made_choice:
        basis += " These rows also chose the model, which flatters it a little."
    return Accuracy(figures, basis)


def is_clear(effect: ShownEffect) -> bool:
    """Whether its interval leaves out 0."""
    return effect.low is not None and effect.high is not None and (effect.low > 0 or effect.high < 0)


def products(fitted: Fitted) -> str:
    """Which columns act together, if any do, each set with the p-value of all its terms."""
    result = fitted.result
    terms: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for family in (each for each in result.families if len(each.columns) > 1):
        terms[tuple(sorted(family.columns))] += (result.coefficients[place].term for place in family.places)
    if not terms:
        return ""
    named = [" × ".join(columns) + _tested(fitted, own) for columns, own in islice(terms.items(), _MOST_PRODUCTS)]
    more = [f"{len(terms) - len(named):,} more"] if len(terms) > len(named) else []
    return (
        f"The model lets some columns act together: {', '.join(named + more)}. Their effects then differ by row, "
        "around these averages."
    )


def doubts(fitted: Fitted) -> list[str]:
    """What can be said of effects that have no intervals."""
    result = fitted.result
    if not result.effects or fitted.predictor.uncertainty is not None:
        return []
    found = ["These effects are estimates with no intervals, since the fit is penalised or stopped short."]
    if result.auto:
        found = ["These effects were chosen and shrunk on these rows, so they have no intervals."]
    if losses := [f"{each.column} {share(each.r2_loss)}" for each in result.importance if each.r2_loss]:
        found.append(
            f"The surest are those that no other column can replace. The R² lost without each: {listed(losses, 10)}."
        )
    if overlapping := _overlapping(fitted):
        found.append(
            f"Each of {listed(overlapping, 10)} correlates above {_OVERLAP} with another of them, so their separate "
            "effects may offset each other: read them together."
        )
    return found


def _overlapping(fitted: Fitted) -> list[str]:
    if fitted.sample is None or len(fitted.sample.value) < _LEAST_ROWS:
        return []
    held = Held(fitted)
    numbers = [place for place in held.active if held.encoding.columns[place].kind != "text"][:_MOST_COMPARED]
    if len(numbers) < 2:
        return []
    with np.errstate(all="ignore"):
        is_close = np.abs(np.corrcoef(held.columns[:, numbers], rowvar=False)) > _OVERLAP
    return [held.encoding.names[place] for place, own in zip(numbers, is_close, strict=True) if own.sum() > 1]


def _tested(fitted: Fitted, terms: list[str]) -> str:
    try:
        p = joint_test(fitted, terms).p
    except FitlineError:
        return ""
    return f" (p {p_value(p)}{'' if p < 0.05 else ', so the rows do not show that they do'})"


def _percent(r2: float) -> str:
    """One just short of 100% does not round up to it."""
    return "over 99.9%" if 0.9995 <= r2 < 1 - 1e-12 else f"{r2:.1%}"
