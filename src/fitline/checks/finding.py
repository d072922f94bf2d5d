"""What a check returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

# Six checks can fire by chance on healthy data. They share a false-alarm budget of under 5%.
LEVEL = 0.008

TOO_FEW_ROWS = "There are too few rows beyond the number of terms."

Evidence = dict[str, str | float | None]
# Keywords of `fit` with their new values. A list holds the values in use too, so a fix replaces what was given.
Fix = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warn", "skipped"]
    message: str
    advice: str = ""
    columns: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    evidence: Evidence = field(default_factory=dict)
    fix: Fix = field(default_factory=dict)  # what the advice recommends; empty where no option helps


class NotApplicableError(Exception):
    """Raised with the reason why a check is skipped."""


def evidence(test: str, statistic: float, p: float | None, **more: float) -> Evidence:
    numbers = {"statistic": statistic, "p": None if p is None else min(p, 1.0), **more}
    return {"test": test} | {
        key: float(value) if value is not None and abs(value) < 1e308 else None for key, value in numbers.items()
    }
