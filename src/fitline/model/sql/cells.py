"""A row's columns in SQL: what is missing, what fills it, and the expressions that are made of them."""

from dataclasses import dataclass, field

from fitline.model.records import Inputs
from fitline.support import limits, sql, sql_dates
from fitline.tables.cells.values import Markers
from fitline.tables.table import Kind
from fitline.terms.encoding import Column, Encoding
from fitline.terms.kinds.expression import ColumnName, Expression

_LARGEST = "1e308"  # DuckDB and PostgreSQL sort NaN above it, and SQLite text


@dataclass
class Cells:
    encoding: Encoding
    inputs: Inputs
    kinds: dict[str, Kind] = field(init=False)

    def __post_init__(self) -> None:
        self.kinds = {**self.encoding.source_kinds, **{each.name: each.kind for each in self.encoding.columns}}

    def conditions(self) -> list[str]:
        """What a row must meet to have a prediction, beside having known levels."""
        needed = self.encoding.needed_for(target=False)
        dates = [name for name in self.encoding.sources(needed) if self.kinds[name] == "date"]
        found = [sql_dates.is_readable(self._date(name), self.encoding.clocks.get(name, ())) for name in dates]
        for column in map(self._column, needed):
            if column.kind != "text" and column.fill is None:
                found.append(self._is_present(column.name))
        return found

    def value(self, expression: Expression) -> str:
        """That of a number in a row which meets the conditions, where a missing one is filled."""
        if not expression.reads_cells:
            return _checked(expression.sql(*map(self.value, expression.arguments)))
        column = self._column(expression.name)
        if column.fill is not None:
            return f"COALESCE({self.cell(column.name)}, {sql.number(column.fill)})"
        if column.kind == "number" and column.name not in self.encoding.derived:
            return sql.as_float(sql.identifier(column.name))
        return self.cell(column.name)

    def cell(self, name: str) -> str:
        """A column as it is read: a number, a date's days or a label, and NULL where it is missing."""
        if name in self.encoding.derived:
            return self._of_cells(self.encoding.derived[name])
        if self.kinds[name] == "number":
            return sql.provided(self._is_present(name), sql.as_float(sql.identifier(name)))
        if self.kinds[name] == "date":
            return sql_dates.days(self._date(name))
        return sql.provided(self._is_present(name), sql.identifier(name))

    def label(self, name: str) -> str:
        """A category's cell, to be looked for among its levels. A marker of a missing value is none of them."""
        return self.cell(name) if name in self.encoding.derived else sql.identifier(name)

    def _of_cells(self, expression: Expression) -> str:
        if isinstance(expression, ColumnName):
            return self.cell(expression.name)
        if expression.takes == ("date",):
            return expression.sql(*(self._date(each.name) for each in expression.arguments))
        return _checked(expression.sql(*map(self._of_cells, expression.arguments)))

    def _column(self, name: str) -> Column:
        return self.encoding.columns[self.encoding.places[name]]

    def _date(self, name: str) -> str:
        return f"NULLIF({sql.as_text(sql.identifier(name))}, '')"

    def _is_present(self, name: str) -> str:
        if name in self.encoding.derived:
            return f"{self.cell(name)} IS NOT NULL"
        if self.kinds[name] == "date":
            return f"{self._date(name)} IS NOT NULL"
        cell, markers = sql.identifier(name), Markers.including(self.inputs.na)
        if self.kinds[name] == "number":
            return " AND ".join(
                [f"{cell} < {_LARGEST}", *(f"{cell} <> {sql.number(each)}" for each in markers.numbers)]
            )
        levels = self._column(name).levels if name in self.encoding.places else ()
        texts = [text for text in markers.texts if text not in levels and text not in self.inputs.not_na]
        return f"TRIM({sql.as_text(cell)}) NOT IN ({', '.join(map(sql.string, texts))})"


def _checked(text: str) -> str:
    """A function repeats its argument, so functions within functions double in size at each step."""
    limits.check_sql(len(text))
    return text
