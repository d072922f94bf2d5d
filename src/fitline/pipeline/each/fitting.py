"""The pipeline with a batch axis: table -> terms -> a summary for each fit -> the batched solver -> result."""

from functools import partial

from fitline.model.many import ManyFits
from fitline.model.records import Inputs
from fitline.options import EachOptions
from fitline.pipeline.each.groups import fit_groups
from fitline.pipeline.each.plan import Plan
from fitline.pipeline.each.windows import fit_windows
from fitline.support import limits
from fitline.support.errors import FitlineError, counted
from fitline.tables.opening import surveying_if_surprised
from fitline.tables.table import Table
from fitline.terms.basis import Basis
from fitline.terms.design import Design, learn
from fitline.terms.groups import find_groups
from fitline.terms.origins import BatchBasis


def fit_each(table: Table, options: EachOptions, inputs: Inputs) -> ManyFits:
    return surveying_if_surprised(partial(_fit, table, options, inputs))


def _fit(table: Table, options: EachOptions, inputs: Inputs, survey: bool) -> ManyFits:
    design = learn(table, options, survey=survey, folds=False)
    if design.encoding.absorbed:
        raise FitlineError("Many fits absorb no levels. Name that column in --by, or write it as C(name) before the |.")
    limits.check_terms(design.expansion.size(options.degree), limits.EACH_TERMS, " for each of many fits")
    terms = design.expansion.terms(options.degree)
    basis = BatchBasis.of(Basis.choose(terms, design.data.preview, design.options.intercept))
    if options.window is not None:
        _check_window(design, basis, options)
    groups = None
    if names := [each.name for each in design.request.by]:
        # Windows hold no sums for a group, and have a limit of their own.
        vet = partial(limits.check_groups, terms=len(terms) if options.window is None else 0, bound="at least ")
        groups = find_groups(table, design.reader, names, design.request.categorical, vet, survey)
    plan = Plan(design, table, options, inputs, terms, basis, groups)
    return fit_groups(plan) if options.window is None else fit_windows(plan)


def _check_window(design: Design, basis: BatchBasis, options: EachOptions) -> None:
    if isinstance(options.window, int) and options.window < basis.least_rows:
        raise FitlineError(
            f"A window of {counted(options.window, 'row')} is too short for {basis.least_rows} coefficients. Make "
            f"--window at least {basis.least_rows + 1}, which leaves a row for the errors, or use fewer terms."
        )
    if design.census.distributions or design.census.filled:
        raise FitlineError(
            "spline() and missing() learn from all the rows, so a window would know of later ones. Use other terms."
        )
