"""Who hears how a pass is going. The command line listens; a library call is silent unless it has to pause."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Called on the caller's thread with the fraction done of the current pass, and with 1 at its end.
listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)
activity: ContextVar[str | None] = ContextVar("activity", default=None)  # what is going on, where it is not a pass
_PATIENCE = 1.0  # seconds


@contextmanager
def working(description: str, steps: int) -> Iterator[Callable[[], None]]:
    """For work of about so many steps. Gives what to call after each; nothing is shown until the work is slow."""
    start, done, show = time.monotonic(), 0, listener.get()
    is_explained = False

    def step() -> None:
        nonlocal done, is_explained
        done += 1
        if time.monotonic() - start < _PATIENCE:
            return
        if show:
            show(min(done / steps, 0.99))
        elif not is_explained:
            explain_pause(f"{description.lower()}...")
            is_explained = True

    token = activity.set(description)
    try:
        yield step
    finally:
        activity.reset(token)
        if show:
            show(1.0)


def explain_pause(reason: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"fitline: {reason}", file=sys.stderr, flush=True)
