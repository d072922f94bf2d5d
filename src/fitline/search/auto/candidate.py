"""A trial on one scale of the target, and its errors on rows that it was not fitted on."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.search.auto import blocks
from fitline.search.auto.axes import ColumnAxis, NumberAxis, is_time
from fitline.search.auto.blocks import TermBlock
from fitline.search.auto.sample import Sample
from fitline.search.auto.trial import Trial
from fitline.solvers.log_link import LogLink, working_target
from fitline.support.devices import Array

Fold = tuple[Array, Array]  # the places in the sample of the rows that train, and of those that test
_SETTLING = 1e-7  # for each row: a penalty that only settles terms which depend on others
_FAINT = 1e-12  # the same for the straight line, whose target may be a small difference of large columns
_HEADROOM = 3.0  # times the greatest target
_GROWTH = 10.0  # the greatest factor by which a trend in time adds to that
_SLIGHT = 0.1  # the size of a curve over that of its line, up to which the effect is all but straight
_FOLLOWED = 0.1  # the share of the tails' squared errors that a line may leave if it is to run on through them


@dataclass(frozen=True, eq=False)
class Candidate:
    sample: Sample
    log_target: bool
    trial: Trial
    # Of a finished fit of the logarithm: the step that reweighted the trial, and the trial as it was before.
    link: LogLink | None = None
    pilot: Trial | None = None
    # Under a log target a line is level over its column's tails, unless it has limits here.
    limits: Mapping[NumberAxis, tuple[float, float]] = field(default_factory=dict)
    is_straight_line: bool = False

    @staticmethod
    def of(sample: Sample, rows: Array, log_target: bool) -> "Candidate":
        """The mean, with the terms that the options add."""
        trial = Trial(np.log(sample.target) if log_target else sample.target, sample.weights, rows)
        if sample.given:
            trial.add([sample.given], [_SETTLING * len(rows)])
        return Candidate(sample, log_target, trial)

    @property
    def plain(self) -> Trial:
        """The trial under the rows' own weights."""
        return self.pilot or self.trial

    def lines(self) -> list[TermBlock]:
        numbers = (axis for axis in self.sample.axes if isinstance(axis, NumberAxis))
        return [
            blocks.line(axis, self.limits.get(axis, axis.bounds(without_tails=self.log_target))) for axis in numbers
        ]

    def unbounded(self) -> set[TermBlock]:
        """The lines that never stop.

        One could run the wrong way beneath a curve, unless that is slight, and its exponential could explode.
        """
        sizes = dict(zip(self.trial.every_block, self.trial.sizes(), strict=True))
        bends: dict[ColumnAxis, float] = defaultdict(float)
        for block in (each for each in sizes if each.kind == "curve"):
            bends[block.axes[0]] += sizes[block]
        return {
            block
            for block, size in sizes.items()
            if block.kind == "line"
            and bends[axis := block.axes[0]] <= _SLIGHT * size
            and (not self.log_target or (axis.is_derived and axis.expression.reads_cells))
        }

    @property
    def ceiling(self) -> float:
        """Of the fitted values. Under a log target effects multiply, so a mix of values that no row had could go far.

        It leaves room for a trend in time to grow as much again.
        """
        if not self.log_target:
            return math.inf
        trial = self.trial
        trend = np.zeros(len(trial.rows))
        for place, block in enumerate(trial.blocks):
            if block.kind == "line" and is_time(block.axes[0]):
                trend += trial.coefficients[trial.starts[place]] * block.values(trial.rows)[0]
        return math.log(_HEADROOM * self.sample.target[trial.rows].max()) + min(float(np.ptp(trend)), math.log(_GROWTH))

    def longer_lines(self) -> dict[NumberAxis, tuple[float, float]]:
        """New limits for a time's line, and for those that stop short of tails whose rows plainly follow them.

        The latter reach a little past the sample, since the table's own ends may: until the prediction has changed by
        the headroom, or for half the column's range.
        """
        trial, found = self.trial, {}
        errors = trial.observed_residuals
        for place, block in enumerate(trial.blocks):
            if block.kind != "line" or not isinstance(axis := block.axes[0], NumberAxis):
                continue
            slope, values = float(trial.coefficients[trial.starts[place]] * block.scales[0]), axis.values[trial.rows]
            if axis.is_time:
                if axis not in self.limits:
                    found[axis] = _for_forecasts(axis, slope)
                continue
            missed = slope * (values - values.clip(block.limits[0], block.limits[1])) * trial.roots
            tails = np.flatnonzero(missed)
            if np.sum((errors - missed)[tails] ** 2) < _FOLLOWED * np.sum(errors[tails] ** 2):
                low, high = axis.bounds(without_tails=False)
                margin = min(math.log(_HEADROOM) / abs(slope), (high - low) / 2)
                found[axis] = (low - margin, high + margin)
        return found

    def on(self, rows: Array) -> "Candidate":
        """The same blocks and penalties, fitted to other rows."""
        trial = Trial(np.log(self.sample.target) if self.log_target else self.sample.target, self.sample.weights, rows)
        trial.add(self.plain.blocks, self.plain.penalties.tolist())
        if self.trial.wide:
            trial.widen(self.trial.wide, self.trial.wide_penalty)
        return Candidate(self.sample, self.log_target, trial, limits=self.limits)

    def finished(self) -> "Candidate":
        """A copy that is fitted as the final coefficients are."""
        trial = self.trial.snapshot()
        trial.release()
        if not self.log_target:
            return replace(self, trial=trial)
        fitted = trial.fitted
        link, target = LogLink.of(fitted, trial.weights), working_target(fitted, np.log(self.sample.target[trial.rows]))
        return replace(self, trial=trial.reweighted(link.factors(fitted), target), link=link, pilot=trial)

    @property
    def smearing(self) -> float:
        if not self.log_target:
            return 1.0
        rows = self.trial.rows
        ratios = np.exp(np.log(self.sample.target[rows]) - self.trial.fitted)
        return float(np.average(ratios, weights=self.sample.weights[rows]))

    def _in_own_units(self, fitted: Array) -> Array:
        if not self.log_target:
            return fitted
        return np.asarray(np.exp(np.minimum(fitted, self.ceiling)) * self.smearing)

    def terms_at(self, rows: Array) -> Array:
        """As the assembled model would have them."""
        longer = {block for block in self.trial.blocks if block.kind == "line" and block.axes[0] in self.limits}
        return self.trial.terms_at(rows, self.unbounded() | longer)

    def predict(self, rows: Array, terms: Array | None = None) -> Array:
        return self._in_own_units(self.trial.predict(rows, self.terms_at(rows) if terms is None else terms))

    def held_out(self, folds: Sequence[Fold]) -> tuple[Array, Array]:
        """Some rows, and their predictions from other rows under the same penalties. With no folds, from all others."""
        if folds:
            fits = ((self.on(train), test) for train, test in folds)
            predicted = [(fit.finished() if self.link else fit).predict(test) for fit, test in fits]
            return np.concatenate([test for _, test in folds]), np.concatenate(predicted)
        rows, fitted = self.trial.left_out()
        return rows, self._in_own_units(fitted)

    def losses(self, folds: Sequence[Fold]) -> Array:
        """The weighted squares of those predictions' errors."""
        released = replace(self, trial=self.trial.snapshot())
        released.trial.release()
        rows, predicted = released.held_out(folds)
        return np.asarray(self.sample.weights[rows] * (self.sample.target[rows] - predicted) ** 2)


def _for_forecasts(time: NumberAxis, slope: float) -> tuple[float, float]:
    """The limits of a time's line under a log target. It does not run towards a placeholder such as 9999-12-31."""
    (low, high), (first, last) = time.bounds(without_tails=True), time.bounds(without_tails=False)
    reach = min(math.log(_GROWTH) / max(abs(slope), 1e-300), high - low)
    return first - reach if low - first <= reach else low, last + reach if last - high <= reach else high


def straight_line(sample: Sample, rows: Array) -> Candidate | None:
    """Least squares on the columns as they are, and any added terms. None where the rows are too few for it."""
    line = Candidate.of(sample, rows, False)
    own = [axis for axis in sample.axes if not axis.is_derived]
    plain = [blocks.line(axis) if isinstance(axis, NumberAxis) else blocks.levels(axis) for axis in own]
    if sum(map(len, plain)) >= line.trial.df:
        return None
    line.trial.least = _FAINT * len(rows)
    line.trial.add(plain, [line.trial.least] * len(plain))
    return replace(line, is_straight_line=True)
