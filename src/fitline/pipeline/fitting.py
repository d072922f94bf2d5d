"""The pipeline: table -> terms -> summary -> solver -> statistics and checks -> result."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.inference.dependencies import dependent_terms
from fitline.inference.identities import Identities
from fitline.inference.residuals import Sampler
from fitline.model.records import Inputs, RowCounts
from fitline.model.result import Fitted
from fitline.options import Options
from fitline.pipeline.assessing import assess, sample_size
from fitline.pipeline.describing import notes
from fitline.search.auto.builder import build
from fitline.search.choice import Choice, choose
from fitline.search.dependence import looked_at
from fitline.solvers.batches import refuse_dask
from fitline.solvers.solution import Solution
from fitline.summary.absorbing import absorb
from fitline.tables.opening import surveying_if_surprised
from fitline.tables.table import Table
from fitline.terms.averages import with_averages
from fitline.terms.census import Census
from fitline.terms.design import Design, learn
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows, joined
from fitline.terms.terms import LeftOut, without


def fit_table(table: Table, options: Options, inputs: Inputs) -> Fitted:
    if options.batch_size:
        refuse_dask(table)
    return surveying_if_surprised(lambda survey: _fit(table, options, inputs, survey))


def _fit(table: Table, options: Options, inputs: Inputs, survey: bool) -> Fitted:
    design = learn(table, options, survey=survey, folds=options.makes_choice)
    options = design.options
    if options.makes_choice:
        design = looked_at(design)
    design, choice, built = build(design) if options.auto else (design, choose(design, options), None)
    options = design.options
    solution, dependent, identities = _solve(design, choice)
    design = replace(design, encoding=_with_averages(design, solution))
    fitted = assess(design, choice, solution, identities)

    read, used = sum(design.data.counts.read), sum(design.data.counts.used)
    result = fitted.result.amended(
        degree=choice.degree,
        rows=RowCounts(read, used, read - used),
        left_out=_without_levels_of(design.left_out, choice.dropped) + choice.dropped + dependent,
        degrees=choice.degrees,
        alphas=choice.alphas,
        target_by_default=options.target is None and options.formula is None,
        missing=dict(design.data.counts.missing),
        source=table.description,
        notes=tuple(notes(design, fitted, options)),
    )
    if built:
        result = result.amended(auto=built.found, importance=built.importance)
    inputs = replace(inputs, habits=dict(design.reader.habits))
    return replace(fitted, result=result, inputs=inputs)


def _without_levels_of(left_out: tuple[LeftOut, ...], dropped: tuple[LeftOut, ...]) -> tuple[LeftOut, ...]:
    """Nothing need be said of a dropped category's levels."""
    starts = tuple(f"{each.name}=" for each in dropped)
    return tuple(each for each in left_out if not each.name.startswith(starts))


def _solve(design: Design, choice: Choice) -> tuple[Solution, tuple[LeftOut, ...], tuple[Identities, ...]]:
    """The solution, the terms that it leaves out for depending on others, and how they depend."""
    basis = choice.basis
    solution = choice.solver.solve(design.data, basis, choice.summary)
    if solution.penalty or solution.kept[1:].all():
        return solution, (), ()
    dependent, kept = dependent_terms(solution, design.encoding), solution.kept[1:]
    identities, products = Identities.of(solution, design.encoding), basis.terms.products
    gone = {products[place] for place in np.flatnonzero(~kept)}
    # Undoing a shift moves part of a term's coefficient to its divisors, so a kept term needs those kept too.
    if any(
        basis.shifts[variable] and without(products[place], variable) in gone
        for place in np.flatnonzero(kept)
        for variable in products[place]
    ):
        smaller = choice.solver.basis(basis.terms.subset(kept), design.data.preview, basis.intercept)
        smaller, summary = absorb(design.data, smaller)
        solution, more, further = _solve(design, replace(choice, basis=smaller, summary=summary))
        dependent, identities = dependent + more, identities + further
    return solution, dependent, identities


def _with_averages(design: Design, solution: Solution) -> Encoding:
    """The summary gives most of them. A column that is only in products or expressions costs a pass."""
    encoding = design.encoding
    if solution.summarised:
        encoding = with_averages(encoding, solution.basis, solution.summary.means)
    elif solution.problem:
        encoding = with_averages(encoding, solution.basis, solution.problem.means)
    lacking = [column.name for column in encoding.columns if column.mean is None and not column.shares]
    if lacking and not solution.basis.terms.by_column(encoding.variables).keys().isdisjoint(lacking):
        census = design.data.reduce(partial(Census.of, design.encoding, ()), operator.add)
        encoding = replace(encoding, columns=tuple(map(census.taught, encoding.columns)))
    return encoding


def sample_table(table: Table, options: Options) -> tuple[Encoding, Rows, int]:
    """What a fit would see, without one: the encoding, a sample of the used rows, and their number."""

    def sample(survey: bool) -> tuple[Encoding, Rows, int]:
        design = learn(table, options, survey=survey, folds=False)
        total = design.data.used_rows()
        sampler = Sampler(total / sample_size(len(design.encoding.columns)), options.seed)
        return (
            design.encoding,
            joined(design.data.reduce(lambda rows: [rows.take(sampler.chosen(rows))], operator.add)),
            total,
        )

    return surveying_if_surprised(sample)
