"""Which column is the target, which are features, and which are left out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fitline.support import limits
from fitline.support.errors import FitlineError, LevelError, all_faults, listed, quoted
from fitline.tables.table import Reader, Table
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.expression import ColumnName
from fitline.terms.profile import MOST_LEVELS, Profile
from fitline.terms.request import Request, is_named_like_identifier
from fitline.terms.terms import LeftOut
from fitline.terms.written import plain_columns, sources_of

_FEW_LEVELS = 20
_FOR_GROUPS = "fit its levels with --absorb, or hold them out together with --group"


class _OfGroups(str):
    """The reason for leaving out a column whose values repeat, so that they may label groups of rows."""


@dataclass(frozen=True)
class Roles:
    target: str
    features: tuple[str, ...]  # the candidates that are fit to be one
    left_out: tuple[LeftOut, ...]
    identifiers: tuple[str, ...]  # columns that are no features, and whose values may name groups of rows


def most_unnamed(request: Request) -> int:
    """The levels of text that no option names. Shrinking makes many more of them safe."""
    return limits.AUTO_LEVELS if request.options.auto else MOST_LEVELS


def is_settled(request: Request, profile: Profile, categories: Iterable[str]) -> bool:
    """Whether the first rows decide every column's role, so that no later row can change it without a surprise.

    `categories` are those that the options name. Where a level was seen only once, more are likely to come.
    """

    def has_shown_its_levels(name: str) -> bool:
        seen = profile.labels[name]
        return profile.varies(name) and not np.any(seen.counts == 1) and not (seen.spellings() or seen.padded())

    def settled(name: str) -> bool:
        if name not in profile.labels:
            return profile.varies(name) and (name in request.insisted or name not in request.suspects)
        if name not in request.insisted and profile.distinct(name) > most_unnamed(request):
            return profile.distinct(name) == profile.present[name] or not _mostly_distinct(name, profile)
        return has_shown_its_levels(name)

    doubtful = _doubtful(request.candidates, request, profile)
    return all(map(settled, doubtful)) and all(map(has_shown_its_levels, categories))


def _doubtful(names: Iterable[str], request: Request, profile: Profile) -> list[str]:
    """All but the numbers that vary and are not named like an identifier, which are sure to be features."""
    sure = profile.varying_numbers - request.suspects
    return [name for name in names if name not in sure]


def refuse_unreadable(request: Request, reader: Reader) -> None:
    """Where a column that must be used cannot be read, name every other that would then stop the fit too."""
    beside = sources_of([request.beside_terms, request.keys])
    needed = [name for name in reader.problems if name in request.insisted or name in beside]
    features = [name for name in request.candidates if request.open_to_all and _is_unreadable(name, request, reader)]
    if needed:
        raise all_faults({name: reader.problems[name] for name in (*needed, *features)})


def assign(request: Request, table: Table, reader: Reader, profile: Profile, *, whole: bool) -> Roles:
    """`whole` says that the profile is of every row."""
    weights = request.weights.name if request.weights else None
    if not profile.rows and profile.weightless:
        raise FitlineError(f"The weights in {quoted(weights)} are all zero. Give some row a weight above 0.")
    if not profile.rows:
        raise FitlineError("The table has no rows of data. Check that it is the right file, and that it was saved.")

    keys = [each.name for each in request.keys]
    last = next((name for name in request.candidates[::-1] if profile.present[name] and name not in keys), None)
    target = request.target.name if request.target else last
    if target is None:
        raise FitlineError("No column with values is left to be the target. Name one with --target.")
    if request.target is None and target in request.insisted:
        raise FitlineError(f"{quoted(target)} is the last column, and so the target. Name another with --target.")

    pool = [name for name in request.candidates if name != target] if request.open_to_all else []
    reasons = {name: _reason(name, request, reader, profile, whole) for name in _doubtful(pool, request, profile)}
    features = tuple(name for name in pool if not reasons.get(name))
    unread = [name for name in features if name in reader.problems]
    checked = (target, *(name for name in unread if not _will_do_as_levels(name, request, reader, profile)))
    if faults := {name: reader.problems[name] for name in checked if name in reader.problems}:
        raise all_faults(faults)
    for name, role in ((target, "target"), (weights, "weights")):
        if name is not None:
            _require_numbers(name, role, table, reader, profile)

    left_out = tuple(LeftOut(name, str(reason)) for name, reason in reasons.items() if reason)
    left_out += tuple(_spent(request, target))
    if request.formula and not (request.formula.terms or request.options.intercept):
        raise FitlineError("The formula has no term and no intercept. Write y ~ 1 for the mean alone.")
    if not (features or request.named or request.added or request.absorbed or (request.formula and not pool)):
        why = "; ".join(f"{quoted(name)} is left out ({reason})" for name, reason in left_out[:6])
        advice = f"{why}. Name a column in --features to use it anyway."
        advice = advice if why else "If the file has more columns, name their --separator."
        raise FitlineError(f"There is no column to predict {quoted(target)} from. {advice}")
    repeated = [name for name, reason in reasons.items() if isinstance(reason, _OfGroups)]
    unused = [name for name in request.bystanders if is_named_like_identifier(name) and reader.kinds[name] != "date"]
    return Roles(
        target, features, left_out, (*repeated, *(name for name in unused if profile.present[name] and name != target))
    )


def _spent(request: Request, target: str) -> Iterator[LeftOut]:
    """The columns that would have been features, but for standing in a term that has another role."""
    roles = {"--weights": [request.weights] if request.weights else [], "--absorb": request.absorbed}
    unasked = {target, *plain_columns(request.excluded), *sources_of([*request.named, *request.added])}
    for option, terms in roles.items():
        for term in terms:
            is_column = isinstance(term.arguments[0] if isinstance(term, Category) else term, ColumnName)
            if request.open_to_all and not is_column:
                reason = f"it is part of a term in {option}; to fit it as well, name it in --add"
                yield from (LeftOut(name, reason) for name in term.sources() if name not in unasked)


def _require_numbers(name: str, role: str, table: Table, reader: Reader, profile: Profile) -> None:
    if reader.kinds[name] == "empty":
        raise FitlineError(f"Column {quoted(name)} is empty, so it cannot be the {role}. Name another with --{role}.")
    if reader.kinds[name] == "text":
        kinds = table.reader(dict.fromkeys(table.names), survey=False).kinds
        numeric = [quoted(each) for each in table.names if kinds[each] == "number"]
        choice = (
            f"Name a numeric column with --{role}: {listed(numeric, 20)}."
            if numeric
            else "No column is numeric; check --separator and --decimal."
        )
        raise FitlineError(
            f"Column {quoted(name)} holds text, such as {quoted(min(profile.labels[name].occurring(), default=''))}, "
            f"so it cannot be the {role}. {choice}"
        )


def _is_unreadable(name: str, request: Request, reader: Reader) -> bool:
    """One that may yet be left out as an identifier is not."""
    problem = reader.problems.get(name)
    return problem is not None and not isinstance(problem, LevelError) and name not in request.suspects


def _will_do_as_levels(name: str, request: Request, reader: Reader, profile: Profile) -> bool:
    """For --auto, a few values such as 4, 6 and rotary are a category, whichever of them are numbers."""
    is_few = name in profile.labels and profile.distinct(name) <= min(_FEW_LEVELS, profile.present[name] / 5)
    return request.options.auto and is_few and not isinstance(reader.problems.get(name), LevelError)


def _mostly_distinct(name: str, profile: Profile) -> bool:
    return 2 * profile.distinct(name) > profile.present[name]


def _reason(name: str, request: Request, reader: Reader, profile: Profile, whole: bool) -> str:
    """Why the column is left out, or nothing."""
    present = profile.present[name]
    if name in request.insisted or _is_unreadable(name, request, reader):
        return ""
    if not present:
        return "empty"
    # Without an intercept, a constant column is the user's own.
    if not profile.varies(name) and (
        request.options.intercept or name in profile.labels or not profile.ranges[name][0]
    ):
        return "constant"
    if name in profile.labels:
        return _reason_for_text(name, profile, whole, most_unnamed(request))
    if name not in request.suspects:
        return ""
    if profile.distinct(name) >= 0.9 * present:
        return "an identifier: its values are nearly all distinct"
    if name in profile.fractional or name in request.unnamed or request.options.auto:
        return ""
    return _OfGroups(f"named like an identifier, so its slope would mean nothing: {_FOR_GROUPS}")


def _reason_for_text(name: str, profile: Profile, whole: bool, most: int) -> str:
    distinct, present = int(profile.distinct(name)), profile.present[name]
    if distinct > most and not _mostly_distinct(name, profile):
        return _OfGroups(f"text with over {most:,} levels that repeat: {_FOR_GROUPS}")
    if distinct > most and not whole:
        return _OfGroups(f"text with over {most:,} distinct values. If later rows repeat them, {_FOR_GROUPS}")
    if distinct > most:
        return f"an identifier: text with over {most:,} distinct values"
    if _mostly_distinct(name, profile):
        return f"an identifier: text with {distinct:,} distinct values in {present:,} rows"
    return ""
