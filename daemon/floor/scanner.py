"""Drives shadow and live agents on each closed bar, and watches the quotes for their stops and targets."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from daemon.floor.feed import PriceFeed, near_a_close
from daemon.floor.loops import Timer
from daemon.floor.records import Price
from daemon.floor.watchlist import Watchlist, WatchlistReader
from forven_core.config.floor import FloorConfig
from forven_core.markets.panel import MISSES_TO_END
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentPosition
from forven_core.store.recent import News, Recent
from swarm.execution.executor import AT_QUOTES, Executor
from swarm.execution.steps import Trim

_MOST_BATCHES = 3  # Bars that came during a step go first, but must not keep stops from being watched.


class ScannerOwner(Protocol):
    def send(self, wait: bool = False) -> None:
        """Has the live agents' positions, as they are now stored, sent to their gateways."""

    def trims(self) -> list[Trim]:
        """Takes what the venues did not do of what agents wanted."""

    def blocked(self, venue: str) -> bool: ...

    def bars_stored(self) -> None:
        """Has paper agents trade them, and the coordinator tick, on other threads."""


class Scanner:
    """A closed bar goes first to the live agents and their orders. Only then is it stored, and shown to the rest."""

    def __init__(
        self, store: Store, config: FloorConfig, executor: Executor, feed: PriceFeed, owner: ScannerOwner
    ) -> None:
        self._clock, self._config, self._executor = store.clock, config, executor
        self._feed, self._owner, self._recent = feed, owner, Recent(store)
        self._database = store.database
        self._watchlists, self._looks = WatchlistReader(store, config), Timer(store.clock, 1)
        self.watchlist = Watchlist([], {}, {})
        self._outdated = False
        self._held: dict[str, tuple[float, News]] = {}  # since when it has waited for another market's bar
        self._fresh: dict[str, News] = {}  # released, and not yet stored
        # For each stage and market, the last close that its agents acted on.
        self._acted: dict[Stage, dict[str, int]] = {stage: {} for stage in AT_QUOTES}
        # For each portfolio in a stage, the same, and how many of its members had a quote then.
        self._portfolios_acted: dict[tuple[str, Stage], tuple[int, int]] = {}
        self._marked: dict[str, Price] = {}

    @property
    def steps(self) -> list[Callable[[], None]]:
        return [self.trim, self.scan, self.read_watchlist, self.watch_marks]

    def trim(self) -> None:
        if trims := self._owner.trims():
            self._executor.trim(trims)
            self._moved()

    def scan(self) -> None:
        for _ in range(_MOST_BATCHES):
            news, prices = self._feed.take()
            now = self._clock.now()
            self._release(news, prices, now)
            if not self._act(Stage.LIVE_GRADUATED, prices, now):
                break
            self._moved()
        if not (
            self._fresh
            or self._due(Stage.SHADOW, prices, now)
            or self._portfolios(Stage.SHADOW, prices, now)[0]
        ):
            return
        live = self.watchlist.live_markets
        if near_a_close(
            (prices[name] for name in live & prices.keys() if not _current(prices[name], now)), now
        ):
            return  # another live market's bar is about to come
        self._owner.send(wait=True)
        self.store_fresh()
        self._outdated |= self._act(Stage.SHADOW, prices, now)
        self._owner.bars_stored()

    def watch_marks(self) -> None:
        prices, before = self._feed.prices, self._marked
        self._marked, now = prices, self._clock.now()
        reached = {
            held.market: quote
            for agent in self.watchlist.agents
            if agent.stage in AT_QUOTES
            for held in agent.summary.positions
            if (price := prices.get(held.market)) is not None
            and price is not before.get(held.market)
            and (quote := price.quote(now, self._config.stale_seconds))
            and _reached(held, *quote)
        }
        if reached:
            self._executor.touch(reached)
            self._moved()

    def read_watchlist(self) -> None:
        """Takes up new agents and approvals, and the positions that steps have left."""
        if self._outdated or (not self.orders_due() and self._looks.due()):
            self.watchlist, self._outdated = self._watchlists.read(), False

    def orders_due(self) -> bool:
        """Whether a live market's bar is closing, so that whatever can wait should."""
        prices = self._feed.prices
        live = (prices[name] for name in self.watchlist.live_markets & prices.keys())
        return near_a_close(live, self._clock.now())

    def store_fresh(self) -> None:
        if self._fresh:
            with self._database.transaction():
                for name, news in self._fresh.items():
                    self._recent.add(name, news)
            self._fresh = {}

    def _act(self, stage: Stage, prices: Mapping[str, Price], now: float) -> bool:
        """Whether any agent of this stage had a new bar to act on."""
        due, (ready, waiting) = self._due(stage, prices, now), self._portfolios(stage, prices, now)
        if not (due or ready):
            return False
        names = due.union(*(self.watchlist.members[name] for name in ready))
        # A hedged strategy needs the quote of its second leg too.
        names = names.union(*map(self._waits_for, names)) & prices.keys()
        quotes = {name: quote for name in names if (quote := self._quote(name, prices[name], now))}
        stepped = self._executor.act(quotes, [stage], self._barred(quotes, prices, now), self._fresh, waiting)
        self._portfolios_acted |= {(name, stage): acted for name, acted in ready.items()}
        self._acted[stage] |= {name: prices[name].closed_at for name in due}
        return bool(stepped)

    def _portfolios(
        self, stage: Stage, prices: Mapping[str, Price], now: float
    ) -> tuple[dict[str, tuple[int, int]], set[str]]:
        """Those that have something to act on, and the rest. Each acts when all its members' bars are in.

        If some are overdue it acts without them, and again as each of those comes.
        """
        ready, waiting = {}, set()
        for agent in self.watchlist.agents:
            if agent.stage is not stage or agent.summary.members < 2:
                continue
            fed = {name: prices[name] for name in self.watchlist.members[agent.id] if name in prices}
            latest = max((each.closed_at for each in fed.values()), default=0)
            quoted = {name for name, each in fed.items() if self._quote(name, each, now)}
            awaited = any(
                name in self._held
                or each.bar_seconds <= latest - each.closed_at <= MISSES_TO_END * each.bar_seconds
                for name, each in fed.items()
            )
            is_new = quoted and self._portfolios_acted.get((agent.id, stage)) != (latest, len(quoted))
            if is_new and (not awaited or now >= latest + self._config.member_wait_seconds):
                ready[agent.id] = latest, len(quoted)
            else:
                waiting.add(agent.id)
        return ready, waiting

    def _due(self, stage: Stage, prices: Mapping[str, Price], now: float) -> set[str]:
        acted = self._acted[stage]
        return {
            name
            for name, price in prices.items()
            if acted.get(name) != price.closed_at and self._quote(name, price, now)
        }

    def _release(self, news: Mapping[str, News], prices: Mapping[str, Price], now: float) -> None:
        for name, each in news.items():
            since, held = self._held.get(name, (now, News()))
            self._held[name] = since, held.then(each)
        for name, (since, held) in list(self._held.items()):
            if self._inputs_are_in(name, prices) or now - since > self._config.stale_seconds:
                self._fresh[name] = self._fresh.get(name, News()).then(held)
                del self._held[name]

    def _inputs_are_in(self, market: str, prices: Mapping[str, Price]) -> bool:
        """Whether each market that its agents read has every bar that had closed when its own last bar did."""
        others = [prices[name] for name in self._waits_for(market) & prices.keys()]
        return market not in prices or all(_current(other, prices[market].closed_at) for other in others)

    def _waits_for(self, market: str) -> frozenset[str]:
        watch = self.watchlist.markets.get(market)
        return watch.waits_for if watch else frozenset()

    def _quote(self, market: str, price: Price, now: float) -> tuple[float, float] | None:
        """None unless it is fresh, and agents may have the market's latest bar."""
        ready = market not in self._held and _current(price, now)
        return price.quote(now, self._config.stale_seconds) if ready else None

    def _barred(self, quotes: Collection[str], prices: Mapping[str, Price], now: float) -> set[str]:
        """The agents that may exit but not enter."""
        late = {
            name
            for name in quotes
            if now - prices[name].closed_at > self._config.stale_seconds
            or not self._inputs_are_in(name, prices)
        }
        blocked = {name for name, venue in self.watchlist.venues.items() if self._owner.blocked(venue)}
        return blocked | {
            agent.id for agent in self.watchlist.agents if late.intersection(self.watchlist.members[agent.id])
        }

    def _moved(self) -> None:
        self._owner.send()
        self._outdated = True


def _current(price: Price, time: float) -> bool:
    """Whether no later bar can have closed by then."""
    return time < price.closed_at + price.bar_seconds


def _reached(held: AgentPosition, bid: float, ask: float) -> bool:
    side, price = (1, bid) if held.quantity > 0 else (-1, ask)
    stopped = held.stop is not None and side * (price - held.stop) <= 0
    return stopped or (held.target is not None and side * (price - held.target) >= 0)
