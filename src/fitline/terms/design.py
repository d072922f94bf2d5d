"""The design of a fit: a table's used rows, their encoding, and the terms that can be built from it."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fitline.options import EachOptions, Options
from fitline.support import limits
from fitline.support.errors import FitlineError, counted, quoted, tallied
from fitline.tables.table import Kind, Reader, Table
from fitline.terms.categories import Categories
from fitline.terms.census import Census
from fitline.terms.clocks import learn_clocks
from fitline.terms.dataset import Counts, Dataset, Key
from fitline.terms.dependence import Dependence, named_keys, require_enough, suspected_keys
from fitline.terms.derived import deriving
from fitline.terms.encoding import Column, Encoding, Unseen
from fitline.terms.expansion import Expansion
from fitline.terms.keyed_splits import KeyedSplit
from fitline.terms.keys import KeyColumn
from fitline.terms.kinds.expression import ColumnName, Expression
from fitline.terms.kinds.missing import Missing
from fitline.terms.kinds.spline import Spline
from fitline.terms.profile import Profile, Profiler
from fitline.terms.request import Request, looks_for_dependence
from fitline.terms.roles import Roles, assign, is_settled, most_unnamed, refuse_unreadable
from fitline.terms.rows import Rows
from fitline.terms.splits import FOLDS
from fitline.terms.tally import Tally
from fitline.terms.terms import LeftOut, Variable, polynomial_size


@dataclass(frozen=True)
class Design:
    table: Table
    request: Request
    options: Options  # with what a formula says
    data: Dataset
    encoding: Encoding
    reader: Reader
    unseen: Unseen  # what its rows make of a label that is no level
    expansion: Expansion
    left_out: tuple[LeftOut, ...]
    census: Census
    spellings: Mapping[str, list[list[str]]]  # of each category, the sets of labels that were merged or kept apart
    dependence: Dependence
    keys: tuple[KeyColumn, ...]  # those that the rows carry
    suspects: tuple[KeyColumn, ...]  # those along which the residuals have yet to be looked at
    tallies: dict[str, Tally] = field(default_factory=dict)  # of the training rows, as they become known

    def tally(self, column: str) -> Tally:
        """The training rows at each key of a column."""
        if column not in self.tallies:
            self.tallies[column] = self.data.tally(column)
        return self.tallies[column]

    def carrying(self, keys: tuple[KeyColumn, ...]) -> "Design":
        """With rows that have these keys."""
        if keys == self.keys:
            return self
        return replace(self, keys=keys, data=replace(self.data, load=partial(self.data.load, keys=keys)))  # type: ignore[call-arg]

    def without_fold(self, fold: int) -> Dataset:
        """The rows as a model that was fitted on the other folds sees them."""
        return self.encoded(self.census.of_folds(self.encoding, [each for each in range(FOLDS) if each != fold]))

    def filled_from(self, segments: Key, trains: Sequence[tuple[int, ...]]) -> list[Dataset]:
        """The rows with missing numbers filled from each of these sets of segments. This takes a pass."""
        columns = (
            each._replace(fill=np.nan) if each.name in self.census.filled else each for each in self.encoding.columns
        )
        unfilled = replace(self.encoding, columns=tuple(columns))

        def take(rows: Rows) -> Census:
            own = segments(rows)
            return Census.of(unfilled, (), replace(rows, groups=np.where(own < 0, FOLDS, own)))

        census = self.encoded(unfilled).reduce(take, operator.add)
        return [self.encoded(census.of_folds(self.encoding, each)) for each in trains]

    def encoded(self, encoding: Encoding, dates: tuple[str, ...] = ()) -> Dataset:
        """The same rows under another encoding."""
        return replace(self.data, load=partial(encoding.load, self.reader, "average", keys=self.keys, dates=dates))


def learn(table: Table, options: Options, *, survey: bool, folds: bool) -> Design:
    """Without `survey` the design may rest on the first rows, and a pass over it may raise `SurpriseError`."""
    request = Request.of(table, options)
    options = request.options
    most_terms = limits.PENALISED_TERMS if options.penalty or options.auto else limits.SUMMARY_TERMS
    limits.check_terms(len(request.named) or len(request.candidates) - (request.target is None), most_terms)

    request, own, derived, profile, whole = _read(table, request, most_terms, survey)
    reader = deriving(own, derived, {})
    roles = assign(request, table, reader, profile, whole=whole)

    asked = request.terms(roles.features, own.kinds)
    factors = list(dict.fromkeys(factor for term in (*asked, *request.added, request.absorbed) for factor in term))
    are_inputs = all(factor.reads_cells for factor in factors)
    inputs = factors if are_inputs else list(dict.fromkeys(each for factor in factors for each in factor.inputs()))
    labels = {each.name: profile.labels[each.name] for each in inputs if each.name in profile.labels}
    categories = Categories.of(request, labels)
    draft = _draft(request, roles.target, _columns(inputs, reader.kinds, categories, options), derived, own.kinds)

    unseen: Unseen = "average" if whole else "surprise"
    keys = tuple(named_keys(request, reader, profile, whole))
    needs_folds = folds or any(column.fill is not None for column in draft.columns)
    data = _divided(Dataset(table, partial(draft.load, reader, unseen, keys=keys), ()), options, keys, needs_folds)
    splines = [each for each in factors if type(each) is Spline]
    census = _census(data, draft, splines, profile if whole else None, options)
    columns = tuple(map(categories.with_reference, map(census.taught, draft.columns)))
    expansion = Expansion(
        asked,
        request.added,
        request.excluded,
        request.absorbed,
        {each: column.levels for each, column in zip(inputs, columns, strict=True) if column.kind == "text"},
        {each: each.with_knots(census.distributions[each.arguments[0]]) for each in splines},
        intercept=options.intercept,
        degree=1 if options.degree == "auto" else options.degree,
        most_terms=most_terms,
    )
    variables = draft.variables if are_inputs and not draft.categories else expansion.variables
    absorbed = tuple(each.name for each in request.absorbed)
    clocks = learn_clocks(table, own, draft.derived.values())
    encoding = replace(draft, columns=columns, variables=variables, absorbed=absorbed, clocks=clocks)
    # After a census, a label that is no level can only be one without a training row.
    unseen = "average" if data.counts.read else unseen
    return Design(
        table,
        request,
        options,
        replace(data, load=partial(encoding.load, reader, unseen, keys=keys), labels=encoding.labels),
        encoding,
        reader,
        unseen,
        expansion,
        (*roles.left_out, *_without_terms(draft, encoding, census)),
        census,
        categories.spellings,
        Dependence(request.time.name if request.time else None, tuple(each.name for each in request.groups)),
        keys,
        _suspects(request, reader, roles, keys),
    )


def _draft(
    request: Request,
    target: str,
    columns: tuple[Column, ...],
    derived: Mapping[str, Expression],
    kinds: Mapping[str, Kind],
) -> Encoding:
    """An encoding whose variables are still the columns. A model does not read its time or groups in new rows."""
    modelled = {target, *(each.name for each in (*columns, request.weights, *request.by) if each)}
    derived = {name: each for name, each in derived.items() if name in modelled}
    return Encoding(
        columns,
        tuple(Variable(each.name) for each in columns),
        target,
        request.weights.name if request.weights else None,
        request.options.log_target,
        derived=derived,
        source_kinds={name: kinds[name] for each in derived.values() for name in each.sources()},
    )


def _divided(data: Dataset, options: Options, keys: tuple[KeyColumn, ...], needs_folds: bool) -> Dataset:
    """With the split that the options ask for."""
    if not isinstance(options, EachOptions):  # there a fit that has lost its rows says so itself
        data = replace(data, vet=_vet)
    if options.split and keys:
        seen = data.tally(keys[0].name)
        require_enough(keys[0].name, keys[0].role, seen)
        return replace(data, split=KeyedSplit.by(keys[0].name, keys[0].role, seen, options.split, options.seed))
    return data.divided(options.split, options.seed) if options.split or needs_folds else data


def _suspects(request: Request, reader: Reader, roles: Roles, keys: tuple[KeyColumn, ...]) -> tuple[KeyColumn, ...]:
    if request.time and (request.options.checks or request.options.makes_choice):
        return keys[:1]  # the residuals may wander along it
    return suspected_keys(reader, roles.identifiers, roles.target) if looks_for_dependence(request.options) else ()


def _read(
    table: Table, request: Request, most_terms: int, survey: bool
) -> tuple[Request, Reader, dict[str, Expression], Profile, bool]:
    """Settles how the columns are read, and profiles them as `_profile` does."""
    reader = table.reader(request.wanted(), survey=survey)
    refuse_unreadable(request, reader)
    known = request.for_kinds(reader.kinds)
    derived = _derived(known, reader.kinds)
    profile, whole = _profile(table, known, deriving(reader, derived, {}), most_terms, survey)
    if long := profile.overlong - request.text_keys:
        return _read(table, replace(request, text_keys=request.text_keys | long), most_terms, survey)
    return known, reader, derived, profile, whole


def _derived(request: Request, kinds: Mapping[str, Kind]) -> dict[str, Expression]:
    """What the reader must compute, by name. Every expression's arguments are checked on the way."""
    beside = [*request.beside_terms, *request.keys]
    inputs = [each for factor in request.factors() if factor.kind(kinds) for each in factor.inputs()]
    derived = {each.name: each for each in (*beside, *inputs) if not isinstance(each, ColumnName)}
    if both := derived.keys() & kinds.keys():
        raise FitlineError(f"{quoted(min(both))} is both a column and a term made from others. Rename the column.")
    return derived


