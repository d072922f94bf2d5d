"""The fix that takes columns out of a model, whichever options put them in."""

from collections.abc import Iterator, Sequence

from fitline.checks.case import Case
from fitline.checks.finding import Fix
from fitline.checks.phrases import typed
from fitline.support.errors import listed, quoted
from fitline.tables.names import Names
from fitline.terms.grammar import parse_terms
from fitline.terms.written import sources_of


def without(case: Case, columns: Sequence[str]) -> tuple[str, Fix]:
    """What to do, in words that start in lower case, and as a fix. That is empty where a formula must be edited."""
    options, encoding = case.options, case.encoding
    gone, names = encoding.sources(tuple(columns)), Names(encoding.sources(encoding.needed))
    them = listed(map(quoted, gone))
    if options.formula and not set(gone).isdisjoint(encoding.sources(encoding.absorbed)):
        return f"take {them} out of the formula", {}
    fix: Fix = {}
    for option in ("features", "add", "categorical", "absorb"):
        given = getattr(options, option) or ()
        if (kept := list(_kept(given, gone, names, option))) != list(given):
            fix[option] = kept
    references = [each for each in options.reference if names.find(each.partition("=")[0]) not in gone]
    if len(references) < len(options.reference):
        fix["reference"] = references
    steps = [f"take {them} out of {listed(f'--{option}' for option in fix)}"] if fix else []
    if options.features is None:
        fix["exclude"] = [*options.exclude, *gone]
        steps.append(f"use {typed('--exclude', ','.join(gone))}")
    return " and ".join(steps), fix


def _kept(entries: Sequence[str], gone: Sequence[str], names: Names, option: str) -> Iterator[str]:
    """An entry may hold several terms. One that uses none of these columns stays as it was typed."""
    for entry in entries:
        terms = list(parse_terms([entry], names, f"--{option}"))
        kept = [term for term in terms if set(gone).isdisjoint(sources_of([term]))]
        if len(kept) == len(terms):
            yield entry
        else:
            yield from ("*".join(factor.name for factor in term) for term in kept)
