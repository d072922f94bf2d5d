"""Which coefficients a reader is shown, and in what order."""

from typing import NamedTuple

from fitline.inference.statistics import Coefficient
from fitline.model.result import Result
from fitline.render.wording import number
from fitline.support.errors import counted
from fitline.terms.terms import INTERCEPT


class Entry(NamedTuple):
    row: Coefficient
    terms: int = 1
    span: str = ""  # in place of the row's figures, where it stands for a large family of terms


class Listing(NamedTuple):
    entries: list[Entry]
    is_tested: bool  # whether the coefficients have standard errors
    rest: str  # a phrase for the terms that are not shown, if any


def of(result: Result, most: int, most_in_family: int = 12) -> Listing:
    is_tested = any(each.std_error is not None for each in result.coefficients)
    entries = _entries(result, most, most_in_family, is_tested)
    hidden = len(result.coefficients) - sum(each.terms for each in entries)
    zeros = 0 if is_tested else sum(not each.estimate for each in result.coefficients)
    of_them = f", {zeros:,} of them 0" if zeros else ""
    return Listing(entries, is_tested, counted(hidden, "more term") + of_them if hidden else "")


def _entries(result: Result, most: int, most_in_family: int, is_tested: bool) -> list[Entry]:
    """In the model's order if all fit, and otherwise by importance. A penalty's zeros are passed over."""
    families = {place: family for family in result.families for place in family.places}
    ranks = {each.column: rank for rank, each in enumerate(result.importance)} | {INTERCEPT: -1}
    found: list[tuple[int, Entry]] = []
    for place, row in enumerate(result.coefficients):
        family = families.get(place)
        # A product matters no more than the least of its columns.
        rank = max(ranks.get(name, len(ranks)) for name in (family.columns if family else [row.term]))
        if not family or len(family.places) <= most_in_family:
            if is_tested or row.estimate:
                found.append((rank, Entry(row)))
        elif place == family.places[0]:
            own = [each for each in (result.coefficients[at] for at in family.places) if is_tested or each.estimate]
            if own:
                found.append((rank, _as_one(family.name, own)))
    if len(found) > most:
        found.sort(key=lambda each: each[0])
    return [entry for _, entry in found[:most]]


def _as_one(name: str, rows: list[Coefficient]) -> Entry:
    if len(rows) == 1:
        return Entry(rows[0])
    low, high = (pick(rows, key=lambda each: each.estimate) for pick in (min, max))
    span = f"from {number(low.estimate)} ({low.term}) to {number(high.estimate)} ({high.term})"
    return Entry(Coefficient(f"{name} ({len(rows):,} terms)", 0.0), len(rows), span)
