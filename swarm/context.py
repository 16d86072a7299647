"""The swarm's stored parts, as one process reads them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from forven_core.config import HiveConfig
from forven_core.errors import DamagedFileError, ForvenError
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.recent import News
from forven_core.store.roster import Roster
from swarm.market_data import MarketData
from swarm.memory import KeptField
from swarm.portfolio import Portfolio
from swarm.rules import Rules
from swarm.steering import Signals
from swarm.steps import Feed


class SwarmContext:
    """The executor and the coordinator have one each, since these parts cache what they read."""

    def __init__(self, store: Store, config: HiveConfig, field: KeptField) -> None:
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
        traded = (name for agent in agents for name in agent.markets)
        names = {*traded, *(name for rule in rules for name in rule.others)}
        series = {name for rule in rules for name in rule.series}
        return self.market_data.feed(sorted(names), sorted(series), int(self.store.clock.now()), fresh)
