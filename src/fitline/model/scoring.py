"""Applying a fitted model to new rows."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fitline.inference.metrics import Metrics
from fitline.inference.residuals import Sampler, errors_of, watch
from fitline.inference.scored import joined_scores
from fitline.model.result import Fitted
from fitline.options import ReadOptions
from fitline.passes.threads import limited
from fitline.solvers import linear
from fitline.support.devices import AnyArray, Array, as_mlx, beside, is_a, is_mlx, namespace
from fitline.support.errors import FitlineError, counted, listed, quoted
from fitline.support.extended import rounded
from fitline.tables.names import Names
from fitline.tables.opening import is_dask, open_table, surveying_if_surprised
from fitline.tables.sources.arrays import numbered, numeric
from fitline.tables.table import Block, Kind, Reader, Table
from fitline.terms.dataset import Dataset
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows

R = TypeVar("R")
Compute = Callable[[Rows], Sequence[AnyArray]]


@dataclass(frozen=True)
class NewRows:
    """A table, matched by name to what a model needs."""

    fitted: Fitted
    table: Table
    encoding: Encoding  # the model's, with each name as this table spells it
    with_target: bool
    threads: int | None

    @staticmethod
    def open(
        fitted: Fitted,
        data: Any,
        options: ReadOptions,
        *,
        with_target: bool = False,
        y: Any = None,
        as_fitted: bool = False,
    ) -> "NewRows":
        """With `as_fitted`, rows are dropped as they were in the fit, also for columns that it then left out."""
        encoding = _trimmed(fitted)
        if is_a(data, "pandas", "Series"):
            data = _row_or_column(data, encoding)
        # What is said of a marker now overrules what was said in the fit.
        na = (*(each for each in fitted.inputs.na if each not in options.not_na), *options.na)
        not_na = (*(each for each in fitted.inputs.not_na if each not in options.na), *options.not_na)
        options = replace(options, na=na, not_na=not_na, habits=fitted.inputs.habits)
        table = open_table(
            data,
            options,
            {} if y is None else {encoding.target: y},
            encoding.needed,
            partial(_name_arrays, fitted),
            as_cells=any(column.kind == "text" for column in encoding.columns),
        )
        names = Names(table.names)
        if as_fitted and all(map(names.find, encoding.idle)):
            encoding = fitted.predictor.encoding
        spelled = {name: names.require(name, "the model needs it") for name in encoding.needed_for(target=False)}
        target = names.require(encoding.target, "the model's target") if with_target else encoding.target
        weights = names.find(encoding.weights) if with_target and encoding.weights else None
        encoding = encoding.respelled(spelled, target, weights)
        table.known_levels = {column.name: column.levels for column in encoding.columns if column.kind == "text"}
        return NewRows(fitted, table, encoding, with_target, options.threads)

    def read(self, job: Callable[[Reader], R]) -> R:
        """Run a job with a reader of the columns that the model needs. The job may be run twice."""
        names = self.encoding.needed_for(target=self.with_target)
        kinds: dict[str, Kind | None] = {column.name: column.kind for column in self.encoding.columns}

        def attempt(survey: bool) -> R:
            reader = self.table.reader({name: kinds.get(name, "number") for name in names}, survey=survey)
            for problem in reader.problems.values():
                raise problem
            return job(reader)

        with limited(self.threads):
            return surveying_if_surprised(attempt)

    def each_row(self, compute: Compute) -> list[AnyArray]:
        """Arrays with a value for every row of the table: NaN where a row cannot be used."""
        encoding, with_target = self.encoding, self.with_target

        def job(reader: Reader) -> list[AnyArray]:
            def step(_: int, payload: Any) -> tuple[int, list[list[AnyArray]]]:
                block = reader(payload, encoding.needed_for(target=with_target))
                return block.rows, [for_block(encoding, compute, block, with_target)]

            pieces = self.table.scan(step, operator.add).unwrap()
            return [
                each[0] if len(each) == 1 else namespace(each[0]).concat(each) for each in zip(*pieces, strict=True)
            ]

        return self.read(job)

    def metrics(self) -> Metrics:
        predictor = self.fitted.predictor
        watcher = {"errors": lambda scored, _: errors_of(predictor, scored)}

        def job(reader: Reader) -> Metrics:
            data = self._dataset(reader)
            found: Metrics = watch(data, predictor, watcher, leverage=False)["errors"].metrics()
            return replace(found, left_out=sum(data.counts.read) - found.rows)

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

    def _dataset(self, reader: Reader) -> Dataset:
        return Dataset(self.table, partial(self.encoding.load, reader, False), (), vet=_vet)


def for_block(encoding: Encoding, compute: Compute, block: Block, with_target: bool = False) -> list[AnyArray]:
    rows = encoding.rows(block, target=with_target)
    with np.errstate(over="ignore", invalid="ignore"):
        found = list(compute(rows))
    if len(rows) == block.rows:
        return found
    xp = namespace(rows.target)
    whole = [xp.full(block.rows, np.nan, dtype=xp.float64, device=rows.target.device) for _ in found]
    for array, values in zip(whole, found, strict=True):
        array[beside(array, np.asarray(rows.places))] = values
    return whole


def quick_predictions(fitted: Fitted, rows: Any) -> Array | None:
    """For a plain matrix and a plain model. None where the general way is needed."""
    encoding, equation = fitted.predictor.encoding, fitted.predictor.equation
    simple = equation.arithmetic == "raw" and encoding.plain and not encoding.log_target and not fitted.inputs.na
    if not simple or (fitted.inputs.array_columns and encoding.names != numbered(fitted.inputs.array_columns)):
        return None
    return linear.predictions(rows, equation.estimates[1:, 0], equation.estimates[0, 0])


def outputs(fitted: Fitted, data: Any, options: ReadOptions, compute: Compute, count: int) -> list[Any]:
    """`count` arrays for the rows of `data`, of its own kind: lazy for Dask, and on the device for a device."""
    if is_dask(data):
        from fitline.tables.sources.distributed import lazily

        def of_partition(partition: Any) -> Any:
            found = outputs(fitted, partition, options, compute, count)
            return found[0] if count == 1 else np.column_stack(found)

        lazy = lazily(of_partition, data, None if count == 1 else count)
        return (
            [lazy]
            if count == 1
            else [lazy[place] if hasattr(lazy, "columns") else lazy[:, place] for place in range(count)]
        )
    found = NewRows.open(fitted, data, options).each_row(compute)
    return list(map(as_mlx, found)) if is_mlx(data) else found


def _trimmed(fitted: Fitted) -> Encoding:
    """The encoding in which a column that was left out of the model need not be in the table."""
    encoding, equation = fitted.predictor.encoding, fitted.predictor.equation
    terms = equation.basis.terms
    if terms.plain and not fitted.result.left_out:
        return encoding
    estimated = np.isin(terms.names(encoding.variables), [each.term for each in fitted.result.coefficients])
    kept = estimated | (rounded(equation.coefficients)[1:, 0] != 0)
    return encoding.needing(frozenset(terms.subset(kept).by_column(encoding.variables)))


def _row_or_column(series: Any, encoding: Encoding) -> Any:
    """A series is one row, by its labels, unless it is the values of a model's only column."""
    labelled = series.index.inferred_type == "string"
    if labelled and (len(encoding.names) > 1 or encoding.names[0] in series.index):
        return series.to_dict()
    return {encoding.names[0]: series} if len(encoding.names) == 1 else series.to_numpy()


def _name_arrays(fitted: Fitted, X: Any) -> tuple[Any, Sequence[str]]:
    """An array's columns are those of the array that was fitted, or else the model's columns in order."""
    width, X = fitted.inputs.array_columns, X if is_dask(X) else numeric(X, "X")
    names = numbered(width) if width else fitted.predictor.encoding.names
    if X.ndim < 2:
        X = X.reshape(-1, 1) if len(names) == 1 else X.reshape(1, -1)
    if X.ndim == 2 and X.shape[1] != len(names):
        raise FitlineError(
            f"X has {counted(X.shape[1], 'column')}, but the model needs {len(names):,}: {listed(map(quoted, names))}. "
            "Give them in that order, or by name in a frame or a dict."
        )
    return X, names


def _vet(read: int, used: int) -> None:
    if not used:
        raise FitlineError(
            f"None of the {counted(read, 'row')} has a value for the target and for every column of the model."
        )
