"""The latest prices and closed bars of the markets in play, gathered on an event loop in a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from daemon.floor.loops import for_each_market
from daemon.floor.records import Price
from daemon.floor.watchlist import Watch
from forven_core.config.floor import FloorConfig
from forven_core.store import Store
from forven_core.store.recent import News, Recent

if TYPE_CHECKING:
    from daemon.floor.stream import Connections, Stream

_BARS_KEPT = 20  # enough to tell whether the exchange has the same market
_QUIET_SECONDS = 2.0


class PriceFeed:
    """Call `follow` and `stop` from one thread. Until there is a market to follow, it loads and opens nothing.

    `prices` is replaced whole, so a reader that holds it has one consistent view. `changed` is called each time.
    """

    def __init__(self, store: Store, config: FloorConfig, changed: Callable[[], None]) -> None:
        self._store, self._config, self._changed = store, config, changed
        self.prices: dict[str, Price] = {}
        self._news: dict[str, News] = {}
        self._lock = threading.Lock()
        self._streams: dict[str, Stream] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._connections: Connections | None = None
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def take(self) -> tuple[dict[str, News], dict[str, Price]]:
        """The bars and funding that have come since the last call, and the prices that go with them."""
        with self._lock:
            news, self._news = self._news, {}
            return news, self.prices

    def follow(self, markets: Mapping[str, Watch]) -> None:
        """Where an exchange's budget makes them take turns, they start in this order."""
        for name, stream in list(self._streams.items()):
            if name in markets and markets[name].source == stream.watch.source:
                stream.watch = markets[name]
            else:
                asyncio.run_coroutine_threadsafe(self._end(name), self._loop()).result()
                del self._streams[name]
                with self._lock:
                    self.prices = {other: price for other, price in self.prices.items() if other != name}
        waiting = [name for name in markets if name not in self._streams]
        for_each_market(waiting, lambda name: self._begin(name, markets[name]))

    def stop(self) -> None:
        self.follow({})
        if self._running:
            loop, thread = self._running
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
            self._running = self._connections = None

    def _begin(self, name: str, watch: Watch) -> None:
        from daemon.floor.stream import Connections, Stream

        connections = self._connections = self._connections or Connections(self._store.clock)
        market = Recent(self._store).load(name)
        price = Price(
            exchange=watch.source.exchange,
            symbol=watch.source.symbol,
            bar_seconds=market.bar_seconds,
            closed_at=market.close_time(),
            funding_rate=float(market.funding.value[-1]) if market.funding else None,
        )
        with self._lock:
            self.prices = self.prices | {name: price}
        stored = replace(market, bars=market.bars[-_BARS_KEPT:])
        stream = self._streams[name] = Stream(
            stored, watch, partial(self._post, name), self._config, self._store
        )
        loop = self._loop()
        loop.call_soon_threadsafe(
            lambda: self._tasks.update({name: loop.create_task(stream.run(connections))})
        )

    def _post(self, market: str, news: News | None = None, **changes: Any) -> None:
        with self._lock:
            self.prices = self.prices | {market: self.prices[market].model_copy(update=changes)}
            if news:
                self._news[market] = self._news.get(market, News()).then(news)
        self._changed()

    async def _end(self, name: str) -> None:
        task = self._tasks.pop(name)
        task.cancel()
        await asyncio.wait([task])

    def _loop(self) -> asyncio.AbstractEventLoop:
        if self._running is None:
            loop = asyncio.new_event_loop()
            self._running = loop, threading.Thread(target=loop.run_forever, name="feed", daemon=True)
            self._running[1].start()
        return self._running[0]


def near_a_close(prices: Iterable[Price], now: float) -> bool:
    """Whether a bar is about to close or just has. Whatever can wait does so then, to keep out of its order's way."""
    for price in prices:
        quiet = min(_QUIET_SECONDS, price.bar_seconds / 4)
        if (now - price.closed_at + quiet / 2) % price.bar_seconds < 1.5 * quiet:
            return True
    return False
