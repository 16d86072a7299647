"""Where agents do their work."""

from collections.abc import Collection, Sequence
from typing import Protocol

from swarm.agent import Agent
from swarm.steps import Job, Outcome


class AgentPool(Protocol):
    def keep(self, agent_ids: Collection[str]) -> None:
        """Starts those of these agents that are not running, and stops all others."""

    def work(self, jobs: Sequence[Job]) -> list[Outcome]:
        """One outcome for each job. One agent's failure leaves the others' steps standing."""


class LocalPool:
    """Agents in this process: for one tick or a replay, where a step costs less than a call, and inside an actor."""

    def __init__(self) -> None:
        self._agents: dict[str, Agent] = {}

    def keep(self, agent_ids: Collection[str]) -> None:
        self._agents = {name: self._agents.get(name) or Agent() for name in agent_ids}

    def work(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [self._agents[job.assignment.agent_id].work(job) for job in jobs]
