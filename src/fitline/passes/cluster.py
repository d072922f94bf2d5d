"""Running a pass on Dask. Only what a step returns leaves a worker."""

import asyncio
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from fitline.passes.outcome import Merge, Outcome, Part, Step, T, attempt, combine
from fitline.passes.processors import visible
from fitline.passes.threads import cores
from fitline.support.errors import FitlineError, missing_extra, quoted

CLUSTER = "a Dask cluster"  # as messages name it
_FAN_IN = 8
_PATIENCE = 5  # seconds to wait for the scheduler, and again for a worker


@dataclass(frozen=True)
class Cluster:
    """Outcomes merge as a tree of fixed shape, so the result does not depend on which worker ran what."""

    client: Any = None  # None is the caller's current client, or Dask's default scheduler

    def __call__(self, parts: Iterable[Part], step: Step[T], merge: Merge[T]) -> Outcome[T]:
        from dask import is_dask_collection
        from dask.delayed import Delayed
        from dask.highlevelgraph import HighLevelGraph
        from dask.task_spec import Task, TaskRef

        # The graph is written out by hand: `dask.delayed` would take as long to build it as the workers to run it.
        name = f"fitline-{uuid.uuid4().hex}"
        inputs: list[Any] = []
        tasks: dict[Any, Any] = {}
        for index, part in enumerate(parts):
            pieces = part.payload if isinstance(part.payload, tuple) else (part.payload,)
            lazy = {place: piece for place, piece in enumerate(pieces) if is_dask_collection(piece)}
            given = tuple(None if place in lazy else piece for place, piece in enumerate(pieces))
            run = _Run(step, index, part.source, given if lazy else part.payload, tuple(lazy), pieces is part.payload)
            tasks[name, index] = Task((name, index), run, *(TaskRef(piece.key) for piece in lazy.values()))
            inputs += lazy.values()
        level = list(tasks)
        while len(level) > 1:
            groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
            level = [(name, len(tasks) + place) for place in range(len(groups))]
            for key, group in zip(level, groups, strict=True):
                tasks[key] = Task(key, partial(_gather, merge), *map(TaskRef, group))
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=inputs)
        outcome: Outcome[T] = Delayed(level[0], graph, layer=name).compute(scheduler=self.client, **thread_settings())
        return outcome


def thread_settings() -> dict[str, int]:
    """Keywords that hold Dask's own threads to fitline's bound. A cluster's workers pay them no heed."""
    from dask import config

    threads = cores()
    return {"num_workers": threads} if threads < (config.get("num_workers", None) or visible()) else {}


@dataclass(frozen=True, eq=False)
class _Run:
    """A step on one part. Dask computes the payload's lazy pieces and passes them as arguments."""

    step: Step[Any]
    index: int
    source: str
    payload: Any
    lazy_places: tuple[int, ...]
    is_tuple: bool

    def __call__(self, *computed: Any) -> Outcome[Any]:
        payload = self.payload
        if computed:
            pieces = dict(enumerate(payload)) | dict(zip(self.lazy_places, computed, strict=True))
            payload = tuple(pieces.values()) if self.is_tuple else pieces[0]
        return attempt(self.step, self.index, payload, self.source)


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
