"""What the options ask of a table's columns, before any cell is read."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fitline.options import Options
from fitline.support.errors import FitlineError, quoted
from fitline.tables.names import Names
from fitline.tables.table import Kind, Table
from fitline.terms.formula import Formula, parse_formula
from fitline.terms.grammar import Factors, as_column, parse_column, parse_terms
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.expression import ColumnName, Expression, Number

_IDENTIFIER = re.compile(
    r"(?i:_*(index|idx|no|nr|#|row|rownames?|(row|serial|record|case|obs|s|sl|sr)[ ._]*(no|nr|num|number)|"
    r"unnamed: \d+|index_level_\d+|id([ ._].*)?|.*[ ._]id)[._]*)|.*[a-z](Id|ID)"
)
_DATE = re.compile(r"(?i)date|time|day")
_DOT = Number(0.0)  # stands for a formula's `.` while its columns are not known
_CLASHES = (
    *(("--target", other) for other in ("--features", "--exclude", "--categorical", "--add", "--absorb", "--weights")),
    *(("--target", other) for other in ("--time", "--group")),
    *(("--exclude", other) for other in ("--features", "--categorical", "--absorb")),
    *(("--weights", other) for other in ("--features", "--categorical", "--absorb")),
)


@dataclass(frozen=True)
class Request:
    options: Options  # with what a formula says of the intercept
    names: Names
    target: Expression | None
    weights: Expression | None
    candidates: tuple[str, ...]  # columns that are features unless they are unfit; the last may be the target
    open_to_all: bool  # whether they are, or serve only to find the target
    named: tuple[Factors, ...]  # the terms in --features or the formula
    added: tuple[Factors, ...]
    excluded: tuple[Factors, ...]
    absorbed: tuple[Expression, ...]
    categorical: tuple[str, ...]
    suspects: frozenset[str]  # candidates whose names suggest an identifier
    unnamed: frozenset[str]
    formula: Formula | None
    time: Expression | None
    groups: tuple[Expression, ...]
    # Columns that are no candidates, but may show that the rows depend on each other.
    bystanders: tuple[str, ...]

    @staticmethod
    def of(table: Table, options: Options) -> "Request":
        names = Names(table.names)
        if options.target and "~" in options.target and names.find(options.target) is None and not options.formula:
            options = replace(options, target=None, formula=options.target)
        formula = None if options.formula is None else parse_formula(options.formula, names, [_DOT])
        target = None if options.target is None else parse_column(options.target, names, "--target")
        weights = None if options.weights is None else parse_column(options.weights, names, "--weights")
        named, added, excluded = (
            tuple(parse_terms(entries or (), names, option))
            for option, entries in (
                ("--features", options.features),
                ("--add", options.add),
                ("--exclude", options.exclude),
            )
        )
        categorical = tuple(_columns(parse_terms(options.categorical, names, "--categorical")))
        absorbed = [as_column(each, "--absorb") for each in parse_terms(options.absorb, names, "--absorb")]
        time = None if options.time is None else parse_column(options.time, names, "--time")
        groups = tuple(as_column(each, "--group") for each in parse_terms(options.group, names, "--group"))
        groups = tuple(dict.fromkeys(groups))
        if options.group:
            options = replace(options, group=tuple(each.name for each in groups))
        open_to_all = options.features is None
        if formula:
            target, absorbed = formula.target, [*formula.absorbed, *absorbed]
            open_to_all = any(_DOT in term for term in formula.terms)
            named = tuple(filter(None, (tuple(each for each in term if each != _DOT) for term in formula.terms)))
            named = tuple(term for term in named if not _uses_any(term, set(_plain(excluded))))
        # Absorbed levels add up to a constant, so such a model always has one.
        intercept = bool(absorbed) or (options.intercept and (formula is None or formula.intercept))
        options = (
            replace(options, absorb=tuple(each.name for each in absorbed), intercept=intercept)
            if formula or absorbed
            else options
        )

        _refuse_two_roles(
            target, weights, named, added, excluded, categorical, absorbed, formula is not None, time, groups
        )
        taken = {*_plain(excluded), *sources_of([each] for each in (target, weights, *absorbed) if each)}
        taken |= set(_plain([each] for each in groups)).difference(categorical)
        pool = table.names if open_to_all or target is None else ()
        candidates = tuple(name for name in pool if name not in taken)
        if formula and open_to_all:
            dotted = parse_formula(options.formula or "", names, tuple(map(ColumnName, candidates)))
            used = set(sources_of(dotted.terms))
            candidates = tuple(name for name in candidates if name in used)
        suspects = frozenset(
            name for name in candidates if name in table.unnamed or (table.has_header and _IDENTIFIER.fullmatch(name))
        )
        bystanders: tuple[str, ...] = ()
        if looks_for_dependence(options) and table.has_header:
            in_use = {
                *candidates,
                *sources_of([*named, *added, absorbed, [each for each in (target, weights) if each]]),
            }
            bystanders = tuple(
                name
                for name in table.names
                if name not in in_use and (_IDENTIFIER.fullmatch(name) or _DATE.search(name))
            )
        as_categories = tuple(
            dict.fromkeys(each if each.gives == "text" else Category(arguments=(each,)) for each in absorbed)
        )
        request = Request(
            options,
            names,
            target,
            weights,
            candidates,
            open_to_all,
            named,
            added,
            excluded,
            as_categories,
            categorical,
            suspects,
            table.unnamed,
            formula,
            time,
            groups,
            bystanders,
        )
        for name in categorical:
            if not (open_to_all or name in sources_of([*named, *added, as_categories])):
                raise FitlineError(f"--categorical names {quoted(name)}, which is not in --features. Add it there.")
        return request

    def for_kinds(self, kinds: Mapping[str, Kind]) -> "Request":
        """Once the columns' kinds are known, `C(a)` is a itself where that is a category."""
        named, added, excluded, (absorbed,) = (
            tuple(_simplified(terms, kinds)) for terms in (self.named, self.added, self.excluded, [self.absorbed])
        )
        return replace(self, named=named, added=added, excluded=excluded, absorbed=absorbed)

    @cached_property
    def insisted(self) -> frozenset[str]:
        """The columns that are never left out by default."""
        return frozenset([*self.categorical, *sources_of([*self.named, *self.added, self.absorbed])])

    @property
    def keys(self) -> tuple[Expression, ...]:
        """The time and the groups."""
        return (self.time, *self.groups) if self.time else self.groups

    def factors(self) -> Iterator[Expression]:
        """Those of the terms that the options name, and the absorbed categories."""
        return (factor for term in (*self.named, *self.added, self.absorbed) for factor in term)

    def wanted(self) -> dict[str, Kind | None]:
        """A column that options name only as a category is read as text. The others are read as their cells suggest."""
        as_levels: set[str] = set()
        as_they_are: set[str] = set()
        for factor in self.factors():
            if isinstance(factor, Category) and isinstance(factor.arguments[0], ColumnName):
                as_levels.add(factor.arguments[0].name)
            else:
                as_they_are.update(factor.sources())
        beside = sources_of([each] for each in (self.target, self.weights) if each)
        named = sources_of([*self.named, *self.added, self.absorbed])
        beside += sources_of([[self.time]] if self.time else [])
        keys = [*sources_of([self.groups]), *self.bystanders]
        wanted: dict[str, Kind | None] = dict.fromkeys([*self.candidates, *named, *beside, *keys])
        wanted.update(dict.fromkeys([*self.categorical, *sorted(as_levels.difference(as_they_are, beside))], "text"))
        return wanted

    def terms(self, features: Sequence[str], kinds: Mapping[str, Kind]) -> list[Factors]:
        """All that are asked for, but for --add. `features` are the candidates that are fit to be one."""
        columns = tuple(map(ColumnName, features))
        if not self.formula:
            return [(each,) for each in columns] if self.open_to_all else list(self.named)
        for nest in self.formula.nesting:
            if all(each.kind(kinds) != "text" for each in nest):
                raise FitlineError(
                    "In a formula, / nests terms within a category, but what stands before it is a number. "
                    "Write I(a/b) for a ratio, or a + a:b for a product."
                )
        formula = parse_formula(self.options.formula or "", self.names, columns) if self.open_to_all else self.formula
        excluded = set(_plain(self.excluded))
        return _simplified((term for term in formula.terms if not _uses_any(term, excluded)), kinds)


