"""A level that a round's training rows lack is scored as their average level, as it would be in a new row."""

import numpy as np

from fitline.summary.summary import Summary
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.basis import Basis
from fitline.terms.rows import Rows, weights_of
from fitline.terms.terms import Product, without


def averaged(coefficients: Array, basis: Basis, train: Summary | Rows) -> Array:
    """The coefficients, a column for each candidate, with those of such levels set to the others' weighted mean."""
    if basis.layout is None or not basis.layout.indicators:
        return coefficients
    places = {product: place for place, product in enumerate([(), *basis.terms.products])}
    for column, variables in basis.layout.indicators.items():
        weights = _weights(basis, train, column, variables, places)
        if weights is None or weights.all():
            continue
        shares, coefficients = weights[1:] / weights.sum(), coefficients.copy()
        for lower, own in _by_lower_term(variables, places).items():
            at, terms = np.array(own).T
            mean = shares[at] @ coefficients[terms]
            coefficients[terms[shares[at] == 0]] = mean
            if not weights[0] and lower in places:
                # The reference level has no term, so the others move and the term below them takes up the change.
                coefficients[terms] -= mean
                coefficients[places[lower]] += mean
                coefficients[0] += mean * np.append(0.0, basis.offsets)[places[lower]]
    return coefficients


def _weights(
    basis: Basis, train: Summary | Rows, column: int, variables: Array, places: dict[Product, int]
) -> Array | None:
    """That of the reference level, and then of each variable's. None if a summary has no term to tell them."""
    assert basis.layout is not None
    if isinstance(train, Rows):
        every = np.bincount(train.values.codes(column), weights_of(train), len(basis.layout.shares[column]))
        total, own = every.sum(), every[basis.layout.codes[variables]]
    elif _keeps_sums(basis, train) and all((each,) in places for each in variables.tolist()):
        total, own = train.weight, rounded(train.sums)[0, [places[each,] for each in variables.tolist()]]
    else:
        return None
    if len(variables) == len(basis.layout.shares[column]):
        return np.append(1e-300, own)  # every level has a term, so none is the reference
    return np.append(total - own.sum() if total - own.sum() > 1e-12 * total else 0.0, own)


def _keeps_sums(basis: Basis, train: Summary) -> bool:
    """Absorbed effects sum to 0 over the rows that they were fitted on, and over no others."""
    return basis.absorbed is None or bool(np.isclose(train.norms[0] ** 2, train.weight, rtol=1e-12, atol=0))


def _by_lower_term(variables: Array, places: dict[Product, int]) -> dict[Product, list[tuple[int, int]]]:
    """The terms that hold one of these levels, by what that multiplies: each as its level's place and its own."""
    among = {variable: at for at, variable in enumerate(variables.tolist())}
    found: dict[Product, list[tuple[int, int]]] = {}
    for product, place in places.items():
        for variable in among.keys() & set(product):
            found.setdefault(without(product, variable), []).append((among[variable], place))
    return found
