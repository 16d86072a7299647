"""Agents as Ray actors, which die with the process that made them."""

import itertools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import ray

from forven_actors.cluster.connection import fetch, new_namespace, placement, start_named
from forven_core.errors import ForvenError
from swarm.execution.agent import LocalAgentPool
from swarm.execution.steps import Assignment, Feed, StepReply, StepRequest

_INLINE_ROWS = 1000
# A new process asks for the stored state, so a job whose actor died can simply be sent again.
_OPTIONS: dict[str, Any] = {
    "num_cpus": 0,
    "max_restarts": -1,
    "max_task_retries": 3,
    "enable_task_events": False,  # Ray would otherwise record every step of every agent
}


@ray.remote(**_OPTIONS)
class AgentActor:
    """It takes and gives plain pickles, which cost a fraction of what Ray's own serialising does."""

    def __init__(self) -> None:
        # Ray's serialiser loads these if it can, for types that no agent meets. They are a fifth of its memory.
        for name in ("pyarrow", "starlette"):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        self._pool = LocalAgentPool()

    def work(self, call: bytes, *histories: Feed) -> bytes:
        """`call` has the agents that live here, their jobs and the short feeds. A job's feed is an index."""
        agent_ids, jobs, short = pickle.loads(call)
        feeds = [*map(pickle.loads, short), *histories]
        self._pool.keep(agent_ids)
        return pickle.dumps(self._pool.work([StepRequest._make((*job, feeds[at])) for *job, at in jobs]))

    def pid(self) -> int:
        return os.getpid()


@dataclass(eq=False)
class _AgentGroup:
    actor: Any
    agent_ids: list[str] = field(default_factory=list)
    at_quotes: bool | None = None  # None until its first job


class AgentActors:
    """An actor is named after its first agent, and stops when its last has gone.

    Agents that trade at quotes share no actor with those that do not, so no order waits for a paper agent.
    """

    def __init__(self, agents_per_actor: int) -> None:
        self._room, self._namespace = agents_per_actor, new_namespace()
        self._groups: dict[str, _AgentGroup] = {}
        self._lock, self._moves = threading.Lock(), itertools.count(1)

    def keep(self, agent_ids: Collection[str]) -> None:
        with self._lock:
            for name in self._groups.keys() - agent_ids:
                group = self._groups.pop(name)
                group.agent_ids.remove(name)
                if not group.agent_ids:
                    ray.kill(group.actor)
            for name in agent_ids:
                if name not in self._groups:
                    self._assign(name, False, name)

    def work(self, jobs: Sequence[StepRequest]) -> list[StepReply]:
        shares: dict[_AgentGroup, list[StepRequest]] = {}
        with self._lock:
            for job in jobs:
                shares.setdefault(self._group_for(job.assignment), []).append(job)
        payload = cache(_payload)  # agents that read the same share one
        pending = [_call(group, share, payload) for group, share in shares.items()]
        outcomes = {
            job.assignment.agent_id: outcome
            for share, answer in zip(shares.values(), _answers(pending), strict=True)
            for job, outcome in zip(
                share, answer if isinstance(answer, list) else [answer] * len(share), strict=True
            )
        }
        return [outcomes[job.assignment.agent_id] for job in jobs]

    def pids(self) -> dict[str, int]:
        pids = fetch([group.actor.pid.remote() for group in self._groups.values()])
        return dict(zip(self._groups, pids, strict=True))

    def _group_for(self, assignment: Assignment) -> _AgentGroup:
        """One that has to move asks its new actor for the stored state, as after a crash."""
        name, at_quotes = assignment.agent_id, assignment.at_quotes
        group = self._groups[name]
        if group.at_quotes not in (None, at_quotes) and len(group.agent_ids) > 1:
            group.agent_ids.remove(name)
            group = self._assign(name, at_quotes, f"{name}-moved-{next(self._moves)}")
        group.at_quotes = at_quotes
        return group

    def _assign(self, agent_id: str, at_quotes: bool, actor_name: str) -> _AgentGroup:
        groups = dict.fromkeys(self._groups.values())
        with_room = (
            each for each in groups if len(each.agent_ids) < self._room and bool(each.at_quotes) == at_quotes
        )
        group = self._groups[agent_id] = next(with_room, None) or _AgentGroup(
            start_named(AgentActor, actor_name, self._namespace, **placement(len(groups)))
        )
        group.agent_ids.append(agent_id)
        return group


def _call(group: _AgentGroup, jobs: Sequence[StepRequest], payload: Callable[[Feed], Any]) -> Any:
    """Ray charges for each argument, so only a history is one of its own."""
    feeds = sorted(
        dict.fromkeys(job.feed for job in jobs), key=lambda feed: not isinstance(payload(feed), bytes)
    )
    inline = [each for each in map(payload, feeds) if isinstance(each, bytes)]
    call = group.agent_ids, [(*job[:-1], feeds.index(job.feed)) for job in jobs], inline
    return group.actor.work.remote(pickle.dumps(call), *map(payload, feeds[len(inline) :]))


def _payload(feed: Feed) -> Any:
    """A few rows go with the call. A history goes by the object store, where each node holds it once."""
    rows = [len(each.bars) for each in feed.markets.values()] + [
        len(each.time) for each in feed.series.values()
    ]
    return pickle.dumps(feed, pickle.HIGHEST_PROTOCOL) if sum(rows) <= _INLINE_ROWS else ray.put(feed)


def _answers(pending: list[Any]) -> list[list[StepReply] | ForvenError]:
    try:
        return list(map(pickle.loads, ray.get(pending)))
    except ray.exceptions.RayError as error:
        if len(pending) > 1:
            return [_answers([each])[0] for each in pending]
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        return [
            ForvenError(f"Its process failed ({type(cause).__name__}). It resumes from its stored books.")
        ]
