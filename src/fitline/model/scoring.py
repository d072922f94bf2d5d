"""Applying a fitted model to new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Sampler, errors_of, watch
from fitline.inference.scored import joined_scores
from fitline.model import outside
from fitline.model.notes import UNDETERMINED, Digest, Note, by_row, on_cells
from fitline.model.result import Fitted
from fitline.options import ReadOptions
from fitline.passes.threads import limited
from fitline.support.devices import AnyArray, beside, is_a, namespace
from fitline.support.errors import FitlineError, all_faults, counted, listed, quoted, tallied
from fitline.support.extended import rounded
from fitline.tables.names import Names
from fitline.tables.opening import is_dask, open_table, surveying_if_surprised
from fitline.tables.sources.arrays import numbered, numeric
from fitline.tables.table import Block, Kind, Reader, Table
from fitline.terms.dataset import Counts, Dataset
from fitline.terms.derived import deriving
from fitline.terms.encoding import Column, Encoding
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Rows

R = TypeVar("R")
Compute = Callable[[Rows], Sequence[AnyArray]]
Scorer = Callable[[Block], tuple[list[AnyArray], list[Note]]]


@dataclass(frozen=True)
class NewRows:
    """A table, matched by name to what a model needs."""

    fitted: Fitted
    table: Table
    encoding: Encoding  # the model's, for the columns that this table has
    spellings: dict[str, str]  # from the model's name for each column that is read to the table's
    with_target: bool
    threads: int | None
    optional: frozenset[str]  # columns that are read only to see whether a row keeps a dependency

    @staticmethod
    def open(
        fitted: Fitted,
        data: Any,
        options: ReadOptions,
        *,
        missing: str | None = None,
        with_target: bool = False,
        y: Any = None,
        as_fitted: bool = False,
    ) -> "NewRows":
        """With `as_fitted`, rows are dropped as they were in the fit, also for columns that it then left out."""
        encoding = trimmed(fitted)
        if is_a(data, "pandas", "Series"):
            data = _row_or_column(data, encoding.sources(encoding.names))
        if y is not None:  # an array is the target itself, even where that was an expression
            encoding = replace(encoding, derived={k: v for k, v in encoding.derived.items() if k != encoding.target})
        # What is said of a marker now overrules what was said in the fit.
        na = (*(each for each in fitted.inputs.na if each not in options.not_na), *options.na)
        not_na = (*(each for each in fitted.inputs.not_na if each not in options.na), *options.not_na)
        table = open_table(
            data,
            replace(options, na=na, not_na=not_na, habits=fitted.inputs.habits),
            {} if y is None else {encoding.target: y},
            encoding.sources(encoding.needed),
            partial(_name_arrays, fitted),
            as_cells=any(column.kind == "text" and column.name not in encoding.derived for column in encoding.columns),
        )

        names = Names(table.names)
        if as_fitted and all(map(names.find, encoding.sources(tuple(encoding.idle)))):
            encoding = replace(encoding, idle=frozenset())
        if encoding.weights and not (with_target and all(map(names.find, encoding.sources((encoding.weights,))))):
            encoding = replace(encoding, weights=None)
        optional = frozenset() if with_target else _optional(fitted, encoding, names)
        encoding = replace(encoding, idle=encoding.idle - optional) if optional else encoding
        spellings = names.require_all(encoding.sources(encoding.needed_for(target=False)), "the model needs it")
        if with_target:
            spellings |= names.require_all(encoding.sources(encoding.needed), "the model's target")
        encoding = encoding.filling(missing)
        if optional:
            encoding = replace(
                encoding,
                columns=tuple(_never_missing(each) if each.name in optional else each for each in encoding.columns),
            )
        texts = (column for column in encoding.columns if column.kind == "text" and column.name in spellings)
        table.known_levels = {spellings[column.name]: column.levels for column in texts}
        return NewRows(fitted, table, encoding, spellings, with_target, options.threads, optional)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns that are read, as the model knows them."""
        return self.encoding.needed_for(target=self.with_target)

    def read(self, job: Callable[[Reader], R]) -> R:
        """Run a job with a reader of those columns. The job may be run twice."""
        encoding = self.encoding
        kinds: dict[str, Kind] = {**encoding.source_kinds, **{column.name: column.kind for column in encoding.columns}}
        wanted = {spelled: kinds.get(name, "number") for name, spelled in self.spellings.items()}
        derived = {name: encoding.derived[name] for name in self.names if name in encoding.derived}

        def attempt(survey: bool) -> R:
            reader = self.table.reader(
                {name: "text" if kind == "empty" else kind for name, kind in wanted.items()}, survey=survey
            )
            if reader.problems:
                raise all_faults(reader.problems)
            return job(deriving(reader, derived, self.spellings))

        with limited(self.threads):
            return surveying_if_surprised(attempt)

    def scorer(self, compute: Compute, ends: Compute | None = None) -> Scorer:
        """Gives a block's arrays and notes. Those of `ends` come last, and are NaN for a row that has no interval."""
        return partial(_for_block, self.fitted.predictor, self.encoding, self.optional, self.with_target, compute, ends)

    def each_row(self, compute: Compute, ends: Compute | None = None) -> tuple[list[AnyArray], Digest]:
        """Arrays with a value for every row of the table, NaN where a row cannot be used; and the notes on them."""
        scored = self.scorer(compute, ends)

        def of_block(block: Block) -> list[tuple[list[AnyArray], Digest]]:
            arrays, notes = scored(block)
            return [(arrays, Digest.of(notes, block.rows))]

        pieces, digests = zip(*self._each_block(of_block), strict=True)
        arrays = [each[0] if len(each) == 1 else namespace(each[0]).concat(each) for each in zip(*pieces, strict=True)]
        return arrays, sum(digests[1:], digests[0])

    def notes(self) -> list[str]:
        scored = self.scorer(lambda _: [])
        return self._each_block(lambda block: by_row(scored(block)[1], block.rows))

    def metrics(self) -> tuple[Metrics, Counts]:
        predictor = self.fitted.predictor

        def job(reader: Reader) -> tuple[Metrics, Counts]:
            data = self._dataset(reader)
            errors = watch(data, predictor, {"errors": lambda scored, _: errors_of(predictor, scored)}, leverage=False)
            found: Metrics = errors["errors"].metrics()
            return replace(found, left_out=sum(data.counts.read) - found.rows), data.counts

        return self.read(job)

    def sampled(self, size: int) -> Fitted:
        """The model with a sample of these rows for its plots."""
        result = self.fitted.result

        def job(reader: Reader) -> Fitted:
            data = self._dataset(reader)
            used = data.used_rows()
            # The checks' row numbers mean something only among the rows that were fitted.
            same = (sum(data.counts.read), used) == (result.rows.read, result.rows.used)
            named = result.named_rows() if same else ()
            sampler = Sampler(used / size, 0, keep=named)
            pieces = watch(data, self.fitted.predictor, {"sample": sampler}, leverage=True)["sample"]
            return replace(self.fitted, sample=joined_scores(pieces), sampled_from=used, marked=named)

        return self.read(job)

    def _each_block(self, of_block: Callable[[Block], list[R]]) -> list[R]:
        names = self.names

        def job(reader: Reader) -> list[R]:
            def step(_: int, payload: Any) -> tuple[int, list[R]]:
                block = reader(payload, names)
                return block.rows, of_block(block)

            return self.table.scan(step, lambda early, late: early + late).unwrap()

        return self.read(job)

    def _dataset(self, reader: Reader) -> Dataset:
        return Dataset(self.table, partial(self.encoding.load, reader, "missing"), (), vet=_vet)


