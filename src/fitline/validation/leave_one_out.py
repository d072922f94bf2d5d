"""Leave-one-out: each row is tested by least squares on all the others, which has a closed form.

Without row i, of weight w and leverage h, its residual e becomes d = e / (1 - h), and that of row j grows by
w d z_i · z_j, where z is a row's whitened terms. A log target is smeared with those residuals of the other rows.
"""

from dataclasses import replace

import numpy as np

from fitline.inference.metrics import Errors, Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.scored import Scored
from fitline.inference.smearing import Smearing, exponentials
from fitline.support.devices import AnyArray, Array, beside, namespace
from fitline.terms.rows import weights_of

EXACT_ROWS = 400  # up to these, every pair of rows is visited; past them one row moves the others little


def watcher(predictor: Predictor, smearing: Smearing | None) -> Watcher:
    def errors(_: Scored, fitted: Scored) -> Errors:
        factors = None
        if smearing:
            gradient = beside(fitted.residuals, smearing.gradient)
            slopes = namespace(gradient).concat([gradient @ each for _, each in predictor.whitened(fitted.rows)])
            factors = _factors_by_series(fitted, smearing, slopes)
        return Errors.of(fitted.rows, fitted.residuals / fitted.slack, factors)

    return errors


def metrics(watched: Errors, predictor: Predictor, sample: Scored, rows: int) -> Metrics:
    """A row that fits itself cannot be predicted from the others, and is counted as left out."""
    if predictor.encoding.log_target and rows <= EXACT_ROWS:  # so few that the sample holds them all
        whitened = np.hstack([each for _, each in predictor.whitened(sample.rows)])
        watched = Errors.of(sample.rows, sample.residuals / sample.slack, smearing_factors(sample, whitened))
    return replace(watched.metrics(), method="leave-one-out", left_out=rows - watched.rows)


def smearing_factors(fitted: Scored, whitened: Array) -> AnyArray:
    """For each row of a fit that is all in memory, the factor of the fit without it."""
    weights = weights_of(fitted.rows)
    if len(fitted) > EXACT_ROWS:
        values = exponentials(fitted)
        smearing = Smearing(weights.sum(), values.sum(), whitened @ values)
        return _factors_by_series(fitted, smearing, smearing.gradient @ whitened)
    residuals = fitted.residuals + (whitened * (weights * fitted.residuals / fitted.slack)).T @ whitened
    np.fill_diagonal(residuals, -np.inf)
    with np.errstate(all="ignore"):
        return np.exp(residuals) @ weights / (weights.sum() - weights)


def _factors_by_series(fitted: Scored, smearing: Smearing, slopes: AnyArray) -> AnyArray:
    """From the mean and the mean square of the other rows' changes. `slopes` holds gradient · z for each row."""
    weights, own, deleted = weights_of(fitted.rows), exponentials(fitted), fitted.residuals / fitted.slack
    others, weight = smearing.total - own, smearing.weight - weights
    with np.errstate(all="ignore"):
        mean = (weights * slopes - own * fitted.leverage) * deleted / others
        mean_square = weights * fitted.leverage * fitted.slack * deleted**2 / weight
        return others / weight * namespace(own).exp(mean + (mean_square - mean**2) / 2)
