"""What a report opens with: how well the model predicts, and what its averages leave unsaid."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from fitline.model.result import Fitted, Result
from fitline.model.testing import joint_test
from fitline.render.effects import Line
from fitline.render.wording import grouped, p_value, share
from fitline.support.errors import FitlineError

_MOST_PRODUCTS = 6
# The held-out errors, from the one that says most about new rows.
_JUDGED_ON = {
    "later": "later rows",
    "new_groups": "new groups",
    "test": "the test rows",
    "cross_validated": "rows that it has not seen",
    "validation": "the validation rows",
    "train": "the rows that it was fitted on",
}


class Figure(NamedTuple):
    value: str
    meaning: str


class Accuracy(NamedTuple):
    figures: list[Figure]
    basis: str  # which rows they are of


def accuracy(result: Result) -> Accuracy:
    name = next(each for each in _JUDGED_ON if each in result.metrics)
    metrics, figures = result.metrics[name], []
    if metrics.r2 is not None and metrics.r2 >= 0:
        figures.append(Figure(_percent(metrics.r2), "of the variation is explained (R²)"))
    elif metrics.r2 is not None:
        figures.append(Figure(share(metrics.r2), "R²: worse than the mean alone"))
    if metrics.mae is not None:
        figures.append(Figure(grouped(metrics.mae, 3), "is the average miss (MAE)"))
    if metrics.rmse is not None:
        figures.append(Figure(grouped(metrics.rmse, 3), "when large misses weigh more (RMSE)"))
    method = f" ({metrics.method})" if metrics.method else ""
    basis = f"Measured on {_JUDGED_ON[name]}{method}."
    if name == "train":
        basis += " Expect larger misses on new rows."
    elif metrics.made_choice:
        basis += " These rows also chose the model, which flatters it a little."
    return Accuracy(figures, basis)


def has_products(result: Result) -> bool:
    return any(len(each.columns) > 1 for each in result.families)


def is_clear(line: Line) -> bool:
    """Whether its interval leaves out 0."""
    return line.low is not None and line.high is not None and (line.low > 0 or line.high < 0)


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
        f"The model lets some columns act together: {', '.join(named + more)}. Their effects differ from row to row, "
        "around these averages."
    )


def _tested(fitted: Fitted, terms: list[str]) -> str:
    try:
        p = joint_test(fitted, terms).p
    except FitlineError:
        return ""
    return f" (p {p_value(p)}{'' if p < 0.05 else ', so the rows do not show that they do'})"


def _percent(r2: float) -> str:
    """One just short of 100% does not round up to it."""
    return "over 99.9%" if 0.9995 <= r2 < 1 - 1e-12 else f"{r2:.1%}"
