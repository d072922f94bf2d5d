"""Results go to stdout; progress and notes go to stderr."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fitline.passes import progress


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_model(model: Any, *, as_json: bool) -> None:
    if as_json:
        print_json(model.to_dict())
    else:
        print(model)


def note(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, a bar for each pass that has more than one part. It leaves nothing behind."""
    bar: Any = None
    passes = 0

    def show(done: float) -> None:
        nonlocal bar, passes
        if bar is None and done < 1:
            from rich.console import Console
            from rich.progress import Progress

            passes += 1
            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(progress.activity.get() or f"Reading the rows (pass {passes})", total=1, completed=done)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)
            if done >= 1:
                bar.stop()
                bar = None

    token = progress.listener.set(show if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        show(1.0)
        progress.listener.reset(token)
