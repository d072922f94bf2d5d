"""Holding BLAS to fewer threads for a while, and giving the caller's setting back."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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


def _is_per_thread(library: Any) -> bool:
    """Whether threadpoolctl may set this library for the calling thread alone, as version 3.8 does."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _set(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # threadpoolctl 3.8 ignores all threads but the first to set OpenBLAS, until that one steps back.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _Holds:
    """Where the setting belongs to the process, the least of concurrent holds applies and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.bounds: list[tuple[int, int]] = []  # the thread of each hold, and its bound
        self.callers: dict[str, tuple[Any, int]] = {}  # by path, each held library and the caller's setting

    def remember(self) -> None:
        for library in _libraries():
            if library.filepath not in self.callers:
                self.callers[library.filepath] = library, library.num_threads

    def apply(self) -> None:
        everyones = [bound for _, bound in self.bounds]
        own = [bound for thread, bound in self.bounds if thread == threading.get_ident()]
        for library, setting in self.callers.values():
            _set(library, min([setting, *(own if _is_per_thread(library) else everyones)]))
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
    hold = threading.get_ident(), threads
    with _holds.lock:
        _holds.remember()
        bounds = _holds.bounds  # a child forked inside the block has another list
        bounds.append(hold)
        _holds.apply()
    try:
        yield
    finally:
        with _holds.lock:
            bounds.remove(hold)
            _holds.apply()


def single_threaded() -> AbstractContextManager[None]:
    return at_most(1)


def single_threaded_for(size: int) -> AbstractContextManager[None]:
    """For work on a square matrix. BLAS's threads go on spinning after a call, which at these sizes costs the next pass
    more than they save. Below them it uses one thread anyway."""
    return single_threaded() if 48 < size <= 1200 else nullcontext()


def hold_worker() -> None:
    """Extend `single_threaded` to a thread that starts and ends inside it."""
    for library in filter(_is_per_thread, _libraries()):
        _set(library, 1)
