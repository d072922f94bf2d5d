"""Applying a fitted model to new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.inference.metrics import Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Sampler, Watcher, errors_of, watch
from fitline.inference.scored import joined_scores
from fitline.model import outside
from fitline.model.matching import Matched, Scorer, open_new
from fitline.model.notes import UNDETERMINED, UNWEIGHED, Cause, Digest, Note, on_cells
from fitline.model.result import Fitted
from fitline.options import ReadOptions
from fitline.support.deferred import Deferred
from fitline.support.devices import AnyArray, beside, is_a, namespace, to_host
from fitline.support.errors import FitlineError, counted, quoted, tallied
from fitline.support.extended import rounded
from fitline.tables.names import Names
from fitline.tables.table import Block, Reader
from fitline.terms.dataset import Counts, Dataset
from fitline.terms.encoding import Column, Encoding
from fitline.terms.levels import AVERAGE
from fitline.terms.rows import Rows

Compute = Callable[[Rows], Sequence[AnyArray]]


@dataclass(frozen=True)
class NewRows(Matched):
    fitted: Fitted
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
        table = open_new(encoding, fitted.inputs, data, options, {} if y is None else {encoding.target: y})
        names = Names(table.names)
        if as_fitted and all(map(names.find, encoding.sources(tuple(encoding.idle)))):
            encoding = replace(encoding, idle=frozenset())
        if encoding.weights and not (with_target and all(map(names.find, encoding.sources((encoding.weights,))))):
            encoding = replace(encoding, weights=None)
        optional = frozenset() if with_target else _optional(fitted, encoding, names)
        encoding = replace(encoding, idle=encoding.idle - optional) if optional else encoding
        encoding = encoding.filling(missing)
        if optional:
            encoding = replace(
                encoding,
                columns=tuple(_never_missing(each) if each.name in optional else each for each in encoding.columns),
            )
        matched = Matched.of(table, encoding, with_target, options.threads)
        return NewRows(**vars(matched), fitted=fitted, optional=optional)

    def with_weights(self) -> "NewRows":
        """Reading each row's weight too, for its interval, if the table has them and they bear on a row's error."""
        predictor, names = self.fitted.predictor, Names(self.table.names)
        weights = predictor.encoding.weights
        if weights is None or predictor.typical_weight is None:
            return self
        sources = self.encoding.sources((weights,))
        if not all(map(names.find, sources)):
            return self
        spellings = self.spellings | names.require_all(sources, "the model's weights")
        return replace(self, encoding=replace(self.encoding, weights=weights), spellings=spellings)

    @property
    def names(self) -> tuple[str, ...]:
        weights = self.encoding.weights
        return super().names if weights is None or weights in super().names else (*super().names, weights)

    def scorer(self, compute: Compute, ends: Compute | None = None) -> Scorer:
        """Gives a block's arrays and notes. Those of `ends` come last, and are NaN for a row that has no interval."""
        return partial(_for_block, self.fitted.predictor, self.encoding, self.optional, self.with_target, compute, ends)

    def each_row(self, compute: Compute, ends: Compute | None = None) -> tuple[list[AnyArray], Digest]:
        return self.scored(self.scorer(compute, ends))

    def notes(self) -> list[str]:
        return self.row_notes(self.scorer(lambda _: []))

    def metrics(self) -> tuple[Metrics, Counts]:
        predictor = self.fitted.predictor
        unscored = partial(outside.are_arbitrary, predictor, self.encoding)
        watchers: dict[str, Watcher] = {"errors": lambda scored, _: errors_of(predictor, scored, unscored)}

        def job(reader: Reader) -> tuple[Metrics, Counts]:
            data = self._dataset(reader)
            found: Metrics = watch(data, predictor, watchers, leverage=False)["errors"].metrics()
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
            return replace(self.fitted, sample=Deferred.of(joined_scores(pieces)), sampled_from=used, marked=named)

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
        if not with_target:
            notes += outside.on_rows(predictor, encoding, rows, block)
        values = _for_all(block, rows, list(compute(rows)))
        if ends and encoding.weights and predictor.typical_weight:
            rows, lacking = _weighed(rows, block, encoding.weights, predictor.typical_weight)
            notes += [lacking] if len(lacking.places) else []
        limits = _for_all(block, rows, list(ends(rows))) if ends else []
    for note in (each for each in notes if each.cause.outcome == UNDETERMINED):
        for array in limits:
            array[beside(array, note.places)] = np.nan
    return values + limits, notes


def _weighed(rows: Rows, block: Block, name: str, typical: float) -> tuple[Rows, Note]:
    """The rows with their weights, and a note on those for which the `typical` one stands in."""
    places = np.asarray(rows.places, dtype=np.int64)
    weights = to_host(block.column(name))[places].astype(np.float64)
    is_sound = np.isfinite(weights) & (weights > 0)
    note = Note(Cause(UNWEIGHED, f"{quoted(name)} is missing or not a number above 0", True), places[~is_sound])
    return replace(rows, weights=beside(rows.target, np.where(is_sound, weights, typical))), note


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


def _vet(counts: Counts) -> None:
    if not any(counts.used):
        lacking = f" A value or a known level is lacking in {tallied(counts.missing)}." if counts.missing else ""
        raise FitlineError(
            f"None of the {counted(sum(counts.read), 'row')} has a value for the target and for every column of the "
            f"model.{lacking}"
        )
