"""The design of a fit: a table's used rows, their encoding, and the terms that can be built from it."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from fitline.options import Options
from fitline.passes.outcome import Outcome
from fitline.support import limits
from fitline.support.errors import FitlineError, counted, listed, quoted
from fitline.tables.table import Reader, Table
from fitline.terms.census import Census, sorted_levels
from fitline.terms.dataset import Dataset
from fitline.terms.encoding import MISSING_LEVEL, Column, Encoding
from fitline.terms.grammar import Factor
from fitline.terms.profile import Profile, Profiler
from fitline.terms.roles import Request, Roles, assign, is_settled
from fitline.terms.terms import LeftOut, Product, Terms, Variable, polynomial, polynomial_size


@dataclass(frozen=True)
class Design:
    data: Dataset
    encoding: Encoding
    reader: Reader
    numbers: list[int]  # the variables that are numeric features
    levels: list[int]  # the variables that are levels of features
    added: list[Product]
    left_out: tuple[LeftOut, ...]
    census: Census
    most_terms: int

    def terms(self, degree: int) -> Terms:
        if degree == 1 and not self.added and self.size(1) == len(self.encoding.variables) <= self.most_terms:
            return Terms.complete(len(self.encoding.variables), 1)
        products = polynomial(self.numbers, self.levels, degree, self.most_terms) + self.added
        return Terms.of(len(self.encoding.variables), products)

    def size(self, degree: int) -> int:
        """At least the number of terms, without building them."""
        return polynomial_size(len(self.numbers), len(self.levels), degree) + len(self.added)

    def without_fold(self, fold: int) -> Dataset:
        """The rows as a model that was fitted on the other folds sees them."""
        encoding = self.census.without_fold(self.encoding, fold)
        return replace(self.data, load=partial(encoding.load, self.reader, False))


def learn(table: Table, settings: Options, *, survey: bool, folds: bool) -> Design:
    """Without `survey` the design may rest on the first rows, and a pass over it may raise `SurpriseError`."""
    request = Request.of(table, settings)
    most_terms = limits.PENALISED_TERMS if settings.penalty else limits.SUMMARY_TERMS
    limits.check_terms(len(request.features or request.candidates[request.target is None :]), most_terms)
    reader = table.reader(request.wanted(), survey=survey)
    profiler = Profiler(reader, request.suspects, request.insisted, request.weights)
    profile, whole = profiler.first_rows(table)
    _refuse_early(request, profile, settings, most_terms)
    if not whole and (survey or not is_settled(request, reader, profile)):
        profile, whole = profiler.all_rows(table), True
    roles = assign(request, table, reader, profile, settings.intercept)

    draft = _draft(request, roles, reader, profile, settings)
    vet = partial(_vet, table, profiler, draft)
    data = Dataset(table, partial(draft.load, reader, not whole), (), vet=vet)
    if settings.split or folds or settings.missing == "impute":
        data = data.divided(settings.split, settings.seed)
    census = _take_census(data, draft, profile if whole else None, settings)

    variables, left_out = _variables(draft, census, request, roles, settings.intercept)
    encoding = replace(draft, columns=tuple(map(census.taught, draft.columns)), variables=variables)
    labels = (*(variable.column for variable in variables), roles.target, request.weights or "weights")
    features, places = set(roles.features), {variable: place for place, variable in enumerate(variables)}
    own = [place for variable, place in places.items() if variable.column in features and not variable.log]
    return Design(
        replace(data, load=partial(encoding.load, reader, not whole), labels=labels),
        encoding,
        reader,
        [place for place in own if variables[place].level is None],
        [place for place in own if variables[place].level is not None],
        [each for term in request.added for each in _products(term, encoding, places, most_terms)],
        roles.left_out + left_out,
        census,
        most_terms,
    )


def _refuse_early(request: Request, profile: Profile, settings: Options, most_terms: int) -> None:
    """The first rows are enough to refuse a degree that is far too high, before a large file is read."""
    if settings.degree not in (1, "auto"):
        pool = request.features or request.candidates[: None if request.target else -1]
        sure = [
            name for name in pool if name in profile.ranges and profile.varies(name) and name not in request.suspects
        ]
        terms = polynomial_size(len(sure), 0, int(settings.degree))
        limits.check_terms(terms, most_terms)
        if (terms > limits.SUMMARY_TERMS or settings.loss == "huber") and not settings.split:
            limits.check_held(min(profile.present.values()), terms, "This fit", "at least ")


def _draft(request: Request, roles: Roles, reader: Reader, profile: Profile, settings: Options) -> Encoding:
    """An encoding that knows every label seen, and keeps the missing values that are to be filled."""
    impute = settings.missing == "impute"

    def column(name: str) -> Column:
        kind = reader.kinds[name]
        if kind != "text":
            return Column(name, "date" if kind == "date" else "number", (), float("nan") if impute else None)
        if len(profile.labels[name]) > limits.SUMMARY_TERMS:
            raise FitlineError(
                f"Column {quoted(name)} has over {limits.SUMMARY_TERMS:,} levels, the limit for a model's terms. "
                "Leave it out, or group its values."
            )
        levels = sorted_levels(profile.labels[name] | ({MISSING_LEVEL} if impute else set()))
        return Column(name, "text", levels, len(levels) - 1.0 if impute else None)

    names = dict.fromkeys([*roles.features, *(factor.column for term in request.added for factor in term)])
    columns = tuple(map(column, names))
    return Encoding(
        columns, tuple(Variable(each.name) for each in columns), roles.target, request.weights, settings.log_target
    )


def _take_census(data: Dataset, draft: Encoding, whole: Profile | None, settings: Options) -> Census:
    """With as little reading as will do. `whole` is the profile of every row, if there is one."""
    texts = [column for column in draft.columns if column.kind == "text"]
    complete = whole is not None and all(whole.present[name] == whole.rows for name in draft.needed)
    if settings.missing == "drop" and (not texts or (complete and not settings.split)):
        return Census.of_labels(texts)
    if not whole and data.split is None:
        first = data.table.preview() or next(iter(data.table.parts()))
        load = data.load
        outcome: Outcome[Census] = data.table.runner(
            [first], lambda _, payload: (0, Census.of(draft, load(payload, True)[1])), operator.add
        )
        if not outcome.failed and all(counts.any() for counts in outcome.unwrap().levels.values()):
            return outcome.unwrap()
    census: Census = data.reduce(partial(Census.of, draft), operator.add)
    return census


def _variables(
    draft: Encoding, census: Census, request: Request, roles: Roles, intercept: bool
) -> tuple[tuple[Variable, ...], tuple[LeftOut, ...]]:
    variables, left_out = [], []
    has_constant = intercept
    for column, plain in zip(draft.columns, draft.variables, strict=True):
        if column.kind != "text":
            variables.append(plain)
            continue
        trained, untrained = census.levels_of(column)
        # Without an intercept the first category keeps its reference level, as in R.
        skipped = int(has_constant or column.name not in roles.features)
        has_constant = has_constant or not skipped
        variables += (Variable(column.name, level) for level in trained[skipped:])
        if len(trained) == skipped:
            left_out.append(LeftOut(column.name, "constant in the rows that are fitted"))
        reason = f"no training row has this level, so it has no effect: it is scored as {quoted(trained[0])}"
        left_out += (LeftOut(f"{column.name}={level}", reason) for level in untrained)
    logs = dict.fromkeys(factor.column for term in request.added for factor in term if factor.log)
    return (*variables, *(Variable(name, log=True) for name in logs)), tuple(left_out)


def _products(term: tuple[Factor, ...], encoding: Encoding, places: dict[Variable, int], most: int) -> list[Product]:
    """An added term. A category in it stands for each of its levels."""
    choices: list[list[int]] = []
    size = 1
    for factor in term:
        if encoding.columns[encoding.names.index(factor.column)].kind != "text":
            choices += [[places[Variable(factor.column, log=factor.log)]]] * factor.power
            continue
        if factor.log or sum(each.power for each in term if each.column == factor.column) > 1:
            raise FitlineError(f"{quoted(factor.column)} is a category, so --add cannot take its power or logarithm.")
        choices.append([place for variable, place in places.items() if variable.column == factor.column])
        size *= len(choices[-1])
    limits.check_terms(size, most)
    return [tuple(sorted(each)) for each in product(*choices)]


def _vet(table: Table, profiler: Profiler, encoding: Encoding, read: int, used: int) -> None:
    """Refuse a fit that has lost most of its rows."""
    if 2 * used >= read:
        return
    profile = profiler.all_rows(table)
    present, read = profile.present, profile.rows
    required = [encoding.target, *(column.name for column in encoding.columns if column.fill is None)]
    missing = sorted(((read - present[name], name) for name in required if present[name] < read), reverse=True)
    if 2 * used < read:
        columns = listed((f"{quoted(name)} ({count:,})" for count, name in missing), 5)
        raise FitlineError(
            f"{read - used:,} of {counted(read, 'row')} would be dropped for missing values, in {columns}. Leave such "
            "columns out with --exclude, or fill features with --missing impute. A row with no target cannot be used."
        )
