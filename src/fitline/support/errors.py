"""The errors that fitline raises, and the wording that they share."""

import re
from collections.abc import Iterable, Mapping

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class FitlineError(ValueError):
    """A problem with the data or the settings. The message names the cause and the fix."""

    _first_wording: str | None = None

    @property
    def in_shell(self) -> str:
        """The message as it was raised, which names the command line's options."""
        return self._first_wording or str(self)

    def reword(self, message: str) -> None:
        if message != str(self):
            self._first_wording, self.args = self.in_shell, (message,)


class FitlineWarning(UserWarning):
    """Some rows have no prediction, or one that should not be trusted. `Model.notes` says which, and why."""


class RowError(FitlineError):
    """A problem at one row of a block, raised before the block's place in the input is known.

    The message reads `before`, the place, `after`. The pass that ran the block fills the place in.
    """

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(before, row, after)
        self.before, self.row, self.after = before, row, after

    def __str__(self) -> str:
        return str(self.placed(0, ""))

    def reword(self, message: str) -> None:
        self._first_wording = self.in_shell
        self.before, _, self.after = message.partition(f"row {self.row + 1}")

    def placed(self, rows_before: int, source: str) -> FitlineError:
        """The error as users see it. `row` counts in the block, and users count in the source."""
        return FitlineError(f"{self.before}{row_of(source, rows_before + self.row)}{self.after}")


class LevelError(FitlineError):
    """A doubt about one level of a text column. It does not matter if the column is left out as an identifier."""


class SurpriseError(Exception):
    """A later block contradicts what was guessed from the first. The caller surveys every row and starts again."""


def printable(text: str) -> str:
    """`text` with its control characters written out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def quoted(text: object) -> str:
    """A name or a cell as a message shows it."""
    shown = printable(str(text))
    return f'"{shown}"' if len(shown) <= 80 else f'"{shown[:77]}..."'


def row_of(source: str, row: int) -> str:
    """`row 1 of sales.csv`, for a row that is counted from 0."""
    return f"row {row + 1} of {printable(source)}" if source else f"row {row + 1}"


def listed(items: Iterable[str], most: int = 8, *, last: str = "and") -> str:
    """`a, b and c`, cut short after `most` items."""
    shown = list(items)
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def tallied(counts: Mapping[str, int]) -> str:
    """`"a" (12) and "b" (3)`, the most first."""
    return listed(f"{quoted(name)} ({counts[name]:,})" for name in sorted(counts, key=lambda name: -counts[name]))


def all_faults(faults: Mapping[str, FitlineError]) -> FitlineError:
    """One error for all the columns at fault: the first few in full, and the others by name."""
    names = list(faults)
    if len(names) == 1:
        return faults[names[0]]
    whole = " ".join(str(faults[name]) for name in names[:3])
    return FitlineError(f"{len(names):,} columns are at fault: {listed(map(quoted, names), 100)}. {whole}")


def counted(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def needless(option: str, needed: str) -> FitlineError:
    return FitlineError(f"{option} applies only with {needed}. Add that, or leave {option} out.")


def missing_extra(extra: str, purpose: str) -> FitlineError:
    return FitlineError(f'{purpose} needs the {extra} extra. In fitline\'s folder, run: pip install ".[{extra}]"')
