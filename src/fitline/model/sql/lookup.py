"""Finding a label among a category's levels in SQL, whatever its column's type, and as loosely as `predict` does."""

import re
from collections import Counter
from collections.abc import Sequence

from fitline.support import sql
from fitline.terms.levels import case_may_matter, folded

_WHOLE = re.compile(r"-?\d+", re.ASCII)
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?(e[-+]?\d+)?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_BOOLEANS = {"True": ("'true'", "'1'"), "False": ("'false'", "'0'")}  # SQLite holds them as numbers
_STOPS = ".,; "


def lookup(label: str, levels: Sequence[str], values: Sequence[str], otherwise: str) -> str:
    """The value of the level that `label` is, or else `otherwise`."""
    text = sql.as_text(label)
    if not levels:
        return otherwise
    if all(level in _BOOLEANS for level in levels):
        pairs = [(each, value) for level, value in zip(levels, values, strict=True) for each in _BOOLEANS[level]]
        return sql.case(pairs, otherwise, of=f"LOWER(TRIM({text}))")
    if all(map(_WHOLE.fullmatch, levels)):
        # As text, so that a long identifier keeps its digits. A column of floats adds .0 to each.
        key, spellings = f"TRIM(REPLACE({text} || ' ', '.0 ', ''))", map(sql.string, levels)
    elif all(map(_NUMBER.fullmatch, levels)):
        key, spellings = sql.as_float(label), map(sql.number, map(float, levels))
    elif all(map(_DATE.fullmatch, levels)):
        key, spellings = f"REPLACE(TRIM({text}), ' 00:00:00', '')", map(sql.string, levels)
    else:
        return _among_words(text, levels, values, otherwise)
    return sql.case(zip(spellings, values, strict=True), otherwise, of=key)


def _among_words(text: str, levels: Sequence[str], values: Sequence[str], otherwise: str) -> str:
    """Levels that are spelled alike must match exactly, codes but for spaces and stops, and words in any case too."""
    exact = f"TRIM({text})"
    tidied = f"RTRIM(REPLACE({exact}, '  ', ' '), '{_STOPS}')"
    lowered = f"LOWER({tidied})"
    branches: dict[str, list[tuple[str, str]]] = {lowered: [], tidied: [], exact: []}
    alike = Counter(map(folded, levels))
    for level, value in zip(levels, values, strict=True):
        tidy = level.replace("  ", " ").rstrip(_STOPS)
        if not tidy or alike[folded(level)] > 1:
            branches[exact].append((sql.string(level), value))
        elif case_may_matter([level, level.lower(), level.upper()]):
            branches[tidied].append((sql.string(tidy), value))
        elif level.isascii():
            branches[lowered].append((sql.string(tidy.lower()), value))
        else:  # each database has its own idea of which other letters have a lower case
            branches[lowered].append((f"LOWER({sql.string(tidy)})", value))
    for key, own in branches.items():
        if own:
            otherwise = sql.case(own, otherwise, of=key)
    return otherwise
