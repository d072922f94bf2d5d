"""How numbers are written. Each pattern means the same to Python's `re` and to Arrow's RE2."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitline.tables.cells.buffers import Floats, Mask, cast_all, chosen, matching, to_numpy

MARKS = (".", ",")
_SPACE = "[ \u00a0\u202f\u2009]"
_SIGN = "[-+−]"
_CURRENCY = "(?:(?:US|[ACR])?[$]|[€£¥￥₹₩₽₺฿₪₫₱₦₴])"
_EXPONENT = "(?:[eE][-+]?[0-9]+)"


def _pattern(mark: str, group: str) -> str:
    plain = f"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    thousands = f"[1-9][0-9]{{0,2}}(?:(?:[{group}'’]|{_SPACE})[0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    digits = f"(?:{plain}|(?:{thousands}{lakhs})(?:[{mark}][0-9]*)?)"
    before, after = f"{_CURRENCY}{_SPACE}*", f"{_SPACE}*(?:{_CURRENCY}|%)"
    return "|".join(
        [
            f"{_SIGN}?{plain}{_EXPONENT}",
            f"(?:{_SIGN}?(?:{before})?|{before}{_SIGN}){digits}(?:{after})?",
            f"(?:{before}[(]|[(](?:{before})?){digits}(?:{after})?[)]",  # an accountant's negative
            "[-+]?(?i:inf|infinity|nan)",
        ]
    )


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# No number, but taken for a category it would silently lose its meaning: 12 kg.
WITH_UNIT = f"{_SIGN}?[0-9][0-9.,]*(?:{_SPACE}[^0-9 ]{{1,8}}[23]?|[kcm]?[gm]|ml|lbs?|°[CF]?)"

_TWO_READINGS = re.compile("[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PLAIN = re.compile("[-+]?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")


def plain_numbers(cells: Any, mark: str) -> Floats | None:
    """The cells' values, if none has more than digits, a sign, `mark` and an exponent."""
    if mark != ".":
        cells = pc.replace_substring(cells, ".", "!")
        cells = pc.replace_substring(cells, mark, ".") if mark else cells
    values = cast_all(cells, pa.float64())
    return None if values is None else to_numpy(values)


def read_numbers(cells: Any, mark: str) -> tuple[Floats, Mask]:
    """The cells' values with `mark` as the decimal mark, and which cells are numbers when read so."""
    values = plain_numbers(cells, mark)
    if values is not None:
        return values, np.ones(len(cells), np.bool_)
    values, fits = np.full(len(cells), np.nan), matching(cells, NUMBER[mark])
    if fits.any():
        # A percentage becomes an exponent, so that it is rounded once.
        rewrites = [("[(−]", "-"), ("%", "e-2"), (f"{_CURRENCY}|{_SPACE}|[)'’{',' if mark == '.' else '.'}]", "")]
        cells = chosen(cells, fits)
        for pattern, replacement in rewrites:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        values[fits] = to_numpy(pc.replace_substring(cells, mark, ".").cast(pa.float64()))
    return values, fits


def shortest(cell: str) -> str:
    """One spelling for every way to write a plain number: 1.0, 1,0 and 1e0 are all 1.

    Anything else stays as it is, so 007 is not 7, and 1.000 is taken for neither 1 nor 1000.
    """
    if not _PLAIN.fullmatch(cell) or _TWO_READINGS.fullmatch(cell):
        return cell
    text = format(Decimal(cell.replace(",", ".")), "f")
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return "0" if text == "-0" else text
