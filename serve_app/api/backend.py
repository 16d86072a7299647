"""What routes work with, and the lanes that keep one kind of work from holding up another."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request

from daemon.deepdive.chat import Deepdive
from daemon.research.jobs import release_freed_memory
from forven_core.config import HiveConfig
from forven_core.store import Store
from serve_app.access import API_KEY, OPERATOR_KEY, Keys
from serve_app.api.redaction import Redactor

if TYPE_CHECKING:
    from forven_actors.hosting.host import Host
    from forven_actors.hosting.remote import RemoteHost

T = TypeVar("T")


class Lane(Enum):
    """Each has threads of its own. Reads are plain routes, and use the framework's."""

    QUICK = auto()  # a short transaction
    HEAVY = auto()  # seconds of this process's CPU, or a file's worth of memory
    WAITING = auto()  # on the hive or the network, for as long as they take
    JOBS = auto()  # questions that the host answers at once
    CHAT = auto()
    HALT = auto()


_THREADS = {Lane.QUICK: 8, Lane.HEAVY: 2, Lane.WAITING: 8, Lane.JOBS: 8, Lane.CHAT: math.inf, Lane.HALT: 40}


class Backend:
    """`store` is for reads only: a writer keeps its connection while it waits for another writer."""

    def __init__(self, host: "Host | RemoteHost", config: HiveConfig, environment: Mapping[str, str]) -> None:
        self.host, self.config = host, config
        self.store = Store(config.home)
        self.deepdive = Deepdive(Store(config.home), config, environment)
        self.keys = keys = Keys.of(environment, self.store.home)
        self.redact = Redactor(
            self.store.home, {**environment, API_KEY: keys.api, OPERATOR_KEY: keys.operator}
        )
        self.lanes = {lane: CapacityLimiter(threads) for lane, threads in _THREADS.items()}

    async def run(self, lane: Lane, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        def tidily() -> T:
            try:
                return work(*args, **kwargs)
            finally:
                if lane is Lane.HEAVY:
                    release_freed_memory()

        return await to_thread.run_sync(tidily, limiter=self.lanes[lane])

    async def act(self, lane: Lane, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """As `run`, with a store of its own as the first argument."""

        def with_store() -> T:
            with Store(self.store.home) as store:
                return work(store, *args, **kwargs)

        return await self.run(lane, with_store)

    async def ask(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the hive."""
        return await self.run(Lane.WAITING, self.host.call, name, *args, **kwargs)


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Hive = Annotated[Backend, Depends(_backend)]
