"""A value that is worked out when it is first needed, so that a fit pays nothing for what is never asked of it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """It can be pickled if `make` can."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @staticmethod
    def of(value: T) -> "Deferred[T]":
        return Deferred(partial(_itself, value))

    @cached_property
    def value(self) -> T:
        return self._make()


def _itself(value: T) -> T:
    return value
