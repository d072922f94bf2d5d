"""Newey and West's (1987) sandwich, for errors that correlate over time.

The scores of rows with the same time are summed first, as by Driscoll and Kraay (1998).
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.inference.covariances import confined
from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.covariances.scores import ScoreSums, chunks_of, watcher_name
from fitline.inference.residuals import Watcher
from fitline.inference.uncertainty import Uncertainty
from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.solvers.equation import COMPILED_ROWS
from fitline.summary import compiled
from fitline.summary.summary import Precision
from fitline.support.devices import Array, is_sparse
from fitline.support.errors import FitlineError, counted
from fitline.terms.tally import Tallies

# Lazarus, Lewis, Stock and Watson (2018): a window of this many √times keeps tests near their level.
_WINDOW = 1.3
# So long a window makes the estimate noisy and a little small. With these degrees of freedom for each window that fits
# in the series, t's 95% point rises as Kiefer and Vogelsang's (2005) fixed-b one does, to first order. The
# coefficients use up their share of the series.
_DF_PER_WINDOW, _LEAST_DF = 0.8, 2.0


@dataclass(frozen=True)
class Hac(Sandwich):
    time: str | None  # with None, the rows are in order
    lags: int | None
    is_named: bool  # by --errors; it is then the textbook's, as other programs give it

    @property
    def _sums(self) -> ScoreSums:
        return ScoreSums(self.predictor, self.solution.clipping, (self.time,) if self.time else ())

    def watchers(self) -> dict[str, Watcher]:
        return {watcher_name(*self._sums.columns): self._sums}

    def estimate(self, watched: Mapping[str, Any]) -> Uncertainty:
        total, rows = watched[watcher_name(*self._sums.columns)], self.solution.summary.rows
        times, spare = sum(map(len, total.runs)), max(rows - self.solution.rank, 1)
        if self.lags is None:
            window = min(round(_WINDOW * times**0.5), times - 1) or 1
            df = max(_DF_PER_WINDOW * times * (spare / rows) / window, _LEAST_DF)
        elif self.lags < times:
            window, df = self.lags + 1, times - 1
        else:
            raise FitlineError(
                f"--lags is {self.lags:,}, but the rows that are fitted have only {counted(times, 'time')}. "
                "Give fewer lags than times, or leave --lags out."
            )
        middle = self._bartlett(total, times, window) * rows / spare
        unseen = (
            confined.span([confined.directions(self, self._sums, middle)]) if self.time and not self.is_named else None
        )
        return self._around(middle, kind="hac", test_df=min(df, spare), lags=window - 1, confined=unseen)

    def _bartlett(self, total: Tallies, times: int, window: int) -> Array:
        """Two times that are d apart share window - d windows, so the windows' sums give Bartlett's weights."""
        sums, whitened = total.runs[0].sums, self._sums.whitened
        # Whitening the product is far quicker, and loses only as many digits as the summary in double precision did.
        whitens_first = self.solution.summary.precision is Precision.EXTENDED and not is_sparse(sums)

        def of_dense(_: int, ends: slice) -> tuple[int, Array]:
            start = ends.start - window + 1
            scores = total.sums_at(slice(max(start, 0), ends.stop))
            windows = _moving_sums(whitened(scores) if whitens_first else scores, start, ends.stop, window)
            return 0, windows.T @ windows

        def of_sparse(_: int, own: slice) -> tuple[int, Array]:
            """Each time's scores times the sum of the windows that hold it, which spares a product of terms²."""
            start, stop = own.start - window + 1, own.stop + window - 1
            windows = _moving_sums(sums[max(start, 0) : stop].toarray(), start, stop, window)
            return 0, sums[own].T @ _moving_sums(windows, 0, len(windows), window)

        step, count = (of_sparse, times) if is_sparse(sums) else (of_dense, times + window - 1)
        chunks = chunks_of(count, sums.shape[1], max(4 * window, 2048))
        middle = Threads()(map(Part, chunks), step, operator.add).unwrap() / window
        return middle if whitens_first else whitened(whitened(middle).T)


def _moving_sums(scores: Array, start: int, stop: int, window: int) -> Array:
    """Of each window that lies from `start` to `stop`. `scores` are those of the times there; any other's are 0."""
    if len(scores) < stop - start:
        before = max(-start, 0)
        scores = np.pad(scores, [(before, stop - start - before - len(scores)), (0, 0)])
    sums = np.empty((len(scores) - window + 1, scores.shape[1]))
    sums[0] = np.ones(window) @ scores[:window]
    if len(sums) >= COMPILED_ROWS and compiled.is_loaded():
        from fitline.summary.compiled.scores import move_window

        move_window(scores, sums)
        return sums
    np.subtract(scores[window:], scores[:-window], out=sums[1:])
    return np.asarray(np.cumsum(sums, axis=0, out=sums))