def _profile(table: Table, request: Request, reader: Reader, most_terms: int, survey: bool) -> tuple[Profile, bool]:
    """That of as few rows as will do, and whether they are the whole table."""
    named = {each.name for factor in request.factors() for each in factor.inputs()}.union(request.categorical)
    most_levels = dict.fromkeys(named, most_terms + 1) | {
        each.name: limits.ABSORBED_LEVELS for each in request.absorbed
    }
    # A time that is text needs all its labels, to put them in order.
    ordered = [request.time.name] if request.time and reader.kinds[request.time.name] == "text" else []
    most_levels = dict.fromkeys(ordered, limits.ABSORBED_LEVELS) | most_levels
    profiler = Profiler(
        reader,
        request.suspects,
        most_levels,
        request.weights.name if request.weights else None,
        most_unnamed(request),
        [each.name for each in (*request.groups, *request.by)],
    )
    profile, whole = profiler.first_rows(table)
    _refuse_early(request, profile, most_terms)
    if whole or (not (survey or ordered) and is_settled(request, profile, named & profile.labels.keys())):
        return profile, whole
    return profiler.all_rows(table), True


def _refuse_early(request: Request, profile: Profile, most_terms: int) -> None:
    """The first rows are enough to refuse a degree that is far too high, before a large file is read."""
    options = request.options
    if options.degree not in (1, "auto"):
        pool = [term[0].name for term in request.named if len(term) == 1]
        pool = pool or list(request.candidates[: None if request.target else -1])
        sure = [
            name for name in pool if name in profile.ranges and profile.varies(name) and name not in request.suspects
        ]
        terms = polynomial_size(len(sure), 0, int(options.degree))
        limits.check_terms(terms, most_terms)
        if (terms > limits.SUMMARY_TERMS or options.loss == "huber") and not options.split:
            limits.check_held(min(profile.present.values()), terms, "This fit", "at least ")


