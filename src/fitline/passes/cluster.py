"""Running a pass on Dask. Only what a step returns leaves a worker."""

import asyncio
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from fitline.errors import FitlineError, missing_extra, quoted
from fitline.passes.outcome import Merge, Outcome, Part, Step, T, attempt, combine

_FAN_IN = 8
_PATIENCE = 5  # seconds to wait for the scheduler, and again for a worker


@dataclass(frozen=True)
class Cluster:
    """Outcomes merge as a tree of fixed shape, so the result does not depend on which worker ran what."""

    client: Any = None  # None is the caller's current client, or Dask's default scheduler

    def __call__(self, parts: Iterable[Part], step: Step[T], merge: Merge[T]) -> Outcome[T]:
        from dask import delayed, is_dask_collection

        def opaque(value: Any) -> Any:
            lazy = any(map(is_dask_collection, value if isinstance(value, tuple) else [value]))
            return value if lazy else delayed(_Sealed(value), traverse=False)

        # The step is one node of the graph, so each worker receives it once.
        shared = opaque(step)
        run, gather = delayed(_run, name="fitline-step"), delayed(partial(_gather, merge), name="fitline-merge")
        level = [run(shared, index, opaque(part.payload), part.source) for index, part in enumerate(parts)]
        while len(level) > 1:
            level = [gather(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        outcome: Outcome[T] = level[0].compute(scheduler=self.client, optimize_graph=False)
        return outcome


class _Sealed:
    """Keeps Dask from looking inside a value, or from taking it for a task."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(step: _Sealed, index: int, payload: Any, source: str) -> Outcome[Any]:
    return attempt(step.value, index, payload.value if isinstance(payload, _Sealed) else payload, source)


def _gather(merge: Merge[T], *outcomes: Outcome[T]) -> Outcome[T]:
    return reduce(partial(combine, merge), outcomes)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """A client of fitline's own, which never becomes the process's default."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "--scheduler") from None
    try:
        # A client waits for ever on a port that accepts it and then says nothing, so the address is tried first.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, asyncio.wait_for(_greet(address), _PATIENCE)).result()
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError):
        raise FitlineError(
            f"The Dask scheduler at {quoted(address)} does not answer. Check the address, such as "
            "tcp://127.0.0.1:8786, and that `dask scheduler` is running there."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise FitlineError(
                f"The Dask scheduler at {quoted(address)} has no workers. Start one with `dask worker ADDRESS`."
            ) from None
        yield Cluster(client)


async def _greet(address: str) -> None:
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as scheduler:
        await scheduler.identity()
