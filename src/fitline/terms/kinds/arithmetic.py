"""`a+b`, `a-b`, `a*b`, `a/b` and `a^b`."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.support import sql
from fitline.support.devices import namespace
from fitline.support.errors import quoted
from fitline.terms.kinds.expression import ATOM, POWER, PRODUCT, SUM, Expression, Number

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": operator.pow}
BINDINGS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "^": POWER}


@dataclass(frozen=True)
class Arithmetic(Expression):
    sign: str

    @property
    def binding(self) -> int:
        return BINDINGS[self.sign]

    @property
    def name(self) -> str:
        left, right = self.arguments
        binding = ATOM if self.sign == "^" else self.binding
        return left.bracketed(binding) + self.sign + right.bracketed(self.binding + 1)

    @property
    def is_increasing(self) -> bool:
        left, right = self.arguments
        if isinstance(left, Number) and self.sign in "+*":
            left, right = right, left
        if not isinstance(right, Number) or self.sign == "^":
            return False
        return left.is_increasing and (self.sign in "+-" or right.value > 0)

    @property
    def requirement(self) -> tuple[str, Expression]:
        if self.sign != "/":
            return super().requirement
        divisor = self.arguments[1]
        return f"A ratio needs {quoted(divisor.name)} to differ from 0", divisor

    def partial(self, place: int, *arguments: Any) -> Any:
        left, right = arguments
        if self.sign in "+-":
            return -1.0 if place and self.sign == "-" else 1.0
        if self.sign == "*":
            return arguments[1 - place]
        if self.sign == "/":
            return -left / right**2 if place else 1 / right
        if not place:
            return right * left ** (right - 1)
        return left**right * (float(np.log(left)) if isinstance(left, float) else namespace(left).log(left))

    def compute(self, *arguments: Any) -> Any:
        return _OPERATIONS[self.sign](*arguments)

    def sql(self, *arguments: str) -> str:
        left, right = arguments
        if self.sign == "^":
            return self._sql_of_power(left, right)
        # SQLite's parser holds under 100 open brackets, so a chain is written without them.
        if isinstance(first := self.arguments[0], Arithmetic) and first.binding == self.binding:
            left = left[1:-1]
        return f"({left} / NULLIF({right}, 0))" if self.sign == "/" else f"({left} {self.sign} {right})"

    def _sql_of_power(self, base: str, exponent: str) -> str:
        power, given = f"POWER({base}, {exponent})", self.arguments[1]
        if isinstance(given, Number) and given.value >= 0 and given.value % 1 == 0:
            return power
        is_whole = f"{exponent} = FLOOR({exponent})"
        return sql.provided(f"{base} > 0 OR {base} = 0 AND {exponent} >= 0 OR {base} < 0 AND {is_whole}", power)
