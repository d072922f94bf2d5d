"""Running a pass on this machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, islice

from fitline.passes import blas, processors, progress
from fitline.passes.outcome import Merge, Outcome, Part, Step, T, attempt, combine

_worker = threading.local()
_asked: ContextVar[int | None] = ContextVar("threads", default=None)


def stop_if_abandoned() -> None:
    """A long step calls this now and then, so that Ctrl-C or an error need not wait for its end."""
    if getattr(_worker, "abandoned", None) and _worker.abandoned.is_set():
        raise CancelledError


def _start_worker(abandoned: threading.Event, workers: int) -> None:
    _worker.abandoned = abandoned
    _asked.set(workers)
    blas.hold_worker()


def cores() -> int:
    """How many threads a pass may use: as many as `limited` says, or else the least that any setting allows."""
    visible = processors.visible()
    if asked := _asked.get():
        return min(asked, visible)
    allowed = min(visible, processors.quota() or visible, _openmp_threads() or visible)
    # `threadpool_limits` leaves no trace but BLAS's setting.
    return 1 if allowed == 1 else min(allowed, blas.callers_threads() or allowed)


def _openmp_threads() -> int | None:
    """The variable may list a number for each level of nesting. Like OpenMP, this ignores any other value."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else None


@contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Bound the passes that this thread starts, and BLAS. None keeps an enclosing bound, or else the system's."""
    threads = threads or _asked.get()
    # BLAS reads OMP_NUM_THREADS itself, but knows nothing of a quota.
    bound = threads or processors.quota()
    token = _asked.set(threads)
    try:
        with blas.at_most(bound) if bound and bound < processors.visible() else nullcontext():
            yield
    finally:
        _asked.reset(token)


@dataclass(frozen=True, slots=True)
class Threads:
    """Values merge on the caller's thread and in order, so the number of workers never changes a result."""

    workers: int | None = None  # None is as many as `cores` allows

    def __call__(self, parts: Iterable[Part], step: Step[T], merge: Merge[T]) -> Outcome[T]:
        rest = iter(parts)
        first = list(islice(rest, 2))
        if len(first) == 1:
            return attempt(step, 0, first[0].payload, first[0].source)
        report = progress.listener.get() or (lambda _: None)
        with closing(self._outcomes(chain(first, rest), step)) as outcomes:
            done, total = next(outcomes)
            for share, outcome in outcomes:
                total = combine(merge, total, outcome)
                if total.failed:
                    break
                done += share
                report(min(done, 0.999))
        report(1.0)
        return total

    def _outcomes(self, parts: Iterator[Part], step: Step[T]) -> Generator[tuple[float, Outcome[T]], None, None]:
        workers = self.workers or cores()
        if workers == 1:
            for index, part in enumerate(parts):
                yield part.share, attempt(step, index, part.payload, part.source)
            return
        # The pool lives for one pass, so a forked child inherits no dead threads.
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(workers, "fitline", _start_worker, (abandoned, workers))
        waiting: deque[tuple[float, Future[Outcome[T]]]] = deque()
        with blas.single_threaded():
            try:
                for index, part in enumerate(parts):
                    waiting.append((part.share, pool.submit(attempt, step, index, part.payload, part.source)))
                    if len(waiting) > 2 * workers:
                        share, future = waiting.popleft()
                        yield share, future.result()
                while waiting:
                    share, future = waiting.popleft()
                    yield share, future.result()
            finally:
                abandoned.set()
                pool.shutdown(cancel_futures=True)
