"""Holding BLAS to one thread while fitline's own threads run, and giving the caller's setting back."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def limited_to_avx2() -> bool:
    return any(each.get("architecture") in ("Haswell", "Zen") for each in _libraries().info())


class _Holders:
    """The setting belongs to the process, so the first of concurrent fits takes it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.limit: Any = None

    def reset_in_child(self) -> None:
        """A forked child has none of the threads that held the setting."""
        if self.count:
            self.limit.restore_original_limits()
        self.count = 0
        self.lock.release()


_holders = _Holders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_holders.lock.acquire, after_in_parent=_holders.lock.release, after_in_child=_holders.reset_in_child
    )


@contextmanager
def single_threaded() -> Iterator[None]:
    with _holders.lock:
        if not _holders.count:
            _holders.limit = _libraries().limit(limits=1)
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            if not _holders.count:
                _holders.limit.restore_original_limits()
