"""The swarm's stored parts as one process reads them, and the rule that each agent runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from forven_core.config import Costs, HiveConfig
from forven_core.errors import DamagedFileError, ForvenError
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.recent import News
from forven_core.store.roster import Roster
from forven_core.strategies.language import Strategy, parse
from swarm.execution.market_data import MarketData
from swarm.execution.steps import Feed
from swarm.memory import StoredField
from swarm.risk.portfolio import Portfolio
from swarm.signals.steering import Signals

_KEPT = 4096


class SwarmContext:
    """The executor and the coordinator have one each, since these parts cache what they read."""

    def __init__(self, store: Store, config: HiveConfig, field: StoredField) -> None:
        self.store, self.config, self.market_data = store, config, MarketData(store)
        self.roster, self.books, self.rule = Roster(store), Books(store), Rules(store).of
        self.signals = Signals(store, config, field)
        self.portfolio = Portfolio(store, config, self.roster, self.books)
        self._faults: dict[str, str] = {}

    def readable_feed(
        self, agents: Sequence[AgentInfo], fresh: Mapping[str, News]
    ) -> tuple[Feed, dict[str, DamagedFileError]]:
        """The feed of those of these agents whose files are whole, and by id what stops each of the others."""
        with suppress(DamagedFileError):
            return self._feed(agents, fresh), {}
        stopped = {}
        for agent in agents:
            try:
                self._feed([agent], fresh)
            except DamagedFileError as error:
                stopped[agent.id] = error
        return self._feed([each for each in agents if each.id not in stopped], fresh), stopped

    def fault(self, agent_id: str, error: ForvenError) -> None:
        """Logged once, however long it lasts."""
        if self._faults.get(agent_id) != str(error):
            self._faults[agent_id] = str(error)
            self.store.events.add("agent_fault", f"{agent_id}: {error}", subject=agent_id)

    def clear_fault(self, agent_id: str) -> None:
        self._faults.pop(agent_id, None)

    def _feed(self, agents: Sequence[AgentInfo], fresh: Mapping[str, News]) -> Feed:
        """All that these agents trade and read, up to the clock. `fresh` is not stored yet."""
        rules = [self.rule(agent).strategy for agent in agents]
        traded = (name for agent in agents for name in self.market_data.members(agent.markets))
        names = {*traded, *(name for rule in rules for name in rule.others)}
        series = {name for rule in rules for name in rule.series}
        return self.market_data.feed(sorted(names), sorted(series), int(self.store.clock.now()), fresh)


class Rule(NamedTuple):
    strategy: Strategy
    costs: Costs


class Rules:
    def __init__(self, store: Store) -> None:
        @lru_cache(_KEPT)
        def read(strategy_id: str) -> Rule:
            record = store.strategies.get(strategy_id)
            return Rule(parse(record.source), record.costs)

        self._read = read

    def of(self, agent: AgentInfo) -> Rule:
        return self._read(rule_id(agent))


def rule_id(agent: AgentInfo) -> str:
    if agent.strategy_id is None:
        raise ForvenError(f"Agent {agent.id} has no rule yet. {agent.needs}")
    return agent.strategy_id
