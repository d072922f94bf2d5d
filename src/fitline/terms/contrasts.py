"""Which levels of a category each term takes, so that the terms span all that they should, and nothing twice.

A category in a term leaves out its reference level only if the term without that category is in the model, as in R.
Otherwise it takes every level. Here a product's numbers are the places of factors, each a number, a spline or a
category.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from fitline.terms.terms import Product


class Coding(NamedTuple):
    factors: Product
    full: frozenset[int]  # the categories that take every level


def codings(
    terms: Sequence[Product], categories: Collection[int], spanned: Collection[Product], lines: Mapping[int, int]
) -> list[list[Coding]]:
    """For each term, what it adds to the simpler ones and to those `spanned` without any term, such as the constant.

    `lines` gives for a spline the factor that it curves, whose straight line it holds.
    """
    held, found = set(spanned), {}
    for term in sorted(dict.fromkeys(terms), key=lambda term: (len(term), lines.keys().isdisjoint(term))):
        numbers = tuple(each for each in term if each not in categories)
        own = tuple(each for each in term if each in categories)
        # With its reference levels left out, each subset of the categories spans a space apart from the others'.
        subsets = (subset for size in range(len(own) + 1) for subset in combinations(own, size))
        pieces = {subset: frozenset[int]() for subset in subsets if _sorted(numbers + subset) not in held}
        straight = tuple(lines.get(each, each) for each in numbers)
        held.update(_sorted(each + subset) for subset in pieces for each in (numbers, straight))
        for category in own:
            for subset in [each for each in pieces if category in each]:
                smaller = tuple(each for each in subset if each != category)
                if pieces.get(smaller) == pieces[subset]:
                    pieces[subset] = pieces.pop(smaller) | {category}
        found[term] = [Coding(_sorted(numbers + subset), full) for subset, full in pieces.items()]
    return [found[term] for term in terms]


def _sorted(factors: Product) -> Product:
    return tuple(sorted(factors))
