"""Which agents the hive spawns by itself, and where."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from forven_core.clock import DAY_SECONDS
from forven_core.config import AutonomyMode
from forven_core.errors import ForvenError
from forven_core.evidence import Verdict
from forven_core.store.agents import AgentInfo, AgentSource
from forven_core.store.findings import KnowledgeGraph
from forven_core.store.recent import market_states
from pheromone.channels import Reading
from pheromone.steering import attraction
from swarm import memory
from swarm.context import SwarmContext
from swarm.lifecycle.factory import AgentFactory
from swarm.signals.directives import Effect

REMEMBERED_DAYS = 180
CLONE_FITNESS = 1.3
_FAILURE_DISCOUNT = 0.8  # of a market's pull, for each agent lately culled there


class Spawner:
    def __init__(self, context: SwarmContext) -> None:
        self._context, self._store, self._config = context, context.store, context.config
        self._factory = AgentFactory(
            self._store, self._config, by_operator=False, market_data=context.market_data
        )
        self._knowledge = KnowledgeGraph(self._store)

    def ranked_markets(self) -> list[str]:
        """The hive's markets, the most promising first: by the field, and by how agents lately fared there."""
        readings = self._context.signals.readings()
        living = self._context.roster.agents()

        def promise(market: str) -> tuple[float, int]:
            pull = attraction(readings.get(market, Reading())) * _FAILURE_DISCOUNT ** self._failures(market)
            return pull, -sum(market in each.markets for each in living)

        return sorted(self._context.roster.markets(), key=promise, reverse=True)

    def fill(self) -> int:
        """Gives how many it spawned.

        A strategy that has been approved for paper gets an agent in any mode. Uncertified rules replace the
        culled only in auto mode, and only with `paper_trials` set.
        """
        store, roster, spawned = self._store, self._context.roster, 0
        if roster.count() >= self._config.max_agents:
            return 0
        for strategy_id in roster.unstaffed():
            spawned += self._spawn(partial(self._factory.from_stored, strategy_id))
        if self._config.paper_trials and store.control.mode(self._config.initial_mode) is AutonomyMode.Auto:
            while store.control.get(memory.VACANCIES, 0) and self._replace():
                spawned += 1
        return spawned

    def _replace(self) -> bool:
        """Evolution has every other turn, and any turn that a clone or an opportunity cannot take."""
        turn = self._context.roster.count(retired=True) % 4
        first = {1: [self._clone], 3: [self._opportunist]}.get(turn, [])
        living = self._context.roster.agents()
        listed = market_states(self._store)
        for market in (name for name in self.ranked_markets() if not listed[name].resolved):
            for source in (*first, self._bred):
                if self._spawn(partial(source, market, living)):
                    return True
        return False

    def _spawn(self, make: Callable[[], AgentInfo | None]) -> bool:
        """A full hive, or a rule whose data has gone, is no reason to stop a tick."""
        with suppress(ForvenError), self._store.database.transaction():
            if make():
                vacancies = self._store.control.get(memory.VACANCIES, 0)
                self._store.control.set(memory.VACANCIES, max(vacancies - 1, 0))
                return True
        return False

    def _bred(self, market: str, living: Sequence[AgentInfo]) -> AgentInfo | None:
        for strategy_id in self._context.roster.untried(market):
            evidence = self._store.evidence.latest(strategy_id)
            version = self._store.strategies.get(strategy_id).version
            if not (evidence and evidence.verdict is Verdict.REJECTED) and not self._failures(
                market, version=version
            ):
                return self._factory.from_stored(strategy_id)
        return None

    def _clone(self, market: str, living: Sequence[AgentInfo]) -> AgentInfo | None:
        versions = {each.id: self._context.rule(each).strategy.version for each in living if each.strategy_id}
        here = {versions.get(each.id) for each in living if market in each.markets}
        for agent in sorted(living, key=lambda each: -each.fitness):
            version = versions.get(agent.id)
            if (
                agent.fitness >= CLONE_FITNESS
                and version not in here
                and not self._failures(market, version=version)
            ):
                return self._factory.clone(agent.id, [market])
        return None

    def _opportunist(self, market: str, living: Sequence[AgentInfo]) -> AgentInfo | None:
        here = {each.family for each in living if market in each.markets}
        for directive in self._context.signals.board.active(self._context.portfolio.now(), market):
            name = directive.archetype
            if (
                directive.effect is Effect.Spawn
                and name
                and name not in here
                and not self._failures(market, family=name)
            ):
                return self._factory.from_archetype(name, [market], source=AgentSource.OPPORTUNISTIC)
        return None

    def _failures(self, market: str, **linked: str | None) -> int:
        since = self._store.clock.now() - REMEMBERED_DAYS * DAY_SECONDS
        return self._knowledge.failures(market, since, **linked)
