"""The streams of the markets in play, on an event loop in a thread of their own."""

import asyncio
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from daemon.floor.records import Price
from daemon.floor.tape import Tape
from daemon.floor.watchlist import Watch
from forven_core.config.floor import FloorConfig
from forven_core.exchanges.recent import Recent
from forven_core.store import Store

if TYPE_CHECKING:
    from daemon.floor.stream import Stream

_BARS_KEPT = 20  # enough to tell whether the exchange has the same market


class Feed:
    """Call `follow` and `stop` from one thread. Until there is a market to follow, it loads and opens nothing."""

    def __init__(self, store: Store, config: FloorConfig, tape: Tape) -> None:
        self._store, self._config, self._tape = store, config, tape
        self._streams: dict[str, Stream] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def follow(self, markets: Mapping[str, Watch]) -> None:
        for name, stream in list(self._streams.items()):
            if name in markets and markets[name].source == stream.watch.source:
                stream.watch = markets[name]
            else:
                asyncio.run_coroutine_threadsafe(self._end(name), self._loop()).result()
                del self._streams[name]
                self._tape.close(name)
        for name in markets.keys() - self._streams.keys():
            self._begin(name, markets[name])

    def stop(self) -> None:
        self.follow({})
        if self._running:
            loop, thread = self._running
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
            self._running = None

    def _begin(self, name: str, watch: Watch) -> None:
        from daemon.floor.stream import Stream

        market = Recent(self._store).load(name)
        price = Price(
            exchange=watch.source.exchange,
            symbol=watch.source.symbol,
            bar_seconds=market.bar_seconds,
            closed_at=market.close_time(),
            funding_rate=float(market.funding.value[-1]) if market.funding else None,
        )
        self._tape.open(name, price)
        stored = replace(market, bars=market.bars[-_BARS_KEPT:])
        stream = self._streams[name] = Stream(stored, watch, self._tape, self._config, self._store)
        loop = self._loop()
        loop.call_soon_threadsafe(lambda: self._tasks.update({name: loop.create_task(stream.run())}))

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
