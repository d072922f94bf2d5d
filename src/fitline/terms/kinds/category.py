"""`C(a)`: each value of a as a level."""

from dataclasses import dataclass
from typing import Any

from fitline.support.devices import to_host
from fitline.tables.table import Text
from fitline.terms.kinds.expression import Expression


@dataclass(frozen=True)
class Category(Expression):
    takes = ("number", "date", "text")
    gives = "text"
    reads_cells = True

    @property
    def name(self) -> str:
        return f"C({self.arguments[0].name})"

    def compute(self, *arguments: Any) -> Any:
        from fitline.tables.cells.values import number_levels

        (values,) = arguments
        return values if isinstance(values, Text) else number_levels(to_host(values))

    def sql(self, *arguments: str) -> str:
        return arguments[0]
