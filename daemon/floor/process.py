"""The process daemon: a worker for each account, the slower loops that keep out of their way, and the scanner.

The scanner drives shadow and live agents on each closed bar, and watches the quotes for their stops and targets.
"""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from daemon.floor.account import AccountWorker
from daemon.floor.feed import PriceFeed, near_a_close
from daemon.floor.gateway.journal import Journal
from daemon.floor.halting import watch_disk
from daemon.floor.loops import Loop, Timer, for_each_market
from daemon.floor.monitoring import log_heartbeat
from daemon.floor.records import Price, Snapshot
from daemon.floor.watchlist import Watchlist, WatchlistReader
from forven_core.config.floor import FloorConfig
from forven_core.errors import DamagedFileError, WorkspaceError
from forven_core.markets.order_book import OrderBook
from forven_core.markets.panel import MISSES_TO_END
from forven_core.store import Stage, Store
from forven_core.store.agents import AgentPosition
from forven_core.store.recent import News, Recent
from swarm.coordinator import SwarmCoordinator
from swarm.execution.executor import AT_QUOTES, Executor
from swarm.execution.steps import Trim

if TYPE_CHECKING:
    from daemon.floor.gateway.gateway import Gateway


_MOST_BATCHES = 3  # Bars that came during a step go first, but must not keep stops from being watched.
_PULSE_SECONDS = 2
_SEND_SECONDS = 0.25
_ADVANCE_SECONDS = 5
_FOLD_SECONDS = 6 * 3600


