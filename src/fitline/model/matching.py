"""New rows, matched by name to the columns that a model needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from fitline.model.notes import Digest, Note, by_row
from fitline.model.records import Inputs
from fitline.options import ReadOptions
from fitline.passes.threads import limited
from fitline.support.devices import AnyArray, namespace
from fitline.support.errors import FitlineError, all_faults, counted, listed, quoted
from fitline.tables.names import Names
from fitline.tables.opening import is_dask, open_table, surveying_if_surprised
from fitline.tables.sources.arrays import numbered, numeric
from fitline.tables.table import Block, Kind, Reader, Table
from fitline.terms.derived import deriving
from fitline.terms.encoding import Encoding

R = TypeVar("R")
Scorer = Callable[[Block], tuple[list[AnyArray], list[Note]]]


def open_new(encoding: Encoding, inputs: Inputs, data: Any, options: ReadOptions, beside: dict[str, Any]) -> Table:
    # What is said of a marker now overrules what was said in the fit.
    na = (*(each for each in inputs.na if each not in options.not_na), *options.na)
    not_na = (*(each for each in inputs.not_na if each not in options.na), *options.not_na)
    return open_table(
        data,
        replace(options, na=na, not_na=not_na, habits=inputs.habits),
        beside,
        encoding.sources(encoding.needed),
        partial(name_arrays, encoding, inputs),
        as_cells=any(column.kind == "text" and column.name not in encoding.derived for column in encoding.columns),
    )


def name_arrays(encoding: Encoding, inputs: Inputs, X: Any) -> tuple[Any, Sequence[str]]:
    """An array's columns are those of the array that was fitted, or else the model's columns in order."""
    width, X = inputs.array_columns, X if is_dask(X) else numeric(X, "X")
    names = numbered(width) if width else encoding.sources(encoding.names)
    if X.ndim < 2:
        X = X.reshape(-1, 1) if len(names) == 1 else X.reshape(1, -1)
    if X.ndim == 2 and X.shape[1] != len(names):
        raise FitlineError(
            f"X has {counted(X.shape[1], 'column')}, but the model needs {len(names):,}: {listed(map(quoted, names))}. "
            "Give them in that order, or by name in a frame or a dict."
        )
    return X, names


@dataclass(frozen=True)
class Matched:
    table: Table
    encoding: Encoding  # the model's, for the columns that this table has
    spellings: dict[str, str]  # from the model's name for each column that is read to the table's
    with_target: bool
    threads: int | None

    @staticmethod
    def of(table: Table, encoding: Encoding, with_target: bool, threads: int | None) -> "Matched":
        names = Names(table.names)
        spellings = names.require_all(encoding.sources(encoding.needed_for(target=False)), "the model needs it")
        if with_target:
            spellings |= names.require_all(encoding.sources(encoding.needed), "the model's target")
        texts = (column for column in encoding.columns if column.kind == "text" and column.name in spellings)
        table.known_levels = {spellings[column.name]: column.levels for column in texts}
        return Matched(table, encoding, spellings, with_target, threads)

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
            return job(deriving(reader, derived, self.spellings, encoding.clocks))

        with limited(self.threads):
            return surveying_if_surprised(attempt)

    def scored(self, scorer: Scorer) -> tuple[list[AnyArray], Digest]:
        """Arrays with a value for every row of the table, NaN where a row cannot be used; and the notes on them."""

        def of_block(block: Block) -> list[tuple[list[AnyArray], Digest]]:
            arrays, notes = scorer(block)
            return [(arrays, Digest.of(notes, block.rows))]

        pieces, digests = zip(*self._each_block(of_block), strict=True)
        arrays = [each[0] if len(each) == 1 else namespace(each[0]).concat(each) for each in zip(*pieces, strict=True)]
        return arrays, sum(digests[1:], digests[0])

    def row_notes(self, scorer: Scorer) -> list[str]:
        return self._each_block(lambda block: by_row(scorer(block)[1], block.rows))

    def _each_block(self, of_block: Callable[[Block], list[R]]) -> list[R]:
        names = self.names

        def job(reader: Reader) -> list[R]:
            def step(_: int, payload: Any) -> tuple[int, list[R]]:
                block = reader(payload, names)
                return block.rows, of_block(block)

            return self.table.scan(step, lambda early, late: early + late).unwrap()

        return self.read(job)
