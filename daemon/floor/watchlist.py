"""Who trades what: the living agents, the markets that must be fed for them, and their live grants."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from forven_core.config.floor import FloorConfig, Source
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo
from forven_core.store.roster import Roster
from forven_core.store.sources import sources
from forven_core.strategies.language import Strategy, parse
from swarm.execution.market_data import MarketData


class Watch(NamedTuple):
    source: Source
    waits_for: frozenset[str]  # the fed markets that its agents read, and those that they wait for in turn
    reads_funding: bool
    walks_book: bool = False  # whether a shadow agent trades it


class Watchlist(NamedTuple):
    agents: list[AgentInfo]
    markets: dict[str, Watch]
    venues: dict[str, str]  # of each live agent
    stopless: Collection[str] = ()  # the agents whose rule sets no stop
    members: Mapping[
        str, Sequence[str]
    ] = {}  # of each agent: its markets, with a universe's members in its place

    @property
    def live_markets(self) -> set[str]:
        return {name for agent in self.agents if agent.id in self.venues for name in self.members[agent.id]}


class WatchlistReader:
    """Reads the watchlist. A strategy's rule never changes, so it is parsed once."""

    def __init__(self, store: Store, config: FloorConfig) -> None:
        self._store, self._config, self._roster = store, config, Roster(store)
        self._rules: dict[str, Strategy] = {}
        self._market_data = MarketData(store)

    def read(self) -> Watchlist:
        with self._store.database.snapshot():
            agents, followed = self._roster.agents(), sources(self._store, self._config)
            live = self._store.strategies.ids([Stage.LIVE_GRADUATED])
            grants = {
                agent.id: self._store.approvals.live_grant(agent.strategy_id)
                for agent in agents
                if agent.stage is Stage.LIVE_GRADUATED and agent.strategy_id and agent.strategy_id in live
            }
            members = {agent.id: self._market_data.members(agent.markets) for agent in agents}
        reads: dict[str, set[str]] = {}
        funded, stopless, shadowed = set(), set(), set[str | None]()
        for agent in agents:
            if agent.strategy_id is None:
                continue
            rule = self._rule(agent.strategy_id)
            if rule.slots.keys().isdisjoint(("stop_loss", "trailing_stop")):
                stopless.add(agent.id)
            if agent.stage is Stage.SHADOW:
                shadowed.update([*members[agent.id], rule.hedge])
            others = followed.keys() & rule.others
            for name in others:
                reads.setdefault(name, set())
            for name in followed.keys() & members[agent.id]:
                reads.setdefault(name, set()).update(others)
                if any(each.kind == "funding" for each in rule.inputs):
                    funded.add(name)
        markets = {
            name: Watch(followed[name], _reached(name, reads), name in funded, name in shadowed)
            for name in reads
        }
        venues = {name: grant.venue for name, grant in grants.items() if grant}
        return Watchlist(agents, markets, venues, stopless, members)

    def _rule(self, strategy_id: str) -> Strategy:
        if strategy_id not in self._rules:
            self._rules[strategy_id] = parse(self._store.strategies.get(strategy_id).source)
        return self._rules[strategy_id]


def _reached(market: str, reads: dict[str, set[str]]) -> frozenset[str]:
    found = set(reads[market])
    while more := {other for name in found for other in reads[name]} - found:
        found |= more
    return frozenset(found - {market})
