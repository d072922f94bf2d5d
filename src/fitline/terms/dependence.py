"""How the rows depend on each other: along a time, or within groups."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fitline.options import EachOptions
from fitline.support.errors import FitlineError, counted, quoted
from fitline.tables.table import Reader
from fitline.terms.keys import KeyColumn, Role
from fitline.terms.levels import NUMERIC_LABEL, LabelCounts
from fitline.terms.profile import Profile
from fitline.terms.request import Request
from fitline.terms.tally import Tally

LEAST_KEYS = 3  # times or groups: two to fit on, which can differ, and one to test
_MOST_SUSPECTS = 3  # of each role
_YEAR_FIRST = re.compile(r"\d{4}(\D{0,2}\d.*)?")


@dataclass(frozen=True)
class Dependence:
    time: str | None = None
    groups: tuple[str, ...] = ()
    clusters: tuple[int, ...] = ()  # how many groups each has, where the standard errors are clustered
    was_found: bool = False  # in the residuals; or else options name it
    # The clearest correlation of the residuals along the time or within the groups, and its p.
    correlation: float | None = None
    p: float | None = None
    wanders: bool = False  # whether the residuals have a unit root along the time
    # Where it was found: how many times larger the standard errors that allow for it are, at most and typically.
    largest_ratio: float | None = None
    typical_ratio: float | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.time, *self.groups) if self.time else self.groups

    def where(self) -> str:
        """Completes "The errors correlate ..."."""
        along = [f"along {quoted(self.time)}"] if self.time else []
        return " and ".join(along + [f"within {quoted(name)}" for name in self.groups])

    def as_options(self) -> str:
        """Those that name it, as they are typed into a shell."""
        time = ["--time", self.time] if self.time else []
        return shlex.join([*time, *(["--group", ",".join(self.groups)] if self.groups else [])])

    @property
    def metrics(self) -> tuple[str, ...]:
        """The held-out errors that allow for it. The first leads, and judges every choice."""
        return tuple(name for name, column in (("later", self.time), ("new_groups", self.groups)) if column)


def named_keys(request: Request, reader: Reader, profile: Profile, whole: bool) -> Iterator[KeyColumn]:
    """Those of --time and --group. The profile is `whole`, of every row, if the time is text."""
    roles: list[tuple[str, Role]] = [(request.time.name, "time")] if request.time else []
    for name, role in roles + [(each.name, "group") for each in request.groups]:
        if reader.kinds[name] == "empty":
            raise FitlineError(f"Column {quoted(name)} is empty, so it cannot be the {role}. Name another in --{role}.")
        labels = profile.labels.get(name)
        is_category = any(name == each.name for factor in request.factors() for each in factor.inputs())
        spellings = labels.spellings() if labels and is_category and name not in request.categorical else []
        aliases = {other: alike[0] for alike in spellings for other in alike[1:]}
        order = (
            _order_of(name, labels, "--by" if isinstance(request.options, EachOptions) else "--group")
            if labels and role == "time"
            else None
        )
        yield KeyColumn(name, role, True, order, aliases, is_guessed=not whole)


def _order_of(name: str, seen: LabelCounts, for_groups: str) -> Mapping[str, int]:
    """Text has an order in time if one is declared, or if it sorts as numbers do, or as 2024-Q1 does."""
    levels = seen.levels()
    sorts_by_year = all(map(_YEAR_FIRST.fullmatch, levels)) and len(set(map(len, levels))) == 1
    if not (seen.ordered or sorts_by_year or all(map(NUMERIC_LABEL.fullmatch, levels))):
        raise FitlineError(
            f"--time needs dates or numbers, but {quoted(name)} holds text, such as {quoted(levels[0])}, whose order "
            f"in time is not known. Write it as dates, or if it names groups, use {for_groups}."
        )
    return {level: place for place, level in enumerate(levels)}


def suspected_keys(reader: Reader, identifiers: Sequence[str], target: str) -> tuple[KeyColumn, ...]:
    """The dates, and the repeated identifiers that the model leaves out."""
    dates = [name for name, kind in reader.kinds.items() if kind == "date" and name != target]
    return (
        *(KeyColumn(name, "time", False) for name in dates[:_MOST_SUSPECTS]),
        *(KeyColumn(name, "group", False) for name in identifiers[:_MOST_SUSPECTS] if name not in reader.problems),
    )


def require_enough(name: str, role: Role, seen: Tally, where: str = "the rows that are fitted") -> None:
    if len(seen) < LEAST_KEYS:
        held = "is constant" if len(seen) == 1 else f"has only {counted(len(seen), role)}"
        other = " To fit a few groups' levels, use --categorical." if role == "group" and len(seen) > 1 else ""
        raise FitlineError(
            f"--{role} needs at least {LEAST_KEYS} different {role}s, to fit on some and test on others, but "
            f"{quoted(name)} {held} in {where}. Name another column, or leave --{role} out.{other}"
        )
