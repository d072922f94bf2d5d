"""What a pass returns, and how the returns of neighbouring parts combine. Every runner shares these rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from fitline.support.errors import FitlineError, RowError, SurpriseError

T = TypeVar("T")

# A step takes a part's index and payload, and returns the part's number of rows and a value.
Step = Callable[[int, Any], tuple[int, T]]
Merge = Callable[[T, T], T]


@dataclass(frozen=True, slots=True)
class Part:
    """A run of rows that one worker handles at a time."""

    payload: Any  # whatever the table's reader needs to produce the rows
    source: str = ""  # the file that holds them, for messages
    share: float = 0.0  # this part's fraction of the table, for the progress bar


@dataclass(slots=True)
class Outcome(Generic[T]):
    """The merged value of consecutive parts, or the first error among them."""

    sources: list[str]
    rows: list[int]
    value: T | FitlineError | SurpriseError

    @property
    def failed(self) -> bool:
        return isinstance(self.value, FitlineError | SurpriseError)

    def unwrap(self) -> T:
        """The value. A failure is raised, with its row counted from the start of its source."""
        if isinstance(self.value, RowError):
            before = sum(
                rows for source, rows in zip(self.sources, self.rows, strict=True) if source == self.sources[-1]
            )
            raise self.value.placed(before, self.sources[-1]) from None
        if isinstance(self.value, FitlineError | SurpriseError):
            raise self.value
        return self.value


class Runner(Protocol):
    def __call__(self, parts: Iterable[Part], step: Step[T], merge: Merge[T]) -> Outcome[T]:
        """Run `step` on each of at least one part, and merge the values in the parts' order."""


def attempt(step: Step[T], index: int, payload: Any, source: str) -> Outcome[T]:
    """Errors travel as values, so the one reported is the first in the input, whichever worker met it first."""
    try:
        rows, value = step(index, payload)
    except (FitlineError, SurpriseError) as error:
        return Outcome([source], [0], error)
    return Outcome([source], [rows], value)


def combine(merge: Merge[T], left: Outcome[T], right: Outcome[T]) -> Outcome[T]:
    if left.failed:
        return left
    value = right.value if right.failed else merge(left.unwrap(), right.unwrap())
    return Outcome(left.sources + right.sources, left.rows + right.rows, value)
