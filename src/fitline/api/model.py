"""The public face of a fitted model."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.api.keywords import methods_naming_keywords
from fitline.inference.scored import Scored
from fitline.inference.shapley import Explainer
from fitline.model import storage, testing
from fitline.model.quick import quick_predictions
from fitline.model.result import Fitted, Result
from fitline.model.scoring import Compute, NewRows
from fitline.options import ReadOptions, check_value
from fitline.pipeline.assessing import sample_size
from fitline.render.terminal import summary
from fitline.support.devices import Array, as_mlx, is_mlx, to_host
from fitline.support.files import PathLike, replacing
from fitline.tables.opening import is_dask, paths_in
from fitline.terms.rows import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _checked(missing: str | None) -> str | None:
    if missing is not None:
        check_value("missing", missing, "missing")
    return missing


def _remedy(missing: str | None) -> str:
    return 'missing="impute"' if missing is None else ""


@methods_naming_keywords
class Model:
    """A fitted model, as `fitline.fit` and `fitline.load` return it.

    `rows` is anything that `fit` takes. Columns are matched by name; those of an array are taken in order. Where a
    method needs the target, it is a column of `rows` or the array `y`. `reading` takes `fit`'s options for files:
    `na`, `not_na`, `separator`, `decimal`, `dates`, `earliest_year`, `encoding`, `sheet` and `threads`.
    """

    def __init__(self, fitted: Fitted, sources: tuple[PathLike, ...] = ()) -> None:
        self._fitted = fitted
        self._sources = sources  # the files that it came from, which are never written over

    @property
    def result(self) -> Result:
        """What `to_dict` gives, as frozen dataclasses."""
        return self._fitted.result

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.result.to_dict()

    def predict(self, rows: Any, *, missing: str | None = None, **reading: Any) -> Any:
        """A prediction for each row, in order: NaN for one with a missing value or a level that the model lacks.

        With `missing="impute"`, or a model that was fitted so, a number takes its mean and a level the average one.
        """
        predictor = self._fitted.predictor
        if not reading and missing is None and (quick := quick_predictions(self._fitted, rows)) is not None:
            if quick[1].causes:
                quick[1].warn(_remedy(missing), stacklevel=4)
            return quick[0]
        return self._outputs(rows, missing, reading, lambda each: [predictor.predict(each)], None, 1)[0]

    def predict_interval(
        self,
        rows: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        method: str = "auto",
        missing: str | None = None,
        **reading: Any,
    ) -> tuple[Any, Any]:
        """The ends of an interval: for a new row's value ("prediction"), or for its mean ("confidence").

        The `method` "classical" assumes normal errors of one spread, and "calibrated" learns theirs from held-out rows.
        "auto" is the one that `result.intervals` names.
        """
        check_value("interval", kind, "kind")
        check_value("level", level, "level")
        check_value("method", method, "method")
        predictor = self._fitted.predictor
        method = predictor.interval_method(kind, method)
        ends = partial(predictor.interval, kind=kind, level=level, method=method)
        low, high = self._outputs(rows, missing, reading, lambda _: [], ends, 2, weighed=kind == "prediction")
        return low, high

    def explain(self, rows: Any, *, missing: str | None = None, **reading: Any) -> dict[str, Any]:
        """Each row's prediction as `"(baseline)"`, the average one, and a part for each column, which add up to it.

        Under a log target they add up to its logarithm. All are NaN for a row that has no prediction.
        """
        explainer = Explainer(self._fitted.predictor)
        parts = self._outputs(rows, missing, reading, explainer, None, len(explainer.names))
        return dict(zip(explainer.names, parts, strict=True))

    def notes(self, rows: Any, *, missing: str | None = None, **reading: Any) -> list[str]:
        """For each row, why it has no prediction or a doubtful one. The text is empty where all is well."""
        return NewRows.open(self._fitted, rows, ReadOptions.of(reading), missing=_checked(missing)).notes()

    def evaluate(self, rows: Any, y: Any = None, **reading: Any) -> dict[str, Any]:
        """`rows`, `mae`, `mse`, `rmse` and `r2` on these rows, and `left_out`: how many have no sound prediction."""
        return self._open(rows, y, reading, as_fitted=False).metrics()[0].figures()

    def influence(self, rows: Any, y: Any = None, **reading: Any) -> dict[str, Array]:
        """`leverage`, `studentised_residual` and `cooks_distance` for each of the rows that the model was fitted on.

        The last two are NaN for a row of leverage 1, which cannot be left out. All are NaN for a dropped row.
        """
        predictor = self._fitted.predictor
        uncertainty = predictor.require_uncertainty("influence measures")

        def measures(each: Rows) -> list[Any]:
            scored = Scored.of(predictor, each)
            return [
                scored.leverage,
                scored.studentised(uncertainty),
                scored.cooks_distance(uncertainty, predictor.rank),
            ]

        found = map(to_host, self._open(rows, y, reading).each_row(measures)[0])
        return dict(zip(("leverage", "studentised_residual", "cooks_distance"), found, strict=True))

    def covariance(self) -> Array:
        """Of the coefficients, in their order, under the fit's kind of standard errors."""
        return testing.covariance(self._fitted)

    def test(self, hypothesis: str | Iterable[str]) -> dict[str, float]:
        """`f`, `df1`, `df2` and `p` of a joint test, under the fit's kind of standard errors.

        `["a", "b"]` says that these terms are all 0, and `"a = 2*b"` is an equation. A list may hold both. A category's
        name stands for all its terms.
        """
        return testing.joint_test(self._fitted, hypothesis)._asdict()

    def plot(self, kind: str = "fit", rows: Any = None, y: Any = None, **reading: Any) -> "Figure":
        """A matplotlib figure. A loaded model has no rows of its own, so most kinds then need `rows`."""
        from fitline.render.plots import figure

        return figure(self._with_sample(rows, y, reading), kind)

    def report(self, path: PathLike, rows: Any = None, y: Any = None, **reading: Any) -> None:
        """Write one HTML file that needs no network. A loaded model draws its plots from `rows`."""
        from fitline.render.report import page

        text = page(self._with_sample(rows, y, reading))
        with replacing(path, (*self._sources, *paths_in(rows))) as stream:
            stream.write(text.encode(errors="backslashreplace"))

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. It holds no rows."""
        storage.save(self._fitted, path, self._sources)

    def table(self, kind: str = "coefficients", to: str = "pandas") -> Any:
        """The "coefficients", "effects", "importance", "metrics", "checks" or "levels", in columns that never vary.

        It is a "pandas", "polars" or "arrow" frame, or a string of "csv", "markdown", "latex" or aligned "text".
        """
        from fitline.render.tabular import formats, kinds

        return formats.written(kinds.table_of(self._fitted, kind), to)

    def to_sql(self, *, missing: str | None = None) -> str:
        """One SQL expression of a table's columns that gives what `predict` does, with NULL for NaN."""
        from fitline.model.sql.writing import to_sql

        return to_sql(self._fitted, _checked(missing))

    def __str__(self) -> str:
        return summary(self.result)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from fitline.render.report import fragment

        return fragment(self.result)

    def _outputs(
        self,
        rows: Any,
        missing: str | None,
        reading: dict[str, Any],
        compute: Compute,
        ends: Compute | None,
        count: int,
        *,
        weighed: bool = False,
    ) -> list[Any]:
        """`count` arrays for the rows, of their own kind: lazy for Dask, and on the device for a device."""
        options, missing = ReadOptions.of(reading), _checked(missing)
        if is_dask(rows):
            from fitline.tables.sources.distributed import lazily

            def of_partition(partition: Any) -> Any:
                found = self._outputs(partition, missing, reading, compute, ends, count, weighed=weighed)
                return found[0] if count == 1 else np.column_stack(found)

            if count == 1:
                return [lazily(of_partition, rows, None)]
            lazy = lazily(of_partition, rows, count)
            return [lazy[place] if hasattr(lazy, "columns") else lazy[:, place] for place in range(count)]
        new = NewRows.open(self._fitted, rows, options, missing=missing)
        found, digest = (new.with_weights() if weighed else new).each_row(compute, ends)
        digest.warn(_remedy(missing), stacklevel=5)
        return list(map(as_mlx, found)) if is_mlx(rows) else found

    def _open(self, rows: Any, y: Any, reading: dict[str, Any], *, as_fitted: bool = True) -> NewRows:
        return NewRows.open(self._fitted, rows, ReadOptions.of(reading), with_target=True, y=y, as_fitted=as_fitted)

    def _with_sample(self, rows: Any, y: Any, reading: dict[str, Any]) -> Fitted:
        if rows is None:
            return self._fitted
        size = sample_size(len(self._fitted.predictor.equation.basis.terms))
        return self._open(rows, y, reading).sampled(size)
