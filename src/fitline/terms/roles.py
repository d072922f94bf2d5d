"""Which column is the target, which are features, and which are left out."""

import re
from dataclasses import dataclass

from fitline.options import Options
from fitline.support.errors import FitlineError, LevelError, listed, quoted
from fitline.tables.names import Names
from fitline.tables.table import Kind, Reader, Table
from fitline.terms import grammar
from fitline.terms.grammar import Factor
from fitline.terms.profile import MOST_LEVELS, Profile
from fitline.terms.terms import LeftOut

_IDENTIFIER = re.compile(
    r"(?i:_*(index|idx|no|nr|#|row|rownames?|(row|serial|record|case|obs|s|sl|sr)[ ._]*(no|nr|num|number)|"
    r"unnamed: \d+|index_level_\d+|id([ ._].*)?|.*[ ._]id)[._]*)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Request:
    """The columns that the options name, as the table spells them."""

    target: str | None
    weights: str | None
    candidates: tuple[str, ...]  # for features, and for the target if none is named
    insisted: frozenset[str]  # never left out by default
    categorical: tuple[str, ...]
    added: tuple[tuple[Factor, ...], ...]
    suspects: frozenset[str]
    features: tuple[str, ...] | None

    @staticmethod
    def of(table: Table, settings: Options) -> "Request":
        names = Names(table.names)
        target = None if settings.target is None else names.require(settings.target, "--target")
        weights = None if settings.weights is None else names.require(settings.weights, "--weights")
        features = None if settings.features is None else tuple(names.require_all(settings.features, "--features"))
        excluded = names.require_all(settings.exclude, "--exclude")
        categorical = tuple(names.require_all(settings.categorical, "--categorical"))
        added = tuple(tuple(grammar.parse(term, names)) for term in settings.add)
        in_added = [factor.column for term in added for factor in term]
        uses = {"--features": features or (), "--exclude": excluded, "--categorical": categorical, "--add": in_added}
        _refuse_two_roles({**uses, "--target": [target], "--weights": [weights]})
        skipped = {*excluded, target, weights}
        pool = features if target is not None and features is not None else table.names
        candidates = tuple(name for name in pool if name not in skipped)
        for name in categorical:
            if features is not None and name not in (*features, *in_added):
                raise FitlineError(f"--categorical names {quoted(name)}, which is not in --features. Add it there.")
        suspects = {
            name for name in candidates if name in table.unnamed or (table.has_header and _IDENTIFIER.fullmatch(name))
        }
        insisted = frozenset([*(features or ()), *categorical, *in_added])
        return Request(target, weights, candidates, insisted, categorical, added, frozenset(suspects), features)

    def wanted(self) -> dict[str, Kind | None]:
        named = [self.target, self.weights, *(factor.column for term in self.added for factor in term)]
        wanted: dict[str, Kind | None] = dict.fromkeys([*self.candidates, *filter(None, named)])
        wanted.update(dict.fromkeys(self.categorical, "text"))
        return wanted


def _refuse_two_roles(uses: dict[str, object]) -> None:
    clashes = [("--target", other) for other in ("--features", "--exclude", "--categorical", "--add", "--weights")]
    clashes += [("--exclude", other) for other in ("--features", "--categorical")]
    clashes += [("--weights", "--features"), ("--weights", "--categorical")]
    for first, second in clashes:
        if both := set(uses[first]).intersection(uses[second]) - {None}:  # type: ignore[call-overload]
            raise FitlineError(f"{quoted(min(both))} is named in both {first} and {second}. Leave it out of one.")


@dataclass(frozen=True)
class Roles:
    target: str
    features: tuple[str, ...]
    left_out: tuple[LeftOut, ...]


def is_settled(request: Request, reader: Reader, profile: Profile) -> bool:
    """Whether the first rows decide every column's role, so that no later row can change it without a surprise."""

    def settled(name: str) -> bool:
        if name in profile.labels and name not in request.insisted and profile.distinct(name) > MOST_LEVELS:
            return True
        crowded = name in profile.labels and 2 * profile.distinct(name) > profile.present[name]
        return profile.varies(name) and not crowded and (name in request.insisted or name not in request.suspects)

    return all(map(settled, request.candidates))


def assign(request: Request, table: Table, reader: Reader, profile: Profile, intercept: bool) -> Roles:
    if not profile.rows and profile.weightless:
        raise FitlineError(f"The weights in {quoted(request.weights)} are all zero. Give some row a weight above 0.")
    if not profile.rows:
        raise FitlineError("The table has no rows of data. Check that it is the right file, and that it was saved.")
    target = request.target or next((name for name in request.candidates[::-1] if profile.present[name]), None)
    if target is None:
        raise FitlineError("No column with values is left to be the target. Name one with --target.")
    if request.target is None and target in request.insisted:
        raise FitlineError(f"{quoted(target)} is the last column, and so the target. Name another with --target.")
    for name, role in ((target, "target"), (request.weights, "weights")):
        if name is not None:
            _require_numbers(name, role, table, reader, profile)
    pool = request.candidates if request.features is None else request.features
    reasons = {name: _reason(name, request, reader, profile, intercept) for name in pool if name != target}
    features = tuple(name for name, reason in reasons.items() if not reason)
    for name in (*features, *request.insisted):
        if name in reader.problems:
            raise reader.problems[name]
    left_out = tuple(LeftOut(name, reason) for name, reason in reasons.items() if reason)
    if not features and not request.added:
        why = "; ".join(f"{quoted(name)} is left out ({reason})" for name, reason in left_out[:6])
        raise FitlineError(
            f"There is no column to predict {quoted(target)} from. "
            + (
                f"{why}. Name a column in --features to use it anyway."
                if why
                else "If the file has more columns, name their --separator."
            )
        )
    return Roles(target, features, left_out)


def _require_numbers(name: str, role: str, table: Table, reader: Reader, profile: Profile) -> None:
    if name in reader.problems:
        raise reader.problems[name]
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
            f"Column {quoted(name)} holds text, such as {quoted(min(profile.labels[name], default=''))}, "
            f"so it cannot be the {role}. {choice}"
        )


def _reason(name: str, request: Request, reader: Reader, profile: Profile, intercept: bool) -> str:
    """Why the column is left out, or nothing."""
    present = profile.present[name]
    is_unreadable = name in reader.problems and not isinstance(reader.problems[name], LevelError)
    if name in request.insisted or (is_unreadable and name not in request.suspects):
        return ""
    if not present:
        return "empty"
    # Without an intercept, a constant column is the user's own.
    if not profile.varies(name) and (intercept or name in profile.labels or not profile.ranges[name][0]):
        return "constant"
    if name in profile.labels:
        distinct = int(profile.distinct(name))
        if distinct > MOST_LEVELS:
            return f"an identifier: text with over {MOST_LEVELS:,} distinct values"
        return f"an identifier: text with {distinct:,} distinct values in {present:,} rows" * (2 * distinct > present)
    if name in request.suspects and profile.distinct(name) >= 0.9 * present:
        return "an identifier: its values are nearly all distinct"
    return ""
