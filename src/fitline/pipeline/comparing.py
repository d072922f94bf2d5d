"""Ranking kinds of model by their error on the same folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.inference.metrics import Metrics
from fitline.options import Options
from fitline.search.auto.builder import tested
from fitline.search.choice import choose, scheme_for
from fitline.search.dependence import looked_at
from fitline.support.errors import FitlineError
from fitline.tables.opening import surveying_if_surprised
from fitline.tables.table import Table
from fitline.terms.basis import Basis
from fitline.terms.dependence import Dependence
from fitline.terms.design import Design, learn
from fitline.terms.terms import Terms
from fitline.validation.empty_cells import without_empty_cells
from fitline.validation.scheme import Scheme
from fitline.validation.scoring import held_out_metrics, score_huber, score_least_squares

# What is tried at the chosen degree: each kind's name, its options, and those as the command line has them.
_KINDS: list[tuple[str, dict[str, Any], tuple[str, ...]]] = [
    ("ridge", {"penalty": "ridge"}, ("--penalty", "ridge")),
    ("lasso", {"penalty": "lasso"}, ("--penalty", "lasso")),
    ("selection", {"select": True}, ("--select",)),
    ("Huber", {"loss": "huber"}, ("--loss", "huber")),
]


@dataclass(frozen=True)
class Contender:
    name: str
    options: tuple[str, ...] | None  # of `fitline fit`; None for the mean, which needs no fit
    metrics: Metrics | None = None
    reason: str | None = None  # why it could not be tried


@dataclass(frozen=True)
class Ranking:
    target: str
    entries: tuple[Contender, ...]  # the least RMSE first; of equals, the simplest
    dependence: Dependence


def compare(table: Table, options: Options) -> Ranking:
    return surveying_if_surprised(lambda survey: _compare(learn(table, options, survey=survey, folds=True), options))


def _compare(design: Design, options: Options) -> Ranking:
    design = looked_at(design)
    line = Basis.choose(design.expansion.terms(1), design.data.preview, intercept=True)
    scheme = without_empty_cells(scheme_for(design, options), line)  # for every model, so that all have the same rows
    # With more terms than a fold has rows, only the penalised fits are defined.
    determined = len(line.terms) + 2 < scheme.training_rows
    degree = choose(design, replace(options, degree="auto")).degree if determined else 1

    def entry(name: str, words: tuple[str, ...], chose_degree: bool, **changes: Any) -> Contender:
        changed = replace(options, **changes)
        if not determined and not changed.penalty:
            return Contender(name, words, reason="there are too few rows for its terms")
        try:
            metrics = _metrics(design, scheme, changed)
        except FitlineError as error:
            return Contender(name, words, reason=str(error))
        return Contender(name, words, replace(metrics, made_choice=chose_degree or changed.makes_choice))

    no_terms = Basis.choose(Terms.of(len(design.encoding.variables), []), design.data.preview, intercept=True)
    mean = Contender(
        "mean alone", None, held_out_metrics(scheme, score_least_squares(scheme, no_terms), options.log_target)
    )
    at, curved = (f" at degree {degree}", ("--degree", str(degree))) if degree > 1 else ("", ())
    entries = [
        mean,
        entry("straight line", (), False),
        entry(f"chosen degree ({degree})" if determined else "chosen degree", curved, True, degree=degree),
        *(entry(name + at, curved + words, degree > 1, degree=degree, **changes) for name, changes, words in _KINDS),
        _auto(design, scheme),
    ]
    ranked = tuple(sorted(entries, key=lambda entry: _rank(entry, mean)))
    return Ranking(design.encoding.target, ranked, design.dependence)


def _auto(design: Design, scheme: Scheme) -> Contender:
    try:
        return Contender("auto", ("--auto",), tested(design, scheme))
    except FitlineError as error:
        return Contender("auto", ("--auto",), reason=str(error))


def _metrics(design: Design, scheme: Scheme, options: Options) -> Metrics:
    choice = choose(design, options)
    score = score_huber if options.loss == "huber" else score_least_squares
    return held_out_metrics(scheme, choice.scores or score(scheme, choice.basis), options.log_target)


def _rank(entry: Contender, mean: Contender) -> float:
    """Rounded, so that rounding error never puts a complex model before a simple one."""
    if entry.metrics is None or entry.metrics.rmse is None or mean.metrics is None:
        return np.inf
    return round(entry.metrics.rmse / (mean.metrics.rmse or 1.0), 10)
