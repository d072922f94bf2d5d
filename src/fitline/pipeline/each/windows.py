"""A fit for the window that ends at each row."""

import numpy as np

from fitline.model.many import Figures, ManyFits
from fitline.model.records import RowCounts
from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.pipeline.each.alone import refit
from fitline.pipeline.each.plan import Plan
from fitline.solvers.batched.solutions import Lack, Solutions
from fitline.solvers.batched.solving import refine, solve
from fitline.summary.windows import Sliding
from fitline.support import limits
from fitline.support.devices import Array
from fitline.support.extended import Extended
from fitline.terms.ordered import OrderedRows

_CELLS = 2**21  # about twice those in the summaries that a worker takes at a time


def fit_windows(plan: Plan) -> ManyFits:
    basis, window = plan.basis, plan.options.window
    assert window is not None
    rows = OrderedRows.of(plan.design, plan.groups, window, basis.size)
    count, width = len(rows), basis.size + 1
    sliding = Sliding(basis, rows.used_points, rows.used_weights, plan.compiles(count * width * 4))
    figures, predictions = Figures.empty(basis.size, count), np.full(count, np.nan)

    def step(_: int, ends: slice) -> tuple[int, None]:
        with np.errstate(all="ignore"):
            _fit_some(rows, sliding, ends, figures, predictions)
        return 0, None

    length = min(max(_CELLS // width**2, 256), 2**15)
    parts = (Part(slice(start, min(start + length, count)), share=length / count) for start in range(0, count, length))
    Threads()(parts, step, lambda *_: None).unwrap()
    used = sliding.points.shape[1]
    counts, time = RowCounts(count, used, count - used), plan.design.dependence.time
    return plan.result(
        rows.keys,
        figures,
        counts,
        window=window,
        time=time,
        predictions=predictions,
        groups=rows.groups,
        times=rows.times,
    )


def _fit_some(rows: OrderedRows, sliding: Sliding, lasts: slice, figures: Figures, predictions: Array) -> None:
    """The windows that end at these places."""
    starts, ends, is_full = rows.windows(lasts)
    is_fitted = is_full & (ends - starts >= sliding.basis.least_rows)
    fitted: Array | slice = lasts
    if not is_fitted.all():
        lacks = np.select([~is_full, ends == starts], [Lack.NOT_FULL, Lack.NO_ROWS], Lack.TOO_FEW_ROWS)
        others = np.flatnonzero(~is_fitted)
        figures.leave_empty(rows.in_input(lasts.start + others), (ends - starts)[others], lacks[others])
        fitted, starts, ends = lasts.start + np.flatnonzero(is_fitted), starts[is_fitted], ends[is_fitted]
    if len(starts):
        found = _solved(sliding, starts, ends)
        figures.put(rows.in_input(fitted), Figures.of(found))
        fits, following = rows.following(fitted)
        predictions[rows.in_input(following)] = found.predict(fits, rows.points[:-1, following])[0]


def _solved(sliding: Sliding, starts: Array, ends: Array) -> Solutions:
    def extended(fits: Array, lines: Array | None) -> tuple[Extended, Array | None]:
        return sliding.summaries(starts[fits], ends[fits], extended=True, lines=lines)

    sums, _ = sliding.summaries(starts, ends, extended=False)
    found, unsure = solve(sliding.basis, sums, ends - starts, sliding.origins(starts, ends), sliding.compiled)
    if not len(unsure):
        return found
    refine(found, unsure, extended, sliding.rounding)
    last = unsure[(found.lacks[unsure] == Lack.UNSURE) & (found.rows[unsure] <= limits.REFINED_WINDOW)]
    refit(found, last, lambda fit: sliding.rows(starts[fit], ends[fit]))
    return found
