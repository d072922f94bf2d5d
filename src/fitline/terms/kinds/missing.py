"""`missing(a)`: 1 where a has no value, and 0 elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.support import sql
from fitline.support.devices import namespace
from fitline.tables.table import Text
from fitline.terms.kinds.expression import Expression


@dataclass(frozen=True)
class Missing(Expression):
    takes = ("number", "date", "text", "empty")
    reads_cells = True

    @property
    def name(self) -> str:
        return f"missing({self.arguments[0].name})"

    def compute(self, *arguments: Any) -> Any:
        (values,) = arguments
        if isinstance(values, Text):
            return (values.codes < 0).astype(np.float64)
        xp = namespace(values)
        return xp.astype(xp.isnan(values), xp.float64)

    def sql(self, *arguments: str) -> str:
        return sql.as_float(sql.case([(f"{arguments[0]} IS NULL", "1")], "0"))
