"""The public face of a fit for each group or window."""

import io
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.api.keywords import methods_naming_keywords, naming_keywords
from fitline.api.opening import opened
from fitline.model.many import GroupModels, ManyFits
from fitline.model.records import Inputs
from fitline.options import EachOptions, ReadOptions
from fitline.pipeline.each import fitting
from fitline.support.allowed import one_of
from fitline.support.devices import Array, to_host
from fitline.support.errors import FitlineError, counted
from fitline.support.files import PathLike, replacing
from fitline.tables.opening import is_dask, is_matrix, is_name, paths_in
from fitline.tables.sources.arrays import numbered, numeric

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitline.model.matching import Matched


@naming_keywords
def fit_each(
    data: Any,
    target: Any = None,
    *,
    by: Any = None,
    window: Any = None,
    time: Any = None,
    weights: Any = None,
    **keywords: Any,
) -> "Fits":
    """Fit least squares to each group of rows, or to the window that ends at each row, or to windows within groups.

    `data`, `target` and `weights` are as in `fit`, and so are the keywords for columns, terms and reading.
    `by` is a column's name or an array, or a list of those. `window` is a number of rows, a span such as "30d", or
    "expanding". `time` is the name or the array by which a window's rows are ordered; by default they are in order.
    """
    by, beside = _names_and_arrays(by, "group", _rows_of(data))
    times, more = _names_and_arrays(time, "time", _rows_of(data))
    if len(times) > 1:
        raise FitlineError(f"--time takes one column, but it names {len(times)}. Leave the others out.")
    keywords |= {"by": by, "window": window, "time": times[0] if times else None}
    width = None
    if is_matrix(data):
        X = numeric(data, "X")
        width = 1 if X.ndim == 1 else X.shape[1]
        if (beside or more) and is_dask(X):
            raise FitlineError('With a Dask array the keys are among its columns. Name them, as in by="x1".')
        if beside or more:
            data = dict(zip(numbered(width), to_host(X).reshape(len(X), -1).T, strict=True))
    with opened(EachOptions, data, target, weights, keywords, beside | more) as (table, options):
        inputs = Inputs(options.na, array_columns=width, not_na=options.not_na)
        return Fits(fitting.fit_each(table, options, inputs), tuple(map(os.path.abspath, paths_in(data))))


def _rows_of(data: Any) -> int | None:
    """Where that takes no reading."""
    first: Any = next(iter(data.values()), None) if isinstance(data, dict) else data
    return len(first) if hasattr(first, "__len__") and not is_dask(first) and not paths_in(first) else None


def _names_and_arrays(given: Any, default: str, rows: int | None) -> tuple[list[str], dict[str, Any]]:
    """The keys' names, and those of them that are arrays. A list with a value for each of the `rows` is an array."""
    if hasattr(given, "items") and not hasattr(given, "to_frame"):
        return [str(name) for name in given], {str(name): each for name, each in given.items()}
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if several is given and len(several) == rows and np.ndim(several[0]) == 0:
        several = [several]
    names, arrays = [], {}
    for number, each in enumerate(several, 1):
        names.append(str(each) if is_name(each) else default if len(several) == 1 else f"{default}{number}")
        if not is_name(each):
            arrays[names[-1]] = each
    return names, arrays


