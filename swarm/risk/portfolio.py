"""The agents taken together: their time, their forward records, and what the kill chain makes of them."""

from collections.abc import Sequence

from forven_core.config import HiveConfig
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.recent import market_states
from forven_core.store.roster import Roster
from swarm import memory
from swarm.execution.running_stats import TradeStats
from swarm.lifecycle.fitness import Track, remembered_days
from swarm.risk.criticality import Exposure
from swarm.risk.kill_chain import Severity


class Portfolio:
    def __init__(self, store: Store, config: HiveConfig, roster: Roster, books: Books) -> None:
        self._store, self._config, self._roster, self._books = store, config, roster, books

    def now(self) -> int:
        """Market time: when the latest bar closed of any market that an agent has traded."""
        listed, markets = market_states(self._store), self._roster.markets()
        return max((listed[name].closed for name in markets), default=int(self._store.clock.now()))

    def tracks(self, agents: Sequence[AgentInfo]) -> dict[str, Track]:
        markets, by_id, tracks = market_states(self._store), {each.id: each for each in agents}, {}
        latest = remembered_days(self._config.fitness_half_life_days)
        for name, (days, trades) in self._books.recent(by_id, latest).items():
            year = max(markets[each].days_per_year for each in by_id[name].markets)
            stamps, returns, skill = days.T
            tracks[name] = Track(stamps, returns, TradeStats(*trades), by_id[name].cell, year, skill)
        return tracks

    def measure(self, leaving: AgentInfo | None = None) -> None:
        """Runs the kill chain. It sees an agent for the last time as `leaving`, in the transaction that retires it."""
        with memory.changing_kill_chain(self._store, self._config) as chain:
            agents = [each for each in (*self._roster.agents(), leaving) if each and each.admitted]
            tracks, gains = self.tracks(agents), self._books.take_bar_gains()
            now = self.now()
            for live in (False, True):
                holdings = {
                    each.id: _holding(each, tracks.get(each.id), gains.get(each.id, ()))
                    for each in agents
                    # Until its first step in a new stage, its figures are those of the stage before.
                    if (each.summary.chapter == Stage.LIVE_GRADUATED) == live
                }
                for trip in chain.check(holdings, self._config.total_capital, now, live):
                    self._store.events.add("trip", trip.reason, subject=trip.agent or "", data=trip._asdict())

    def forbidden(self) -> list[AgentInfo]:
        """Those with a position or an order that a trip or the halt does not allow."""
        chain = memory.kill_chain(self._store, self._config)
        stopped = {live for live in (False, True) if chain.step_for(live) is Severity.FlattenAll}
        if self._store.control.halted():
            stopped.add(True)
        if not stopped:
            return []
        exposed = (each for each in self._roster.agents() if each.summary.positions or each.summary.orders)
        return [each for each in exposed if each.is_live in stopped]

    def frozen(self) -> bool:
        """During a halt or a portfolio-wide trip, the hive spawns nobody and raises nobody's capital."""
        step = memory.kill_chain(self._store, self._config).step
        return step not in (Severity.Clear, Severity.PauseAgent) or self._store.control.halted() is not None


def _holding(agent: AgentInfo, track: Track | None, gains: Sequence[tuple[int, float]]) -> Exposure:
    (market, value), *others = [(each.market, each.value) for each in agent.summary.positions] or [("", 0.0)]
    days, returns = track[:2] if track else ((), ())
    return Exposure(
        market,
        agent.capital,
        agent.summary.profit,
        value,
        days,
        returns,
        others,
        gains,
        agent.summary.members > 1,
        agent.summary.before_stage.get("profit", agent.summary.profit),
    )
