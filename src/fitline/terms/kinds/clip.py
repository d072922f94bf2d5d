"""`clip(a, 0, 9)`: a within that range, and the nearer end beyond it. `--auto` builds it."""

from dataclasses import dataclass
from typing import Any

from fitline.support import sql
from fitline.support.devices import namespace
from fitline.terms.kinds.expression import Expression


@dataclass(frozen=True)
class Clip(Expression):
    low: float
    high: float

    @property
    def name(self) -> str:
        return f"clip({self.arguments[0].name}, {self.low:g}, {self.high:g})"

    @property
    def is_increasing(self) -> bool:
        return self.arguments[0].is_increasing

    def compute(self, *arguments: Any) -> Any:
        return namespace(arguments[0]).clip(arguments[0], self.low, self.high)

    def partial(self, place: int, *arguments: Any) -> Any:
        (x,), xp = arguments, namespace(arguments[0])
        return xp.astype((x >= self.low) & (x <= self.high), xp.float64)

    def sql(self, *arguments: str) -> str:
        (x,), low, high = arguments, sql.number(self.low), sql.number(self.high)
        return sql.case([(f"{x} < {low}", low), (f"{x} > {high}", high)], x)
