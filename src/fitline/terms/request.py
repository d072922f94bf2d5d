"""What the options ask of a table's columns, before any cell is read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fitline.options import EachOptions, Options
from fitline.support.errors import FitlineError, quoted
from fitline.tables.names import Names
from fitline.tables.table import Kind, Table
from fitline.terms.formula import parse_formula
from fitline.terms.grammar import Factors
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.expression import ColumnName, Expression
from fitline.terms.written import Written, not_using, parse, plain_columns, sources_of

_IDENTIFIER = re.compile(
    r"(?i:_*(index|idx|no|nr|#|row|rownames?|(row|serial|record|case|obs|s|sl|sr)[ ._]*(no|nr|num|number)|"
    r"unnamed: \d+|index_level_\d+|id([ ._].*)?|.*[ ._]id)[._]*)|.*[a-z](Id|ID)"
)
_DATE = re.compile(r"(?i)date|time|day")


@dataclass(frozen=True, kw_only=True)
class Request(Written):
    candidates: tuple[str, ...]  # columns that may be features, if `open_to_all`; the last may be the target
    suspects: frozenset[str]  # candidates whose names suggest an identifier
    unnamed: frozenset[str]
    bystanders: tuple[str, ...]  # columns that are no candidates, but may show that the rows depend on each other
    text_keys: frozenset[str]  # groups that are read as text, since they are labels or have too many digits

    @staticmethod
    def of(table: Table, options: Options) -> "Request":
        written = parse(options, Names(table.names))
        in_terms = sources_of([*written.named, *written.added, written.absorbed, written.by])
        for name in written.categorical:
            if not (written.open_to_all or name in in_terms):
                raise FitlineError(f"--categorical names {quoted(name)}, which is not in --features. Add it there.")
        candidates = _candidates(written, table)
        suspects = frozenset(
            name for name in candidates if name in table.unnamed or (table.has_header and _IDENTIFIER.fullmatch(name))
        )
        bystanders: tuple[str, ...] = ()
        if looks_for_dependence(written.options) and table.has_header:
            in_use = {*(candidates if written.open_to_all else ()), *in_terms, *sources_of([written.beside_terms])}
            others = (name for name in table.names if name not in in_use)
            bystanders = tuple(name for name in others if _IDENTIFIER.fullmatch(name) or _DATE.search(name))
        as_categories = (each if each.gives == "text" else Category(arguments=(each,)) for each in written.absorbed)
        written = replace(written, absorbed=tuple(dict.fromkeys(as_categories)))
        return Request(
            **vars(written),
            candidates=candidates,
            suspects=suspects,
            unnamed=table.unnamed,
            bystanders=bystanders,
            text_keys=frozenset(filter(table.is_label, plain_columns([each] for each in written.by))),
        )

    def for_kinds(self, kinds: Mapping[str, Kind]) -> "Request":
        """Once the columns' kinds are known, `C(a)` is a itself where that is a category."""
        named, added, excluded, (absorbed,) = (
            tuple(_simplified(terms, kinds)) for terms in (self.named, self.added, self.excluded, [self.absorbed])
        )
        named, added = (tuple(_less(terms, excluded)) for terms in (named, added))
        return replace(self, named=named, added=added, excluded=excluded, absorbed=absorbed)

    @cached_property
    def insisted(self) -> frozenset[str]:
        """The columns that are never left out by default."""
        return frozenset([*self.categorical, *sources_of([*self.named, *self.added, self.absorbed])])

    @property
    def keys(self) -> tuple[Expression, ...]:
        """The time and the groups."""
        return (*([self.time] if self.time else []), *self.groups, *self.by)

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
        beside = sources_of([self.beside_terms])
        named = sources_of([*self.named, *self.added, self.absorbed])
        beside += sources_of([[self.time]] if self.time else [])
        keys = [*sources_of([self.groups, self.by]), *self.bystanders]
        wanted: dict[str, Kind | None] = dict.fromkeys([*self.candidates, *named, *beside, *keys])
        labels = as_levels.union(self.text_keys).difference(as_they_are, beside)
        wanted.update(dict.fromkeys([*self.categorical, *sorted(labels)], "text"))
        return wanted

    def terms(self, features: Sequence[str], kinds: Mapping[str, Kind]) -> list[Factors]:
        """All that are asked for, but for --add. `features` are the candidates that are fit to be one."""
        columns = tuple(map(ColumnName, features))
        if not self.formula:
            return [(each,) for each in columns] if self.open_to_all else list(self.named)
        for nest in self.formula.nests:
            if all(each.kind(kinds) != "text" for each in nest):
                raise FitlineError(
                    "In a formula, / nests terms within a category, but what stands before it is a number. "
                    "Write I(a/b) for a ratio, or a + a:b for a product."
                )
        formula = parse_formula(self.options.formula or "", self.names, columns) if self.open_to_all else self.formula
        return _less(_simplified(not_using(formula.terms, plain_columns(self.excluded)), kinds), self.excluded)


def _candidates(written: Written, table: Table) -> tuple[str, ...]:
    if written.target and not written.open_to_all:
        return ()
    taken = {*plain_columns(written.excluded), *sources_of([written.beside_terms, written.absorbed])}
    taken |= set(plain_columns([each] for each in written.groups)).difference(written.categorical)
    if isinstance(written.options, EachOptions):
        taken |= set(plain_columns([each] for each in (*written.by, written.time)))
    free = tuple(name for name in table.names if name not in taken)
    if not written.formula:
        return free
    dotted = parse_formula(written.options.formula or "", written.names, tuple(map(ColumnName, free)))
    used = set(sources_of(dotted.terms))
    return tuple(name for name in free if name in used)


def looks_for_dependence(options: Options) -> bool:
    """Where no option names it, and it could change a choice or a check."""
    return not (options.time or options.group) and (options.checks or options.makes_choice)


def is_named_like_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None


def _less(terms: Iterable[Factors], excluded: Iterable[Factors]) -> list[Factors]:
    """Without the excluded terms. An excluded column is only no feature by default, so --add may still name it."""
    gone = [Counter(each) for each in excluded if not plain_columns([each])]
    return [term for term in terms if not gone or Counter(term) not in gone]


def _simplified(terms: Iterable[Factors], kinds: Mapping[str, Kind]) -> list[Factors]:
    def plain(factor: Expression) -> Expression:
        while isinstance(factor, Category) and factor.arguments[0].kind(kinds) == "text":
            factor = factor.arguments[0]
        return factor

    return list(dict.fromkeys(tuple(map(plain, term)) for term in terms))
