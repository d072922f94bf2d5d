"""Naming what a term that was left out depends on."""

from collections.abc import Sequence

import numpy as np

from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.support.errors import listed, quoted
from fitline.support.extended import Extended
from fitline.terms.encoding import Encoding
from fitline.terms.terms import INTERCEPT, LeftOut, Product, Variable

_MOST_NAMED = 8


def dependent_terms(solution: Solution, encoding: Encoding) -> tuple[LeftOut, ...]:
    variables = encoding.variables
    if solution.null is None or not solution.null.shape[1]:
        return ()
    basis, spreads = solution.basis, solution.summary.norms[1:-1] / solution.summary.norms[0]
    names, raw = [INTERCEPT, *basis.terms.names(variables)], basis.to_raw(Extended.of(solution.null)).high
    # Rough sizes of the raw terms tell a real part of a dependency from rounding error.
    with np.errstate(all="ignore"):
        shifts = basis.terms.multiply(np.abs(basis.shifts)[:, None])[:, 0]
    sizes = np.append(1.0, shifts + np.abs(basis.offsets) + spreads)
    found = []
    owners = ["", *(_category_of(product, variables) for product in basis.terms.products)]
    for place, combination, working in zip(1 + np.flatnonzero(~solution.kept[1:]), raw.T, solution.null.T, strict=True):
        shares = np.abs(combination) * sizes
        involved = np.flatnonzero(shares > 1e-12 * shares.max()).tolist()
        others = [each for each in involved if each not in (0, place)]
        absorbed = absorbed_in(solution, working, encoding)
        categories = list(dict.fromkeys([*absorbed, *(owners[each] for each in others)]))
        if categories and all(categories) and owners[place] not in categories and (absorbed or len(categories) == 1):
            found.append(LeftOut(names[place], _within_levels(categories)))
            continue
        constant = [0] if 0 in involved and not absorbed else []
        formula = _formula([(-combination[each], names[each] if each else "") for each in [*others, *constant]])
        if others:
            levels = f" + effects of {listed(map(quoted, absorbed))}" if absorbed else ""
            found.append(LeftOut(names[place], f"depends on earlier terms: {names[place]} = {formula}{levels}"))
        else:
            found.append(LeftOut(names[place], f"constant: it is {formula or 0} on every row that is fitted"))
    return tuple(found)


def _category_of(product: Product, variables: Sequence[Variable]) -> str:
    """That of which the term is a level on its own, if any."""
    return variables[product[0]].column if len(product) == 1 and variables[product[0]].level is not None else ""


def absorbed_in(solution: Solution, dependency: Array, encoding: Encoding) -> list[str]:
    """The absorbed categories that take part in a dependency."""
    if (absorbed := solution.basis.absorbed) is None:
        return []
    explained = absorbed.explained(np.append(dependency[1:], 0.0))
    least = 1e-12 * np.sum((dependency * absorbed.norms[:-1]) ** 2)
    return [
        encoding.names[column] for column, squares in zip(absorbed.columns, explained, strict=True) if squares > least
    ]


def _within_levels(categories: list[str]) -> str:
    if len(categories) == 1:
        return f"constant within each level of {quoted(categories[0])}, so its effect cannot be told from theirs"
    return f"a sum of effects of {listed(map(quoted, categories))}, so its own cannot be told from theirs"


def _formula(addends: list[tuple[float, str]]) -> str:
    """`a - 2 b + 3`, from each factor and what it multiplies."""
    pieces = []
    for factor, name in addends[:_MOST_NAMED]:
        product = f"{abs(factor):.6g} {name}".removeprefix("1 ") if name else f"{abs(factor):.6g}"
        pieces.append(f"{'-' if factor < 0 else '+'} {product}")
    if len(addends) > _MOST_NAMED:
        pieces.append(f"+ {len(addends) - _MOST_NAMED} more terms")
    return " ".join(pieces).removeprefix("+ ")
