"""A value that is worked out when it is first needed, so that a fit pays nothing for what is never asked of it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """Once it has its value, it lets go of what that was made from. It is pickled as its value."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @staticmethod
    def of(value: T) -> "Deferred[T]":
        return Deferred(partial(_itself, value))

    @cached_property
    def value(self) -> T:
        value = self._make()
        self._make = partial(_itself, value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self.value,)


class DeferredField(Generic[T]):
    """A field of a dataclass that may be given as a `Deferred`, and is read as its value."""

    def __init__(self, default: T) -> None:
        self.default = default

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, record: Any, _: Any = None) -> T:
        given: T | Deferred[T] = self.default if record is None else vars(record)[self.name]
        return given.value if isinstance(given, Deferred) else given

    def __set__(self, record: Any, given: T | Deferred[T]) -> None:
        vars(record)[self.name] = given


def _itself(value: T) -> T:
    return value
