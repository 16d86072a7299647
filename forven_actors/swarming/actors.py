"""The store, the field and the coordinator as actors: thin shells around plain classes."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import ray

from forven_actors.cluster import ON_HEAD, fetch
from forven_actors.swarming.actor_crew import ActorCrew
from forven_actors.swarming.naming import new_namespace, start_named
from forven_core.clock import SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Store
from swarm.coordinator import SwarmCoordinator as PlainCoordinator
from swarm.memory import FIELD, KeptField

STORE, FIELD_ACTOR, COORDINATOR = "Store", "PheromoneField", "SwarmCoordinator"
RESTARTING: dict[str, Any] = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 3}


class Plain:
    """An actor's methods as plain calls."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self.actor, name)
        return lambda *arguments, **options: fetch(method.remote(*arguments, **options))


class _Process:
    def pid(self) -> int:
        return os.getpid()


@ray.remote(**RESTARTING, resources=ON_HEAD)
class StoreActor(_Process):
    """The way into the workspace for actors on other nodes."""

    def __init__(self, home: Path) -> None:
        self._store = Store(home)

    def call(self, part: str, method: str, *arguments: Any, **options: Any) -> Any:
        """As in `call("events", "list", limit=10)`."""
        return getattr(getattr(self._store, part), method)(*arguments, **options)


@ray.remote(**RESTARTING)
class PheromoneField(KeptField, _Process):
    def __init__(self, namespace: str) -> None:
        call = Plain(_sibling(STORE, namespace)).call
        super().__init__(call("control", "get", FIELD), lambda state: call("control", "set", FIELD, state))


@ray.remote(**RESTARTING, resources=ON_HEAD)
class SwarmCoordinator(PlainCoordinator, _Process):
    """On the head node, since its invariants live in the store's transactions."""

    def __init__(self, namespace: str, home: Path, config: HiveConfig, start: int | None) -> None:
        store = Store(home, None if start is None else SimulatedClock(start))
        self._crew = ActorCrew(config.agents_per_actor)
        super().__init__(store, config, self._crew, cast(KeptField, Plain(_sibling(FIELD_ACTOR, namespace))))

    def agent_pids(self) -> dict[str, int]:
        """Waits until every agent's process is up."""
        self.muster()
        return self._crew.pids()


class Swarm:
    """A workspace's running actors. With `start`, the coordinator's clock is simulated from that time."""

    def __init__(self, home: Path, config: HiveConfig, start: int | None = None) -> None:
        self.namespace = new_namespace()
        # A step that was done twice would change a replay's result.
        once = {} if start is None else {"max_restarts": 0, "max_task_retries": 0}
        store = start_named(StoreActor, STORE, self.namespace, home, **once)
        field = start_named(PheromoneField, FIELD_ACTOR, self.namespace, self.namespace, **once)
        coordinator = start_named(
            SwarmCoordinator, COORDINATOR, self.namespace, self.namespace, home, config, start, **once
        )
        self.store, self.field, self.coordinator = Plain(store), Plain(field), Plain(coordinator)

    def use_tool(self, agent_id: str, name: str, arguments: Any) -> Any:
        """Never sent twice: it may be an order."""
        self.coordinator.pid()  # waits out a restart
        try:
            return fetch(
                self.coordinator.actor.use_tool.options(max_task_retries=0).remote(agent_id, name, arguments)
            )
        except ray.exceptions.RayActorError:
            raise ForvenError(
                f"The coordinator died during {name}, which may or may not have been done. Check before asking again."
            ) from None

    def stop(self) -> None:
        if ray.is_initialized():
            for each in (self.coordinator, self.field, self.store):
                ray.kill(each.actor)


def _sibling(name: str, namespace: str) -> Any:
    """Found by name, since Ray cannot promise to restart an actor that was handed another's handle."""
    return ray.get_actor(name, namespace)