def looks_for_dependence(options: Options) -> bool:
    """Where no option names it, and it could change a choice or a check."""
    return not (options.time or options.group) and (options.checks or options.makes_choice)


def is_named_like_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None


def _simplified(terms: Iterable[Factors], kinds: Mapping[str, Kind]) -> list[Factors]:
    def plain(factor: Expression) -> Expression:
        while isinstance(factor, Category) and factor.arguments[0].kind(kinds) == "text":
            factor = factor.arguments[0]
        return factor

    return list(dict.fromkeys(tuple(map(plain, term)) for term in terms))


def sources_of(terms: Iterable[Sequence[Expression]]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for factor in term for name in factor.sources()))


def _uses_any(term: Factors, columns: set[str]) -> bool:
    return bool(columns) and not columns.isdisjoint(sources_of([term]))


def _plain(terms: Iterable[Sequence[Expression | None]]) -> list[str]:
    """Those that are one column as it is."""
    return [term[0].name for term in terms if len(term) == 1 and isinstance(term[0], ColumnName)]


def _columns(terms: Iterable[Factors]) -> Iterator[str]:
    for term in terms:
        if not _plain([term]):
            name = as_column(term, "--categorical").name
            raise FitlineError(
                f"--categorical takes columns. For the levels of a term, use --add {quoted(f'C({name})')}."
            )
        yield term[0].name


def _refuse_two_roles(
    target: Expression | None,
    weights: Expression | None,
    named: Sequence[Factors],
    added: Sequence[Factors],
    excluded: Sequence[Factors],
    categorical: Sequence[str],
    absorbed: Sequence[Expression],
    in_formula: bool,
    time: Expression | None,
    groups: Sequence[Expression],
) -> None:
    # A target such as y/size may be predicted from size.
    of_target = target.sources() if target and len(target.sources()) == 1 else ()
    if in_formula and (both := set(of_target).intersection(sources_of(named))):
        raise FitlineError(f"{quoted(min(both))} stands on both sides of the formula. Leave it out of one.")
    uses = {
        "--target": of_target,
        "--weights": _plain([[weights]]),
        "--features": [] if in_formula else sources_of(named),
        "--exclude": _plain(excluded),
        "--categorical": categorical,
        "--add": sources_of(added),
        "--absorb": _plain([each] for each in absorbed),
        "--time": _plain([[time]]),
        "--group": _plain([each] for each in groups),
    }
    for first, second in _CLASHES:
        if both := set(uses[first]).intersection(uses[second]):
            raise FitlineError(f"{quoted(min(both))} is named in both {first} and {second}. Leave it out of one.")
