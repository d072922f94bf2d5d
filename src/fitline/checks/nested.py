"""Categories whose levels each lie within one group. A new group has new levels, of which a model knows nothing."""

import numpy as np

from fitline.checks.case import NO_WORSE, WORTHWHILE, Case
from fitline.checks.finding import Fix
from fitline.checks.large_categories import terms_of
from fitline.checks.promises import gain, of_refit
from fitline.checks.removal import without
from fitline.support.errors import listed, quoted
from fitline.terms.formula import words_in


def categories(case: Case) -> dict[str, bool]:
    """For each, whether it only repeats the group. There are none with a time, as later rows are of known groups."""
    dependence, rows, found = case.dependence, case.sample.rows, {}
    if dependence.time or not dependence.groups or rows.keys is None or case.options.auto:
        return {}
    labels, groups = np.unique(rows.keys[dependence.groups[0]], return_inverse=True)
    # One that was left out for repeating another counts, as it would take that one's place.
    fitted = {*case.solution.basis.terms.by_column(case.encoding.variables), *case.encoding.absorbed}
    for place, column in enumerate(case.encoding.columns):
        if column.kind == "text" and column.name in fitted and column.name != dependence.groups[0]:
            levels, first, codes = np.unique(case.columns[place], return_index=True, return_inverse=True)
            if np.array_equal(groups[first][codes], groups):
                found[column.name] = len(levels) == len(labels)
    return found


def described(case: Case, nested: dict[str, bool]) -> str:
    names, group, are_many = listed(map(quoted, nested)), quoted(case.dependence.groups[0]), len(nested) > 1
    seen = f"Each level of {names} lies within one group of {group}"
    if all(nested.values()):
        seen = f"{names} only {'repeat' if are_many else 'repeats'} the group, {group}"
    return f"{seen}, so the model can learn nothing about a new group from {'them' if are_many else 'it'}."


def came_unasked(case: Case, name: str) -> bool:
    """One that an option names is there on purpose, as fixed effects are. A penalty decides on it for itself."""
    is_in_formula = not set(words_in(case.options.formula or "")).isdisjoint(case.encoding.sources((name,)))
    return not (case.options.penalty or is_in_formula) and without(case, [name])[1].keys() == {"exclude"}


def advice(case: Case, names: list[str]) -> tuple[str, Fix]:
    """The trial has the columns back that were left out for being constant within the levels."""
    basis, places = case.solution.basis, [case.encoding.places[name] for name in names]
    action, fix = without(case, names)
    if case.options.select or not case.refits.are_possible:  # a selection would be made anew
        return f"To predict new groups, {action}.", fix
    before = case.refits.whole.held_out_rmse
    after = case.refits.by_least_squares(basis.subset(~terms_of(basis, places))).rmse or np.inf
    if after > NO_WORSE * before:
        return "Go by the error on new groups. (--exclude was tried: that error got worse.)", {}
    result = f"held-out error{of_refit(case)} is no worse"
    if after < (1 - WORTHWHILE / 3) * before:
        result = gain(case, before, after)
    return f"To predict new groups, {action}: {result}.", fix