def _columns(
    inputs: Sequence[Expression], kinds: Mapping[str, Kind], categories: Categories, options: Options
) -> tuple[Column, ...]:
    """They know every label seen, and keep the missing values that are to be filled."""
    marked = {each.arguments[0].name for each in inputs if type(each) is Missing}
    columns = []
    if marked:
        marked |= {each.name for each in inputs if marked.issuperset(each.sources()) and not isinstance(each, Missing)}
    for name in (each.name for each in inputs):
        is_filled = options.missing == "impute" or options.auto or name in marked
        if kinds[name] == "text":
            columns.append(categories.column(name, is_filled=is_filled))
        else:
            columns.append(
                Column(name, "date" if kinds[name] == "date" else "number", (), float("nan") if is_filled else None)
            )
    return tuple(columns)


def _census(
    data: Dataset, draft: Encoding, splines: Sequence[Spline], whole: Profile | None, options: Options
) -> Census:
    """An empty one, where every label is sure to have a training row and nothing else is to be learned."""
    take = partial(Census.of, draft, [each.arguments[0] for each in splines])
    if not splines and all(column.fill is None for column in draft.columns):
        is_complete = whole is not None and all(whole.present[name] == whole.rows for name in draft.needed)
        if not draft.categories or (is_complete and not options.split):
            return Census()
        if not whole and not options.split:
            first, load = data.table.preview() or next(iter(data.table.parts())), data.load
            outcome = data.table.runner([first], lambda _, payload: (0, take(load(payload, True)[1])), operator.add)
            if not outcome.failed and all(weights.all() for weights in outcome.unwrap().weights.values()):
                return Census()
    census: Census = data.reduce(take, operator.add)
    return census


def _without_terms(draft: Encoding, encoding: Encoding, census: Census) -> Iterable[LeftOut]:
    """The categories and levels that the fitted rows leave with nothing to estimate."""
    for drafted, column in zip(draft.columns, encoding.columns, strict=True):
        if column.kind != "text" or column.name in encoding.absorbed:
            continue
        if len(column.levels) == 1 and all(variable.column != column.name for variable in encoding.variables):
            yield LeftOut(column.name, "constant in the rows that are fitted")
        reason = "no training row has this level, so it is scored as the average level"
        yield from (LeftOut(f"{column.name}={level}", reason) for level in census.untrained(drafted))


def _vet(counts: Counts) -> None:
    """Refuse a fit that has lost most of its rows."""
    used = sum(counts.used)
    if counts.incomplete > used:
        raise FitlineError(
            f"{counts.incomplete:,} of {counted(counts.incomplete + used, 'row')} would be dropped for missing values, "
            f"in {tallied(counts.missing)}. Leave such columns out with --exclude, or fill features with "
            "--missing impute. A row with no target cannot be used."
        )
