"""How numbers are written. Each pattern means the same to Python's `re` and to Arrow's RE2."""

import re
from decimal import Decimal
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitline.tables.cells.buffers import Floats, Mask, cast_all, chosen, from_strings, matching, to_mask, to_numpy

MARKS = (".", ",")
_SPACE = "[ \u00a0\u202f\u2009]"
_SIGN = "[-+−]"
# Japanese and Korean code pages keep their currency's sign in the backslash's place. U+FFFD is a sign that was lost.
_CURRENCY = "(?:(?:US|[ACR])?[$]|[¢-¥฿\u20a0-\u20c0円元원\\\\\ufffd])"
_LETTERS = "[\u00c0-\u0e7f]{1,3}"  # of other alphabets; before an amount with cents they can only be a currency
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
            f"{_SIGN}?{_LETTERS}{_SPACE}*(?:[0-9]+|{thousands})[{mark}][0-9]{{2}}",
            "[-+]?(?i:inf|infinity|nan)",
        ]
    )


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# No number, but taken for a category it would silently lose its meaning: 12 kg.
WITH_UNIT = f"{_SIGN}?[0-9](?:[0-9.,]*[0-9])?(?:{_SPACE}[^0-9 ]{{1,8}}[23]?|[kcm]?[gm]|ml|lbs?|°[CF]?)"
NUMBERED_LABEL = "0?[0-9] [A-Z][a-z]{2,}"  # 1 Single
# No-break spaces and full-width signs, which differ from the plain ones only in how they were typed.
LOOKALIKES = str.maketrans("\u00a0\u202f\u3000￡￥￦", "   £¥₩") | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_CODE_PAGES = [f"cp{number}" for number in (437, 850, 874, 932, *range(1250, 1259))]
_CODE_PAGES += ["latin1", "iso8859-2", "iso8859-5", "mac-roman"]

_TWO_READINGS = re.compile("[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PLAIN = re.compile("[-+]?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")


@cache
def _misread_signs() -> tuple[str, dict[str, str]]:
    """What currency signs turn into when they are decoded wrongly, as a pattern and with the sign behind each."""
    signs = {}
    for sign, written, read in product("₹¥€£", ("utf-8", "cp1252"), _CODE_PAGES):
        misread = sign.encode(written, "ignore").decode(read, "replace")
        if misread and not re.fullmatch(f"{_CURRENCY}+", misread):
            signs[misread] = sign
    return "|".join(sorted(signs, key=len, reverse=True)), signs


def retyped(cell: str) -> str:
    """A cell that may be a number or a date, in plain digits and with its true currency sign."""
    if cell.isascii():
        return cell
    pattern, signs = _misread_signs()
    return re.sub(pattern, lambda found: signs[found[0]], cell).translate(LOOKALIKES)


def all_retyped(cells: Any) -> Any:
    if to_mask(pc.string_is_ascii(cells)).all():
        return cells
    is_odd = pc.match_substring_regex(cells, f"[\uff01-\uff5e￡￥￦]|{_misread_signs()[0]}")
    return from_strings(list(map(retyped, cells.to_pylist()))) if to_mask(is_odd).any() else cells


def units(numbers: Any, fits: Mask) -> dict[str, Mask]:
    """The first two currency or percent signs among the cells that `fits` marks, each with those that bear it."""
    unit = f"{_CURRENCY}|{_LETTERS}|%"
    found: dict[str, Mask] = {}
    waiting = fits & to_mask(pc.match_substring_regex(numbers, unit))
    # Matching is several times faster than extracting, and two units are enough to refuse a column.
    while waiting.any() and len(found) < 2:
        sign = re.findall(unit, numbers[int(waiting.argmax())].as_py())[0]
        found[sign] = waiting & to_mask(pc.match_substring_regex(numbers, f"(?:^|[^A-Z]){re.escape(sign)}"))
        waiting &= ~found[sign]
    return found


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
        group = "," if mark == "." else "."
        # A percentage becomes an exponent, so that it is rounded once.
        rewrites = [("[(−]", "-"), ("%", "e-2"), (f"{_CURRENCY}|{_LETTERS}|{_SPACE}|[)'’{group}]", "")]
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