class Scanner:
    """A closed bar goes first to the live agents and their orders. Only then is it stored, and shown to the rest."""

    def __init__(
        self, store: Store, config: FloorConfig, executor: Executor, feed: PriceFeed, owner: "ProcessDaemon"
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
            self._executor.touch(reached, books=_books(reached, prices))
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
        stepped = self._executor.act(
            quotes,
            [stage],
            self._barred(quotes, prices, now),
            self._fresh,
            waiting,
            _books(quotes, prices) if stage is Stage.SHADOW else {},
        )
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


def _books(markets: Collection[str], prices: Mapping[str, Price]) -> dict[str, OrderBook]:
    return {name: book for name in markets if (book := prices[name].book)}


def _reached(held: AgentPosition, bid: float, ask: float) -> bool:
    side, price = (1, bid) if held.quantity > 0 else (-1, ask)
    stopped = held.stop is not None and side * (price - held.stop) <= 0
    return stopped or (held.target is not None and side * (price - held.target) >= 0)


class ProcessDaemon:
    """Each loop has its own thread, so research holds up no order, and a venue that hangs no other's kill switch.

    `gateway` gives an account's gateway.
    """

    def __init__(
        self,
        store: Store,
        config: FloorConfig,
        executor: Executor,
        coordinator: SwarmCoordinator,
        gateway: Callable[[str], "Gateway"],
        pause_seconds: float = 0.2,
    ) -> None:
        self._store, self._config, self._coordinator, self._gateway = store, config, coordinator, gateway
        self._pause_seconds, self._watchlists = pause_seconds, WatchlistReader(store, config)
        self._executor, self._recent = executor, Recent(store)
        self.feed = PriceFeed(store, config, lambda: self._scanning.wake())
        self._scanner = Scanner(store, config, executor, self.feed, self)
        self._scanning = Loop("scanner", store, pause_seconds, *self._scanner.steps)
        self._upkeep = Loop("upkeep", store, pause_seconds, self._follow, self._advance, self._fold)
        self._ticking = Loop("coordinator", store, pause_seconds, self._tick, self._heartbeat)
        self._pulsing = Loop(
            "pulse", store, pause_seconds, self._pulse, self._open_accounts, self._watch_disk
        )
        self._accounts: dict[str, tuple[AccountWorker, Loop]] = {}
        self._advances, self._ticks, self._folds = (Timer(store.clock, _ADVANCE_SECONDS) for _ in range(3))
        self._new_bars = False
        self._pulses, self._openings, self._disk_checks = (
            Timer(store.clock, _PULSE_SECONDS) for _ in range(3)
        )
        self._heartbeats = Timer(store.clock, config.heartbeat_seconds)
        self._heartbeats.again_in(min(30, config.heartbeat_seconds))  # by then there are prices to tell of

    @property
    def loops(self) -> list[Loop]:
        return [
            self._pulsing,
            self._scanning,
            self._upkeep,
            self._ticking,
            *(loop for _, loop in self._accounts.values()),
        ]

    def start(self) -> None:
        with suppress(WorkspaceError):  # Ray would not start it again, and the pulse reports the fault
            self.publish()
            self._store.evidence.alert_reduce_only()
        for loop in self.loops:
            loop.start()

    def stop(self) -> None:
        """Positions stay open, and so do their stops on the venue."""
        self._pulsing.stop()  # first, since it opens accounts
        for loop in self.loops:
            loop.stop()
        try:
            self.feed.stop()
            self._scanner.store_fresh()
            with suppress(DamagedFileError):  # Its bars wait in the database until it is mended.
                for_each_market(self._recent.waiting_since(), self._recent.fold)
        finally:
            Snapshot().write(self._store)

    def publish(self) -> None:
        loops = self.loops
        Snapshot(
            pid=os.getpid(),
            beats={loop.name: loop.beat for loop in loops},
            faults={loop.name: loop.fault for loop in loops if loop.fault},
            prices=self.feed.prices,
            stale_seconds=self._config.stale_seconds,
            freeze_seconds=self._config.freeze_seconds,
        ).write(self._store)

    def send(self, wait: bool = False) -> None:
        """Has the live agents' positions, as they are now stored, sent to their gateways.

        With `wait`, gives the orders a moment, so that what the scanner does next takes no time from them.
        """
        for worker, loop in self._accounts.values():
            worker.woken = True
            loop.wake()
        if wait:
            for done in [loop.round() for _, loop in self._accounts.values()]:
                done.wait(_SEND_SECONDS)

    def bars_stored(self) -> None:
        """Has paper agents trade them, and the coordinator tick, on other threads."""
        self._new_bars = True
        for timer, loop in ((self._advances, self._upkeep), (self._ticks, self._ticking)):
            timer.again_in(0)
            loop.wake()

    def trims(self) -> list[Trim]:
        """Takes what the venues did not do of what agents wanted. One lost to a race is worked out again."""
        taken = []
        for worker, _ in self._accounts.values():
            if worker.trims:
                trims, worker.trims = worker.trims, []
                taken += trims
        return taken

    def blocked(self, venue: str) -> bool:
        return venue in self._accounts and self._accounts[venue][0].blocked

    def _due(self, timer: Timer) -> bool:
        return not near_a_close(self.feed.prices.values(), self._store.clock.now()) and timer.due()

    def _spare(self, timer: Timer) -> bool:
        """Whether it is due, with markets being fed and no live order in the way."""
        return bool(self.feed.prices) and not self._scanner.orders_due() and timer.due()

    def _follow(self) -> None:
        if not self._scanner.orders_due():
            watchlist = self._scanner.watchlist
            live = watchlist.live_markets
            self.feed.follow(dict(sorted(watchlist.markets.items(), key=lambda each: each[0] not in live)))

    def _advance(self) -> None:
        """Paper agents and the kill chain, which must not wait for the coordinator either."""
        if self._spare(self._advances):
            self._executor.advance()
            self.send()  # a trip may have closed live positions
            self._executor.warm()

    def _fold(self) -> None:
        """Moves stored bars into their markets' files."""
        if self._spare(self._folds):
            before = self._store.clock.now() - _FOLD_SECONDS
            old = [name for name, since in self._recent.waiting_since().items() if since <= before]
            for_each_market(old, self._fold_market)

    def _fold_market(self, name: str) -> None:
        if not self._scanner.orders_due():
            self._recent.fold(name)
            self._executor.warm()

    def _tick(self) -> None:
        if self._spare(self._ticks):
            new_bars, self._new_bars = self._new_bars, False
            (self._coordinator.tick if new_bars else self._coordinator.advance)()

    def _pulse(self) -> None:
        if self._due(self._pulses):
            self.publish()

    def _watch_disk(self) -> None:
        if self._accounts and self._due(self._disk_checks):
            watch_disk(self._store)

    def _open_accounts(self) -> None:
        if not self._due(self._openings):
            return
        journals = Journal.of_all(self._store)
        # Those that have traded come first, so that no fault in another leaves their positions unwatched.
        for name, journal in journals.items():
            if name not in self._accounts and journal.books():
                self._open_account(name, journal)
        for name in sorted({*self._watchlists.read().venues.values()} - self._accounts.keys()):
            self._open_account(name, journals.get(name))

    def _open_account(self, name: str, journal: Journal | None) -> None:
        config = journal.configured(self._config) if journal else self._config
        worker = AccountWorker(self._store, config, name, self._gateway(name), self.feed, self.publish)
        loop = Loop(f"account {name}", self._store, self._pause_seconds, *worker.steps)
        self._accounts = self._accounts | {name: (worker, loop)}
        loop.start()

    def _heartbeat(self) -> None:
        prices = self.feed.prices
        if prices and self._due(self._heartbeats):
            log_heartbeat(self._store, self._scanner.watchlist.agents, prices, self._coordinator.field())
