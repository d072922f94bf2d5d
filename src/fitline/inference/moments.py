"""The means over the fitted rows of a model's terms, and of the parts that they are products of."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from fitline.solvers.solution import Solution
from fitline.support.devices import Array
from fitline.terms.encoding import Encoding
from fitline.terms.terms import Product, Terms

MOST_SHARERS = 10  # columns in one term; the work of sharing it doubles with each


@dataclass(frozen=True, eq=False)
class Moments:
    """Of products of the shifted variables, with no offset taken away. NaN is a mean that is not known."""

    of_terms: Array
    of_others: dict[Product, float] = field(default_factory=dict)

    def by_product(self, terms: Terms) -> dict[Product, float]:
        known = dict(zip(terms.products, self.of_terms.tolist(), strict=True)) | self.of_others
        return {(): 1.0} | {product: mean for product, mean in known.items() if not math.isnan(mean)}


def means_and_variances(solution: Solution) -> tuple[Array, Array]:
    """Of the terms, as far as the solution tells them."""
    basis, summary, terms = solution.basis, solution.summary, slice(len(solution.basis.terms))
    if basis.absorbed:
        means = basis.absorbed.means[terms]
        return means + basis.offsets, (basis.absorbed.norms[1:][terms] / basis.absorbed.norms[0]) ** 2 - means**2
    if solution.summarised:
        return summary.means[terms] + basis.offsets, summary.centred_squares()[1:][terms] / summary.weight
    if solution.problem:
        return solution.problem.means + basis.offsets, solution.problem.variances
    return np.full(len(basis.terms), np.nan), np.ones(len(basis.terms))


def sources_of_variables(encoding: Encoding) -> list[frozenset[str]]:
    """For each variable, the table's columns that it comes from."""
    return [frozenset(encoding.sources(variable.columns)) for variable in encoding.variables]


def divisions(product: Product, sources: list[frozenset[str]]) -> Iterator[tuple[frozenset[str], Product, Product]]:
    """For each set of a term's columns: that set, the factors that it alone decides, and the other factors."""
    columns = sorted(frozenset().union(*(sources[each] for each in product)))
    for count in range(len(columns) + 1):
        for known in map(frozenset, combinations(columns, count)):
            decided = tuple(each for each in product if sources[each] <= known)
            yield known, decided, tuple(each for each in product if not sources[each] <= known)


def is_shareable(product: Product, sources: list[frozenset[str]]) -> bool:
    return len(frozenset().union(*(sources[each] for each in product))) <= MOST_SHARERS


def parts_of_terms(encoding: Encoding, terms: Terms) -> set[Product]:
    """The products whose means it takes to share the terms among their columns."""
    if terms.factors.shape[1] == 1:
        return set()
    sources = sources_of_variables(encoding)
    products = (each for each in terms.products if len(each) > 1 and is_shareable(each, sources))
    return {others for product in products for _, _, others in divisions(product, sources)}
