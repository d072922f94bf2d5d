"""The covariance of least squares, for independent errors of one variance."""

import numpy as np

from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.solution import Solution


def estimate(solution: Solution) -> Uncertainty:
    variance = float(solution.rss[0]) / solution.df if solution.df > 0 else np.nan
    return Uncertainty(solution.whitener, np.array(np.sqrt(variance)), variance, solution.df)
