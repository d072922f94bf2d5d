"""What each column does to the target, averaged over the fitted rows. Standard errors are by the delta method."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from fitline.inference.averaging import PLAIN, PREDICTED, Averaging, Sums
from fitline.inference.changes import ChangedTerm, Derivative, Switch
from fitline.inference.metrics import defined
from fitline.inference.predictor import Predictor
from fitline.inference.statistics import Coefficient
from fitline.inference.steps import Mover
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.rows import joined

_ESTIMABLE = 1e-6  # how much of its addends' size an effect may keep of a dependency among the terms


class StepChange(NamedTuple):
    """What one step more does to the prediction, on average: in percent under a log target, or else in its units."""

    estimate: float | None  # None where the step takes some row to where a term is undefined
    low: float | None = None
    high: float | None = None
    p: float | None = None
    in_units: float | None = None  # the estimate, where that is a percentage


class Effect(NamedTuple):
    """A number's slope for one unit, or a level against the reference, in the target's own units."""

    column: str
    level: str | None  # None for a number
    estimate: float | None  # None where the rows do not decide it, or a slope is infinite
    std_error: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    reference: str | None = None  # the level that it is measured against
    step: float | None = None  # a round change that suits the number, for a reader: "each 100 more"
    unit: str | None = None  # "day" for a date
    # Under a log target, the percentage by which one unit, or the level, changes the target.
    percent: float | None = None
    percent_low: float | None = None
    percent_high: float | None = None
    change: StepChange | None = None  # for the step, where that is not simply the estimate times it


# An estimate's derivative by each coefficient. Past the coefficients, a key stands for the working terms' means under
# the weighting of that place.
Gradient = dict[int, float]
Inferred = tuple[float | None, float | None, float | None, float | None, float | None]  # as in an Effect
Percentages = tuple[float | None, float | None, float | None]  # likewise
_UNKNOWN: Inferred = (None, None, None, None, None)
_NO_PERCENT: Percentages = (None, None, None)


def effects(
    averaging: Averaging, sums: Sums | None, predictor: Predictor, table: Sequence[Coefficient], null: Array | None
) -> tuple[Effect, ...]:
    """In the order of the columns. `table` lists the estimated coefficients, and `null` the terms' dependencies."""
    changes, encoding = averaging.changes, predictor.encoding
    estimator = _Estimator(averaging, sums, predictor, table, null)
    infinite = {each.column for each in compress(changes.slopes, sums.is_infinite if sums else ())}
    found, steps = [], averaging.steps(sums)
    for number in changes.numbers:
        column = encoding.columns[encoding.places[number.name]]
        own, percent = (_UNKNOWN, _NO_PERCENT) if number.name in infinite else estimator.of_number(number)
        step, unit = steps[number.name], "day" if column.kind == "date" else None
        found.append(Effect(number.name, None, *own, None, step, unit, *percent, estimator.of_step(number, step)))
    for switch in changes.switches:
        found += estimator.of_switch(switch)
    return tuple(sorted(found, key=lambda each: encoding.places.get(each.column, len(encoding.columns))))


