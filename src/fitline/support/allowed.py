"""Kinds of value that an option or a parameter may take."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

from fitline.support.errors import FitlineError, listed, printable


@dataclass(frozen=True)
class Allowed:
    wanted: str  # completes "must be ..."
    accepts: Callable[[Any], bool]
    shell_type: Any = str  # what the command line parses
    tidy: Callable[[Any], Any] = lambda value: value  # from any way of giving a value to the one that is kept

    def checked(self, given: Any, name: str) -> Any:
        value = self.tidy(_as_python(given) if type(given).__module__ == "numpy" and not given.shape else given)
        if not self.accepts(value):
            raise FitlineError(f"{name} must be {self.wanted}, but it is {printable(repr(given))}.")
        return value


def _as_python(scalar: Any) -> Any:
    """NumPy would give a bare count for a span in nanoseconds, months or years."""
    if scalar.dtype.kind != "m":
        return scalar.item()
    return str(scalar) if scalar.dtype.name[-3:] in ("[M]", "[Y]") else scalar.astype("timedelta64[us]").item()


def _within(value: Any, low: float, high: float = math.inf) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and low <= value <= high and value != math.inf


def number(wanted: str, low: float, high: float = math.inf) -> Allowed:
    return Allowed(wanted, lambda value: _within(value, low, high), float)


def whole(low: int, high: int) -> Allowed:
    wanted = f"a whole number from {low:,} to {high:,}"
    return Allowed(wanted, lambda value: isinstance(value, Integral) and _within(value, low, high), int)


def one_of(*choices: str) -> Allowed:
    words = (choice if choice.isalnum() else f'"{choice}"' for choice in choices)
    return Allowed(listed(words, last="or"), lambda value: isinstance(value, str) and value in choices)


def or_auto(numbers: Allowed, auto: str | None) -> Allowed:
    """Such a number, perhaps as text, or the word auto, which is kept as `auto`."""

    def tidy(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return auto if value.strip().lower() == "auto" else numbers.shell_type(value)
        except ValueError:
            return value

    def accepts(value: Any) -> bool:
        return value is auto or numbers.accepts(value)

    return Allowed(f"{numbers.wanted}, or auto", accepts, str, tidy)


def _texts(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, [given] if isinstance(given, str) or not isinstance(given, Iterable) else given))


def _pairs(given: Any) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in given.items()) if isinstance(given, Mapping) else _texts(given)


def _shares(given: Any) -> tuple[float, ...]:
    try:
        return tuple(map(float, given.split(":") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        return ()


def _window(given: Any) -> Any:
    """A number of rows, a span of time, or the word."""
    if not isinstance(given, str):
        return given
    text = given.strip().lower()
    found = re.fullmatch(r"([0-9]{1,12}) *([a-z]*)", text)
    if found and found[2] in _UNITS and int(found[1]) <= timedelta.max // _UNITS[found[2]]:
        return int(found[1]) * _UNITS[found[2]]
    return int(found[1]) if found and not found[2] else text


def _is_window(value: Any) -> bool:
    if isinstance(value, timedelta):
        return timedelta(0) < value <= _LONGEST_SPAN
    return value == "expanding" if isinstance(value, str) else whole(1, 10**12).accepts(value)


# "m" could be minutes or months, and months and years have no one length.
_UNITS = {
    spelling: timedelta(**{unit: 1})
    for unit, short in {
        "milliseconds": "ms",
        "seconds": "s",
        "minutes": "min",
        "hours": "h",
        "days": "d",
        "weeks": "w",
    }.items()
    for spelling in (short, unit, unit[:-1])
}
_LONGEST_SPAN = timedelta(days=10**7)  # its microseconds fit in 64 bits
WINDOW = Allowed(
    "a number of rows, such as 250; a span in w, d, h, min, s or ms, such as 30d; or expanding",
    _is_window,
    str,
    _window,
)
FLAG = Allowed("True or False", lambda value: isinstance(value, bool), bool)
TEXT = Allowed("text", lambda value: isinstance(value, str))
TEXTS = Allowed("one text or several", lambda _: True, list[str], _texts)
PAIRS = Allowed("a dict, or texts such as name=value", lambda _: True, list[str], _pairs)
POSITIVE = number("a number above 0", 1e-300)
STRENGTH = number("a number that is not negative, and below 1e100", 0, 1e100)
SHARES = Allowed(
    "two or three shares above 0, such as 80:20 (train, test) or 70:20:10 (train, validation, test)",
    lambda shares: len(shares) in (2, 3) and all(map(POSITIVE.accepts, shares)),
    tidy=_shares,
)
