"""Setting a trial's penalties from its own fit."""

import numpy as np

from fitline.search.auto.trial import Trial
from fitline.support.devices import Array

STRONGEST = 1e6  # penalty, for each row
_BORROWED = 5.0  # the degrees of freedom that a block borrows from the others of its kind
_OUTLIER = 2.5  # residual SDs


def tune(trial: Trial, steps: int) -> None:
    """Fellner-Schall updates (Wood and Fasiolo, 2017), which for a ridge are MacKay's: a block's penalty is the
    noise's variance times its effective degrees of freedom, over the squares of its coefficients."""
    count = len(trial.rows)
    _temper(trial)
    for _ in range(steps):
        noise = trial.rss / trial.df
        if trial.wide:
            spill = trial.whitener.T @ (trial.level_sums * trial.level_shares)
            freedom = len(trial.wide) - trial.wide_penalty * (trial.level_shares.sum() + np.vdot(spill, spill))
            penalty = max(freedom, 1e-9) / (trial.level_effects @ trial.level_effects / noise + 1e-30)
            trial.wide_penalty = float(np.clip(penalty, 1e-4, STRONGEST * count))
        if trial.blocks:
            updated = _updated(trial, noise).clip(np.minimum(trial.penalties, trial.least), STRONGEST * count)
            trial.penalties = np.where([block.kind == "given" for block in trial.blocks], trial.penalties, updated)
        trial.solve()


def _updated(trial: Trial, noise: float) -> Array:
    """A few coefficients say little about their own spread, so each block is drawn towards the others of its
    kind. A weak block then keeps a say, unless the rows show it to be far weaker than they are."""
    firsts, count = trial.starts[:-1], len(trial.rows)
    variances = np.add.reduceat(np.vecdot(trial.whitener, trial.whitener), firsts)
    freedoms = np.maximum(np.diff(trial.starts) - trial.penalties * variances, 1e-9)
    sizes = np.add.reduceat(trial.gram.diagonal(), firsts) / count + 1e-30
    strengths = np.add.reduceat(trial.coefficients**2, firsts) * sizes / noise
    _, kinds = np.unique([block.kind for block in trial.blocks], return_inverse=True)
    logarithms = np.log(strengths / freedoms + 1 / count)
    usual = np.exp(np.bincount(kinds, logarithms) / np.bincount(kinds))[kinds]
    return np.asarray(sizes * (freedoms + _BORROWED) / (strengths + _BORROWED * usual))


def _temper(trial: Trial) -> None:
    """Move the targets of outliers towards the fit, so that no block is chosen for the sake of a few rows.

    A row that was moved is measured against what the other rows predict. Otherwise a block could bend to reach
    it, a little at each step.
    """
    slack = np.ones(len(trial.rows))
    moved = np.flatnonzero(trial.target != trial.observed)
    slack[moved] = trial.slack(moved)
    fitted, limits = trial.target - trial.residuals / slack, _OUTLIER * np.sqrt(trial.rss / trial.df / slack)
    trial.aim_at(trial.observed.clip(fitted - limits, fitted + limits))
