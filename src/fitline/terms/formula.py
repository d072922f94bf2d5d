"""Formulas, with the meaning that they have in R and statsmodels: `y ~ a*b + C(g) | firm`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fitline.support import limits
from fitline.support.errors import FitlineError
from fitline.tables.names import Names
from fitline.terms.grammar import Factors, Parser, as_column
from fitline.terms.kinds.comparison import TESTS
from fitline.terms.kinds.expression import Expression, Number

# A set of terms in the order written, each the places of its factors. Its key is those places in ascending order.
_TermSet = dict[tuple[int, ...], tuple[int, ...]]

_ALONE = r"(?=\s*(?:[-+*:)|^]|\Z))"
_DOT, _INTERCEPT = re.compile(rf"\.{_ALONE}"), re.compile(r"[01](?=\s*(?:[-+)|]|\Z))")
_WORD = re.compile(r"`([^`]*)`|([^\W\d][\w.]*+)(?!\s*\()")


@dataclass(frozen=True)
class Formula:
    target: Expression
    terms: tuple[Factors, ...]
    intercept: bool
    absorbed: tuple[Expression, ...]
    nests: tuple[Factors, ...]  # what stands left of a `/`, which must be a category


def parse_formula(text: str, names: Names, dot: Sequence[Expression]) -> Formula:
    """`dot` holds the columns that `.` stands for."""
    if len(text) > limits.FORMULA_LENGTH:
        raise FitlineError(
            f"The formula has {len(text):,} characters, and the limit is {limits.FORMULA_LENGTH:,}. "
            "Write . for all the other columns."
        )
    return _FormulaParser(text, names, dot).formula()


def words_in(text: str) -> list[str]:
    """What may be the names of columns, before those are known."""
    return [quoted or bare for quoted, bare in _WORD.findall(text[: limits.FORMULA_LENGTH])]


def _keyed(terms: Iterable[tuple[int, ...]]) -> _TermSet:
    keyed: _TermSet = {}
    for factors in terms:
        keyed.setdefault(tuple(sorted(factors)), factors)
    return keyed


class _FormulaParser(Parser):
    hint = "Write it as y ~ a + b*c + log(d) | absorbed, with backticks around a name that holds a sign."
    longest_name_wins = False

    def __init__(self, text: str, names: Names, dot: Sequence[Expression]) -> None:
        super().__init__(text, names, "the formula")
        self.dot = dot
        self.intercept = True
        self.nests: list[tuple[int, ...]] = []
        self.places: dict[Expression, int] = {}
        self.products = 0

    def formula(self) -> Formula:
        if "~" not in self.text:
            self.fail("it has no ~")
        target = self.column_or_arithmetic("~")
        if not target.sources() or not self.take("~"):
            self.unexpected("the target and ~")
        terms = self.sum(removed=False)
        intercept = self.intercept  # a 0 or 1 among the absorbed categories does not count
        absorbed = self.sum(removed=False) if self.take("|") else {}
        if self.sign():
            self.unexpected("+, -, *, : or the end")
        if any(len(factors) > 1 for factors in absorbed.values()):
            self.fail("only single categories, joined by +, can be absorbed")
        categories = tuple(as_column(each, "the absorbed part") for each in self.factors(absorbed.values()))
        target = as_column((target,), "the target")
        return Formula(target, self.factors(terms.values()), intercept, categories, self.factors(self.nests))

    def placed(self, factors: Factors) -> tuple[int, ...]:
        return tuple(self.places.setdefault(each, len(self.places)) for each in factors)

    def factors(self, terms: Iterable[tuple[int, ...]]) -> tuple[Factors, ...]:
        expressions = list(self.places)
        return tuple(tuple(expressions[place] for place in term) for term in terms)

    def sum(self, *, removed: bool) -> _TermSet:
        terms: _TermSet = {}
        sign = self.take("+", "-") or "+"
        while sign:
            self.sign()
            is_removed = removed != (sign == "-")
            if digit := _INTERCEPT.match(self.text, self.at):
                self.at, self.intercept = digit.end(), (digit[0] == "1") != is_removed
            elif sign == "+":
                self.include(terms, self.crossing(is_removed))
            else:
                for key in self.crossing(is_removed):
                    terms.pop(key, None)
            sign = self.take("+", "-")
        return terms

    def crossing(self, removed: bool) -> _TermSet:
        """`a*b` is a + b + a:b. `g/x` is g + g:x."""
        terms = self.interaction(removed)
        while sign := self.take("*", "/"):
            right = self.interaction(removed)
            if sign == "*":
                self.include(terms, right, self.interacted(terms, right))
            else:
                self.nests.append(tuple(dict.fromkeys(factor for term in terms.values() for factor in term)))
                self.include(terms, self.interacted(_keyed(self.nests[-1:]), right))
        return terms

    def interaction(self, removed: bool) -> _TermSet:
        terms = self.operand(removed)
        while self.take(":"):
            terms = self.interacted(terms, self.operand(removed))
        return terms

    def operand(self, removed: bool) -> _TermSet:
        self.sign()
        if dot := _DOT.match(self.text, self.at):
            self.at = dot.end()
            return self.raised(_keyed(self.placed((each,)) for each in self.dot), is_bracketed=False)
        if self.take("("):
            with self.nested():
                terms = self.sum(removed=removed)
            self.close()
            return self.raised(terms, is_bracketed=True)
        expression = self.whole_power(alone=False)
        if isinstance(expression, Number) or self.sign() in TESTS:
            expression = self.compared(expression)
        return _keyed([self.placed(self.as_term(expression))])

    def raised(self, terms: _TermSet, *, is_bracketed: bool) -> _TermSet:
        """A power of a sum crosses it with itself, as in R. That of a single term multiplies it by itself."""
        if not self.take("^"):
            return terms
        power = self.count(limits.DEGREE)
        if len(terms) == 1 and is_bracketed:
            self.check_degree(power * max(map(len, terms.values())))
            return _keyed(factors * power for factors in terms.values())
        crossed = dict(terms)
        for _ in range(min(power, len(terms)) - 1):
            self.include(crossed, self.interacted(crossed, terms))
        return crossed

    def interacted(self, left: _TermSet, right: _TermSet) -> _TermSet:
        """Each term of one side times each of the other. As in R, `a:a` is a."""
        self.products += len(left) * len(right)
        limits.check_terms(self.products, limits.FORMULA_PRODUCTS, " for the products of a formula")
        products = [
            first + tuple(each for each in second if each not in first or second.count(each) != first.count(each))
            for first in left.values()
            for second in right.values()
        ]
        self.check_degree(max(map(len, products), default=0))
        return _keyed(products)

    @staticmethod
    def include(terms: _TermSet, *more: _TermSet) -> None:
        for each in more:
            terms.update({key: factors for key, factors in each.items() if key not in terms})
