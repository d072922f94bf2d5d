"""Newey and West's (1987) sandwich, for errors that correlate over time.

The scores of rows with the same time are summed first, as by Driscoll and Kraay (1998).
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.covariances.scores import COMPILED_ROWS, ScoreSums, chunks_of, watcher_name
from fitline.inference.residuals import Watcher
from fitline.inference.uncertainty import Uncertainty
from fitline.passes.outcome import Part
from fitline.passes.threads import Threads
from fitline.summary import compiled
from fitline.support.devices import Array
from fitline.support.errors import FitlineError, counted
from fitline.terms.tally import Tally

# Lazarus, Lewis, Stock and Watson (2018): a window of this many √times keeps tests near their level.
_WINDOW = 1.3
# So long a window makes the estimate noisy and a little small. With these degrees of freedom for each window that fits
# in the series, t's 95% point rises as Kiefer and Vogelsang's (2005) fixed-b one does, to first order.
_DF_PER_WINDOW, _LEAST_DF = 0.8, 2.0


@dataclass(frozen=True)
class Hac(Sandwich):
    time: str | None  # with None, the rows are in order
    lags: int | None

    @property
    def _sums(self) -> ScoreSums:
        return ScoreSums(self.predictor, self.solution.clipping, (self.time,) if self.time else ())

    def watchers(self) -> dict[str, Watcher]:
        return {watcher_name(*self._sums.columns): self._sums}

    def estimate(self, watched: Mapping[str, Any]) -> Uncertainty:
        total, rows = watched[watcher_name(*self._sums.columns)].total(), self.solution.summary.rows
        times, spare = len(total), max(rows - self.solution.rank, 1)
        if self.lags is None:
            window = min(round(_WINDOW * times**0.5), times - 1) or 1
            df = max(_DF_PER_WINDOW * times / window, _LEAST_DF)
        elif self.lags < times:
            window, df = self.lags + 1, times - 1
        else:
            raise FitlineError(
                f"--lags is {self.lags:,}, but the rows that are fitted have only {counted(times, 'time')}. "
                "Give fewer lags than times, or leave --lags out."
            )
        middle = self._bartlett(total, window) * rows / spare
        return self._around(middle, kind="hac", test_df=min(df, spare), lags=window - 1)

    def _bartlett(self, total: Tally, window: int) -> Array:
        """Two times that are d apart share window - d windows, so the windows' sums give Bartlett's weights."""

        def of_windows(_: int, ends: slice) -> tuple[int, Array]:
            start = ends.start - window + 1
            scores = self._sums.whitened(total.sums[max(start, 0) : ends.stop])
            running = np.zeros((ends.stop - start + 1, scores.shape[1]))
            running[1 + max(-start, 0) :][: len(scores)] = scores
            _accumulate(running)
            windows = running[window:] - running[:-window]
            return 0, windows.T @ windows

        chunks = chunks_of(len(total) + window - 1, total.sums.shape[1], max(4 * window, 2048))
        return np.asarray(Threads()(map(Part, chunks), of_windows, operator.add).unwrap() / window)


def _accumulate(table: Array) -> None:
    if len(table) >= COMPILED_ROWS and compiled.is_loaded():
        from fitline.summary.compiled.scores import accumulate

        accumulate(table)
    else:
        np.cumsum(table, axis=0, out=table)