def _for_block(
    predictor: Predictor,
    encoding: Encoding,
    optional: frozenset[str],
    with_target: bool,
    compute: Compute,
    ends: Compute | None,
    block: Block,
) -> tuple[list[AnyArray], list[Note]]:
    rows = encoding.rows(block, target=with_target)
    notes = [note for note in on_cells(encoding, block, rows, optional) if len(note.places)]
    with np.errstate(over="ignore", invalid="ignore"):
        notes += () if with_target else outside.on_rows(predictor, encoding, rows, block)
        values, limits = (_for_all(block, rows, list(each(rows) if each else ())) for each in (compute, ends))
    for note in notes:
        for array in limits if note.cause.outcome == UNDETERMINED else ():
            array[beside(array, note.places)] = np.nan
    return values + limits, notes


def _for_all(block: Block, rows: Rows, found: list[AnyArray]) -> list[AnyArray]:
    """From arrays for a block's usable rows, to those for all its rows."""
    if len(rows) == block.rows:
        return found
    xp = namespace(rows.target)
    whole = [xp.full(block.rows, np.nan, dtype=xp.float64, device=rows.target.device) for _ in found]
    for array, values in zip(whole, found, strict=True):
        array[beside(array, np.asarray(rows.places, dtype=np.int64))] = values
    return whole


