"""Holding BLAS to fewer threads for a while, and giving the caller's setting back."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any


def _libraries() -> list[Any]:
    """SciPy brings a BLAS of its own, so the search is repeated once that is loaded."""
    return _search("scipy.linalg" in sys.modules)


@cache
def _search(with_scipy: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def limited_to_avx2() -> bool:
    return any(each.info().get("architecture") in ("Haswell", "Zen") for each in _libraries())


class _Holds:
    """The setting belongs to the process, so the least of concurrent holds applies and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.bounds: list[int] = []
        self.callers: dict[str, tuple[Any, int]] = {}  # by path, each held library and the caller's setting

    def remember(self) -> None:
        for library in _libraries():
            if library.filepath not in self.callers:
                self.callers[library.filepath] = library, library.num_threads

    def apply(self) -> None:
        for library, setting in self.callers.values():
            library.set_num_threads(min([setting, *self.bounds]))
        if not self.bounds:
            self.callers.clear()

    def reset_in_child(self) -> None:
        """A forked child has none of the threads that held the setting."""
        self.bounds = []
        self.apply()
        self.lock.release()


_holds = _Holds()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_holds.lock.acquire, after_in_parent=_holds.lock.release, after_in_child=_holds.reset_in_child
    )


def callers_threads() -> int | None:
    """How many threads the caller allows BLAS, whatever fitline holds it to just now. None if no BLAS is known."""
    with _holds.lock:
        settings = {library.filepath: library.num_threads for library in _libraries()}
        settings |= {path: setting for path, (_, setting) in _holds.callers.items()}
    return min(settings.values(), default=None)


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    with _holds.lock:
        _holds.remember()
        bounds = _holds.bounds  # a child forked inside the block has another list
        bounds.append(threads)
        _holds.apply()
    try:
        yield
    finally:
        with _holds.lock:
            bounds.remove(threads)
            _holds.apply()


def single_threaded() -> AbstractContextManager[None]:
    return at_most(1)
