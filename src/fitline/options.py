"""Every option, declared once. `fit` and the command line derive from this, and all is checked before data is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from numbers import Integral
from typing import Any, Literal, Self

from fitline.support import limits
from fitline.support.allowed import (
    FLAG,
    PAIRS,
    POSITIVE,
    SHARES,
    STRENGTH,
    TEXT,
    TEXTS,
    WINDOW,
    Allowed,
    number,
    one_of,
    or_auto,
    whole,
)
from fitline.support.errors import FitlineError, needless

READING, COLUMNS, MODEL = "Reading the file", "Columns", "Model"
DESCENT, JUDGING, EACH = "Gradient descent", "Judging the model", "The rows of each fit"


@dataclass(frozen=True)
class Declaration:
    default: Any
    allowed: Allowed
    section: str  # of the command's help
    placeholder: str  # stands for the value there; empty for a flag
    help: str
    needs: str = ""  # a key of `_IN_USE`, without which the option means nothing


def _option(default: Any, allowed: Allowed, section: str, placeholder: str, help: str, needs: str = "") -> Any:
    declared = Declaration(default, allowed, section, placeholder, help, needs)
    return field(default=default, metadata={"declared": declared})


def _flag(section: str, help: str, *, default: bool = False, needs: str = "") -> Any:
    """One that is on by default is `--no-...` on the command line, which is what its help describes."""
    return _option(default, FLAG, section, "", help, needs)


def _choice(default: str | None, choices: str, section: str, help: str, needs: str = "") -> Any:
    return _option(default, one_of(*choices.split("|")), section, choices, help, needs)


@dataclass(frozen=True)
class ReadOptions:
    """How to read rows. None leaves the matter to the file itself."""

    na: tuple[str, ...] = _option((), TEXTS, READING, "TEXT", "Another marker for a missing value. Repeatable.")
    not_na: tuple[str, ...] = _option((), TEXTS, READING, "TEXT", "A usual marker, such as NA, that is a value here.")
    separator: str | None = _option(None, TEXT, READING, "C", "The character between cells, or tab or space.")
    decimal: str | None = _choice(None, ".|,", READING, "The decimal mark.")
    dates: str | None = _choice(None, "dmy|mdy|ymd", READING, "The order of day, month and year.")
    earliest_year: int | None = _option(None, whole(1000, 9900), READING, "N", "The first year that two digits mean.")
    encoding: str | None = _option(None, TEXT, READING, "NAME", "The text's encoding, such as cp1252.")
    sheet: str | None = _option(None, TEXT, READING, "NAME", "The sheet of a workbook.")
    threads: int | None = _option(None, whole(1, 4096), READING, "N", "The most threads to use. Default: one a core.")
    # The `decimal`, `dates` and `earliest_year` of the file that a model was fitted on, for an ambiguous cell.
    habits: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From a caller's keywords."""
        if unknown := keywords.keys() - declarations(cls).keys():
            raise TypeError(f"Got an unexpected keyword argument {min(unknown)!r}.")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name, declared in declarations(type(self)).items():
            if (value := getattr(self, name)) is not declared.default:
                object.__setattr__(self, name, declared.allowed.checked(value, shell_name(name)))
        if both := set(self.na).intersection(self.not_na):
            raise FitlineError(f"{min(both)!r} is named in both --na and --not-na. Leave it out of one.")


_GD, _HAC = "--solver gd", "--errors hac"
_DEGREE = whole(1, limits.DEGREE)


