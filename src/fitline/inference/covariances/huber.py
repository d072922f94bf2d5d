"""Huber's first estimate of an M-estimate's covariance (H1), which is the default of statsmodels' RLM."""

from dataclasses import replace

import numpy as np

from fitline.inference.covariances import classical
from fitline.inference.uncertainty import Uncertainty
from fitline.solvers.solution import Solution


def estimate(solution: Solution) -> Uncertainty:
    assert solution.clipping is not None
    inside, squares, _ = solution.clipping
    correction = 1 + solution.rank / (solution.df + solution.rank) * (1 - inside) / inside
    variance = (correction / inside) ** 2 * squares / solution.df if solution.df > 0 else np.nan
    copies = solution.df / max(solution.summary.rows - solution.rank, 1) if solution.df > 0 else 1.0
    return replace(classical.estimate(solution), root=np.array(np.sqrt(variance)), copies=copies, kind="huber")