@methods_naming_keywords
class Fits:
    """What `fitline.fit_each` returns: fits of groups in the order of their keys, or of windows in that of the rows.

    Each array has a place for each fit, and NaN for a value that is undefined. `notes` says why.
    """

    def __init__(self, fits: ManyFits, sources: tuple[PathLike, ...] = ()) -> None:
        self.result = fits  # as plain data
        self._sources = sources  # the files that they came from, which are never written over
        self.keys: dict[str, Array] = fits.keys
        self.terms: list[str] = list(fits.terms)
        self.coefficients: Array = fits.figures.estimates.T  # fits × terms
        self.std_errors: Array = fits.figures.errors.T
        self.rows: Array = fits.figures.rows  # that were used
        self.r2: Array = fits.figures.r2
        self.residual_sd: Array = fits.figures.residual_sd
        self.predictions: Array | None = fits.predictions  # of each row by the window before it; None for groups

    def __len__(self) -> int:
        return len(self.result)

    @property
    def notes(self) -> list[str]:
        """For each fit, why some of its values are empty. The text is empty where all is well."""
        texts, places = self.result.notes()
        return list(np.array(texts, dtype=object)[places])

    def table(self, to: str = "pandas") -> Any:
        """A row for each fit, as a "pandas", "polars" or "arrow" frame, or as "csv" text."""
        from fitline.render.tabular import formats, many
        from fitline.tables.output import write_tables

        if one_of("pandas", "polars", "arrow", "csv").checked(to, "to") != "csv":
            return formats.frame(next(many.pieces(self.result, whole=True)), to)
        stream = io.BytesIO()
        write_tables(many.pieces(self.result), stream, as_parquet=False)
        return stream.getvalue().decode()

    def write(self, path: PathLike) -> None:
        """Write the table a piece at a time: as Parquet if the name ends in .parquet, and otherwise as CSV."""
        from fitline.render.tabular import many
        from fitline.tables.output import is_parquet, write_tables

        as_parquet = is_parquet(path)
        with replacing(path, self._sources) as stream:
            write_tables(many.pieces(self.result), stream, as_parquet=as_parquet)

    def plot(self) -> "Figure":
        """A matplotlib figure of the slopes, across the groups or over time."""
        from fitline.render.plots import slopes_figure

        return slopes_figure(self.result)

    def predict(self, rows: Any, *, by: Any = None, **reading: Any) -> Any:
        """For each row, the prediction of its group's fit; NaN for one with unknown keys, which a warning names.

        The keys are columns of `rows`, or else the arrays in `by`. The rest is as in `Model.predict`.
        """
        from fitline.model.by_key import scorer

        if is_dask(rows) and by is None:
            from fitline.tables.sources.distributed import lazily

            return lazily(lambda partition: self.predict(partition, **reading), rows, None)
        (predictions,), digest = self._matched(rows, by, reading).scored(scorer(self._models()))
        digest.warn("", stacklevel=4)
        return predictions

    def row_notes(self, rows: Any, *, by: Any = None, **reading: Any) -> list[str]:
        """For each row, why `predict` leaves it empty. The text is empty where all is well."""
        from fitline.model.by_key import scorer

        return self._matched(rows, by, reading).row_notes(scorer(self._models()))

    def save(self, path: PathLike) -> None:
        """Write the groups' fits as JSON, for `fitline.load`. It holds their keys, and no rows."""
        from fitline.model import group_storage

        group_storage.save(self.result, self._models(), path, self._sources)

    def __str__(self) -> str:
        from fitline.render.many import overview

        return overview(self.result)

    __repr__ = __str__

    def _models(self) -> GroupModels:
        if self.result.models is None:
            raise FitlineError(
                "Windows are neither saved nor applied to new rows. Their table has each row's prediction from the "
                "window before it; for a new row, add it to the data with an empty target."
            )
        return self.result.models

    def _matched(self, rows: Any, by: Any, reading: dict[str, Any]) -> "Matched":
        from fitline.model.by_key import matched

        models, arrays = self._models(), _names_and_arrays(by, "group", _rows_of(rows))[1]
        keys_are_in_array = set(self.result.by) <= set(numbered(self.result.inputs.array_columns or 0))
        if by is None and is_matrix(rows) and not keys_are_in_array:
            raise FitlineError("An array holds no keys. Give them in by, as in predict(X, by=keys).")
        if by is not None and len(arrays) != len(self.result.by):
            raise FitlineError(
                f"by takes {counted(len(self.result.by), 'array')} here. Keys that are columns need no by."
            )
        if arrays.keys() != set(self.result.by):  # they are matched by order
            arrays = dict(zip(self.result.by, arrays.values(), strict=False))
        return matched(models, self.result.inputs, rows, ReadOptions.of(reading), arrays)