@dataclass(frozen=True)
class Options(ReadOptions):
    """Those of a fit. None stands for an option that was not given, and for an `alpha` or rate that is automatic."""

    target: str | None = _option(None, TEXT, COLUMNS, "NAME", "The column to predict. Default: the last.")
    formula: str | None = _option(None, TEXT, COLUMNS, "TEXT", "The target and terms, as in 'y ~ a*b + log(c) | firm'.")
    features: tuple[str, ...] | None = _option(
        None, TEXTS, COLUMNS, "A,B", "The columns to predict from. Default: all others."
    )
    exclude: tuple[str, ...] = _option((), TEXTS, COLUMNS, "A,B", "Columns to leave out.")
    categorical: tuple[str, ...] = _option((), TEXTS, COLUMNS, "A,B", "Numeric columns to read as categories.")
    absorb: tuple[str, ...] = _option((), TEXTS, COLUMNS, "A,B", "Categories of any size, fitted but not listed.")
    reference: tuple[str, ...] = _option((), PAIRS, COLUMNS, "A=LEVEL", "A category's reference level. Repeatable.")
    weights: str | None = _option(None, TEXT, COLUMNS, "NAME", "A column of row weights.")
    missing: str = _choice("drop", "drop|impute", COLUMNS, "Drop rows with a missing value (default), or fill it.")
    add: tuple[str, ...] = _option(
        (), TEXTS, COLUMNS, "TERM", "A term such as a^2, a*b, log(a) or spline(a). Repeatable."
    )

    auto: bool = _flag(MODEL, "Choose curves, steps, categories and pairs, and the columns to drop.")
    degree: int | Literal["auto"] = _option(
        1, or_auto(_DEGREE, "auto"), MODEL, "N|auto", "Every power and product up to this degree. Default: 1."
    )
    intercept: bool = _flag(MODEL, "Fit through the origin.", default=True)
    log_target: bool = _flag(MODEL, "Fit the target's logarithm.")
    penalty: str | None = _choice(None, "ridge|lasso|elasticnet", MODEL, "Shrink the coefficients.")
    alpha: float | None = _option(
        None, or_auto(STRENGTH, None), MODEL, "A|auto", "The penalty's strength. Default: auto.", "--penalty"
    )
    l1_ratio: float | None = _option(
        None,
        number("a number from 0 to 1", 0, 1),
        MODEL,
        "R",
        "The lasso's share. Default: 0.5.",
        "--penalty elasticnet",
    )
    select: bool = _flag(MODEL, "Drop columns that do not help.")
    loss: str = _choice("squared", "squared|huber", MODEL, "huber resists outliers. Default: squared.")

    solver: str = _choice("exact", "exact|gd", DESCENT, "gd is gradient descent. Default: exact.")
    learning_rate: float | None = _option(
        None, or_auto(POSITIVE, None), DESCENT, "R|auto", "A number gives the textbook method. Default: auto.", _GD
    )
    epochs: int | None = _option(None, whole(1, 10**7), DESCENT, "N", "The passes. Default: until it converges.", _GD)
    batch_size: int | None = _option(
        None, whole(1, 10**12), DESCENT, "N", "The rows in a step; 1 is stochastic. Default: all.", _GD
    )
    scale: str | None = _choice(None, "standard|minmax|none", DESCENT, "Of the terms. Default: standard.", _GD)
    init: str | None = _choice(None, "zeros|random", DESCENT, "Where to start. Default: zeros.", _GD)
    tolerance: float | None = _option(None, POSITIVE, DESCENT, "T", "Stop this near the optimum, in target SDs.", _GD)
    verbose: bool = _flag(DESCENT, "Print each epoch's cost to stderr.", needs=_GD)

    split: tuple[float, ...] | None = _option(
        None, SHARES, JUDGING, "80:20|70:20:10", "Shares of train, (validation,) test."
    )
    seed: int = _option(0, whole(0, 2**32 - 1), JUDGING, "N", "Seeds the split, folds and descent. Default: 0.")
    time: str | None = _option(None, TEXT, JUDGING, "NAME", "A column that orders the rows: judge by later ones.")
    group: tuple[str, ...] = _option((), TEXTS, JUDGING, "A[,B]", "Rows that belong together: judge by new groups.")
    errors: str | None = _choice(
        None,
        "classical|hc0|hc1|hc2|hc3|cr1|cr3|hac",
        JUDGING,
        "The kind of standard errors. Default: as the rows need.",
    )
    lags: int | None = _option(None, whole(0, 10**9), JUDGING, "N", "Of HAC errors. Default: 1.3 √times.", _HAC)
    robust_errors: bool = _flag(JUDGING, "The same as --errors hc3.")
    checks: bool = _flag(JUDGING, "Skip the checks and cross-validation.", default=True)
    scheduler: str | None = _option(None, TEXT, READING, "ADDRESS", "Have a Dask cluster read the files.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, declared in declarations(Options).items():
            if declared.needs and getattr(self, name) != declared.default and not _IN_USE[declared.needs](self):
                raise needless(shell_name(name), declared.needs)
        for first, second, reason in _CLASHES:
            if _IN_USE[first](self) and _IN_USE[second](self):
                raise FitlineError(f"{first} cannot be used with {second}: {reason}. Leave one of them out.")
        if self.errors in ("cr1", "cr3") and not self.group:
            raise FitlineError(f"--errors {self.errors} clusters the rows by their groups. Name the column in --group.")
        if len(self.group) > 2:
            raise FitlineError(f"--group takes one column or two, but it names {len(self.group)}. Leave some out.")

    @property
    def makes_choice(self) -> bool:
        is_alpha_open = self.penalty is not None and self.alpha is None
        return self.auto or self.degree == "auto" or self.select or is_alpha_open

    @property
    def kind_of_errors(self) -> str:
        """As `errors`, or else as the other options imply. "clustered" is cr1 or cr3, by the number of groups."""
        if self.errors or self.robust_errors:
            return self.errors or "hc3"
        return "clustered" if self.group else "hac" if self.time else "classical"

    @property
    def l1_share(self) -> float:
        """The lasso's share of the penalty."""
        default = {"lasso": 1.0, "elasticnet": 0.5}.get(self.penalty or "", 0.0)
        return default if self.l1_ratio is None else self.l1_ratio


@dataclass(frozen=True)
class EachOptions(Options):
    """Those of a fit for each group or window. Of a single fit's, only the ones in `FOR_EACH` have a meaning."""

    by: tuple[str, ...] = _option((), TEXTS, EACH, "A,B", "The columns whose values make the groups.")
    window: int | timedelta | Literal["expanding"] | None = _option(
        None, WINDOW, EACH, "N|30d|expanding", "A fit that ends at each row: of so many rows, a span, or all so far."
    )
    time: str | None = _option(None, TEXT, EACH, "NAME", "The column that orders a window. Default: the rows' order.")
    degree: int = _option(1, _DEGREE, MODEL, "N", "Every power and product up to this degree. Default: 1.")
    checks: bool = False

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        usual = declarations(Options)
        for name in sorted(keywords.keys() & usual.keys() - set(FOR_EACH)):
            if keywords[name] != (False if name == "checks" else usual[name].default):
                reason = _NOT_FOR_EACH.get(name, "each is plain least squares, with classical errors and no checks")
                raise FitlineError(f"{shell_name(name)} has no meaning for many fits: {reason}. Leave it out.")
        return super().of({name: value for name, value in keywords.items() if name in FOR_EACH or name not in usual})

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.by and self.window is None:
            raise FitlineError("Say which rows each fit takes: name the groups' columns in --by, or give a --window.")
        if self.time and self.window is None:
            raise FitlineError("--time orders the rows of a --window. Add that, or leave --time out.")
        if isinstance(self.window, timedelta) and not self.time:
            raise FitlineError("A --window that is a span of time needs a column of dates. Name it in --time.")


FOR_EACH = (
    *("target", "formula", "features", "exclude", "categorical", "reference", "weights", "add", "degree", "intercept"),
    *("by", "window", "time"),
    *("na", "not_na", "separator", "decimal", "dates", "earliest_year", "encoding", "sheet", "threads"),
    "scheduler",
)
_NOT_FOR_EACH = {
    "group": "the groups are named in --by",
    "absorb": "each fit has an intercept of its own, and lists the levels of any category",
    "missing": "a mean would bring in other groups' rows, or later ones",
    "log_target": "for the logarithm, write the target as log(y)",
}

_IN_USE: dict[str, Callable[[Options], bool]] = {
    _GD: lambda options: options.solver == "gd",
    "--penalty": lambda options: options.penalty is not None,
    "--penalty elasticnet": lambda options: options.penalty == "elasticnet",
    "--loss huber": lambda options: options.loss == "huber",
    "--auto": lambda options: options.auto,
    "--degree": lambda options: options.degree != 1,
    "--no-intercept": lambda options: not options.intercept,
    "--reference": lambda options: bool(options.reference),
    "--select": lambda options: options.select,
    "--degree auto": lambda options: options.degree == "auto",
    "--robust-errors": lambda options: options.robust_errors,
    "--errors": lambda options: options.errors is not None,
    "another kind of --errors": lambda options: options.errors not in (None, "hc3"),
    "--errors hc0 to hc3": lambda options: (options.errors or "").startswith("hc"),
    "--errors cr3": lambda options: options.errors == "cr3",
    _HAC: lambda options: options.kind_of_errors == "hac",
    "--lags": lambda options: options.lags is not None,
    "--target": lambda options: options.target is not None,
    "--features": lambda options: options.features is not None,
    "--formula": lambda options: options.formula is not None,
    "--absorb": lambda options: bool(options.absorb),
    "--batch-size": lambda options: options.batch_size is not None,
    "--scheduler": lambda options: options.scheduler is not None,
}
_CLASHES = (
    ("--auto", "--degree", "it chooses each column's curve by itself"),
    ("--auto", "--penalty", "it chooses a penalty for each effect"),
    ("--auto", "--select", "it drops columns by itself"),
    ("--auto", "--loss huber", "it chooses by squared error"),
    ("--auto", _GD, "it has a solver of its own"),
    ("--auto", "--absorb", "it shrinks large categories by itself (name them in --categorical)"),
    ("--auto", "--no-intercept", "its effects are shrunk towards the intercept"),
    ("--auto", "--reference", "it measures each level from the average one"),
    *(("--auto", each, "its effects have no standard errors") for each in ("--robust-errors", "--errors", "--lags")),
    ("--formula", "--target", "the formula names the target"),
    ("--formula", "--features", "the formula names the features"),
    ("--loss huber", "--absorb", "a level with few rows would fit its own outliers, which leaves nothing robust"),
    (_GD, "--penalty", "penalties have solvers of their own"),
    (_GD, "--loss huber", "Huber's loss has a solver of its own"),
    ("--batch-size", "--scheduler", "its steps take the rows in turn, in one process"),
    *(
        ("--batch-size", each, "batches end short of the optimum, so they have no standard errors")
        for each in ("--robust-errors", "--errors", "--lags")
    ),
    ("--penalty", "--loss huber", "the penalties apply to squared error only"),
    ("--penalty", "--select", "both choose columns (--penalty lasso drops terms by itself)"),
    ("--penalty", "--robust-errors", "a penalised fit has no standard errors"),
    ("--penalty", "--errors", "a penalised fit has no standard errors"),
    ("--penalty", "--lags", "a penalised fit has no standard errors"),
    ("--robust-errors", "another kind of --errors", "it is the same as --errors hc3"),
    ("--loss huber", "--errors hc0 to hc3", "those are defined for least squares"),
    ("--loss huber", "--errors cr3", "the jackknife is defined for least squares"),
    ("--loss huber", "--select", "columns are chosen by squared error"),
    ("--loss huber", "--degree auto", "the degree is chosen by squared error"),
    ("--loss huber", "--robust-errors", "HC3 is defined for least squares"),
    ("--loss huber", "--scheduler", "Huber's loss needs all the rows in one process"),
)


_DECLARATIONS: dict[type[ReadOptions], dict[str, Declaration]] = {}


def declarations(kind: type[ReadOptions]) -> dict[str, Declaration]:
    if kind not in _DECLARATIONS:
        _DECLARATIONS[kind] = {each.name: each.metadata["declared"] for each in fields(kind) if each.metadata}
    return _DECLARATIONS[kind]


def shell_name(name: str) -> str:
    return "--" + name.replace("_", "-")


# Estimators and methods take the options' values, and these.
_ALLOWED = {name: declared.allowed for name, declared in declarations(Options).items()} | {
    "flag": FLAG,
    "whole degree": _DEGREE,
    "alpha": STRENGTH,
    "learning_rate": Allowed(
        "a number above 0, or auto", lambda value: str(value) == "auto" or POSITIVE.accepts(value)
    ),
    "jobs": Allowed("a whole number other than 0", lambda value: isinstance(value, Integral) and value != 0),
    "ridge solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "gcv_mode": one_of("auto", "svd", "eigen"),
    "selection": one_of("cyclic", "random"),
    "level": number("a number between 0 and 1, such as 0.95", 1e-9, 1 - 1e-15),
    "interval": one_of("prediction", "confidence"),
    "method": one_of("auto", "classical", "calibrated"),
}


# The options of `fitline predict` that no fit has, and the keywords of `predict_interval` that stand for them.
PREDICT_KEYWORDS = {"interval": "kind", "level": "level", "method": "method"}


def is_word_for(name: str, word: str) -> bool:
    """Whether `word` is one of the few that this option takes, such as ridge for penalty."""
    declared = declarations(Options).get(name) or declarations(EachOptions).get(name)
    if declared is None:
        return _ALLOWED[name].accepts(word)
    return "|" in declared.placeholder and word in declared.placeholder.split("|")


def check_value(kind: str, value: Any, name: str) -> None:
    _ALLOWED[kind].checked(value, name)
