"""Every kind of expression: the call that makes it, and its name in a saved model."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from fitline.terms.kinds.arithmetic import Arithmetic
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.clip import Clip
from fitline.terms.kinds.comparison import Comparison
from fitline.terms.kinds.curve import Curve
from fitline.terms.kinds.date_part import PARTS, DatePart
from fitline.terms.kinds.expression import ColumnName, Expression, Number
from fitline.terms.kinds.function import FUNCTIONS, Function
from fitline.terms.kinds.missing import Missing
from fitline.terms.kinds.spline import Spline

CALLS: dict[str, Callable[..., Expression]] = {
    **{name: partial(Function, name) for name in FUNCTIONS},
    "spline": Spline,
    "missing": Missing,
    **{part: partial(DatePart, part) for part in PARTS},
    "C": Category,
    "factor": Category,
}
_SAVED_AS: dict[str, type[Expression]] = {
    "column": ColumnName,
    "number": Number,
    "arithmetic": Arithmetic,
    "comparison": Comparison,
    "function": Function,
    "spline": Spline,
    "missing": Missing,
    "date part": DatePart,
    "category": Category,
    "curve": Curve,
    "clip": Clip,
}


def to_json(expression: Expression) -> dict[str, Any]:
    kind = next(name for name, each in _SAVED_AS.items() if type(expression) is each)
    own = {each.name: getattr(expression, each.name) for each in fields(expression)}
    return {"kind": kind, **own, "arguments": [to_json(each) for each in expression.arguments]}


def from_json(saved: dict[str, Any]) -> Expression:
    own = {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items() if name != "kind"}
    return _SAVED_AS[saved["kind"]](**own | {"arguments": tuple(map(from_json, saved["arguments"]))})
