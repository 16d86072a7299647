"""The process daemon as an actor. Ray restarts it if it dies, and it carries on from the store."""

import gc
import importlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import ray

from forven_actors.actors.gateways import RemoteGateway
from forven_actors.actors.swarm import COORDINATOR, EXECUTOR, RESTARTING, named
from forven_actors.cluster.connection import ON_HEAD, favour_short_calls, fetch
from forven_core.config.floor import FloorConfig
from forven_core.store import Store
from forven_core.store.sources import sources

_STOP_SECONDS = 60


@ray.remote(**RESTARTING, resources=ON_HEAD)
class FloorActor:
    def __init__(self, namespace: str, home: Path, config: FloorConfig) -> None:
        from daemon.floor.process import ProcessDaemon

        favour_short_calls()
        store = Store(home)
        executor, coordinator = named(EXECUTOR, namespace), named(COORDINATOR, namespace)
        gateway = cast(Any, partial(RemoteGateway, home))
        self._daemon = ProcessDaemon(store, config, executor, coordinator, gateway)
        if sources(store, config):
            importlib.import_module("daemon.floor.stream")  # and with it ccxt, so that it is frozen too
        gc.freeze()  # a full collection would otherwise walk all that is loaded, while an order waits
        self._daemon.start()

    def ready(self) -> None:
        """Answers once the daemon has started."""

    def stop(self) -> None:
        self._daemon.stop()


@contextmanager
def floor_actor(namespace: str, home: Path, config: FloorConfig) -> Iterator[None]:
    actor = cast(Any, FloorActor).remote(namespace, home, config)
    try:
        fetch(actor.ready.remote())
        yield
    finally:
        if ray.is_initialized():
            with suppress(ray.exceptions.RayError):  # one that is frozen must be ended all the same
                ray.get(actor.stop.remote(), timeout=_STOP_SECONDS)
            ray.kill(actor)
