"""Leave-one-out: each row is tested by least squares on all the others, which has a closed form.

Without row i, of weight w and leverage h, its residual e becomes d = e / (1 - h), and that of row j grows by
w d z_i · z_j, where z is a row's whitened terms. A log target is smeared with those residuals of the other rows.
A row of leverage 1 moves no other, and is scored as a new row like it would be.
"""

from dataclasses import replace

import numpy as np

from fitline.inference.metrics import Errors, Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher
from fitline.inference.scored import SELF_FITTED, Scored
from fitline.inference.smearing import Smearing, exponentials
from fitline.support.devices import AnyArray, Array, beside, namespace, where_true
from fitline.terms.rows import Rows, weights_of
from fitline.validation.lone_rows import errors_as_new

EXACT_ROWS = 400  # up to these, every pair of rows is visited; past them one row moves the others little


def residuals(predictor: Predictor, fitted: Scored, weight: float) -> AnyArray:
    """`weight` is that of all the training rows. NaN where the model has as many coefficients as rows."""
    deleted, lone = fitted.residuals / fitted.slack, where_true(fitted.leverage >= SELF_FITTED)
    if len(lone) and predictor.uncertainty and predictor.uncertainty.df >= 1:
        errors = errors_as_new(predictor, fitted.rows.take(lone).on_host(), weight)
        deleted[beside(deleted, lone)] = beside(deleted, errors)
    return deleted


def watcher(predictor: Predictor, smearing: Smearing | None, weight: float) -> Watcher:
    def errors(_: Scored, fitted: Scored) -> Errors:
        factors = None
        if smearing:
            gradient = beside(fitted.residuals, smearing.gradient)
            slopes = namespace(gradient).concat([gradient @ each for _, each in predictor.whitened(fitted.rows)])
            factors = _factors_by_series(fitted, smearing, slopes)
        return Errors.of(fitted.rows, residuals(predictor, fitted, weight), factors)

    return errors


def metrics(watched: Errors, predictor: Predictor, sample: Scored, rows: int) -> Metrics:
    if predictor.encoding.log_target and rows <= EXACT_ROWS:  # so few that the sample holds them all
        whitened = np.hstack([each for _, each in predictor.whitened(sample.rows)])
        if absorbed := predictor.equation.basis.absorbed:
            whitened = np.vstack([whitened, _whitened_levels(sample.rows, absorbed.columns)])
        deleted = residuals(predictor, sample, float(weights_of(sample.rows).sum()))
        watched = Errors.of(sample.rows, deleted, smearing_factors(sample, whitened))
    return replace(watched.metrics(), method="leave-one-out", left_out=rows - watched.rows)


def _whitened_levels(rows: Rows, columns: tuple[int, ...]) -> Array:
    """What absorbed categories add to the orthonormal basis of all the training rows."""
    weights = weights_of(rows)
    indicators = np.vstack([np.unique(codes)[:, None] == codes for codes in map(rows.values.codes, columns)])
    centred = indicators - np.average(indicators, weights=weights, axis=1, keepdims=True)
    _, sizes, axes = np.linalg.svd(centred * np.sqrt(weights), full_matrices=False)
    return np.asarray(axes[sizes > 1e-9 * np.sqrt(weights.sum())] / np.sqrt(weights))


def smearing_factors(fitted: Scored, whitened: AnyArray) -> AnyArray:
    """For each row of a fit that is all in memory, the factor of the fit without it."""
    weights = weights_of(fitted.rows)
    if len(fitted) > EXACT_ROWS:
        values = exponentials(fitted)
        smearing = Smearing(weights.sum(), values.sum(), whitened @ values)
        return _factors_by_series(fitted, smearing, smearing.gradient @ whitened)
    others = fitted.residuals + (whitened * (weights * _deleted_and_slack(fitted)[0])).T @ whitened
    np.fill_diagonal(others, -np.inf)
    with np.errstate(all="ignore"):
        return np.exp(others) @ weights / (weights.sum() - weights)


def _deleted_and_slack(fitted: Scored) -> tuple[AnyArray, AnyArray]:
    """Each row's d and its 1 - h, as they move the other rows: both are 0 for a row of leverage 1."""
    xp, is_lone = namespace(fitted.residuals), fitted.leverage >= SELF_FITTED
    return xp.where(is_lone, 0.0, fitted.residuals / fitted.slack), xp.where(is_lone, 0.0, fitted.slack)


def _factors_by_series(fitted: Scored, smearing: Smearing, slopes: AnyArray) -> AnyArray:
    """From the mean and the mean square of the other rows' changes. `slopes` holds gradient · z for each row."""
    weights, own, (deleted, slack) = weights_of(fitted.rows), exponentials(fitted), _deleted_and_slack(fitted)
    others, weight = smearing.total - own, smearing.weight - weights
    with np.errstate(all="ignore"):
        mean = (weights * slopes - own * fitted.leverage) * deleted / others
        mean_square = weights * fitted.leverage * slack * deleted**2 / weight
        return others / weight * namespace(own).exp(mean + (mean_square - mean**2) / 2)
