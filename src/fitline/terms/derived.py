"""Reading a table as if it had further columns, each an expression of its own ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from fitline.tables.table import Block, Reader
from fitline.terms.kinds.expression import ColumnName, Expression, evaluate


class DerivedReader(Reader):
    """`spellings` gives the table's name for a column that the expressions and the caller know by another."""

    def __init__(self, reader: Reader, derived: Mapping[str, Expression], spellings: Mapping[str, str]) -> None:
        self.reader, self.derived, self.spellings = reader, derived, spellings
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
            return block.column(sources[expression.name]) if isinstance(expression, ColumnName) else None

        return Block(block.rows, {name: evaluate(each, given, range(block.rows)) for name, each in expressions.items()})


def deriving(reader: Reader, derived: Mapping[str, Expression], spellings: Mapping[str, str]) -> Reader:
    """The reader itself where there is nothing to add, since an array's reader hands over its matrix uncopied."""
    spellings = {name: spelled for name, spelled in spellings.items() if name != spelled}
    return DerivedReader(reader, derived, spellings) if derived or spellings else reader