def trimmed(fitted: Fitted) -> Encoding:
    """The encoding in which a column that was left out of the model need not be in the table."""
    encoding, equation = fitted.predictor.encoding, fitted.predictor.equation
    terms = equation.basis.terms
    if terms.plain and not fitted.result.left_out:
        return encoding
    estimated = np.isin(terms.names(encoding.variables), [each.term for each in fitted.result.coefficients])
    kept = estimated | (rounded(equation.coefficients)[1:, 0] != 0)
    return encoding.needing(frozenset(terms.subset(kept).by_column(encoding.variables)))


def _optional(fitted: Fitted, encoding: Encoding, names: Names) -> frozenset[str]:
    """The columns that the model does without since they depend on others, if the table has them."""
    identities = fitted.predictor.identities
    dependent = encoding.idle.intersection(name for each in identities for columns in each.columns for name in columns)
    return frozenset(name for name in dependent if all(map(names.find, encoding.sources((name,)))))


def _never_missing(column: Column) -> Column:
    """The fill is never used, but it keeps the row."""
    return column._replace(fill=AVERAGE if column.kind == "text" else column.mean or 1.0)


def _row_or_column(series: Any, names: tuple[str, ...]) -> Any:
    """A series is one row, by its labels, unless it is the values of a model's only column."""
    labelled = series.index.inferred_type == "string"
    if labelled and (len(names) != 1 or names[0] in series.index):
        return series.to_dict()
    return {names[0]: series} if len(names) == 1 else series.to_numpy()


def _name_arrays(fitted: Fitted, X: Any) -> tuple[Any, Sequence[str]]:
    """An array's columns are those of the array that was fitted, or else the model's columns in order."""
    width, X = fitted.inputs.array_columns, X if is_dask(X) else numeric(X, "X")
    encoding = fitted.predictor.encoding
    names = numbered(width) if width else encoding.sources(encoding.names)
    if X.ndim < 2:
        X = X.reshape(-1, 1) if len(names) == 1 else X.reshape(1, -1)
    if X.ndim == 2 and X.shape[1] != len(names):
        raise FitlineError(
            f"X has {counted(X.shape[1], 'column')}, but the model needs {len(names):,}: {listed(map(quoted, names))}. "
            "Give them in that order, or by name in a frame or a dict."
        )
    return X, names


def _vet(counts: Counts) -> None:
    if not any(counts.used):
        lacking = f" A value or a known level is lacking in {tallied(counts.missing)}." if counts.missing else ""
        raise FitlineError(
            f"None of the {counted(sum(counts.read), 'row')} has a value for the target and for every column of the "
            f"model.{lacking}"
        )
