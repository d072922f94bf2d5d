"""How strongly the rows speak for a block: twice the logarithm of the ratio of marginal likelihoods."""

import numpy as np
from scipy.special import chdtri

from fitline.support.devices import Array

# The penalties that are tried, as multiples of the block's largest sum of squares.
_PENALTIES = np.logspace(-7, 0.5, 31)
# The variances that are tried for weak effects together, over the noise's. With much more they could fit every row.
_WEAK_VARIANCES = np.logspace(-3.4, 0.2, 19)
_PLAUSIBLE = 2.0  # the evidence by which a variance may trail the likeliest
_FALSE_SHARE = 0.25  # of the further blocks, that may be useless; they are shrunk, so they do little harm
_ANY = 0.3
_FALSE_ALARMS = 0.015  # for each of the search's three stages, where the table holds nothing for it to find


def best_penalty(squares: Array, products: Array, rss: float, rows: int) -> tuple[float, float]:
    """The greatest evidence, and its penalty, for orthogonal terms with these sums of squares and these products with
    the residuals. `rss` includes the penalties of the model so far."""
    penalties = _PENALTIES[:, None] * max(float(squares.max(initial=0.0)), 1e-12)
    explained = (products**2 / (squares + penalties)).sum(axis=1)
    evidence = -rows * np.log(np.maximum(1 - explained / rss, 1e-12)) - np.log1p(squares / penalties).sum(axis=1)
    best = int(evidence.argmax())
    return float(evidence[best]), float(penalties[best, 0])


def weak_penalty(squares: Array, products: Array, noise: float, blocks: int) -> tuple[float, float]:
    """As `best_penalty`, for the terms of so many blocks, which the residuals did not choose.

    The penalty is the weakest plausible one: the likeliest is often infinite, where the rows say little.
    """
    penalties = blocks / _WEAK_VARIANCES[:, None]
    evidence = (products**2 / noise / (squares + penalties) - np.log1p(squares / penalties)).sum(axis=1)
    greatest = float(evidence.max())
    return greatest, float(penalties[evidence >= greatest - _PLAUSIBLE].min())


def clear(candidates: int, found: int = 0) -> float:
    """The evidence that one of so many candidates needs, once some have been `found`.

    The first needs what the best of useless ones rarely reaches. Each further one needs less, as in the step-down
    test of Gavrilov, Benjamini and Sarkar (2009): where many effects are real, the next is likely to be.
    """
    level = _FALSE_ALARMS / max(candidates, 1)
    if found:
        level = _FALSE_SHARE * (found + 1) / max(candidates + 1 - (found + 1) * (1 - _FALSE_SHARE), 1e-9)
    # Half of all useless blocks have no evidence at all.
    return float(chdtri(1, 2 * level)) if level < _ANY else -np.inf
