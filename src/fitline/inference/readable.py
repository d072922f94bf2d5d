"""What a reader needs beside the coefficients: an equation whose rounded numbers still predict, and terms by family."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.solvers.equation import Equation
from fitline.support.devices import Array
from fitline.support.extended import Extended
from fitline.terms.basis import Basis
from fitline.terms.encoding import Encoding
from fitline.terms.terms import INTERCEPT, Terms, Variable, product_name

MOST_PRINTED = 16  # terms; a longer equation is cut short, so it predicts nothing
_LEAST_DIGITS, _MOST_RAW_DIGITS, _ALL_DIGITS = 4, 6, 17
_TOLERANCE = 2.5e-4  # of the target's SD, for the typical row: three digits for nearly all


class Addend(NamedTuple):
    term: str
    estimate: float


class Printed(NamedTuple):
    digits: int = _LEAST_DIGITS  # significant ones, of each coefficient
    centred: tuple[Addend, ...] = ()  # in place of the coefficients, where those cancel


class Family(NamedTuple):
    """The terms that differ only in their levels, or in their parts of a curve."""

    name: str
    columns: tuple[str, ...]
    places: tuple[int, ...]  # among the result's coefficients


def printed(equation: Equation, encoding: Encoding, sums: Array, spread: float) -> Printed:
    """`sums` are the cross-products of the constant and the working terms, and `spread` is the target's SD."""
    basis, estimates = equation.basis, equation.estimates[:, 0]
    if np.count_nonzero(estimates[1:]) >= MOST_PRINTED or not spread:
        return Printed()
    tolerance = _TOLERANCE * (min(spread, 1.0) if encoding.log_target else spread)
    digits = _digits_needed(basis, estimates, sums, tolerance)
    if digits <= _MOST_RAW_DIGITS or not basis.shifts.any():
        return Printed(digits)
    centres = _centres(basis, sums)
    centred = replace(basis, shifts=basis.shifts - centres)
    estimates = centred.estimates(Extended.of(equation.coefficients))[:, 0]
    variables = [
        Variable(f"({each.name} {'-' if centre > 0 else '+'} {abs(centre):.15g})") if centre else each
        for each, centre in zip(encoding.variables, centres.tolist(), strict=True)
    ]
    names = [INTERCEPT, *(product_name(product, variables) for product in basis.terms.products)]
    addends = tuple(Addend(*each) for each in zip(names, estimates.tolist(), strict=True) if each[1])
    return Printed(_digits_needed(centred, estimates, sums, tolerance), addends)


def _digits_needed(basis: Basis, estimates: Array, sums: Array, tolerance: float) -> int:
    """For the root mean square of what rounding these raw coefficients does to the fitted values."""
    used = np.flatnonzero(estimates)
    back = replace(basis, shifts=-basis.shifts, offsets=np.zeros(len(basis.terms))) if basis.shifts.any() else None
    for digits in range(_LEAST_DIGITS, _ALL_DIGITS):
        errors = np.zeros((len(estimates), 1))
        errors[used, 0] = [_rounded_to(each, digits) - each for each in estimates[used].tolist()]
        errors = back.to_raw(errors) if back else errors
        errors[0] += basis.offsets @ errors[1:]
        moved = np.flatnonzero(errors)
        if errors[moved, 0] @ sums[np.ix_(moved, moved)] @ errors[moved, 0] <= tolerance**2 * sums[0, 0]:
            return digits
    return _ALL_DIGITS


def _rounded_to(value: float, digits: int) -> float:
    return float(format_number(value, digits))


def format_number(value: float, digits: int) -> str:
    """At least so many significant digits, and no exponent for everyday sizes."""
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e10 else f"{value:.{digits}g}"


def _centres(basis: Basis, sums: Array) -> Array:
    """For each shifted variable, the shortest decimal within half its spread of the shift."""
    centres = np.zeros(len(basis.shifts))
    for place, product in enumerate(basis.terms.products, 1):
        shift, spread = float(basis.shifts[product[0]]), np.sqrt(sums[place, place] / sums[0, 0])
        if len(product) == 1 and abs(shift) > spread:
            near = (float(f"{shift:.{digits}g}") for digits in range(1, 16))
            centres[product[0]] = next((each for each in near if abs(each - shift) <= spread / 2), 0.0)
    return centres


def families(terms: Terms, variables: Sequence[Variable], kept: Array) -> tuple[Family, ...]:
    """None are given where each term is a column as it is, since its name then tells all."""
    if terms.factors.shape[1] == 1 and all(each.level is None and each.expression is None for each in variables):
        return ()
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    firsts: dict[tuple[str, ...], tuple[int, ...]] = {}
    for place, product in _estimated(terms, kept):
        key = tuple(variables[each].column for each in product)
        places[key].append(place)
        firsts.setdefault(key, product)
    found = []
    for key, product in firsts.items():
        columns = dict.fromkeys(name for each in product for name in variables[each].columns)
        found.append(Family("*".join(key), tuple(columns), tuple(places[key])))
    return tuple(found)


def _estimated(terms: Terms, kept: Array) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each with its place among the coefficients that are listed."""
    products = (product for product, is_kept in zip(terms.products, kept[1:].tolist(), strict=True) if is_kept)
    return enumerate(products, int(kept[0]))
