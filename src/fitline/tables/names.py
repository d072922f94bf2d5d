"""Finding the column that a user means."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from fitline.support.errors import FitlineError, listed, quoted


class Names:
    """An exact name wins. Otherwise letter case and spacing do not matter, unless two columns then match."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.exact = frozenset(names)

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.names), default=0)

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        loose: dict[str, list[str]] = {}
        for name in self.names:
            loose.setdefault(_fold(name), []).append(name)
        return loose

    def find(self, given: str) -> str | None:
        if given in self.exact:
            return given
        matches = self._loose.get(_fold(given), [])
        if len(matches) > 1:
            raise FitlineError(f"{quoted(given)} matches {listed(map(quoted, matches))}. Type the name exactly.")
        return matches[0] if matches else None

    def require(self, given: str, purpose: str) -> str:
        found = self.find(given)
        if found is not None:
            return found
        from difflib import get_close_matches

        nearest = get_close_matches(_fold(given), self._loose, n=1)
        nearest = nearest or [name for name in self._loose if _fold(given) and _fold(given) in name]
        hint = f" Did you mean {quoted(self._loose[nearest[0]][0])}?" if nearest else ""
        raise FitlineError(
            f"There is no column {quoted(given)} ({purpose}).{hint} "
            f"The columns are {listed(map(quoted, self.names), 20)}."
        )

    def require_all(self, given: Iterable[str], purpose: str) -> dict[str, str]:
        """From each name to the table's spelling. One message names all that are absent."""
        found = {name: self.find(name) for name in given}
        if len(absent := [name for name in found if found[name] is None]) > 1:
            raise FitlineError(
                f"There are no columns {listed(map(quoted, absent), 100)} ({purpose}). "
                f"The columns are {listed(map(quoted, self.names), 20)}."
            )
        return {name: self.require(name, purpose) if spelled is None else spelled for name, spelled in found.items()}


def _fold(name: str) -> str:
    from unicodedata import normalize

    return " ".join(normalize("NFC", name).casefold().split())
