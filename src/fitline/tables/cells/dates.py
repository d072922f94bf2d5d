"""How dates are written. Each pattern means the same to Python's `re` and to Arrow's RE2."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitline.support.errors import FitlineError, quoted
from fitline.tables.cells.buffers import (
    Floats,
    Mask,
    cast_all,
    chosen,
    from_numpy,
    from_strings,
    matching,
    to_mask,
    to_numpy,
)

ORDERS = ("dmy", "mdy")
# The first year that two digits mean to POSIX, and to Windows. The two disagree on 50 to 68.
POSIX_YEAR, WINDOWS_YEAR = 1969, 1950
DISPUTED_FROM = float(np.datetime64(f"{WINDOWS_YEAR + 100}-01-01").astype(int)) - 1  # a day early, for a zone's offset
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    "(?:t|,? +)(?P<hour>[0-9]{1,2})(?::?(?P<minute>[0-9]{2})"
    "(?::?(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,6})[0-9]*)?)?)?"
    "(?:[ \u202f]?(?P<half>[ap])m)?"
)
_UTC = "(?:z|utc|gmt)"
_OFFSET = "(?:(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)"
_FIELDS = {
    "zoned_time": f"{_CLOCK} ?(?:{_UTC}|{_UTC}?{_OFFSET})",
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
    "time": f"(?:{_CLOCK} ?{_UTC}?{_OFFSET}?)?",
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
_WITH_TIME = (form for form in (*_BY_ORDER["dmy"], *_BY_ORDER["ymd"], *_IN_ANY_ORDER) if "{time}" in form)
_ZONED = _any_of(*(form.replace("{time}", "{zoned_time}") for form in _WITH_TIME))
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


def read_dates(cells: Any, order: str, earliest_year: int) -> tuple[Floats, Mask]:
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
            values[fits] = _days(_groups(chosen(cells, fits), f"^(?i:{form})$"), earliest_year)
            waiting &= ~fits
    return values, ~np.isnan(values)


def read_offsets(cells: Any) -> Floats:
    """The seconds by which each date's clock is ahead of UTC; NaN where it is written with no zone."""
    offsets, is_zoned = np.full(len(cells), np.nan), matching(cells, _ZONED)
    if is_zoned.any():
        offsets[is_zoned] = 60 * _zone_minutes(_groups(chosen(cells, is_zoned), f"(?:{_OFFSET}|{_UTC})$"))
    return offsets


def offsets_of_stamps(stamps: Any) -> Floats:
    """The same for Arrow timestamps that have a zone."""
    try:
        clock = pc.local_timestamp(stamps)
    except pa.ArrowInvalid:
        raise FitlineError(
            f"The time zone {quoted(stamps.type.tz)} is not in this system's database of zones. Install tzdata, or "
            "give the column as local times with no zone."
        ) from None
    return np.rint((to_days(clock) - to_days(stamps)) * _PER_DAY["s"])


def offsets_in_a_year(zone: str) -> set[int]:
    """Under the zone's rules of one fixed year, so that a model does not depend on when it is fitted."""
    months = np.arange("2025-01", "2026-01", dtype="datetime64[M]").astype("datetime64[s]")
    return set(map(int, offsets_of_stamps(from_numpy(months.view(np.int64)).view(pa.timestamp("s", zone)))))


def _groups(cells: Any, pattern: str) -> dict[str, Any]:
    """What each named group matches in the cells, in lower case."""
    found = pc.extract_regex(pc.ascii_lower(cells), pattern)
    return {field.name: found.field(field.name) for field in found.type}


def _integers(digits: Any, absent: int = 0) -> NDArray[np.int64]:
    values = to_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()))
    return np.where(to_numpy(pc.binary_length(digits)) > 0, values, absent)


def _zone_minutes(fields: dict[str, Any]) -> NDArray[np.int64]:
    minutes = _integers(fields["zone_hour"]) * 60 + _integers(fields["zone_minute"])
    return np.where(matching(fields["sign"], "-"), -minutes, minutes)


def _days(fields: dict[str, Any], earliest_year: int) -> Floats:
    """The days that a form's fields spell; NaN where the calendar or the clock has no such moment."""

    def number(name: str, absent: int = 0) -> NDArray[np.int64]:
        return _integers(fields[name], absent) if name in fields else np.full(len(fields["year"]), absent)

    def position(name: str, words: tuple[str, ...]) -> NDArray[np.int64]:
        if name not in fields:
            return number(name)
        return to_numpy(pc.index_in(fields[name], value_set=from_strings(words)), -1).astype(np.int64) + 1

    if "fraction" in fields:
        fields["fraction"] = pc.utf8_rpad(fields["fraction"], 6, "0")
    year, day = number("year"), number("day", 1)
    year = np.where(to_numpy(pc.binary_length(fields["year"])) == 2, earliest_year + (year - earliest_year) % 100, year)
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
    zone = _zone_minutes(fields) if "sign" in fields else 0
    microseconds = ((hour * 60 + minute - zone) * 60 + second) * 10**6 + number("fraction")
    carry, rest = np.divmod(microseconds, _PER_DAY["us"])
    return np.where(valid, start + day - 1 + carry + rest / _PER_DAY["us"], np.nan)
