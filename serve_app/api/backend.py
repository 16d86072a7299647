"""What routes work with, and the lanes that keep one kind of work from holding up another."""

import asyncio
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request

from daemon.deepdive.chat import Deepdive
from forven_actors.operations.local import LocalHive, OperationOf
from forven_actors.operations.operation import Lane, Operation
from forven_core.config import HiveConfig
from forven_core.memory import release_freed_memory
from forven_core.stopping import stopping_when
from forven_core.store import Store
from serve_app.access import API_KEY, OPERATOR_KEY, Keys
from serve_app.api.redaction import Redactor

if TYPE_CHECKING:
    from forven_actors.hosting.host import Host
    from forven_actors.hosting.remote import RemoteHost

T = TypeVar("T")


_THREADS = {
    Lane.READ: 40,
    Lane.QUICK: 8,
    Lane.DATA: 2,
    Lane.HEAVY: 2,
    Lane.WAITING: 8,
    Lane.JOB: 8,
    Lane.CHAT: math.inf,
    Lane.HALT: 40,
}


class Backend:
    """`reader` and its `store` are for reads only: a writer keeps its connection while it waits for another writer."""

    def __init__(self, host: "Host | RemoteHost", config: HiveConfig, environment: Mapping[str, str]) -> None:
        self.host, self.config = host, config
        self.reader = LocalHive(config)
        self.store = self.reader.store
        self.deepdive = Deepdive(Store(config.home), config, environment)
        self.keys = keys = Keys.of(environment, self.store.home)
        self.redact = Redactor(
            self.store.home, {**environment, API_KEY: keys.api, OPERATOR_KEY: keys.operator}
        )
        self.lanes = {lane: CapacityLimiter(threads) for lane, threads in _THREADS.items()}

    async def run(self, lane: Lane, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Serve cancels a request whose client has left, and any backtest in its work then stops."""
        task = asyncio.current_task() if lane is Lane.HEAVY else None

        def tidily() -> T:
            try:
                with stopping_when(lambda: bool(task and task.cancelling())):
                    return work(*args, **kwargs)
            finally:
                if lane in (Lane.HEAVY, Lane.DATA):
                    release_freed_memory()

        return await to_thread.run_sync(tidily, limiter=self.lanes[lane])

    async def act(self, lane: Lane, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """As `run`, with a store of its own as the first argument."""

        def with_store() -> T:
            with Store(self.store.home) as store:
                return work(store, *args, **kwargs)

        return await self.run(lane, with_store)

    async def perform(self, request: OperationOf[T]) -> T:
        """Runs an operation in its lane and waits for it. One on agents or the research loop runs in the host."""
        assert isinstance(request, Operation)
        if request.acts_on:
            return await self.run(Lane.WAITING, self.host.call, lambda hive: hive.run(request))
        if request.lane is Lane.READ:
            return await self.run(Lane.READ, self.reader.run, request)
        return await self.run(request.lane, self.with_store, request)

    def with_store(self, request: OperationOf[T]) -> T:
        """In this thread, on a connection of its own."""
        with LocalHive(self.config.model_copy(update={"home": self.store.home})) as hive:
            return hive.run(request)


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


AppBackend = Annotated[Backend, Depends(_backend)]
