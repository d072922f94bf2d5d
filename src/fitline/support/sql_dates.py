"""Dates in SQL. The databases share no date function, but each writes a date as `2024-01-31 13:45:00.5+00`."""

from fitline.support import sql

_UTC = ("+00:00", "+00", "Z")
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
    """Since 1970-01-01, with the time as a fraction."""
    seconds = f"SUBSTR({text}, 18)"
    for zone in _UTC:
        seconds = f"REPLACE({seconds}, '{zone}', '')"
    seconds = sql.as_float(f"'0' || {seconds}")
    return f"({whole_days(text)} + ({hour(text)} * 3600 + {_field(text, 15)} * 60 + {seconds}) / 86400)"


def is_readable(text: str) -> str:
    """Whether it is missing, or else starts with its year and has no zone but UTC."""
    zone = f"LTRIM(SUBSTR({text}, 17), ':.0123456789')"
    zones = ", ".join(map(sql.string, ("", *_UTC)))
    return f"({text} IS NULL OR {text} LIKE '____-__-__%' AND {zone} IN ({zones}))"


def _field(text: str, start: int) -> str:
    """Two digits, or 0 where the text has ended."""
    return sql.as_float(f"'0' || SUBSTR({text}, {start}, 2)")