class _Estimator:
    def __init__(
        self,
        averaging: Averaging,
        sums: Sums | None,
        predictor: Predictor,
        table: Sequence[Coefficient],
        null: Array | None,
    ) -> None:
        self.averaging, self.sums, self.predictor, self.null = averaging, sums, predictor, null
        self.table = dict(zip(np.flatnonzero(averaging.kept).tolist(), table, strict=True))
        self.coefficients: list[float] = averaging.coefficients.tolist()
        self.is_log = predictor.encoding.log_target
        uncertainty = predictor.uncertainty
        self.uncertainty = uncertainty if uncertainty and uncertainty.df >= 1 else None
        self.whitener = rounded(self.uncertainty.whitener) if self.uncertainty else np.zeros((0, 0))
        if self.uncertainty and sums and self.is_log:
            self.whitener = np.vstack([self.whitener, self._means_of_terms(sums).T @ self.whitener])

    def _means_of_terms(self, sums: Sums) -> Array:
        """Under each weighting. That of a switch leaves out the switch's own products, which a level replaces."""
        means = sums.of_terms / sums.totals[PLAIN]
        for weighting, place in self.averaging.weightings.items():
            if not isinstance(weighting, Derivative):
                own = self._gradient((weighting if isinstance(weighting, Switch) else weighting[0]).terms, place)
                means[list(own), place] -= list(own.values())
        return np.asarray(means)

    def of_number(self, number: Derivative) -> tuple[Inferred, Percentages]:
        if self._is_coefficient(number.pieces):
            fitted = self._coefficient(number.pieces[0].place)
        else:
            fitted = self._linear(self._gradient(number.pieces, PLAIN))
        if not self.is_log:
            return fitted, _NO_PERCENT
        gradient = self._gradient(number.pieces, PREDICTED)
        value, size = self._value(gradient), len(self.coefficients)
        if number in self.averaging.weightings:
            gradient[size + self.averaging.weightings[number]] = 1.0
        else:
            gradient[size + PREDICTED] = fitted[0] or 0.0
        return self._in_own_units(value, gradient, fitted), _percentages(fitted)

    @cached_property
    def _mover(self) -> Mover:
        assert self.sums is not None
        return Mover(self.predictor.encoding, self.averaging.equation, self.averaging.kept, joined(self.sums.sample))

    def of_step(self, number: Derivative, size: float) -> StepChange | None:
        averaging, sums = self.averaging, self.sums
        if number.name in averaging.moved:
            with np.errstate(all="ignore"):
                moved = self._mover.moved(number.name, size)
            if moved is None or not math.isfinite(moved.fitted):
                return StepChange(None)
            return self._step_change(self._linear(moved.terms, moved.fitted), moved.exponentials)
        pieces = averaging.binomial(number, size)
        if not self.is_log and len(pieces) == len(number.pieces):
            return None  # no term holds a power of it
        gradient = self._gradient(pieces, PLAIN)
        if not self.is_log:
            return self._step_change(self._linear(gradient))
        with np.errstate(over="ignore"):  # the step multiplies every row's prediction by one factor
            exponential = averaging.mean((), sums, PREDICTED) * np.expm1(self._value(gradient))
        return self._step_change(self._linear(gradient), exponential)

    def _step_change(self, fitted: Inferred, exponential: float = 0.0) -> StepChange:
        """From the mean change in the fitted values, and under a log target that in their exponentials."""
        estimate, _, low, high, p = fitted
        if self.is_log:
            return StepChange(*_percentages(fitted), p, defined(exponential * self.predictor.smearing))
        return StepChange(estimate, low, high, p)

    def of_switch(self, switch: Switch) -> Iterator[Effect]:
        (reference, base), *others = switch.levels.items()
        at_reference = self._gradient(base, PLAIN)
        mean_at_reference = self._mean_at(switch, reference) if self.is_log else None
        for level, pieces in others:
            if not base and self._is_coefficient(pieces) and pieces[0].place not in self.table:
                continue  # it is left out, and the result says why
            if not base and self._is_coefficient(pieces):
                fitted = self._coefficient(pieces[0].place)
            else:
                gradient = _less(self._gradient(pieces, PLAIN), at_reference)
                fitted = self._linear(gradient) if self._is_estimable(gradient) else _UNKNOWN
            own = _UNKNOWN if self.is_log else fitted
            if mean_at_reference and fitted[0] is not None and (mean := self._mean_at(switch, level)):
                change = _less(mean[1], mean_at_reference[1])
                own = self._in_own_units(mean[0] - mean_at_reference[0], change, fitted)
            percent = _percentages(fitted) if self.is_log else _NO_PERCENT
            yield Effect(switch.name, level, *own, reference, None, None, *percent)

    def _mean_at(self, switch: Switch, level: str) -> tuple[float, Gradient] | None:
        """Under a log target, the mean exponential of the fitted values with every row at this level."""
        weightings, pieces = self.averaging.weightings, switch.levels[level]
        weighting = weightings.get(switch, weightings.get((switch, level)))
        if weighting is None or self.sums is None:
            return None
        with np.errstate(over="ignore"):
            scale = float(np.exp(self._value(self._gradient(pieces, PLAIN)))) if switch in weightings else 1.0
        value = scale * float(self.sums.totals[weighting] / self.sums.totals[PLAIN])
        if not self.uncertainty:
            return value, {}
        gradient = self._gradient(pieces, weighting) | {len(self.coefficients) + weighting: 1.0}
        return value, {key: scale * each for key, each in gradient.items()}

    def _is_coefficient(self, pieces: list[ChangedTerm]) -> bool:
        return len(pieces) == 1 and not pieces[0].product and pieces[0].factor == 1

    def _coefficient(self, place: int) -> Inferred:
        row = self.table[place]
        return row.estimate, row.std_error, row.low, row.high, row.p

    def _gradient(self, pieces: list[ChangedTerm], weighting: int) -> Gradient:
        gradient: Gradient = defaultdict(float)
        for place, product, factor in pieces:
            gradient[place] += factor * self.averaging.mean(product, self.sums, weighting)
        return gradient

    def _is_estimable(self, gradient: Gradient) -> bool:
        """Not where it would differ had another of some dependent terms been left out."""
        if self.null is None or not gradient:
            return True
        values, rows = np.array(list(gradient.values())), self.null[list(gradient)]
        return bool((np.abs(values @ rows) <= _ESTIMABLE * (np.abs(values) @ np.abs(rows))).all())

    def _value(self, gradient: Gradient) -> float:
        return sum(self.coefficients[place] * each for place, each in gradient.items())

    def _linear(self, gradient: Gradient, value: float | None = None) -> Inferred:
        value = self._value(gradient) if value is None else value
        if self.uncertainty and self.uncertainty.is_unknown(self._whitened(gradient))[0]:
            return defined(value), None, None, None, None
        return self._inferred(value, gradient, 1.0)

    def _in_own_units(self, value: float, gradient: Gradient, fitted: Inferred) -> Inferred:
        """Under a log target. It has an error only if the effect on the logarithm has one."""
        if fitted[1] is None:
            return defined(value * self.predictor.smearing), None, None, None, None
        return self._inferred(value, gradient, self.predictor.smearing)

    def _whitened(self, gradient: Gradient) -> Array:
        return np.asarray(np.array(list(gradient.values())) @ self.whitener[list(gradient)])[:, None]

    def _inferred(self, value: float, gradient: Gradient, scale: float) -> Inferred:
        estimate = defined(value * scale)
        if estimate is None or self.uncertainty is None:
            return estimate, None, None, None, None
        from scipy.special import stdtr

        error = scale * math.sqrt(self.uncertainty.squared_norms(self._whitened(gradient))[0])
        margin = self.uncertainty.quantile(0.95) * error
        p = defined(2 * stdtr(self.uncertainty.df_of_tests, -abs(estimate) / error)) if error > 0 else None
        return estimate, defined(error), defined(estimate - margin), defined(estimate + margin), p


def _less(gradient: Gradient, other: Gradient) -> Gradient:
    return {key: gradient.get(key, 0.0) - other.get(key, 0.0) for key in {**gradient, **other}}


def _percentages(logarithms: Inferred) -> Percentages:
    def percentage(logarithm: float | None) -> float | None:
        with np.errstate(over="ignore"):
            return None if logarithm is None else defined(100 * np.expm1(logarithm))

    estimate, _, low, high, _ = logarithms
    return percentage(estimate), percentage(low), percentage(high)
