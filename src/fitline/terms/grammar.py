"""The terms that `--add` takes: factors joined by `*`, each `name` or `log(name)`, with an optional `^N`."""

import re
from typing import NamedTuple

from fitline.support import limits
from fitline.support.errors import FitlineError, quoted
from fitline.tables.names import Names

_POWER = re.compile(r"(.+)\^\s*([0-9]{1,9})\s*", re.DOTALL)
_LOG = re.compile(r"\s*log\s*\((.+)\)\s*", re.DOTALL | re.IGNORECASE)
_NOT_A_NAME = re.compile(r"[\^*()+/=]|^\s*$")


class Factor(NamedTuple):
    column: str
    log: bool = False
    power: int = 1


def parse(term: str, names: Names) -> list[Factor]:
    """The longest run of text that names a column wins, so names may hold `*`, `^` and brackets."""
    pieces, factors = term.split("*"), []
    while pieces:
        for end in range(len(pieces), 0, -1):
            factor = _factor("*".join(pieces[:end]), names)
            if names.find(factor.column) is not None:
                break
        if (names.find(factor.column) is None and _NOT_A_NAME.search(factor.column)) or not (
            1 <= factor.power <= limits.DEGREE
        ):
            raise FitlineError(
                f"Cannot read the term {quoted(term)}. Write --add as a^2, a*b or log(a), with the names of columns "
                f"and whole powers from 1 to {limits.DEGREE}."
            )
        factors.append(factor._replace(column=names.require(factor.column, f"in the term {quoted(term)}")))
        pieces = pieces[end:]
    return factors


def _factor(text: str, names: Names) -> Factor:
    power = 1
    if names.find(text) is None and (found := _POWER.fullmatch(text)):
        text, power = found[1], int(found[2])
    if names.find(text) is None and (found := _LOG.fullmatch(text)):
        return Factor(found[1], True, power)
    return Factor(text, False, power)
