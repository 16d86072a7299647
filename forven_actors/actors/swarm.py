"""The store, the field, the executor and the coordinator as actors: thin shells around plain classes."""

import gc
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray

from forven_actors.actors.agent_pool import AgentActors
from forven_actors.cluster.connection import ON_HEAD, favour_short_calls, fetch, new_namespace, start_named
from forven_core.clock import SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Store
from swarm.coordinator import SwarmCoordinator
from swarm.execution.executor import Executor
from swarm.memory import FIELD, StoredField

STORE, FIELD_ACTOR, EXECUTOR, COORDINATOR = "Store", "PheromoneField", "Executor", "SwarmCoordinator"
RESTARTING: dict[str, Any] = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 3}
_THREADED: dict[str, Any] = RESTARTING | {"max_concurrency": 8}  # more than its callers have threads
_NEVER_RESENT = ("use_tool", "order")  # either may place an order


class ActorProxy:
    """An actor's methods as plain calls."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self.actor, name)
        if name in _NEVER_RESENT:
            return partial(self._once, method)
        return lambda *arguments, **options: fetch(method.remote(*arguments, **options))

    def _once(self, method: Any, *arguments: Any, **options: Any) -> Any:
        self.pid()  # waits out a restart
        try:
            return fetch(method.options(max_task_retries=0).remote(*arguments, **options))
        except ray.exceptions.RayActorError:
            raise ForvenError(
                "A process died during the call, which may or may not have been done. Check before asking again."
            ) from None


class _Process:
    def pid(self) -> int:
        return os.getpid()


@ray.remote(**RESTARTING, resources=ON_HEAD)
class StoreActor(_Process):
    """The way into the workspace for actors on other nodes."""

    def __init__(self, home: Path) -> None:
        self._store = Store(home)

    def saved_field(self) -> Any:
        return self._store.control.get(FIELD)

    def save_field(self, state: Any) -> None:
        self._store.control.set(FIELD, state)


@ray.remote(**RESTARTING)
class FieldActor(StoredField, _Process):
    def __init__(self, namespace: str) -> None:
        store = named(STORE, namespace)
        super().__init__(store.saved_field(), store.save_field)


@ray.remote(**_THREADED, resources=ON_HEAD)
class ExecutorActor(Executor, _Process):
    """A process apart from the coordinator's, so that research does not hold the interpreter lock against orders."""

    def __init__(self, namespace: str, home: Path, config: HiveConfig, start: int | None) -> None:
        favour_short_calls()
        self._actors = AgentActors(config.agents_per_actor)
        super().__init__(_store(home, start), config, self._actors, named(FIELD_ACTOR, namespace))
        gc.freeze()  # a full collection would otherwise walk all that is loaded, while an order waits

    def agent_pids(self) -> dict[str, int]:
        """Waits until every agent's process is up."""
        self.start_agents()
        return self._actors.pids()


@ray.remote(**RESTARTING, resources=ON_HEAD)
class CoordinatorActor(SwarmCoordinator, _Process):
    """On the head node, since its invariants live in the store's transactions."""

    def __init__(self, namespace: str, home: Path, config: HiveConfig, start: int | None) -> None:
        super().__init__(
            _store(home, start), config, named(EXECUTOR, namespace), named(FIELD_ACTOR, namespace)
        )


class Swarm:
    """A workspace's running actors. With `start`, their clock is simulated from that time."""

    def __init__(self, home: Path, config: HiveConfig, start: int | None = None) -> None:
        self.namespace = namespace = new_namespace()
        # A step that was done twice would change a replay's result.
        once = {} if start is None else {"max_restarts": 0, "max_task_retries": 0}
        self.store = ActorProxy(start_named(StoreActor, STORE, namespace, home, **once))
        self.field = ActorProxy(start_named(FieldActor, FIELD_ACTOR, namespace, namespace, **once))
        self.executor, self.coordinator = (
            ActorProxy(start_named(actor, name, namespace, namespace, home, config, start, **once))
            for actor, name in ((ExecutorActor, EXECUTOR), (CoordinatorActor, COORDINATOR))
        )

    def stop(self) -> None:
        if ray.is_initialized():
            for each in (self.coordinator, self.executor, self.field, self.store):
                ray.kill(each.actor)


def named(name: str, namespace: str) -> Any:
    """Found by name, since Ray cannot promise to restart an actor that was handed another's handle."""
    return ActorProxy(ray.get_actor(name, namespace))


def _store(home: Path, start: int | None) -> Store:
    return Store(home, None if start is None else SimulatedClock(start))
