"""The agent that calls a tool, and what it may read."""

from collections.abc import Sequence
from dataclasses import dataclass

from forven_core.errors import DataError
from forven_core.markets.bars import Market
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.strategies.backtester import Backtester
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
        """The agent's first market, unless another is named."""
        return self.agent.markets[0] if name is None else name

    def current(self, name: str, others: Sequence[str] = (), series: Sequence[str] = ()) -> Market:
        """Up to the clock. For reading the latest prices, never for judging a rule on the past."""
        feed = self.context.market_data.feed([name, *others], series, int(self.store.clock.now()))
        return _with_bars(feed.with_inputs(name, others, series))

    def open(self, name: str, others: Sequence[str] = (), series: Sequence[str] = ()) -> Market:
        """Cut at the earliest seal of this market, the agent's own and its hedge."""
        market = self.current(name, others, series)
        if not self.sealed:
            return market
        agent = self.agent
        hedge = self.context.rule(agent).strategy.hedge if agent.strategy_id else None
        # Not their joint seal, which may be later than one's own, and would then have to be fixed.
        seal = min(
            self.store.markets.info(each).sealed_from for each in traded([name, *agent.markets], hedge)
        )
        return _with_bars(market.before(seal))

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
