"""Who hears how a pass is going. The command line listens; a library call is silent unless it has to pause."""

import sys
from collections.abc import Callable
from contextvars import ContextVar

# Called on the caller's thread with the fraction done of the current pass, and with 1 at its end.
listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def explain_pause(reason: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"fitline: {reason}", file=sys.stderr, flush=True)
