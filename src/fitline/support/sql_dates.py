"""Dates in SQL. The databases share no date function, but each writes a date as `2024-01-31 13:45:00.5+00`."""

from collections.abc import Sequence

from fitline.support import sql

_MARCH_OF_YEAR_0 = 719_469  # days from the last of February in the year 0 to 1970-01-01


def month(text: str) -> str:
    return _field(text, 6)


def hour(text: str) -> str:
    return _field(text, 12)


def whole_days(text: str) -> str:
    """Since 1970-01-01. The year is counted from March, so that a leap day is its last."""
    year = f"({sql.as_float(f'SUBSTR({text}, 1, 4)')} + FLOOR(({month(text)} - 3) / 12))"
    before_year = f"FLOOR({year} * 365.25e0) - FLOOR({year} / 100) + FLOOR({year} / 400)"
    since_march = f"({month(text)} - 3 - 12 * FLOOR(({month(text)} - 3) / 12))"
    return f"({before_year} + FLOOR((153 * {since_march} + 2) / 5) + {_field(text, 9)} - {_MARCH_OF_YEAR_0})"


def days(text: str) -> str:
    """Since 1970-01-01 in UTC, with the time as a fraction."""
    seconds = sql.as_float(f"'0' || SUBSTR(SUBSTR({text}, 1, LENGTH({text}) - LENGTH({_zone(text)})), 18)")
    time = f"{hour(text)} * 3600 + {_field(text, 15)} * 60 + {seconds} - {_offset(text)}"
    return f"({whole_days(text)} + ({time}) / 86400)"


def is_readable(text: str, offsets: Sequence[int]) -> str:
    """Whether it is missing, or else in ISO's order. If `offsets` are given, a zone must be at one of them."""
    zone = _zone(text)
    is_known = f"RTRIM({zone}, ':0123456789') IN ('Z', '+', '-') AND LENGTH({zone}) IN (1, 3, 5, 6)"
    if offsets:
        is_known = sql.provided(is_known, f"{_offset(text)} IN ({', '.join(map(str, offsets))})")
    return f"({text} IS NULL OR {text} LIKE '____-__-__%' AND ({zone} = '' OR {is_known}))"


def _zone(text: str) -> str:
    """What follows the time."""
    return f"LTRIM(SUBSTR({text}, 17), ':.0123456789')"


def _offset(text: str) -> str:
    """The seconds by which the clock is ahead of UTC."""
    zone = f"REPLACE({_zone(text)}, ':', '')"
    sign = sql.case([("'+'", "1"), ("'-'", "-1")], "0", of=f"SUBSTR({zone}, 1, 1)")
    return f"({sign} * ({_field(zone, 2)} * 3600 + {_field(zone, 4)} * 60))"


def _field(text: str, start: int) -> str:
    """Two digits, or 0 where the text has ended."""
    return sql.as_float(f"'0' || SUBSTR({text}, {start}, 2)")
