"""What each agent is told for its next step: its capital, and how much of an entry it may take."""

from collections.abc import Collection, Sequence

from forven_core.config import HiveConfig
from forven_core.exchanges.sources import has_venues
from forven_core.store import Stage, Store
from swarm import memory
from swarm.kill_chain import Step as Severity
from swarm.records import AgentInfo
from swarm.rules import Rules
from swarm.steps import Assignment, Command
from swarm.surroundings import Surroundings


class Briefing:
    def __init__(self, store: Store, config: HiveConfig, rules: Rules, surroundings: Surroundings) -> None:
        self._store, self._config, self._rules, self._surroundings = store, config, rules, surroundings

    def assignments(
        self, agents: Sequence[AgentInfo], command: Command | None, flatten: bool, barred: Collection[str]
    ) -> list[Assignment]:
        chain, halted = memory.kill_chain(self._store, self._config), self._store.control.halted()
        readings, steered = self._surroundings.readings(), self._surroundings.entry_scale
        assignments, quoted, flat = [], self._at_quotes(agents), chain.step is Severity.FlattenAll
        for agent in agents:
            stopped = flat or bool(halted and agent.stage is Stage.LIVE_GRADUATED)
            allowed = 0.0 if stopped else chain.entry_scale(agent.id)
            scale = 0.0 if agent.id in barred else allowed
            assignments.append(
                Assignment(
                    agent.id,
                    str(agent.chapter),
                    agent.capital,
                    {market: scale * steered(agent, market, readings) for market in agent.markets},
                    self._config.fitness_half_life_days,
                    paused=not allowed,
                    flatten=flatten or stopped,
                    command=command,
                    at_quotes=agent.id in quoted,
                    max_value=self._max_value(agent),
                )
            )
        return assignments

    def _at_quotes(self, agents: Sequence[AgentInfo]) -> set[str]:
        """Those whose entries must be ones that a venue offered. Resting quotes make no entry."""
        staged = [agent for agent in agents if agent.stage in (Stage.SHADOW, Stage.LIVE_GRADUATED)]
        # An order waits for this, so the store is asked once for agents that share their markets.
        on_venues = {
            markets
            for markets in {tuple(agent.markets) for agent in staged}
            if has_venues(self._store, markets)
        }
        return {
            agent.id
            for agent in staged
            if tuple(agent.markets) in on_venues and not self._rules.of(agent).strategy.rests_quotes
        }

    def _max_value(self, agent: AgentInfo) -> float | None:
        """A live entry stays within its ceiling even at the worst price that the gateway would accept."""
        ceiling = live_ceiling(self._store, agent, agent.stage)
        return ceiling and ceiling / (1 + self._config.floor.entry_slippage_bps / 10_000)


def live_ceiling(store: Store, agent: AgentInfo, stage: Stage) -> float | None:
    if stage is not Stage.LIVE_GRADUATED or agent.strategy_id is None:
        return None
    grant = store.approvals.live_grant(agent.strategy_id)
    return grant.ceiling if grant else None
