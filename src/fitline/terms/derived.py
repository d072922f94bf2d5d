"""Reading a table as if it had further columns, each an expression of its own ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from fitline.tables.table import Block, Reader
from fitline.terms.clocks import Clocks, on_clock, refuse_other_clocks
from fitline.terms.kinds.date_part import DatePart
from fitline.terms.kinds.expression import ColumnName, Expression, evaluate


class DerivedReader(Reader):
    """`spellings` gives the table's name for a column that the expressions and the caller know by another."""

    def __init__(
        self, reader: Reader, derived: Mapping[str, Expression], spellings: Mapping[str, str], clocks: Clocks
    ) -> None:
        self.reader, self.derived, self.spellings, self.clocks = reader, derived, spellings, clocks
        self.problems, self.habits = reader.problems, reader.habits
        own = {**reader.kinds, **{name: reader.kinds[spelled] for name, spelled in spellings.items()}}
        self.kinds = own | {name: expression.kind(own) for name, expression in derived.items()}

    def __call__(self, payload: Any, names: Sequence[str]) -> Block:
        expressions = {name: self.derived.get(name, ColumnName(name)) for name in names}
        sources = {
            source: self.spellings.get(source, source) for each in expressions.values() for source in each.sources()
        }
        block = self.reader(payload, tuple(dict.fromkeys(sources.values())))

        def given(expression: Expression) -> Any:
            if isinstance(expression, DatePart):
                date = expression.arguments[0].name
                if date in self.clocks and sources[date] in block.utc_offsets:
                    refuse_other_clocks(expression, block.utc_offsets[sources[date]](), self.clocks[date])
                return expression.compute(on_clock(block, sources[date]))
            return block.column(sources[expression.name]) if isinstance(expression, ColumnName) else None

        columns = {name: evaluate(each, given, range(block.rows)) for name, each in expressions.items()}
        offsets = {name: block.utc_offsets[own] for name, own in sources.items() if own in block.utc_offsets}
        return Block(block.rows, columns, offsets)


def deriving(
    reader: Reader, derived: Mapping[str, Expression], spellings: Mapping[str, str], clocks: Clocks | None = None
) -> Reader:
    """The reader itself where there is nothing to add, since an array's reader hands over its matrix uncopied."""
    spellings = {name: spelled for name, spelled in spellings.items() if name != spelled}
    return DerivedReader(reader, derived, spellings, clocks or {}) if derived or spellings else reader
