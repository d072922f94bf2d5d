"""The sandwich for each kind of standard errors."""

from fitline.inference.covariances.clustered import Clustered
from fitline.inference.covariances.hac import Hac
from fitline.inference.covariances.heteroscedastic import POWERS, Heteroscedastic
from fitline.inference.covariances.sandwich import Sandwich
from fitline.inference.predictor import Predictor
from fitline.solvers.solution import Solution
from fitline.terms.design import Design


def sandwich_of(kind: str, design: Design, solution: Solution, predictor: Predictor) -> Sandwich | None:
    """None for the classical errors, and for a fit that has none."""
    if kind == "classical" or predictor.uncertainty is None or predictor.uncertainty.df < 1:
        return None
    if kind in POWERS:
        return Heteroscedastic(design.data, solution, predictor, kind)
    if kind == "hac":
        return Hac(
            design.data,
            solution,
            predictor,
            design.dependence.time,
            design.options.lags,
            design.options.errors is not None,
        )
    return Clustered(design.data, solution, predictor, design.dependence.groups, kind)
