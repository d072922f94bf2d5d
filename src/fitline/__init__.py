"""Linear regression that reads your file as it is, gets the digits right, and says whether to trust the model."""

from fitline.version import __version__

# This module runs before the command can look after Ctrl-C, so it imports nothing slow, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fitline.api.each import Fits, fit_each
    from fitline.api.functions import fit, load, table
    from fitline.api.model import Model
    from fitline.estimators.auto import AutoRegression
    from fitline.estimators.lasso_cv import ElasticNetCV, LassoCV
    from fitline.estimators.least_squares import (
        GradientDescentRegressor,
        LinearRegression,
        PolynomialRegression,
        RobustRegression,
    )
    from fitline.estimators.penalised import ElasticNet, Lasso, Ridge
    from fitline.estimators.ridge_cv import RidgeCV
    from fitline.support.errors import FitlineError, FitlineWarning

__all__ = [
    "AutoRegression",
    "ElasticNet",
    "ElasticNetCV",
    "FitlineError",
    "FitlineWarning",
    "Fits",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Model",
    "PolynomialRegression",
    "Ridge",
    "RidgeCV",
    "RobustRegression",
    "__version__",
    "fit",
    "fit_each",
    "load",
    "table",
]
_HOMES = dict.fromkeys(("fit", "load", "table"), "api.functions") | {"Model": "api.model"}
_HOMES |= dict.fromkeys(("fit_each", "Fits"), "api.each")
_HOMES |= {"AutoRegression": "estimators.auto"}
_HOMES |= dict.fromkeys(("FitlineError", "FitlineWarning"), "support.errors")
_HOMES |= dict.fromkeys(("ElasticNet", "Lasso", "Ridge"), "estimators.penalised")
_HOMES |= dict.fromkeys(("ElasticNetCV", "LassoCV"), "estimators.lasso_cv") | {"RidgeCV": "estimators.ridge_cv"}


def __getattr__(name: str) -> "Any":
    """Names load on first use, so that `fitline --help` need not wait for NumPy."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fitline.{_HOMES.get(name, 'estimators.least_squares')}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
