"""Whether a series wanders as a random walk does: whether it has a unit root."""

import numpy as np

from fitline.support.devices import Array

_LEAST_TIMES = 20
# Dickey and Fuller's test of times × (1 - correlation) rejects a unit root at about 1% past the first of these. Each
# fitted term makes residuals look steadier, by about the second, and is counted up to the third.
_UNIT_ROOT, _FOR_EACH_TERM, _MOST_TERMS = 21.0, 7.0, 5
_PERSISTENT = 0.7  # in a short series that test rejects nothing, so the correlation must be this high too
# A smooth curve with noise about it is persistent too. But the noise gives its steps a correlation down to -0.5, the
# curve alone gives them one near 1, and a polynomial leaves nothing persistent of it.
_STEPS = (-0.3, 0.9)
_TIMES_PER_DEGREE, _MOST_DEGREE, _LEFT_OF_WALK = 20, 6, 0.3


def wanders(series: Array, terms: int = 1) -> bool:
    """Residuals need the number of `terms` that were fitted."""
    if len(series) < _LEAST_TIMES:
        return False
    series = series - series.mean()
    correlation = autocorrelation(series)
    limit = _UNIT_ROOT + _FOR_EACH_TERM * min(terms, _MOST_TERMS)
    return correlation >= _PERSISTENT and len(series) * (1 - correlation) < limit and _is_irregular(series)


def _is_irregular(series: Array) -> bool:
    steps = np.diff(series)
    # The steps of a straight line differ only by rounding, and most of a staircase's are next to nothing.
    if steps.std() <= 1e-6 * np.abs(steps).mean() or np.median(np.abs(steps)) < 0.25 * np.abs(steps).mean():
        return False
    degree = min(1 + len(series) // _TIMES_PER_DEGREE, _MOST_DEGREE)
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(series)), degree)
    left = series - powers @ np.linalg.lstsq(powers, series)[0]
    return _STEPS[0] < autocorrelation(steps - steps.mean()) < _STEPS[1] and autocorrelation(left) > _LEFT_OF_WALK


def autocorrelation(centred: Array) -> float:
    return float(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-300))
