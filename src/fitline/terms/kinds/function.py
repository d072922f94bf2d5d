"""`log(a)`, `sqrt(a)` and the other functions of one number."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fitline.support.devices import namespace
from fitline.support.errors import quoted
from fitline.terms.kinds.expression import Expression

_NOT_MONOTONE = ("abs", "sin", "cos")
# Each is the array libraries' function of that name. Beside it stands what it asks of its argument.
FUNCTIONS = {
    **dict.fromkeys(("log", "log2", "log10"), "The logarithm of {} needs values above 0"),
    "log1p": "The logarithm of 1 plus {} needs values above -1",
    "sqrt": "The square root of {} needs values that are not negative",
    "exp": "The exponential of {} needs values below 709",
    **dict.fromkeys(_NOT_MONOTONE, "The values of {} must be finite"),
}
# In SQL each is NULL outside its domain. One that is not listed is SQL's function of the same name.
_SQL = {
    "log": "CASE WHEN {x} > 0 THEN LN({x}) END",
    "log2": "CASE WHEN {x} > 0 THEN LN({x}) / LN(2e0) END",
    "log10": "CASE WHEN {x} > 0 THEN LOG10({x}) END",
    # Adding 1 would round a small value away, so there the series stands in.
    "log1p": "CASE WHEN ABS({x}) < 1e-4 THEN {x} * (1 - {x} * (5e-1 - {x} / 3)) WHEN {x} > -1 THEN LN(1 + {x}) END",
    "sqrt": "CASE WHEN {x} >= 0 THEN SQRT({x}) END",
    # PostgreSQL stops at an underflow too.
    "exp": "CASE WHEN {x} < -600 THEN 0 WHEN {x} < 709.78e0 THEN EXP({x}) END",
}

_DERIVATIVES: dict[str, Callable[[Any, Any], Any]] = {
    "log": lambda _, x: 1 / x,
    "log2": lambda _, x: 1 / (x * math.log(2)),
    "log10": lambda _, x: 1 / (x * math.log(10)),
    "log1p": lambda _, x: 1 / (1 + x),
    "sqrt": lambda xp, x: 0.5 / xp.sqrt(x),
    "exp": lambda xp, x: xp.exp(x),
    "abs": lambda xp, x: xp.sign(x),
    "sin": lambda xp, x: xp.cos(x),
    "cos": lambda xp, x: -xp.sin(x),
}


@dataclass(frozen=True)
class Function(Expression):
    function: str

    @property
    def name(self) -> str:
        return f"{self.function}({self.arguments[0].name})"

    @property
    def is_increasing(self) -> bool:
        return self.function not in _NOT_MONOTONE and self.arguments[0].is_increasing

    @property
    def requirement(self) -> tuple[str, Expression]:
        return FUNCTIONS[self.function].format(quoted(self.arguments[0].name)), self.arguments[0]

    def partial(self, place: int, *arguments: Any) -> Any:
        return _DERIVATIVES[self.function](namespace(arguments[0]), arguments[0])

    def compute(self, *arguments: Any) -> Any:
        return getattr(namespace(arguments[0]), self.function)(arguments[0])

    def sql(self, *arguments: str) -> str:
        return _SQL.get(self.function, self.function.upper() + "({x})").format(x=arguments[0])
