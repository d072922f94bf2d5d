"""What one model and many fits both record of their rows, and records as JSON has them."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RowCounts:
    read: int
    used: int
    dropped: int


@dataclass(frozen=True)
class Inputs:
    """How new rows are to be read."""

    na: tuple[str, ...] = ()
    habits: dict[str, str] = field(default_factory=dict)  # the training file's decimal mark and date order
    array_columns: int | None = None  # the width of X, for a model that was fitted on arrays
    not_na: tuple[str, ...] = ()


def plain(value: Any) -> Any:
    """Records as dicts and tuples as lists, as in JSON."""
    if hasattr(value, "__dataclass_fields__") or hasattr(value, "_asdict"):
        value = value._asdict() if hasattr(value, "_asdict") else vars(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, tuple | list) else value
