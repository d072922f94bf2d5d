"""From the terms that a user writes to the model's own: one for each level of a category, and each part of a spline."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod

from fitline.support import limits
from fitline.support.errors import FitlineError, quoted
from fitline.terms.contrasts import Coding, codings
from fitline.terms.grammar import Factors
from fitline.terms.kinds.expression import Expression
from fitline.terms.kinds.spline import Spline
from fitline.terms.terms import Product, Terms, Variable, polynomial, polynomial_size

_MOST_CATEGORIES = 12  # in one term


class Expansion:
    """The model's variables, and its terms at any degree. Single factors among `asked` are raised to that degree."""

    def __init__(
        self,
        asked: Sequence[Factors],
        added: Sequence[Factors],
        excluded: Sequence[Factors],
        absorbed: Sequence[Expression],
        levels: Mapping[Expression, tuple[str, ...]],
        splines: Mapping[Expression, Spline],
        *,
        intercept: bool,
        degree: int,
        most_terms: int,
    ) -> None:
        self.factors = list(dict.fromkeys(factor for term in (*asked, *added) for factor in term))
        self.splines, self.most_terms, self.degree = splines, most_terms, degree
        place = {factor: at for at, factor in enumerate(self.factors)}
        self.levels = {place[factor]: each for factor, each in levels.items() if factor in place}
        self.lines = {place[each]: place[each.arguments[0]] for each in splines if each.arguments[0] in place}
        self.spanned = [(), *((place[each],) for each in absorbed if each in place)] if intercept else []

        def products(terms: Iterable[Factors]) -> list[Product]:
            return [
                tuple(sorted(place[each] for each in term)) for term in terms if all(each in place for each in term)
            ]

        features = [place[term[0]] for term in asked if len(term) == 1]
        several = self.levels.keys() | {place[each] for each in splines}
        self.numbers = [each for each in features if each not in several]
        self.groups = [each for each in features if each in several]  # factors of several terms take no power
        self.extra = products([*(term for term in asked if len(term) > 1), *added])
        self.excluded = set(products(term for term in excluded if len(term) > 1))
        for term in self.extra:
            self._check(term, several)

    def _check(self, term: Product, several: set[int]) -> None:
        for factor in several.intersection(term):
            if term.count(factor) > 1:
                what = "a category" if factor in self.levels else "several terms"
                raise FitlineError(f"{quoted(self.factors[factor].name)} is {what}, so it has no powers.")
        if len(self.levels.keys() & term) > _MOST_CATEGORIES:
            raise FitlineError(f"A term multiplies more than {_MOST_CATEGORIES} categories, which is the limit.")

    def size(self, degree: int) -> int:
        """About the number of terms, without building them."""
        return self._polynomial_size(degree) + len(self.added)

    def terms(self, degree: int) -> Terms:
        if degree == 1 and self._is_plain:
            limits.check_terms(len(self.factors), self.most_terms)
            return Terms.complete(len(self.factors), 1)
        coded = self._own_codings if degree == self.degree else self._codings(degree)
        return Terms.of(len(self.variables), self._products(coded) + self.added)

    @cached_property
    def added(self) -> list[Product]:
        """The terms that are in the model whatever its degree."""
        return self._products(self._own_codings[-len(self.extra) :]) if self.extra else []

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(variable for each in self._variables for variable in each)

    @cached_property
    def references(self) -> dict[str, str]:
        """For each category that some term measures against one of its levels, that level."""
        coded = (each for term in self._own_codings for each in term) if self.levels else ()
        reduced = {factor for each in coded for factor in each.factors if factor in self.levels.keys() - each.full}
        return {self.factors[factor].name: self.levels[factor][0] for factor in reduced}

    @property
    def _is_plain(self) -> bool:
        return len(self.numbers) == len(self.factors) and not self.extra

    def _polynomial_size(self, degree: int) -> int:
        return polynomial_size(len(self.numbers), sum(self._width(each, False) for each in self.groups), degree)

    def _width(self, factor: int, full: bool) -> int:
        if factor not in self.levels:
            return self.factors[factor].width
        return len(self.levels[factor]) if full else len(self.levels[factor]) - 1

    @cached_property
    def _own_codings(self) -> list[list[Coding]]:
        return self._codings(self.degree)

    def _codings(self, degree: int) -> list[list[Coding]]:
        limits.check_terms(polynomial_size(len(self.numbers), len(self.groups), degree), limits.PENALISED_TERMS)
        powers = [
            each
            for each in polynomial(self.numbers, self.groups, degree, limits.PENALISED_TERMS)
            if each not in self.excluded
        ]
        coded = codings([*powers, *self.extra], self.levels, self.spanned, self.lines)
        distinct = {each for term in coded for each in term}
        size = sum(prod(self._width(factor, factor in each.full) for factor in each.factors) for each in distinct)
        limits.check_terms(size, self.most_terms)
        return coded

    @cached_property
    def _variables(self) -> list[list[Variable]]:
        """Those of each factor. A category has one for its reference level only where a term may take that."""
        coded = [each for term in self._own_codings for each in term] if self.levels else []
        used = {factor for each in coded for factor in each.factors}
        full = used if self.excluded else {factor for each in coded for factor in each.full}
        found = []
        for at, factor in enumerate(self.factors):
            if at in self.levels:
                levels = self.levels[at] if at in full else self.levels[at][1:]
                found.append([Variable(factor.name, level) for level in levels] if at in used or self.numbers else [])
            elif factor.reads_cells:
                found.append([Variable(factor.name)])
            else:
                learned = self.splines.get(factor, factor)
                found.append([Variable(factor.name, None, learned, part) for part in range(factor.width)])
        return found

    def _products(self, coded: Iterable[Sequence[Coding]]) -> list[Product]:
        ends, end = [], 0
        for variables in self._variables:
            end += len(variables)
            ends.append(end)
        return [
            variables
            for term in coded
            for each in term
            for variables in product(
                *(range(ends[at] - self._width(at, at in each.full), ends[at]) for at in each.factors)
            )
        ]
