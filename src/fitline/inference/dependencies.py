"""Naming what a term that was left out depends on."""

from collections.abc import Sequence

import numpy as np

from fitline.solvers.solution import Solution
from fitline.support.extended import Extended
from fitline.terms.terms import INTERCEPT, LeftOut, Variable

_MOST_NAMED = 8


def dependent_terms(solution: Solution, variables: Sequence[Variable]) -> tuple[LeftOut, ...]:
    if solution.null is None or not solution.null.shape[1]:
        return ()
    basis, spreads = solution.basis, solution.summary.norms[1:-1] / solution.summary.norms[0]
    names, raw = [INTERCEPT, *basis.terms.names(variables)], basis.to_raw(Extended.of(solution.null)).high
    # Rough sizes of the raw terms tell a real part of a dependency from rounding error.
    with np.errstate(all="ignore"):
        shifts = basis.terms.multiply(np.abs(basis.shifts)[:, None])[:, 0]
    sizes = np.append(1.0, shifts + np.abs(basis.offsets) + spreads)
    found = []
    for place, combination in zip(1 + np.flatnonzero(~solution.kept[1:]), raw.T, strict=True):
        shares = np.abs(combination) * sizes
        others = [each for each in [*range(1, place), 0] if shares[each] > 1e-12 * shares.max()]
        formula = _formula([(-combination[each], names[each] if each else "") for each in others])
        if any(others):
            found.append(LeftOut(names[place], f"depends on earlier terms: {names[place]} = {formula}"))
        else:
            found.append(LeftOut(names[place], f"constant: it is {formula or 0} on every row that is fitted"))
    return tuple(found)


def _formula(addends: list[tuple[float, str]]) -> str:
    """`a - 2 b + 3`, from each factor and what it multiplies."""
    pieces = []
    for factor, name in addends[:_MOST_NAMED]:
        product = f"{abs(factor):.6g} {name}".removeprefix("1 ") if name else f"{abs(factor):.6g}"
        pieces.append(f"{'-' if factor < 0 else '+'} {product}")
    if len(addends) > _MOST_NAMED:
        pieces.append(f"+ {len(addends) - _MOST_NAMED} more terms")
    return " ".join(pieces).removeprefix("+ ")
