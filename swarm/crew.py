"""Where agents do their work."""

from collections.abc import Collection, Sequence
from typing import Protocol

from forven_core.errors import ForvenError
from forven_core.store import Store
from swarm.agent import Agent
from swarm.feed import Feed
from swarm.steps import Assignment, Step
from swarm.supply import Supply


class Crew(Protocol):
    def muster(self, agent_ids: Collection[str]) -> None:
        """Starts those of these agents that are not running, and stops all others."""

    def feed(self, markets: Sequence[str], series: Sequence[str], until: int) -> Feed: ...

    def work(self, assignments: Sequence[Assignment], feed: Feed) -> list[Step | ForvenError]:
        """One outcome for each assignment. One agent's failure leaves the others' steps standing."""


class InProcessCrew:
    """For a moment's work, such as closing one agent's positions, which is not worth a cluster."""

    def __init__(self, store: Store) -> None:
        self.feed = Supply(store).feed
        self._agents: dict[str, Agent] = {}

    def muster(self, agent_ids: Collection[str]) -> None:
        self._agents = {name: self._agents.get(name) or Agent() for name in agent_ids}

    def work(self, assignments: Sequence[Assignment], feed: Feed) -> list[Step | ForvenError]:
        return [self._agents[each.agent_id].work(each, feed) for each in assignments]
