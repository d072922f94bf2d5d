"""`month(d)`, `weekday(d)` and `hour(d)`: a part of a date, as a category."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.support import sql, sql_dates
from fitline.tables.table import Text
from fitline.terms.kinds.expression import Expression

PARTS = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
_HOUR = 3_600_000  # in milliseconds, to which a fraction of a day is rounded, so that 13:00 is never 12:59:59.99
_FIRST_WEEKDAY = 3  # 1970-01-01 is a Thursday


@dataclass(frozen=True)
class DatePart(Expression):
    part: str
    takes = ("date",)
    gives = "text"
    reads_cells = True

    @property
    def name(self) -> str:
        return f"{self.part}({self.arguments[0].name})"

    def compute(self, *arguments: Any) -> Any:
        """From days as their own clock shows them."""
        present = np.isfinite(arguments[0])
        milliseconds = np.rint(np.where(present, arguments[0], 0.0) * (24 * _HOUR)).astype(np.int64)
        days, hours = np.divmod(milliseconds // _HOUR, 24)
        if self.part == "month":
            codes = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        else:
            codes = hours if self.part == "hour" else (days + _FIRST_WEEKDAY) % 7
        return Text(np.where(present, codes, -1), PARTS[self.part], ordered=True)

    def sql(self, *arguments: str) -> str:
        (text,) = arguments
        if self.part == "month":
            code = f"({sql_dates.month(text)} - 1)"
        elif self.part == "hour":
            code = sql_dates.hour(text)
        else:
            days = f"({sql_dates.whole_days(text)} + {_FIRST_WEEKDAY})"
            code = f"({days} - 7 * FLOOR({days} / 7))"
        # DuckDB would repeat the code for each branch of a CASE, and that CASE for each level.
        labels = sql.string("".join(label.ljust(3) for label in PARTS[self.part]))
        return f"TRIM(SUBSTR({labels}, CAST(3 * {code} + 1 AS INTEGER), 3))"
