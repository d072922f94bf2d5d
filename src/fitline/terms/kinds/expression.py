"""What every kind of expression provides, and the two that are made of no other: a column and a number."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fitline.support import sql
from fitline.support.devices import Array, namespace, where_true
from fitline.support.errors import FitlineError, RowError, quoted
from fitline.tables.table import Kind, Text

# How tightly an expression binds. One that binds less tightly than its place needs is written in brackets.
COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)
_PHRASE = {"number": "holds numbers", "date": "holds dates", "text": "is a category", "empty": "is empty"}


@dataclass(frozen=True)
class Expression(ABC):
    """A function of a row. A subclass's own fields are plain data, so that a saved model can hold them."""

    arguments: tuple["Expression", ...] = field(default=(), kw_only=True)
    takes: ClassVar[tuple[Kind, ...]] = ("number", "date")
    gives: ClassVar[Kind] = "number"
    # Whether it is computed from the cells as they are read, before a missing one is filled or its row dropped.
    reads_cells: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def compute(self, *arguments: Any) -> Any:
        """From its arguments' values: a number for each row, a matrix of `width` columns, or `Text`."""

    def partial(self, place: int, *arguments: Any) -> Any:
        """The derivative of `compute` by the argument at that place. It is 0 for a kind that moves only in steps."""
        return 0.0

    @abstractmethod
    def sql(self, *arguments: str) -> str:
        """The same value as an operand in SQL, from its arguments': NULL where one is NULL, or it is undefined.

        Numbers are floats. A kind that takes only dates gets them as text, and any other as days.
        """

    def sql_shared(self, *arguments: str) -> str:
        """For a kind that has several values, the one number that they are all computed from."""
        return arguments[0]

    def sql_of_parts(self, weights: Array, shared: str) -> str:
        """For such a kind, the weighted sum of its `width` values."""
        raise TypeError(f"{self.name} has one value.")

    @property
    def binding(self) -> int:
        return ATOM

    @property
    def width(self) -> int:
        return 1

    @property
    def is_increasing(self) -> bool:
        """Whether it is sure to rise with the one column that it is made from."""
        return False

    @property
    def requirement(self) -> tuple[str, "Expression"]:
        """What a row must meet for the value to be defined, and the argument that it concerns."""
        return f"The value of {quoted(self.name)} must be finite", self.arguments[0]

    def bracketed(self, binding: int) -> str:
        return self.name if self.binding >= binding else f"({self.name})"

    def walk(self) -> Iterator["Expression"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def sources(self) -> tuple[str, ...]:
        """The table's columns that it is made from."""
        return tuple(dict.fromkeys(each.name for each in self.walk() if isinstance(each, ColumnName)))

    def inputs(self) -> tuple["Expression", ...]:
        """What is read for it: columns, and expressions of their cells."""
        if self.reads_cells:
            return (self,)
        return tuple(dict.fromkeys(each for argument in self.arguments for each in argument.inputs()))

    @cached_property
    def depth(self) -> int:
        """The operations in its longest chain."""
        return max((1 + each.depth for each in self.arguments), default=0)

    @cached_property
    def input_names(self) -> frozenset[str]:
        return frozenset(each.name for each in self.inputs())

    def kind(self, kinds: Mapping[str, Kind]) -> Kind:
        """That of its values, given the columns' kinds. An argument of the wrong kind is an error."""
        for argument in self.arguments:
            if (held := argument.kind(kinds)) not in self.takes:
                raise FitlineError(
                    f"The term {quoted(self.name)} needs {self.takes[0]}s, but {quoted(argument.name)} {_PHRASE[held]}."
                )
        return self.gives


@dataclass(frozen=True)
class ColumnName(Expression):
    column: str
    reads_cells = True

    @property
    def name(self) -> str:
        return self.column

    @property
    def is_increasing(self) -> bool:
        return True

    def __hash__(self) -> int:
        return hash(self.column)  # far quicker than the fields' tuple, which tells on thousands of columns

    def compute(self, *arguments: Any) -> Any:
        raise TypeError("A column is read, not computed.")

    def sql(self, *arguments: str) -> str:
        return sql.identifier(self.column)

    def kind(self, kinds: Mapping[str, Kind]) -> Kind:
        return kinds[self.column]


@dataclass(frozen=True)
class Number(Expression):
    value: float

    @property
    def name(self) -> str:
        return repr(self.value).removesuffix(".0")

    @property
    def binding(self) -> int:
        return ATOM if self.value >= 0 else SUM

    def compute(self, *arguments: Any) -> Any:
        return self.value

    def sql(self, *arguments: str) -> str:
        return sql.number(self.value)


def evaluate(expression: Expression, given: Callable[[Expression], Any | None], places: Any) -> Any:
    """`given` returns the values of a column, and may return those of an expression. A missing value stays missing.

    `places` says where each row stood in its block, for the message on a row where the expression is undefined.
    """
    if (values := given(expression)) is not None:
        return values
    arguments = [_in_float64(evaluate(each, given, places)) for each in expression.arguments]
    with np.errstate(all="ignore"):
        values = expression.compute(*arguments)
    if not isinstance(values, Text | float):
        _refuse_undefined(expression, arguments, values, places)
    return values


def derivative(expression: Expression, column: str, value_of: Callable[[Expression], Any]) -> Any:
    """By the chain rule. It is one number where it is the same on every row."""
    if expression.reads_cells:
        return float(expression.name == column)
    total, arguments = 0.0, [_in_float64(value_of(each)) for each in expression.arguments]
    for place, argument in enumerate(expression.arguments):
        if column in argument.input_names:
            addend = _times(expression.partial(place, *arguments), derivative(argument, column, value_of))
            total = addend if isinstance(total, float) and total == 0 else total + addend
    return total


def _times(outer: Any, inner: Any) -> Any:
    """Each is one number or one for each row, and `outer` may have several for each row."""
    if isinstance(inner, float):
        return outer if inner == 1 else outer * inner
    is_matrix = not isinstance(outer, float) and outer.ndim == 2
    return outer * (inner[:, None] if is_matrix else inner)


def _in_float64(values: Any) -> Any:
    if isinstance(values, Text | float):
        return values
    xp = namespace(values)
    return xp.asarray(values, dtype=xp.float64)


def _refuse_undefined(expression: Expression, arguments: list[Any], values: Any, places: Any) -> None:
    """A value is undefined where it is not finite although no argument is missing."""
    xp = namespace(values)
    undefined = ~xp.isfinite(values if values.ndim == 1 else xp.sum(values, axis=1))
    if not xp.any(undefined):
        return
    for argument in (each for each in arguments if not isinstance(each, float)):
        undefined &= ~xp.isnan(argument)
    if xp.any(undefined):
        row = int(where_true(undefined)[0])
        requirement, at_fault = expression.requirement
        given = arguments[expression.arguments.index(at_fault)]
        held = given if isinstance(given, float) else float(given[row])
        remedy = f"Fix the value, or leave out the term {quoted(expression.name)}."
        raise RowError(f"{requirement}, but ", int(places[row]), f" holds {held:g}. {remedy}")
