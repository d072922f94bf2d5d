"""Reading terms from text. Nothing in the text is ever run as code."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from fitline.support import limits
from fitline.support.errors import FitlineError, listed, quoted
from fitline.tables.names import Names
from fitline.terms.kinds import spline
from fitline.terms.kinds.arithmetic import BINDINGS, Arithmetic
from fitline.terms.kinds.comparison import TESTS, Comparison
from fitline.terms.kinds.expression import COMPARISON, POWER, PRODUCT, SUM, ColumnName, Expression, Number
from fitline.terms.kinds.registry import CALLS

# What a term multiplies. A power repeats its factor.
Factors = tuple[Expression, ...]

_ENDS_A_NAME = re.compile(r"[-+*/^:(),<>=!|~`]|\Z")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?=\s*(?:[-+*/^:),<>=!|~]|\Z))")
_CALL = re.compile(r"(?:np\.|numpy\.|as\.)?([\w.]+)\s*\(")
_QUOTED_NAME = re.compile(r"""`([^`]*)`|Q\(\s*(?:"([^"]*)"|'([^']*)')\s*\)""")
_SIGN = re.compile(r"\*\*|[<>=!]=|.|\Z", re.DOTALL)
_SPACES = re.compile(r"\s*")
_CALLS = {name.casefold(): make for name, make in CALLS.items()}


class Parser:
    """Recursive descent over one text. It knows the columns, so their names may hold spaces and signs."""

    hint = "Write terms such as a^2, a*b, log(a + 1), a/b, a>30 or spline(a); a sum goes in brackets."
    # Whether `a*b` is the column of that name even where a is a column too.
    longest_name_wins = True

    def __init__(self, text: str, names: Names, purpose: str) -> None:
        self.text, self.names, self.purpose = text, names, purpose
        self.at = self.nesting = 0

    def fail(self, cause: str) -> NoReturn:
        raise FitlineError(f"Cannot read {quoted(self.text)} ({self.purpose}): {cause}. {self.hint}")

    def unexpected(self, wanted: str) -> NoReturn:
        rest = self.text[self.at :].strip()
        self.fail(f"{wanted} should stand where it has {quoted(rest)}" if rest else f"it ends before {wanted}")

    def sign(self) -> str:
        """What comes next, which is empty at the end."""
        self.at = self.match(_SPACES).end()
        return self.match(_SIGN)[0].replace("**", "^")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        """For a pattern that matches anywhere."""
        return next(pattern.finditer(self.text, self.at))

    def take(self, *signs: str) -> str:
        if (sign := self.sign()) not in signs:
            return ""
        self.at = self.match(_SIGN).end()
        return sign

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.nesting += 1
        if self.nesting > limits.NESTING:
            self.fail(f"it is nested more than {limits.NESTING} deep, which is the limit")
        yield
        self.nesting -= 1

    def close(self) -> None:
        if not self.take(")"):
            self.unexpected("a closing bracket")

    def terms(self) -> Iterator[Factors]:
        """Products between commas, to the end of the text."""
        while self.sign():
            if self.take(","):
                continue
            factors = self.factor()
            while self.take("*", ":"):
                factors += self.factor()
                self.check_degree(len(factors))
            if self.sign() not in ("", ","):
                self.unexpected("the end of the term")
            yield factors

    def factor(self) -> Factors:
        """Here a ratio and a comparison bind more tightly than a product, so `x*a>30` is x where a is over 30."""
        return self.as_term(self.compared(self.whole_power(alone=True)))

    def as_term(self, expression: Expression) -> Factors:
        if not expression.sources():
            self.fail(f"{expression.name} is a number, not a column")
        return self.multiplied(expression)

    def whole_power(self, *, alone: bool) -> Expression:
        base = self.atom(alone=alone)
        if not self.take("^"):
            return base
        return self.combined(Arithmetic("^", arguments=(base, Number(float(self.count(limits.DEGREE))))))

    def compared(self, left: Expression) -> Expression:
        while self.take("/"):
            left = self.combined(Arithmetic("/", arguments=(left, self.arithmetic(POWER))))
        if sign := self.take(*TESTS):
            return self.combined(Comparison(sign, arguments=(left, self.arithmetic(POWER))))
        return left

    def multiplied(self, expression: Expression) -> Factors:
        """Products and whole powers are taken apart, so that their factors can be shifted before they multiply."""
        factors: Factors = (expression,)
        if isinstance(expression, Arithmetic):
            left, right = expression.arguments
            if expression.sign == "*" and left.sources() and right.sources():
                factors = self.multiplied(left) + self.multiplied(right)
            elif expression.sign == "^" and isinstance(right, Number) and right.value in range(1, limits.DEGREE + 1):
                factors = self.multiplied(left) * int(right.value)
        self.check_degree(len(factors))
        return factors

    def check_degree(self, degree: int) -> None:
        if degree > limits.DEGREE:
            self.fail(f"a term has more than {limits.DEGREE} factors, which is the limit")

    def count(self, most: int) -> int:
        self.sign()
        found = _NUMBER.match(self.text, self.at)
        if not found or float(found[0]) not in range(1, most + 1):
            self.unexpected(f"a whole number from 1 to {most}")
        self.at = found.end()
        return int(float(found[0]))

    def arithmetic(self, binding: int = COMPARISON) -> Expression:
        """With the usual precedence, up to the first sign that binds less tightly than `binding`."""
        with self.nested():
            if sign := self.take("-", "+"):
                left = self.arithmetic(POWER)
                left = self.combined(Arithmetic("*", arguments=(Number(-1.0), left))) if sign == "-" else left
            else:
                left = self.atom(alone=False)
            while BINDINGS.get(self.sign(), -1) >= max(binding, SUM):
                sign = self.take(*BINDINGS)
                right = self.arithmetic(PRODUCT if BINDINGS[sign] == SUM else POWER)
                left = self.combined(Arithmetic(sign, arguments=(left, right)))
            if binding == COMPARISON and (sign := self.take(*TESTS)):
                return self.combined(Comparison(sign, arguments=(left, self.arithmetic(SUM))))
        return left

    def combined(self, expression: Expression) -> Expression:
        """A new expression, checked. One of numbers alone becomes its value."""
        for argument in expression.arguments:
            if isinstance(argument, spline.Spline):
                self.fail(f"{argument.name} is several terms, so it can only be multiplied by other terms")
        if expression.depth > limits.OPERATIONS:
            self.fail(f"a term has more than {limits.OPERATIONS} operations in a row, which is the limit")
        numbers = [np.array([each.value]) for each in expression.arguments if isinstance(each, Number)]
        if len(numbers) < len(expression.arguments):
            return expression
        if expression.reads_cells or isinstance(expression, spline.Spline):
            self.fail(f"{expression.name} names no column")
        with np.errstate(all="ignore"):
            return self.number(float(expression.compute(*numbers)[0]), expression.name)

    def number(self, value: float, written: str) -> Number:
        if not math.isfinite(value):
            self.fail(f"{written} is not a finite number")
        return Number(value)

    def atom(self, *, alone: bool) -> Expression:
        """A column, a number, a call, or arithmetic in brackets. Digits may name a column only when `alone`."""
        self.sign()
        number = _NUMBER.match(self.text, self.at)
        if found := _QUOTED_NAME.match(self.text, self.at):
            self.at = found.end()
            return ColumnName(self.names.require(found[found.lastindex or 0], self.purpose))
        if column := self.column(number.end() if number and not alone else self.at):
            return column
        if number:
            self.at = number.end()
            return self.number(float(number[0]), number[0])
        if call := _CALL.match(self.text, self.at):
            return self.call(call)
        if self.take("("):
            inner = self.arithmetic()
            self.close()
            return inner
        unknown = self.text[self.at : self.match(_ENDS_A_NAME).start()].strip()
        if not unknown:
            self.unexpected("a column's name")
        return ColumnName(self.names.require(unknown, self.purpose))

    def column(self, beyond: int) -> ColumnName | None:
        """The column whose name starts here and ends past `beyond`, if there is one."""
        ends: list[int] = []
        for end in _ENDS_A_NAME.finditer(self.text, self.at):
            # Spacing does not count in a name, so it may be typed somewhat longer than it is.
            if ends and end.start() > self.at + 2 * self.names.longest + 8:
                break
            if end[0] != "(" and self.text[beyond : end.start()].strip():
                ends.append(end.start())
        for stop in reversed(ends) if self.longest_name_wins else ends:
            if (name := self.names.find(self.text[self.at : stop].strip())) is not None:
                self.at = stop
                return ColumnName(name)
        return None

    def column_or_arithmetic(self, *endings: str) -> Expression:
        """Up to one of the `endings`. A column's name that fills that place wins, even if it reads as a number."""
        start, column = self.at, self.column(self.at)
        if column and self.sign() in endings:
            return column
        self.at = start
        return self.arithmetic()

    def call(self, call: re.Match[str]) -> Expression:
        function, self.at = call[1].casefold(), call.end()
        if function != "i" and function not in _CALLS:
            self.fail(f"there is no function {quoted(call[1])}, only {listed(CALLS, 20)}")
        inner = self.column_or_arithmetic(")", ",")
        counts = [self.count(spline.MOST_TERMS)] if function == "spline" and self.take(",") else []
        if function == "c" and self.sign() == ",":
            self.fail("C() takes one column; choose its first level with --reference")
        self.close()
        return inner if function == "i" else self.combined(_CALLS[function](*counts, arguments=(inner,)))


def parse_terms(entries: Iterable[str], names: Names, purpose: str) -> list[Factors]:
    """Each entry is a term or several between commas. A comma inside brackets, or inside a name, separates nothing."""
    found: list[Factors] = []
    for entry in entries:
        name = names.find(entry)
        found += Parser(entry, names, purpose).terms() if name is None else [(ColumnName(name),)]
    return list(dict.fromkeys(found))


def parse_column(text: str, names: Names, purpose: str) -> Expression:
    """One column, or one term that stands in for a column."""
    terms = parse_terms([text], names, purpose)
    if len(terms) != 1:
        raise FitlineError(f"{purpose} takes one column, but it is {quoted(text)}.")
    return as_column(terms[0], purpose)


def as_column(factors: Factors, purpose: str) -> Expression:
    if any(isinstance(each, spline.Spline) for each in factors):
        raise FitlineError(f"A spline is several terms, so it cannot stand in {purpose}.")
    if len(factors) > 1 and len(set(factors)) == 1:
        return Arithmetic("^", arguments=(factors[0], Number(float(len(factors)))))
    column = factors[0]
    for factor in factors[1:]:
        column = Arithmetic("*", arguments=(column, factor))
    return column
