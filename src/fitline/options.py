"""The options of a fit: their allowed values, and which of them go together. All is checked before any data is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from fitline.support import limits
from fitline.support.errors import FitlineError, listed, printable


@dataclass(frozen=True)
class Settings:
    """None stands for an option that was not given."""

    target: str | None = None
    features: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    add: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    degree: int | Literal["auto"] = 1
    intercept: bool = True
    weights: str | None = None
    log_target: bool = False
    missing: str = "drop"
    split: tuple[float, ...] | None = None
    seed: int = 0
    solver: str = "exact"
    learning_rate: float | None = None  # None is "auto"
    epochs: int | None = None
    scale: str | None = None
    init: str | None = None
    tolerance: float | None = None
    verbose: bool = False
    penalty: str | None = None
    alpha: float | None = None  # None is "auto"
    l1_ratio: float | None = None
    select: bool = False
    loss: str = "squared"
    robust_errors: bool = False
    checks: bool = True
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _ALLOWED and value is not field.default:
                check_value(field.name, value, option(field.name))
                if isinstance(value, np.generic):
                    object.__setattr__(self, field.name, value.item())
        for name, (needed, met) in _NEEDS.items():
            if getattr(self, name) is not None and getattr(self, name) is not False and not met(self):
                raise FitlineError(f"{option(name)} applies only with {needed}. Add that, or leave {option(name)} out.")
        for first, second, reason in _CLASHES:
            if _IN_USE[first](self) and _IN_USE[second](self):
                raise FitlineError(f"{first} cannot be used with {second}: {reason}. Leave one of them out.")

    @property
    def l1_share(self) -> float:
        """The lasso's share of the penalty."""
        default = {"lasso": 1.0, "elasticnet": 0.5}.get(self.penalty or "", 0.0)
        return default if self.l1_ratio is None else self.l1_ratio


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _number(value: Any, low: float, high: float = math.inf, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high and value != math.inf  # type: ignore[operator]


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _one_of(*choices: str) -> tuple[str, Callable[[Any], bool]]:
    return listed(choices).replace(" and ", " or "), lambda value: isinstance(value, str) and value in choices


_FLAG: tuple[str, Callable[[Any], bool]] = ("True or False", lambda value: isinstance(value, bool | np.bool_))
_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "degree": (
        f"a whole number from 1 to {limits.DEGREE}, or auto",
        lambda value: is_auto(value) or _number(value, 1, limits.DEGREE, Integral),
    ),
    "whole degree": (
        f"a whole number from 1 to {limits.DEGREE}",
        lambda value: _number(value, 1, limits.DEGREE, Integral),
    ),
    "jobs": ("a whole number other than 0", lambda value: _number(value, -math.inf, kind=Integral) and value != 0),
    "missing": _one_of("drop", "impute"),
    "split": (
        "two or three shares above 0, such as 80:20 (train, test) or 70:20:10 (train, validation, test)",
        lambda value: len(value) in (2, 3) and all(_number(share, 1e-300) for share in value),
    ),
    "seed": ("a whole number from 0 to 4294967295", lambda value: _number(value, 0, 2**32 - 1, Integral)),
    "solver": _one_of("exact", "gd"),
    "learning_rate": ("a number above 0, or auto", lambda value: _number(value, 1e-300)),
    "epochs": ("a whole number from 1 to 10,000,000", lambda value: _number(value, 1, 10**7, Integral)),
    "scale": _one_of("standard", "minmax", "none"),
    "init": _one_of("zeros", "random"),
    "tolerance": ("a number above 0", lambda value: _number(value, 1e-300)),
    "penalty": _one_of("ridge", "lasso", "elasticnet"),
    "alpha": ("a number that is not negative, and below 1e100", lambda value: _number(value, 0, 1e100)),
    "l1_ratio": ("a number from 0 to 1", lambda value: _number(value, 0, 1)),
    "loss": _one_of("squared", "huber"),
    "level": ("a number between 0 and 1, such as 0.95", lambda value: _number(value, 1e-9, 1 - 1e-15)),
    "interval": _one_of("prediction", "confidence"),
    **dict.fromkeys(("flag", "intercept", "log_target", "verbose", "select", "robust_errors", "checks"), _FLAG),
}

_DESCENT: tuple[str, Callable[[Settings], bool]] = ("--solver gd", lambda settings: settings.solver == "gd")
_NEEDS: dict[str, tuple[str, Callable[[Settings], bool]]] = {
    **dict.fromkeys(("learning_rate", "epochs", "scale", "init", "tolerance", "verbose"), _DESCENT),
    "alpha": ("--penalty", lambda settings: settings.penalty is not None),
    "l1_ratio": ("--penalty elasticnet", lambda settings: settings.penalty == "elasticnet"),
}

_IN_USE: dict[str, Callable[[Settings], bool]] = {
    "--solver gd": _DESCENT[1],
    "--penalty": lambda settings: settings.penalty is not None,
    "--loss huber": lambda settings: settings.loss == "huber",
    "--select": lambda settings: settings.select,
    "--degree auto": lambda settings: settings.degree == "auto",
    "--robust-errors": lambda settings: settings.robust_errors,
    "--scheduler": lambda settings: settings.scheduler is not None,
}
_CLASHES = (
    ("--solver gd", "--penalty", "penalties have solvers of their own"),
    ("--solver gd", "--loss huber", "Huber's loss has a solver of its own"),
    ("--penalty", "--loss huber", "the penalties apply to squared error only"),
    ("--penalty", "--select", "both choose columns (--penalty lasso drops terms by itself)"),
    ("--penalty", "--robust-errors", "a penalised fit has no standard errors"),
    ("--loss huber", "--select", "columns are chosen by squared error"),
    ("--loss huber", "--degree auto", "the degree is chosen by squared error"),
    ("--loss huber", "--robust-errors", "HC3 is defined for least squares"),
    ("--loss huber", "--scheduler", "Huber's loss needs all the rows in one process"),
)


def check_value(name: str, value: Any, shown_as: str) -> None:
    wanted, allowed = _ALLOWED[name]
    if not allowed(value):
        raise FitlineError(f"{shown_as} must be {wanted}, but it is {printable(repr(value))}.")


def parse_split(split: str | Sequence[float] | None) -> tuple[float, ...] | None:
    if split is None:
        return None
    try:
        return tuple(float(share) for share in (split.split(":") if isinstance(split, str) else split))
    except (TypeError, ValueError):
        raise FitlineError(f"--split must be {_ALLOWED['split'][0]}, but it is {printable(repr(split))}.") from None
