"""How dates are written. Each pattern means the same to Python's `re` and to Arrow's RE2."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitline.tables.cells.buffers import Floats, Mask, cast_all, chosen, from_strings, matching, to_mask, to_numpy

ORDERS = ("dmy", "mdy")
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELDS = {
    "Y": "(?P<year>[0-9]{4})",
    "y": "(?P<year>[0-9]{4}|[0-9]{2})",
    "yy": "(?P<year>[0-9]{2})",
    "M": "(?P<month>[0-9]{1,2})",
    "MM": "(?P<month>[0-9]{2})",
    "D": "(?P<day>[0-9]{1,2})",
    "DD": "(?P<day>[0-9]{2})",
    "name": f"(?P<name>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[.]?",
    "weekday": "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?",
    "nth": "(?:st|nd|rd|th|[.])?",
    "time": (
        "(?:(?:t|,? +)(?P<hour>[0-9]{1,2})(?::?(?P<minute>[0-9]{2})"
        "(?::?(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,6})[0-9]*)?)?)?"
        "(?:[ \u202f]?(?P<half>[ap])m)?"
        " ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
    ),
}
_IN_ANY_ORDER = (
    "{Y}[-/.] ?{M}[-/.] ?{D}[.]?{time}",
    "{weekday}{D}{nth}[-/ ]?{name},?[-/ ]?{y}{time}",
    "{weekday}{name}[-/ ]{D}{nth},?[-/ ]{y}{time}",
    "{Y}[-/ ]{name}[-/ ]{D}{time}",
    "{Y}{MM}{DD}{time}",
    "{Y}[年년] ?{M}[月월] ?{D}[日일]{time}",
    "{Y}-?w(?P<week>[0-9][0-9])(?:-?(?P<day>[1-7]))?{time}",
    "{Y}[-/]{MM}",
    "{MM}/{Y}",
    "{name}[-/ ]{Y}",
    "{name}-{y}",
)
_BY_ORDER = {
    "dmy": ["{D}[-/.] ?{M}[-/.] ?{y}{time}"],
    "mdy": ["{M}[-/.] ?{D}[-/.] ?{y}{time}"],
    # A last field of one digit counts only after a slash, as 10.1.2 is a version.
    "ymd": ["{yy}/{M}/{D}{time}", "{yy}[-/.] ?{M}[-/.] ?{DD}{time}", "{yy}[-/ ]{name}[-/ ]{DD}{time}"],
}
_FORMS = {order: [form.format(**_FIELDS) for form in (*own, *_IN_ANY_ORDER)] for order, own in _BY_ORDER.items()}


def _any_of(*forms: str) -> str:
    return "(?i:" + re.sub(r"\(\?P<\w+>", "(?:", "|".join(forms).format(**_FIELDS)) + ")"


# What has the form of a date, whether or not the calendar has that day.
DATE = _any_of(*_BY_ORDER["dmy"], _BY_ORDER["ymd"][0], *_IN_ANY_ORDER)
YEAR_AT_EITHER_END = _any_of(*_BY_ORDER["ymd"])


_RUN = 16_384  # dates whose arithmetic stays in the cache


def to_days(array: Any) -> Floats:
    """Arrow dates and timestamps as days since 1970-01-01 in UTC, and durations as days."""
    if pa.types.is_date32(array.type):
        return to_numpy(array.view(pa.int32())).astype(np.float64)
    per_day = _PER_DAY[getattr(array.type, "unit", "ms")]
    ticks = to_numpy(array.view(pa.int64()), 0)
    values: Floats = np.empty(len(ticks))
    for start in range(0, len(ticks), _RUN):
        own = ticks[start : start + _RUN]
        days = own // per_day  # several times quicker than divmod
        np.add((own - days * per_day) / per_day, days, out=values[start : start + _RUN])
    if array.null_count:
        values[to_mask(array.is_null())] = np.nan
    return values


def read_dates(cells: Any, order: str) -> tuple[Floats, Mask]:
    """The cells' days since 1970-01-01, and which cells are dates when their fields come in `order`."""
    for zone in (None, "UTC"):
        if (stamps := cast_all(cells, pa.timestamp("us", zone))) is not None:
            return to_days(stamps), np.ones(len(cells), np.bool_)
    values, waiting = np.full(len(cells), np.nan), matching(cells, DATE)
    for form in _FORMS[order]:
        if not waiting.any():
            break
        fits = waiting & matching(cells, f"(?i:{form})")
        if fits.any():
            found = pc.extract_regex(pc.ascii_lower(chosen(cells, fits)), f"^(?i:{form})$")
            values[fits] = _days({field.name: found.field(field.name) for field in found.type})
            waiting &= ~fits
    return values, ~np.isnan(values)


def _days(fields: dict[str, Any]) -> Floats:
    """The days that a form's fields spell; NaN where the calendar or the clock has no such moment."""

    def number(name: str, absent: int = 0) -> NDArray[np.int64]:
        if name not in fields:
            return np.full(len(fields["year"]), absent)
        digits = to_numpy(pc.utf8_lpad(fields[name], 1, "0").cast(pa.int64()))
        return np.where(to_numpy(pc.binary_length(fields[name])) > 0, digits, absent)

    def position(name: str, words: tuple[str, ...]) -> NDArray[np.int64]:
        if name not in fields:
            return number(name)
        return to_numpy(pc.index_in(fields[name], value_set=from_strings(words)), -1).astype(np.int64) + 1

    if "fraction" in fields:
        fields["fraction"] = pc.utf8_rpad(fields["fraction"], 6, "0")
    year, day = number("year"), number("day", 1)
    # POSIX's rule for two digits: 69 is 1969, and 68 is 2068.
    year = np.where(to_numpy(pc.binary_length(fields["year"])) == 2, 1969 + (year - 69) % 100, year)
    month = position("name", _MONTHS) if "name" in fields else number("month", 1)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    if "week" in fields:
        # Week 1 holds 4 January, and 1970-01-01 is a Thursday.
        week = number("week")
        start = start + 3 - (start + 6) % 7 + 7 * (week - 1)
        valid &= (week >= 1) & (week <= 53)
    hour, minute, second, half = number("hour"), number("minute"), number("second"), position("half", ("a", "p"))
    valid &= (hour <= np.where(half, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(half, hour % 12 + 12 * (half - 1), hour)
    zone = (number("zone_hour") * 60 + number("zone_minute")) * np.where(position("sign", ("-",)), -1, 1)
    microseconds = ((hour * 60 + minute - zone) * 60 + second) * 10**6 + number("fraction")
    carry, rest = np.divmod(microseconds, _PER_DAY["us"])
    return np.where(valid, start + day - 1 + carry + rest / _PER_DAY["us"], np.nan)
