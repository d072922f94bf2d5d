"""What each column does to the target, averaged over the fitted rows. Standard errors are by the delta method."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fitline.inference.averaging import PLAIN, PREDICTED, Averaging, Sums
from fitline.inference.changes import ChangedTerm, Derivative, Switch
from fitline.inference.metrics import defined
from fitline.inference.predictor import Predictor
from fitline.inference.statistics import Coefficient
from fitline.support.devices import Array
from fitline.support.extended import rounded
from fitline.terms.encoding import Column

_DAYS = (1.0, 7.0, 30.0, 365.0)
_ESTIMABLE = 1e-6  # how much of its addends' size an effect may keep of a dependency among the terms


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


# An estimate's derivative by each coefficient. Past the coefficients, a key stands for the working terms' means under
# the weighting of that place.
Gradient = dict[int, float]
Inferred = tuple[float | None, float | None, float | None, float | None, float | None]  # as in an Effect
_UNKNOWN: Inferred = (None, None, None, None, None)


def effects(
    averaging: Averaging, sums: Sums | None, predictor: Predictor, table: Sequence[Coefficient], null: Array | None
) -> tuple[Effect, ...]:
    """In the order of the columns. `table` lists the estimated coefficients, and `null` the terms' dependencies."""
    changes, encoding, variances = averaging.changes, predictor.encoding, averaging.variances_of_numbers(sums)
    estimator = _Estimator(averaging, sums, predictor, table, null)
    infinite = {each.column for each in compress(changes.slopes, sums.is_infinite if sums else ())}
    curved = {each.column for each in changes.slopes}
    found = []
    for number in changes.numbers:
        column = encoding.columns[encoding.places[number.name]]
        own, percent = (_UNKNOWN, ()) if number.name in infinite else estimator.of_number(number)
        step = _step(column, variances[number.name], is_curved=number.name in curved)
        unit = "day" if column.kind == "date" else None
        found.append(Effect(number.name, None, *own, None, step, unit, *percent))
    for switch in changes.switches:
        found += estimator.of_switch(switch)
    return tuple(sorted(found, key=lambda each: encoding.places.get(each.column, len(encoding.columns))))


def _step(column: Column, variance: float, *, is_curved: bool) -> float:
    """The power of ten, or for a date the period, nearest to the SD. A column of 0 and 1 moves by 1.

    A curve's slope holds only nearby, so its step stays below the SD.
    """
    mean = column.mean or 0.0
    if not 0 < variance < math.inf or math.isclose(variance, mean * (1 - mean), rel_tol=1e-6):
        return 1.0
    if column.kind == "date" and variance > 0.1:
        return min(_DAYS, key=lambda days: abs(math.log(days**2 / variance)))
    exponent = math.log10(variance) / 2
    return float(f"1e{math.floor(exponent - 0.2) if is_curved else round(exponent)}")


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

    def of_number(self, number: Derivative) -> tuple[Inferred, Sequence[float | None]]:
        if self._is_coefficient(number.pieces):
            fitted = self._coefficient(number.pieces[0].place)
        else:
            fitted = self._linear(self._gradient(number.pieces, PLAIN))
        if not self.is_log:
            return fitted, ()
        gradient = self._gradient(number.pieces, PREDICTED)
        value, size = self._value(gradient), len(self.coefficients)
        if number in self.averaging.weightings:
            gradient[size + self.averaging.weightings[number]] = 1.0
        else:
            gradient[size + PREDICTED] = fitted[0] or 0.0
        return self._in_own_units(value, gradient, fitted), _percentages(fitted)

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
            percent = _percentages(fitted) if self.is_log else ()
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

    def _linear(self, gradient: Gradient) -> Inferred:
        value = self._value(gradient)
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


def _percentages(logarithms: Inferred) -> list[float | None]:
    estimate, _, low, high, _ = logarithms
    with np.errstate(over="ignore"):
        return [None if each is None else defined(100 * np.expm1(each)) for each in (estimate, low, high)]
