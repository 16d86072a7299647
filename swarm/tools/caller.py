"""The agent that calls a tool, and what it may read."""

from collections.abc import Sequence
from dataclasses import dataclass

from forven_core.errors import DataError
from forven_core.markets.bars import Market
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.history import History
from forven_core.strategies.loading import traded
from swarm.context import SwarmContext
from swarm.execution.executor import Executor

_CACHE_MEGABYTES = 16


@dataclass(frozen=True)
class Caller:
    """A replay is not `sealed`: its store ends at the seal or has paid a look, and its clock is the only limit."""

    context: SwarmContext
    executor: Executor
    agent_id: str
    sealed: bool = True

    @property
    def store(self) -> Store:
        return self.context.store

    @property
    def agent(self) -> AgentInfo:
        return self.context.roster.living(self.agent_id)

    def market(self, name: str | None) -> str:
        """The agent's first market, unless another is named. A universe gives its first member."""
        return self.context.market_data.members([self.agent.markets[0] if name is None else name])[0]

    def members(self, names: Sequence[str], until: int | None = None) -> list[Market]:
        """With all that the agent's rule reads, less those with no bar by `until`, which is by default the clock."""
        strategy, data = self.context.rule(self.agent).strategy, self.context.market_data
        members, now = data.members(names), int(self.store.clock.now())
        feed = data.feed([*members, *strategy.others], strategy.series, min(until or now, now))
        markets = [feed.with_inputs(name, strategy.others, strategy.series) for name in members]
        return [each for each in markets if len(each.bars)] or [_with_bars(markets[0])]

    def history(self, names: Sequence[str]) -> History:
        """Of these markets' open bars, in one account."""
        markets = self.members(names, self._seal(names) if self.sealed else None)
        return History(markets, self.context.rule(self.agent).costs, pessimistic=False, name=", ".join(names))

    def current(self, name: str, others: Sequence[str] = (), series: Sequence[str] = ()) -> Market:
        """Up to the clock. For reading the latest prices, never for judging a rule on the past."""
        feed = self.context.market_data.feed([name, *others], series, int(self.store.clock.now()))
        return _with_bars(feed.with_inputs(name, others, series))

    def open(self, name: str, others: Sequence[str] = (), series: Sequence[str] = ()) -> Market:
        """Cut at the earliest seal of this market, the agent's own and its hedge."""
        market = self.current(name, others, series)
        return _with_bars(market.before(self._seal([name]))) if self.sealed else market

    def _seal(self, names: Sequence[str]) -> int:
        agent = self.agent
        hedge = self.context.rule(agent).strategy.hedge if agent.strategy_id else None
        # Not their joint seal, which may be later than one's own, and would then have to be fixed.
        return min(
            self.store.markets.info(each).sealed_from for each in traded([*names, *agent.markets], hedge)
        )

    def backtester(self, name: str | None) -> Backtester:
        """On the open bars, with all that the agent's rule reads."""
        strategy, costs = self.context.rule(self.agent)
        return Backtester(
            self.open(self.market(name), strategy.others, strategy.series), costs, _CACHE_MEGABYTES
        )


def _with_bars(market: Market) -> Market:
    if not len(market.bars):
        raise DataError(f"{market.name} has no bars that this agent may read. Import earlier history.")
    return market
