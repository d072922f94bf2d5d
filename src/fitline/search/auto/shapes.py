"""An effect's shape in words."""

import math
from collections.abc import Sequence

import numpy as np

from fitline.search.auto.axes import ColumnAxis, LevelAxis, NumberAxis
from fitline.search.auto.blocks import TermBlock
from fitline.support.devices import Array
from fitline.support.errors import counted, quoted
from fitline.terms.kinds.category import Category
from fitline.terms.kinds.missing import Missing

_POINTS = 41  # quantiles at which a curve is read
_TURN = 0.15  # of a curve's range: a smaller reversal is not mentioned
_STRAIGHT = 0.99  # a correlation
_BEND = 2.5  # how many times steeper one half of a curve must be than the other, for that to be mentioned


def name_of(axis: ColumnAxis) -> str:
    return axis.expression.arguments[0].name if isinstance(axis.expression, Category) else axis.name


def described(
    axes: tuple[ColumnAxis, ...], blocks: Sequence[TermBlock], values: Array, rows: Array, log_target: bool
) -> tuple[str, str]:
    """The kind of an effect that adds these values to these rows, and its shape."""
    if not axes:
        return "added", "as the options ask; its coefficients are in --json"
    if len(axes) == 2:
        first, second = map(name_of, axes)
        return (
            "pair",
            f"the effect of {first} {'differs by' if isinstance(axes[1], LevelAxis) else 'changes with'} {second}",
        )
    kinds, axis = {block.kind: block for block in blocks}, axes[0]
    if "levels" in kinds:
        category = kinds["levels"].axes[0]
        assert isinstance(category, LevelAxis)
        high, low = (quoted(category.levels[category.codes[rows[each]]]) for each in (values.argmax(), values.argmin()))
        if category.size == 2:
            return "category", f"{_change(np.ptp(values), log_target)} higher for {high} than for {low}"
        return "category", f"{counted(category.size, 'level')}: highest for {high}, lowest for {low}"
    assert isinstance(axis, NumberAxis)
    order = np.argsort(axis.values[rows], kind="stable")
    x, y = axis.values[rows][order], values[order]
    if kinds.keys() == {"line"} and _is_straight(x.clip(min(kinds["line"].limits), max(kinds["line"].limits)), y):
        return "line", _line(axis, x, y, kinds["line"].limits, log_target)
    cuts = sorted(block.limits[0] for block in blocks if block.kind == "step")
    steps = []
    for cut in cuts:
        after = min(int(np.searchsorted(x, cut, "right")), len(x) - 1)
        jump = float(y[after] - y[after - 1])
        if abs(jump) > _TURN * np.ptp(values):
            steps.append(f"steps {'up' if jump > 0 else 'down'} {_change(jump, log_target)} above {_figure(cut, 6)}")
            y = y - jump * (x > cut)
    rest = [_curve(x, y)] if np.ptp(y) > _TURN * np.ptp(values) or not steps else []
    return "step" if steps else "curve", "; ".join([*steps, *rest])


def of_twins(leader: NumberAxis, values: Array, rows: Array) -> str:
    """The shape of what some columns add together, along the one that leads them."""
    order = np.argsort(leader.values[rows], kind="stable")
    pieces = np.array_split(order, min(_POINTS, len(order)))
    x, y = (np.array([each[piece].mean() for piece in pieces]) for each in (leader.values[rows], values))
    return f"near copies, read as one: with {leader.name}, {_curve(x, y)}"


def _is_straight(x: Array, y: Array) -> bool:
    """A column's pairs may bend its line."""
    return not (np.ptp(x) and np.ptp(y)) or abs(np.corrcoef(x, y)[0, 1]) > _STRAIGHT


def _line(axis: NumberAxis, x: Array, y: Array, limits: tuple[float, ...], log_target: bool) -> str:
    slope = float((y[-1] - y[0]) / (np.ptp(x.clip(limits[0], limits[1])) or 1.0))
    if isinstance(axis.expression, Missing):
        return f"{_change(slope, log_target)} {'higher' if slope > 0 else 'lower'} where it is missing"
    if np.isin(x, (0, 1)).all():
        return f"{_change(slope, log_target)} {'higher' if slope > 0 else 'lower'} for 1 than for 0"
    verb = "rises" if slope > 0 else "falls"
    unit = 1.0 if np.ptp(x) == 1 else 10.0 ** math.floor(math.log10(np.ptp(x) / 2 or 1.0))
    return f"straight: {verb} {_change(slope * unit, log_target)} for each {_figure(unit)} more"


def _curve(x: Array, y: Array) -> str:
    at = np.linspace(0.01 * (len(x) - 1), 0.99 * (len(x) - 1), _POINTS).round().astype(int)
    x, y = x[at], y[at]
    turns, rises = _turns(y)
    digits = 3 + max(int(np.log10(np.abs(x).max() / np.ptp(x))), 0) if np.ptp(x) else 3
    verbs = ("rises", "falls") if rises else ("falls", "rises")
    if len(turns) > 3:
        high, low = (_figure(x[each], digits) for each in (y.argmax(), y.argmin()))
        return f"rises and falls: highest near {high}, lowest near {low}"
    if turns:
        legs = [f"{verbs[leg % 2]} until {_figure(x[turn], digits)}" for leg, turn in enumerate(turns)]
        return ", ".join([*legs, f"then {verbs[len(turns) % 2]}"])
    start, middle, end = np.interp([x[0], (x[0] + x[-1]) / 2, x[-1]], x, y if rises else -y)
    if middle - start > _BEND * (end - middle):
        return f"{verbs[0]}, then levels off"
    return f"{verbs[0]} ever faster" if end - middle > _BEND * (middle - start) else f"{verbs[0]} steadily"


def _turns(y: Array) -> tuple[list[int], bool]:
    """The places where the curve clearly reverses, and whether it begins by rising."""
    least = _TURN * np.ptp(y)
    spread = np.maximum.accumulate(y) - np.minimum.accumulate(y)
    extreme = int(np.argmax(spread >= least))
    rises = bool(y[extreme] >= y[0])
    sign, turns = 1 if rises else -1, []
    for place in range(extreme + 1, len(y)):
        if sign * (y[place] - y[extreme]) > 0:
            extreme = place
        elif sign * (y[extreme] - y[place]) > least:
            turns.append(extreme)
            sign, extreme = -sign, place
    return turns, rises


def _change(change: float, log_target: bool) -> str:
    """Its size alone."""
    return f"{_figure(100 * abs(math.expm1(change)), 3)}%" if log_target else _figure(abs(change), 3)


def _figure(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 and abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"
