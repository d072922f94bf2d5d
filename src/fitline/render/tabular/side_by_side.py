"""Several models in one table, as a paper sets them: estimates with stars over their errors, and then the fits."""

from collections.abc import Iterator, Mapping, Sequence

from fitline.inference.statistics import Coefficient
from fitline.model.result import Result
from fitline.render.tabular.grid import Grid, Heading, Starred
from fitline.render.wording import number, share
from fitline.support.errors import FitlineError, counted
from fitline.terms.terms import INTERCEPT

_STARS = (0.05, 0.01, 0.001)  # a p below each earns one more
_NOTE = "Standard errors in parentheses. " + ", ".join(f"{'*' * at} p < {p}" for at, p in enumerate(_STARS, 1)) + "."
GridRow = list[str | Starred | None]


def table_of(named: Mapping[str, Result]) -> Grid:
    if not named:
        raise FitlineError("A table needs at least one model.")
    results = list(named.values())
    by_term = [{each.term: each for each in result.coefficients} for result in results]
    terms = sorted(dict.fromkeys(term for own in by_term for term in own), key=lambda term: term == INTERCEPT)
    rows: list[GridRow] = []
    for term in terms:
        coefficients = [own.get(term) for own in by_term]
        rows.append([term, *map(_estimate, coefficients)])
        if any(errors := list(map(_error, coefficients))):
            rows.append([None, *errors])
    first = "term"
    while first in named:
        first += "_"
    headings = [Heading(first, "name"), *(Heading(name, "printed") for name in named)]
    return Grid(headings, rows, [row for row in _about_fits(results) if any(row[1:])], _NOTE)


def _estimate(coefficient: Coefficient | None) -> Starred | None:
    if coefficient is None:
        return None
    stars = 0 if coefficient.p is None else sum(coefficient.p < level for level in _STARS)
    return Starred(number(coefficient.estimate), "*" * stars)


def _error(coefficient: Coefficient | None) -> Starred | None:
    if coefficient is None or coefficient.std_error is None:
        return None
    return Starred(f"({number(coefficient.std_error)})")


def _about_fits(results: Sequence[Result]) -> Iterator[GridRow]:
    yield ["Target", *(f"log({each.target})" if each.log_target else each.target for each in results)]
    if any(each.method != "least squares" for each in results):
        yield ["Method", *(each.method for each in results)]
    yield ["Weights", *(each.weights for each in results)]
    for name in dict.fromkeys(name for each in results for name in each.absorbed):
        yield [f"Absorbed: {name}", *("yes" if name in each.absorbed else "no" for each in results)]
    yield ["Standard errors", *map(_kind_of_errors, results)]
    yield ["Rows", *(Starred(f"{each.metrics['train'].rows:,}") for each in results)]
    found = [each.statistics for each in results]
    for label, kind in (("R²", "centred"), ("Uncentred R²", "uncentred")):
        yield [label, *(_share(each.r2) if each.r2_kind == kind else None for each in found)]
    yield ["Adjusted R²", *(_share(each.adjusted_r2) for each in found)]
    yield ["Within R²", *(_share(each.within_r2) for each in found)]


def _share(value: float | None) -> Starred | None:
    return None if value is None else Starred(share(value))


def _kind_of_errors(result: Result) -> str:
    kind = result.statistics.errors or "none"
    if kind == "hac":
        return f"HAC, {counted(result.statistics.lags or 0, 'lag')}"
    if kind.startswith("cr"):
        return f"{kind.upper()} by {' and '.join(result.dependence.groups)}"
    return kind.upper() if kind.startswith("hc") else kind.replace("huber", "Huber's")
