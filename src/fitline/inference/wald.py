"""Wald's test of several linear combinations of the coefficients at once, under whichever covariance is in use."""

from typing import NamedTuple

import numpy as np

from fitline.inference.uncertainty import Uncertainty
from fitline.support.devices import Array

# A covariance's root has half the digits of the covariance, so a spread below this share of the largest is rounding.
_NO_SPREAD = 1e-7


class JointTest(NamedTuple):
    f: float
    df1: int
    df2: float
    p: float


def wald(uncertainty: Uncertainty, combinations: Array, gaps: Array) -> JointTest | None:
    """`combinations` has a row for each, in the orthonormal basis, and `gaps` says how far each is from its value.

    None where the covariance leaves some combination of them with no variance, as it does when groups are few.
    """
    count, root = len(gaps), uncertainty.root
    if (uncertainty.clusters and count >= min(uncertainty.clusters)) or not np.abs(root).max() > 0:
        return None
    if uncertainty.is_unknown(combinations.T).any():
        return None
    directions, triangle = np.linalg.qr(combinations.T)
    standardised = np.linalg.solve(triangle.T, gaps)
    if not root.ndim:
        return f_test(float(standardised @ standardised / root**2), count, uncertainty)
    axes, spreads, _ = np.linalg.svd(directions.T @ root, full_matrices=False)
    if spreads[-1] <= _NO_SPREAD * np.abs(root).max():
        return None
    return f_test(float(np.sum((standardised @ axes / spreads) ** 2)), count, uncertainty)


def f_test(squares: float, count: int, uncertainty: Uncertainty) -> JointTest:
    """From the sum of the squares of so many standardised gaps."""
    from scipy.special import fdtrc

    df = uncertainty.df_of_tests
    return JointTest(squares / count, count, df, float(fdtrc(count, df, squares / count)))
