"""Drives agents on each closed bar, and watches the marks for their stops and targets."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from daemon.floor.feed import Feed
from daemon.floor.loops import Timer
from daemon.floor.records import Price
from daemon.floor.tape import Tape, near_a_close
from daemon.floor.watchlist import Lookout, Watchlist
from forven_core.config.floor import FloorConfig
from forven_core.exchanges.recent import News, Recent
from forven_core.store import Store
from swarm.coordinator import AT_QUOTES, Quotes, SwarmCoordinator
from swarm.records import Position
from swarm.steps import Trim

_FOLD_SECONDS = 6 * 3600
_ADVANCE_SECONDS = 5


class Desks(Protocol):
    def send(self) -> None:
        """Has the live agents' positions, as they are now stored, sent to their gateways."""

    def trims(self) -> list[Trim]:
        """Takes what the venues did not do of what agents wanted."""

    def blocked(self, venue: str) -> bool: ...


class Scanner:
    """A closed bar goes first to the live agents and their orders. Only then is it stored, and shown to the rest."""

    def __init__(
        self, store: Store, config: FloorConfig, coordinator: SwarmCoordinator, tape: Tape, desks: Desks
    ) -> None:
        self._clock, self._config, self._coordinator = store.clock, config, coordinator
        self._tape, self._desks, self._recent = tape, desks, Recent(store)
        self._feed, self._lookout = Feed(store, config, tape), Lookout(store, config)
        self.watchlist = Watchlist([], {}, {})
        self._held: dict[str, tuple[float, News]] = {}  # since when it has waited for another market's bar
        self._fresh: dict[str, News] = {}  # released, and not yet stored
        self._hurried: dict[str, int] = {}  # the last close that live agents acted on
        self._acted: dict[str, int] = {}  # and that all did
        self._marked: dict[str, Price] = {}
        self._looks, self._advances = Timer(store.clock, 1), Timer(store.clock, _ADVANCE_SECONDS)
        self._stored = False

    @property
    def steps(self) -> list[Callable[[], None]]:
        return [self.mirror, self.scan, self.watch_marks, self.tidy]

    def mirror(self) -> None:
        if trims := self._desks.trims():
            self._coordinator.trim(trims)
            self._moved()

    def scan(self) -> None:
        news, prices = self._tape.take()
        now, live = self._clock.now(), self.watchlist.live_markets
        self._release(news, prices, now)
        quotes = self._current_quotes(prices, now)
        if urgent := {name: quotes[name] for name in _behind(self._hurried, prices) & live & quotes.keys()}:
            self._coordinator.act_live(self._fresh, urgent, self._barred(urgent, prices, now))
            self._desks.send()
            self._hurried |= {name: prices[name].closed_at for name in urgent}
        due = _behind(self._acted, prices) & quotes.keys()
        awaited = (each for name, each in prices.items() if name in live and not _current(each, now))
        if not (due or self._fresh) or near_a_close(awaited, now):
            return
        self._store_fresh()
        if due:
            # A hedged strategy needs the quote of its second leg too.
            read = {other for name in due for other in self._waits_for(name)}
            quotes = {name: quotes[name] for name in (due | read) & quotes.keys()}
            self._coordinator.act(quotes, AT_QUOTES, self._barred(quotes, prices, now))
            self._acted |= {name: prices[name].closed_at for name in due}
            self._desks.send()
        self._coordinator.tick()
        self._moved()

    def watch_marks(self) -> None:
        prices, before = self._tape.prices, self._marked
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
            self._coordinator.touch(reached)
            self._moved()

    def tidy(self) -> None:
        """Takes up new agents, approvals and halts, and folds stored bars into their markets' files."""
        now, prices = self._clock.now(), self._tape.prices
        if self._fresh or near_a_close(
            (prices[name] for name in self.watchlist.live_markets & prices.keys()), now
        ):
            return
        if prices and self._advances.due():
            self._coordinator.advance()
        if self._looks.due():
            self.watchlist = self._lookout.read()
            self._feed.follow(self.watchlist.markets)
        if self._stored:
            self._stored = False
            if self._fold(now - _FOLD_SECONDS):
                self._coordinator.warm()

    def close(self) -> None:
        self._feed.stop()
        self._store_fresh()
        self._fold(float("inf"))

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

    def _current_quotes(self, prices: Mapping[str, Price], now: float) -> dict[str, tuple[float, float]]:
        return {
            name: quote
            for name, price in prices.items()
            if name not in self._held
            and _current(price, now)
            and (quote := price.quote(now, self._config.stale_seconds))
        }

    def _barred(self, quotes: Quotes, prices: Mapping[str, Price], now: float) -> set[str]:
        """The agents that may exit but not enter."""
        late = {
            name
            for name in quotes
            if now - prices[name].closed_at > self._config.stale_seconds
            or not self._inputs_are_in(name, prices)
        }
        blocked = {name for name, venue in self.watchlist.venues.items() if self._desks.blocked(venue)}
        return blocked | {agent.id for agent in self.watchlist.agents if late.intersection(agent.markets)}

    def _store_fresh(self) -> None:
        for name in list(self._fresh):
            self._recent.add(name, self._fresh[name])
            del self._fresh[name]
            self._stored = True

    def _fold(self, before: float) -> Collection[str]:
        old = [name for name, since in self._recent.waiting_since().items() if since <= before]
        for name in old:
            self._recent.fold(name)
        return old

    def _moved(self) -> None:
        self._desks.send()
        self.watchlist = self._lookout.read()


def _current(price: Price, time: float) -> bool:
    """Whether no later bar can have closed by then."""
    return time < price.closed_at + price.bar_seconds


def _behind(done: Mapping[str, int], prices: Mapping[str, Price]) -> set[str]:
    return {name for name, price in prices.items() if done.get(name) != price.closed_at}


def _reached(held: Position, bid: float, ask: float) -> bool:
    side, price = (1, bid) if held.quantity > 0 else (-1, ask)
    stopped = held.stop is not None and side * (price - held.stop) <= 0
    return stopped or (held.target is not None and side * (price - held.target) >= 0)
