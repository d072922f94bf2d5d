"""From a fit of the target's logarithm to a fit of its mean, by one step of reweighted least squares.

A fit of the logarithm counts an error of 10% the same in every row, but in the target's own units a large row's costs
more. The step weighs rows by a power of their fitted values, as a generalised linear model with a log link does.
"""

import math
from typing import NamedTuple

import numpy as np

from fitline.support.devices import AnyArray, Array, namespace

# As in Poisson regression. Least squares in the target's units has 2, but is swayed by the large rows' greater noise.
_POWER = 1.0
_SPREAD = 0.8  # the greatest SD of the weights' logarithms, at which about half of the rows still count
_REACH = 2.5  # of those logarithms, so that a few huge rows cannot take all the weight
_GREATEST_RATIO = 4.0  # of a target to its fitted value; one step would overshoot beyond it


class LogLink(NamedTuple):
    power: float
    centre: float  # of the fitted logarithms
    scale: float = 1.0  # of the factors

    @staticmethod
    def of(fitted: Array, weights: Array) -> "LogLink":
        """One that keeps the total weight of these rows, so that the penalties keep their strength."""
        centre = float(np.average(fitted, weights=weights))
        spread = math.sqrt(np.average((fitted - centre) ** 2, weights=weights))
        link = LogLink(_SPREAD / max(spread, _SPREAD / _POWER), centre)
        return link._replace(scale=1 / float(np.average(link.factors(fitted), weights=weights)))

    def factors(self, fitted: AnyArray) -> AnyArray:
        """On the rows' weights."""
        xp = namespace(fitted)
        return self.scale * xp.exp(xp.clip(self.power * (fitted - self.centre), -_REACH, _REACH))


def working_target(fitted: AnyArray, logarithms: AnyArray) -> AnyArray:
    """The target's logarithm, made straight about the fitted value."""
    xp = namespace(fitted)
    return fitted + xp.expm1(xp.clip(logarithms - fitted, None, math.log(_GREATEST_RATIO)))
