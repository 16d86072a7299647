"""A workspace of live agents, and a local exchange that closes a bar every second on the real clock."""

import threading
import time

import numpy as np
from fed_exchange import FedExchange
from floor_rig import RULE, UNCHAINED, UNSTEERED, certified, promote
from gateway_rig import KEYS

from forven_core.config import HiveConfig
from forven_core.config.floor import Source
from forven_core.exchanges.keys import key_prefix
from forven_core.exchanges.sources import remember_source
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.store import Store
from swarm.factory import AgentFactory

_FLAT = (100.0, 100.0, 100.0, 100.0)


class RealTimeRig:
    """`signal(stamp)` gives each bar's volume. `closed_at` has, by stamp, when its close was sent."""

    def __init__(self, home, agents, signal, bars=500, **settings):
        self.config = HiveConfig(home=home, **UNSTEERED | UNCHAINED | {"max_agents": agents} | settings)
        self.exchange, self.signal, self.closed_at = FedExchange("binance", "1s", real_time=True), signal, {}
        self.books, url, self._next = self.exchange.books, self.exchange.server.url, int(time.time())
        self.books.fee_rate = 0
        self.environment = {key_prefix("binance") + name: KEYS[name] for name in ("API_KEY", "SECRET")}
        self.environment |= {"FORVEN_EXCHANGE_URL": url, "FORVEN_HOME": str(home)}
        stamps = np.arange(self._next - bars, self._next)
        self.exchange.history["BTC"].bars = {int(each): (*_FLAT, 1) for each in stamps[-30:]}
        settled = np.arange(stamps[0] // 3600, stamps[-1] // 3600 + 1) * 3600
        market = Market(
            "BTC",
            Bars(stamps, *(np.full(bars, each) for each in (*_FLAT, 1.0))),
            1,
            instrument=Instrument.PERPETUAL,
            funding=Series(settled, settled, np.zeros(len(settled))),
        )
        with Store(home) as store:
            store.markets.add(market)
            remember_source(store, "BTC", Source(exchange="binance", symbol="BTC/USDT:USDT", base_url=url))
            for number in range(agents):
                rule = RULE.replace("volume == 7", f"volume == 7 and ema(close, {10 + number}) > 0")
                strategy_id = certified(store, self.config, rule)
                AgentFactory(store, self.config).from_stored(strategy_id, capital=1000)
                promote(store, self.config, strategy_id, "binance")
        self._stopping = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self):
        self._ticker.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._ticker.join()
        self.exchange.server.stop()

    def _tick(self):
        while not self._stopping.wait(max(self._next + 1 - time.time(), 0)):
            stamp, self._next = self._next, self._next + 1
            self.closed_at[stamp] = time.perf_counter()
            self.exchange.quote(100)
            self.exchange.candle(stamp, (*_FLAT, self.signal(stamp)))
            self.exchange.candle(stamp + 1, (*_FLAT, 0))
