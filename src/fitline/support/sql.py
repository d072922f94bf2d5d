"""Pieces of SQL that DuckDB, SQLite and PostgreSQL read alike. Each piece that is returned can stand as an operand."""

from collections.abc import Iterable, Sequence

from fitline.support.errors import FitlineError, quoted

NULL = "NULL"
# A chain of n operands is n deep, and SQLite and DuckDB stop at a depth of 1,000. Longer ones are grouped.
_LONGEST_CHAIN = 50


def number(value: float) -> str:
    """With an exponent, so that it is neither an integer nor a decimal of few digits."""
    digits = repr(float(value) + 0.0).removesuffix(".0")
    digits = digits if "e" in digits else f"{digits}e0"
    return f"({digits})" if value < 0 else digits


def string(text: str) -> str:
    return _enclosed(text, "'")


def identifier(name: str) -> str:
    return _enclosed(name, '"')


def _enclosed(text: str, mark: str) -> str:
    if "\0" in text:
        raise FitlineError(f"SQL cannot hold the null character in {quoted(text)}. Remove it, and fit again.")
    return mark + text.replace(mark, mark * 2) + mark


def as_float(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def as_text(value: str) -> str:
    return f"CAST({value} AS VARCHAR)"


def less(value: str, shift: float) -> str:
    return f"({value} - {number(shift)})" if shift else value


def chain(operands: Sequence[str], sign: str) -> str:
    """`(a + b + c)`, of any length."""
    while len(operands) > _LONGEST_CHAIN:
        starts = range(0, len(operands), _LONGEST_CHAIN)
        operands = [chain(operands[start : start + _LONGEST_CHAIN], sign) for start in starts]
    return operands[0] if len(operands) == 1 else f"({sign.join(operands)})"


def total(addends: Sequence[str]) -> str:
    return chain(addends, " + ") if addends else number(0)


def case(branches: Iterable[tuple[str, str]], otherwise: str = NULL, *, of: str = "") -> str:
    """The value of the first branch whose condition holds, or which equals `of`."""
    start = f"CASE {of}" if of else "CASE"
    end = "END" if otherwise == NULL else f"ELSE {otherwise} END"
    return " ".join([start, *(f"WHEN {condition} THEN {value}" for condition, value in branches), end])


def provided(condition: str, value: str) -> str:
    """NULL elsewhere. Outside its domain a function would stop the whole query."""
    return case([(condition, value)])
