"""The store, the field and the coordinator as actors: thin shells around plain classes."""

import os
import pickle
import secrets
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

import ray

from forven_actors.cluster import ON_HEAD, fetch, placement
from forven_actors.swarming.agent_actor import AgentActor
from forven_core.clock import SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Store
from swarm.coordinator import SwarmCoordinator as PlainCoordinator
from swarm.feed import Feed
from swarm.memory import FIELD, KeptField
from swarm.steps import Job, Outcome

STORE, FIELD_ACTOR, COORDINATOR = "Store", "PheromoneField", "SwarmCoordinator"
RESTARTING: dict[str, Any] = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 3}
_INLINE_ROWS = 1000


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


class ActorCrew:
    """Its agents die with the process that made it."""

    def __init__(self) -> None:
        self._namespace = _namespace()
        self.actors: dict[str, Any] = {}

    def muster(self, agent_ids: Collection[str]) -> None:
        for name in self.actors.keys() - agent_ids:
            ray.kill(self.actors.pop(name))
        for name in agent_ids:
            if name not in self.actors:
                self.actors[name] = _start(
                    AgentActor, name, self._namespace, scheduling_strategy=placement(len(self.actors))
                )

    def work(self, jobs: Sequence[Job]) -> list[Outcome]:
        parcel = cache(_parcel)  # agents that read the same share one
        pending = [
            self.actors[job.assignment.agent_id].work.remote(pickle.dumps(job[:-1]), parcel(job.feed))
            for job in jobs
        ]
        try:
            return list(map(pickle.loads, ray.get(pending)))
        except ray.exceptions.RayError:
            return [_outcome(each) for each in pending]


@ray.remote(**RESTARTING, resources=ON_HEAD)
class SwarmCoordinator(PlainCoordinator, _Process):
    """On the head node, since its invariants live in the store's transactions."""

    def __init__(self, namespace: str, home: Path, config: HiveConfig, start: int | None) -> None:
        store = Store(home, None if start is None else SimulatedClock(start))
        self._crew = ActorCrew()
        super().__init__(store, config, self._crew, cast(KeptField, Plain(_sibling(FIELD_ACTOR, namespace))))

    def agent_pids(self) -> dict[str, int]:
        """Waits until every agent's process is up."""
        self.muster()
        actors = self._crew.actors
        return dict(zip(actors, fetch([actor.pid.remote() for actor in actors.values()]), strict=True))


class Swarm:
    """A workspace's running actors. With `start`, the coordinator's clock is simulated from that time."""

    def __init__(self, home: Path, config: HiveConfig, start: int | None = None) -> None:
        self.namespace = _namespace()
        store = _start(StoreActor, STORE, self.namespace, home)
        field = _start(PheromoneField, FIELD_ACTOR, self.namespace, self.namespace)
        coordinator = _start(
            SwarmCoordinator, COORDINATOR, self.namespace, self.namespace, home, config, start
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


def _namespace() -> str:
    """Names stay readable, and never meet those of another hive or of one that is still dying."""
    return f"forven-{secrets.token_hex(4)}"


def _sibling(name: str, namespace: str) -> Any:
    """Found by name, since Ray cannot promise to restart an actor that was handed another's handle."""
    return ray.get_actor(name, namespace)


def _start(actor: Any, name: str, namespace: str, *arguments: Any, **options: Any) -> Any:
    return actor.options(name=name, namespace=namespace, **options).remote(*arguments)


def _parcel(feed: Feed) -> Any:
    """A few rows go with the call. A history goes by the object store, where each node holds it once."""
    rows = sum(len(each.bars) for each in feed.markets.values()) + sum(
        len(each.time) for each in feed.series.values()
    )
    return pickle.dumps(feed, pickle.HIGHEST_PROTOCOL) if rows <= _INLINE_ROWS else ray.put(feed)


def _outcome(pending: Any) -> Outcome:
    try:
        return cast(Outcome, pickle.loads(ray.get(pending)))
    except ray.exceptions.RayError as error:
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        return ForvenError(f"Its process failed ({type(cause).__name__}). It resumes from its stored books.")
