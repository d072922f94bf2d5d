"""The terms that the options and the formula name, parsed. No column may have two roles among them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fitline.options import EachOptions, Options
from fitline.support.errors import FitlineError, quoted
from fitline.tables.names import Names
from fitline.terms.formula import Formula, parse_formula
from fitline.terms.grammar import Factors, as_column, parse_column, parse_terms
from fitline.terms.kinds.expression import ColumnName, Expression, Number

_DOT = Number(0.0)  # stands for a formula's `.` while its columns are not known
_CLASHES = {
    "--target": ("--features", "--exclude", "--categorical", "--add", "--absorb", "--weights", "--time", "--group"),
    "--by": ("--target", "--time"),
    "--exclude": ("--features", "--categorical", "--absorb"),
    "--weights": ("--features", "--categorical", "--absorb"),
}


@dataclass(frozen=True)
class Written:
    options: Options  # with what a formula says of the intercept and the absorbed categories
    names: Names
    target: Expression | None
    weights: Expression | None
    open_to_all: bool  # whether columns that nothing names are features too
    named: tuple[Factors, ...]  # the terms in --features or the formula
    added: tuple[Factors, ...]
    excluded: tuple[Factors, ...]
    absorbed: tuple[Expression, ...]
    categorical: tuple[str, ...]
    time: Expression | None
    groups: tuple[Expression, ...]
    by: tuple[Expression, ...]  # the keys of a fit for each group
    formula: Formula | None = None

    @property
    def beside_terms(self) -> list[Expression]:
        """The target and the weights, of those that are named."""
        return [each for each in (self.target, self.weights) if each]


def parse(options: Options, names: Names) -> Written:
    if options.target and "~" in options.target and names.find(options.target) is None and not options.formula:
        options = replace(options, target=None, formula=options.target)
    formula = None if options.formula is None else parse_formula(options.formula, names, [_DOT])
    written = _of_options(options, names)
    if formula:
        written = _with_formula(written, formula)
    _refuse_two_roles(written)
    if formula or written.absorbed:
        # Absorbed levels add up to a constant, so such a model always has one.
        intercept = bool(written.absorbed) or (options.intercept and (formula is None or formula.intercept))
        options = replace(options, absorb=tuple(each.name for each in written.absorbed), intercept=intercept)
    if written.groups:
        options = replace(options, group=tuple(each.name for each in written.groups))
    return replace(written, options=options)


def _of_options(options: Options, names: Names) -> Written:
    def column(text: str | None, option: str) -> Expression | None:
        return None if text is None else parse_column(text, names, option)

    def columns(entries: Sequence[str], option: str) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(as_column(each, option) for each in parse_terms(entries, names, option)))

    return Written(
        options,
        names,
        target=column(options.target, "--target"),
        weights=column(options.weights, "--weights"),
        open_to_all=options.features is None,
        named=tuple(parse_terms(options.features or (), names, "--features")),
        added=tuple(parse_terms(options.add, names, "--add")),
        excluded=tuple(parse_terms(options.exclude, names, "--exclude")),
        categorical=tuple(_column_names(parse_terms(options.categorical, names, "--categorical"))),
        absorbed=columns(options.absorb, "--absorb"),
        time=column(options.time, "--time"),
        groups=columns(options.group, "--group"),
        by=columns(options.by, "--by") if isinstance(options, EachOptions) else (),
    )


def _with_formula(written: Written, formula: Formula) -> Written:
    without_dot = (tuple(each for each in term if each != _DOT) for term in formula.terms)
    return replace(
        written,
        formula=formula,
        target=formula.target,
        open_to_all=any(_DOT in term for term in formula.terms),
        named=tuple(not_using(filter(None, without_dot), plain_columns(written.excluded))),
        absorbed=(*formula.absorbed, *written.absorbed),
    )


def sources_of(terms: Iterable[Sequence[Expression]]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for factor in term for name in factor.sources()))


def not_using(terms: Iterable[Factors], columns: Iterable[str]) -> list[Factors]:
    unwanted = set(columns)
    return [term for term in terms if not unwanted or unwanted.isdisjoint(sources_of([term]))]


def plain_columns(terms: Iterable[Sequence[Expression | None]]) -> list[str]:
    """The terms that are one column as it is."""
    return [term[0].name for term in terms if len(term) == 1 and isinstance(term[0], ColumnName)]


def _column_names(terms: Iterable[Factors]) -> Iterator[str]:
    for term in terms:
        if not plain_columns([term]):
            name = as_column(term, "--categorical").name
            raise FitlineError(
                f"--categorical takes columns. For the levels of a term, use --add {quoted(f'C({name})')}."
            )
        yield term[0].name


def _refuse_two_roles(written: Written) -> None:
    # A target such as y/size may be predicted from size.
    of_target = written.target.sources() if written.target and len(written.target.sources()) == 1 else ()
    if written.formula and (both := set(of_target).intersection(sources_of(written.named))):
        raise FitlineError(f"{quoted(min(both))} stands on both sides of the formula. Leave it out of one.")
    uses = {
        "--target": of_target,
        "--weights": plain_columns([[written.weights]]),
        "--features": [] if written.formula else sources_of(written.named),
        "--exclude": plain_columns(written.excluded),
        "--categorical": written.categorical,
        "--add": sources_of(written.added),
        "--absorb": plain_columns([each] for each in written.absorbed),
        "--time": plain_columns([[written.time]]),
        "--group": plain_columns([each] for each in written.groups),
        "--by": plain_columns([each] for each in written.by),
    }
    for first, others in _CLASHES.items():
        for second in others:
            if both := set(uses[first]).intersection(uses[second]):
                raise FitlineError(f"{quoted(min(both))} is named in both {first} and {second}. Leave it out of one.")
