"""Linear hypotheses on the coefficients, as a user writes them: names that are all 0, or equations."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise

import numpy as np

from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, listed, quoted
from fitline.terms.terms import INTERCEPT

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])")
_SIGNS = "+-*/(),="
_WORD = re.compile(r"[^-+*/,=]+")
# An equation that is this near to a combination of the others says nothing new.
_REPEATED = 1e-10


@dataclass(frozen=True)
class Vocabulary:
    terms: Sequence[str]  # the coefficients' names, in order
    columns: Mapping[str, Sequence[int]]  # the places there of each column's terms
    left_out: Mapping[str, str]  # each with its reason


def equations(hypothesis: str | Iterable[str], words: Vocabulary) -> tuple[Array, Array]:
    """A matrix with a row for each, and the values that it should give the coefficients."""
    is_list = isinstance(hypothesis, Iterable) and not isinstance(hypothesis, str)
    texts = list(hypothesis) if is_list else [hypothesis]
    if not texts or not all(isinstance(each, str) and each.strip() for each in texts):
        raise FitlineError(
            'A hypothesis is a list of terms that are all 0, such as ["a", "b"], or an equation, such as "a = 2*b", '
            f"but it is {quoted(repr(hypothesis))}."
        )
    found = [(text, row) for text in map(str, texts) for row in _rows(text, words)]
    matrix = np.array([row for _, row in found])
    sizes = np.abs(matrix[:, :-1]).max(axis=1, initial=0.0)
    if len(empty := np.flatnonzero(~(sizes > 0) | ~np.isfinite(matrix).all(axis=1))):
        raise FitlineError(
            f"The hypothesis {quoted(found[empty[0]][0])} says nothing about a coefficient: its terms cancel, it has "
            'none, or it divides by 0. Write one such as "a = 2*b".'
        )
    news = np.abs(np.linalg.qr((matrix[:, :-1] / sizes[:, None]).T)[1].diagonal())
    if len(repeated := np.flatnonzero(np.append(news, np.zeros(len(matrix) - len(news))) < _REPEATED)):
        raise FitlineError(
            f"The hypothesis repeats or contradicts itself: the other parts already settle what is tested by "
            f"{quoted(found[repeated[0]][0])}. Leave that part out."
        )
    return matrix[:, :-1], -matrix[:, -1]


def _rows(text: str, words: Vocabulary) -> list[Array]:
    """Each has a factor for every coefficient, then a constant: they sum to 0. A column stands for its terms."""
    if text not in words.terms and text in words.columns:
        return [np.eye(1, len(words.terms) + 1, place)[0] for place in words.columns[text]]
    with np.errstate(all="ignore"):
        return _Parser(text, words).rows()


class _Parser:
    """Of sums of multiples of terms. The longest name that fits is taken, so that a name may hold any sign."""

    def __init__(self, text: str, words: Vocabulary) -> None:
        self.text, self.rest, self.words, self.depth = text, text.strip(), words, 0
        spellings = {name: place for place, name in enumerate(words.terms)}
        if INTERCEPT in spellings:
            spellings = dict.fromkeys(("intercept", "Intercept", "(Intercept)"), 0) | spellings
        self.places = {f"`{name}`": place for name, place in spellings.items()} | spellings

    def rows(self) -> list[Array]:
        found: list[Array] = []
        while not found or self._took(","):
            sides = [self._sum()]
            while self._took("==") or self._took("="):
                sides.append(self._sum())
            found += [left - right for left, right in pairwise(sides)] or sides
        if self.rest:
            raise self._fault(f"{quoted(self.rest)} was not expected")
        return found

    def _sum(self) -> Array:
        total = self._product()
        while sign := self._took("+") or self._took("-"):
            total = total + self._product() if sign == "+" else total - self._product()
        return total

    def _product(self) -> Array:
        product = self._factor()
        while sign := self._took("*") or self._took("/"):
            other = self._factor()
            if other[:-1].any() and (sign == "/" or product[:-1].any()):
                raise self._fault("it is not linear: a term may be multiplied or divided only by a number")
            if sign == "/":
                product = product / other[-1]
            else:
                product = other * product[-1] if other[:-1].any() else product * other[-1]
        return product

    def _factor(self) -> Array:
        unit = np.zeros(len(self.words.terms) + 1)
        if name := max(filter(self._starts_with_name, self.places), key=len, default=""):
            unit[self.places[self._took(name)]] = 1.0
            return unit
        if number := _NUMBER.match(self.rest):
            unit[-1] = float(self._took(number[0]))
            return unit
        sign = self._took("-") or self._took("+") or self._took("(")
        if not sign:
            raise self._unknown()
        if self.depth == limits.NESTING:
            raise self._fault("it has too many brackets or signs, one inside another")
        self.depth += 1
        inner = self._sum() if sign == "(" else self._factor()
        self.depth -= 1
        if sign == "(" and not self._took(")"):
            raise self._fault("a bracket is not closed")
        return -inner if sign == "-" else inner

    def _starts_with_name(self, name: str) -> bool:
        return self.rest.startswith(name) and self.rest[len(name) :].lstrip()[:1] in _SIGNS.replace("(", "")

    def _took(self, piece: str) -> str:
        if not self.rest.startswith(piece):
            return ""
        self.rest = self.rest[len(piece) :].lstrip()
        return piece

    def _unknown(self) -> FitlineError:
        word, words = _WORD.match(self.rest), self.words
        if word is None:
            return self._fault("a term or a number is missing")
        name = self.text if self.text in words.left_out else word[0].strip()
        if name in words.left_out:
            return FitlineError(f"{quoted(name)} has no coefficient to test: it was left out ({words.left_out[name]}).")
        terms = listed(map(quoted, words.terms), 12)
        if name in words.columns:
            terms = listed((quoted(words.terms[each]) for each in words.columns[name]), 12)
        close = [each for each in get_close_matches(name, words.terms, 1) if name not in words.columns]
        hint = f"Did you mean {quoted(close[0])}?" if close else f"Use one of {terms}."
        return FitlineError(f"The hypothesis {quoted(self.text)} names {quoted(name)}, which is not a term. {hint}")

    def _fault(self, cause: str) -> FitlineError:
        return FitlineError(f'Cannot test {quoted(self.text)}: {cause}. Write an equation such as "a = 2*b".')
