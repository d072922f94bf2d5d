"""What one model and many fits both record of their rows, and records as JSON has them."""

import types
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from fitline.inference.statistics import Coefficient, Coefficients
from fitline.support.deferred import DeferredField


@dataclass(frozen=True)
class RowCounts:
    read: int
    used: int
    dropped: int


@dataclass(frozen=True)
class Inputs:
    """How new rows are to be read."""

    na: tuple[str, ...] = ()
    habits: dict[str, str] = field(default_factory=dict)  # the training file's decimal mark, date order and century
    array_columns: int | None = None  # the width of X, for a model that was fitted on arrays
    not_na: tuple[str, ...] = ()


def plain(value: Any) -> Any:
    """Records as dicts and tuples as lists, as in JSON."""
    if hasattr(value, "__dataclass_fields__") or hasattr(value, "_asdict"):
        value = value._asdict() if hasattr(value, "_asdict") else vars(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, tuple | list) else value


def built(kind: Any, value: Any) -> Any:
    """The inverse of `plain`, led by the type's annotations."""
    if get_origin(kind) is DeferredField:
        return built(get_args(kind)[0], value)
    if isinstance(kind, types.UnionType) and isinstance(value, dict):  # a record, or None
        return built(get_args(kind)[0], value)
    if isinstance(kind, types.GenericAlias):
        inner = get_args(kind)
        if get_origin(kind) is dict:
            return {key: built(inner[1], each) for key, each in value.items()}
        return tuple(built(inner[0], each) for each in value)
    if kind is Coefficients:
        return Coefficients(built(Coefficient, each) for each in value)
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        hints = _hints(kind)
        return kind(**{key: built(hints[key], each) for key, each in value.items()})
    return value


_hints = cache(get_type_hints)
