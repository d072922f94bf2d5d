"""Values that an expression uses many times. SQL can name one only in a subquery, which is a last resort.

A plain expression can stand where a subquery cannot, as in a generated column.
"""

import re

from fitline.support import sql

_SHORT = 100  # characters, up to which a value is always written out
_MOST_REPEATED = 400_000  # characters; DuckDB takes seconds to plan more
# No name or level can hold the null character, so it marks a value's place safely.
_PLACE = re.compile("\0([0-9]+)\0")


class SharedValues:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def name(self, value: str) -> str:
        """What stands for the value until the text is `resolved`."""
        if len(value) <= _SHORT:
            return value
        return f"\0{self._numbers.setdefault(value, len(self._numbers))}\0"

    def resolved(self, text: str) -> str:
        values = list(self._numbers)
        repeated = sum(len(values[int(number)]) for number in _PLACE.findall(text)) - sum(map(len, values))
        if repeated <= _MOST_REPEATED:
            return _PLACE.sub(lambda found: values[int(found[1])], text)
        names = [sql.identifier(f"fitline {number}") for number in range(len(values))]
        named = ",\n  ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
        text = _PLACE.sub(lambda found: names[int(found[1])], text)
        # DISTINCT keeps PostgreSQL from writing the values out again.
        return f"(SELECT {text}\nFROM (SELECT DISTINCT {named}) AS shared)"
