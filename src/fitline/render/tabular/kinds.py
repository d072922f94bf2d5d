"""The tables of one model. Each has the same columns for every model."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fitline.model.level_effects import level_effects
from fitline.model.result import Fitted
from fitline.render.tabular.grid import Grid, Heading
from fitline.render.wording import p_value, share
from fitline.support.allowed import one_of
from fitline.support.errors import FitlineError

_P = Heading("p", rounded=p_value)


def _names(*names: str) -> list[Heading]:
    return [Heading(name, "name") for name in names]


def _floats(*names: str) -> list[Heading]:
    return [Heading(name) for name in names]


def _of_records(headings: Sequence[Heading], records: Iterable[Any]) -> Grid:
    return Grid(headings, [[getattr(record, heading.name) for heading in headings] for record in records])


def _coefficients(fitted: Fitted) -> Grid:
    headings = [*_names("term"), *_floats("estimate", "std_error", "t"), _P, *_floats("low", "high")]
    return _of_records(headings, fitted.result.coefficients)


def _effects(fitted: Fitted) -> Grid:
    result = fitted.result
    if not result.effects and result.importance:
        raise FitlineError(
            "This model holds no effects, which are averages over the fitted rows. If it was saved by an earlier "
            'fitline, fit it again. Its "coefficients" and "levels" tables need no rows.'
        )
    headings = [
        *_names("column", "level", "reference", "unit"),
        *_floats("estimate", "std_error", "low", "high"),
        _P,
        *_floats("percent", "percent_low", "percent_high"),
    ]
    return _of_records(headings, result.effects)


def _importance(fitted: Fitted) -> Grid:
    loss, correlation = Heading("r2_loss", rounded=share), Heading("correlation", rounded=share)
    return _of_records([*_names("column"), loss, *_names("direction"), correlation, _P], fitted.result.importance)


def _metrics(fitted: Fitted) -> Grid:
    headings = [
        Heading("rows", "count"),
        *_floats("mae", "mse", "rmse"),
        Heading("r2", rounded=share),
        Heading("method", "name"),
        Heading("left_out", "count"),
        Heading("made_choice", "flag"),
    ]
    parts = fitted.result.metrics
    rows = [[part, *row] for part, row in zip(parts, _of_records(headings, parts.values()).rows, strict=True)]
    return Grid([*_names("part"), *headings], rows)


def _checks(fitted: Fitted) -> Grid:
    headings = [*_names("name", "status"), Heading("message", "prose"), Heading("advice", "prose")]
    return _of_records(headings, fitted.result.checks)


def _levels(fitted: Fitted) -> Grid:
    headings = [*_names("column", "level", "times"), *_floats("effect", "share"), Heading("absorbed", "flag")]
    return _of_records(headings, level_effects(fitted))


_KINDS: dict[str, Callable[[Fitted], Grid]] = {
    "coefficients": _coefficients,
    "effects": _effects,
    "importance": _importance,
    "metrics": _metrics,
    "checks": _checks,
    "levels": _levels,
}
KIND = one_of(*_KINDS)


def table_of(fitted: Fitted, kind: str) -> Grid:
    return _KINDS[KIND.checked(kind, "kind")](fitted)
