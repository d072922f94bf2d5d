"""Running a pass on this machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

from fitline.passes import blas, progress
from fitline.passes.outcome import Merge, Outcome, Part, Step, T, attempt, combine

_worker = threading.local()


def stop_if_abandoned() -> None:
    """A long step calls this now and then, so that Ctrl-C or an error need not wait for its end."""
    if getattr(_worker, "abandoned", None) and _worker.abandoned.is_set():
        raise CancelledError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, slots=True)
class Threads:
    """Values merge on the caller's thread and in order, so the number of workers never changes a result."""

    workers: int | None = None  # None is one for each core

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
        pool = ThreadPoolExecutor(workers, "fitline", lambda: setattr(_worker, "abandoned", abandoned))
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
