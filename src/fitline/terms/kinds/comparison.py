"""`a>30` and the like: 1 where it holds, and 0 elsewhere."""

import math
import operator
from dataclasses import dataclass
from typing import Any

from fitline.support import sql
from fitline.support.devices import namespace
from fitline.terms.kinds.expression import COMPARISON, SUM, Expression, Number

TESTS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt, "<": operator.lt}
_SQL_SIGNS = {"==": "=", "!=": "<>"}


@dataclass(frozen=True)
class Comparison(Expression):
    sign: str

    @property
    def binding(self) -> int:
        return COMPARISON

    @property
    def name(self) -> str:
        return self.sign.join(each.name if isinstance(each, Number) else each.bracketed(SUM) for each in self.arguments)

    def compute(self, *arguments: Any) -> Any:
        left, right = arguments
        gap = left - right
        xp = namespace(gap)
        return xp.where(xp.isnan(gap), math.nan, xp.astype(TESTS[self.sign](left, right), xp.float64))

    def sql(self, *arguments: str) -> str:
        holds = f" {_SQL_SIGNS.get(self.sign, self.sign)} ".join(arguments)
        return sql.as_float(sql.case([("TRUE", "1"), ("FALSE", "0")], of=f"({holds})"))
