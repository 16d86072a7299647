"""A workspace with a live agent on each market, and a local exchange that closes their bars on the real clock."""

import threading
import time

import numpy as np
from fed_exchange import FedExchange
from floor_rig import RULE, UNCHAINED, UNSTEERED, certified, promote
from gateway_rig import KEYS

from forven_core.config import HiveConfig
from forven_core.config.floor import Source
from forven_core.exchanges.keys import key_prefix
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.store import Store
from forven_core.store.sources import remember_source
from swarm.lifecycle.factory import AgentFactory

SHORTEST_BARS = {"binance": ("1s", 1), "hyperliquid": ("1m", 60)}
_FLAT = (100.0, 100.0, 100.0, 100.0)
_HOUR = 3600


class RealTimeRig:
    """Bars are the venue's shortest, and each market gets a quote and a candle every second.

    `signal(number, coin)` gives a bar's volume. `closes` has each bar's number, and when its close began to be sent.
    """

    def __init__(self, home, signal, account="binance", markets=1, bars=500, **settings):
        self.config = HiveConfig(home=home, **UNSTEERED | UNCHAINED | settings)
        timeframe, self.bar_seconds = SHORTEST_BARS[account]
        self.coins = ["BTC", *(f"C{number}" for number in range(1, markets))]
        self.exchange = FedExchange(account, timeframe, real_time=True, coins=self.coins)
        self.books, url, self._signal, self.closes = self.exchange.books, self.exchange.server.url, signal, {}
        self.books.fee_rate = 0
        self.environment = {key_prefix(account) + name: value for name, value in KEYS.items()}
        self.environment |= {"FORVEN_EXCHANGE_URL": url, "FORVEN_HOME": str(home)}
        self._forming = int(time.time()) // self.bar_seconds
        stamps = np.arange(self._forming - bars, self._forming) * self.bar_seconds
        settled = np.arange(stamps[0] // _HOUR, stamps[-1] // _HOUR + 1) * _HOUR
        history = Bars(stamps, *(np.full(bars, each) for each in (*_FLAT, 1.0)))
        funding, currency = (
            Series(settled, settled, 0.0 * settled),
            self.config.floor.account(account).currency,
        )
        rule = RULE.replace("volume == 7", "volume == 7 and ema(close, 20) > 0")
        with Store(home, durable=False) as store:
            for coin in self.coins:
                venue = self.exchange.history[coin]
                venue.bars = dict.fromkeys(stamps[-30:].tolist(), (*_FLAT, 1))
                venue.funding = {int(settled[-1]) + hours * _HOUR: 0.0 for hours in range(24)}
                store.markets.add(
                    Market(coin, history, self.bar_seconds, instrument=Instrument.PERPETUAL, funding=funding)
                )
                symbol = f"{coin}/{currency}:{currency}"
                remember_source(store, coin, Source(exchange=account, symbol=symbol, base_url=url))
                strategy_id = certified(store, self.config, rule, [coin])
                AgentFactory(store, self.config).from_stored(strategy_id, capital=1000)
                promote(store, self.config, strategy_id, account)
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
        while not self._stopping.wait(1 - time.time() % 1):
            for number in range(self._forming, int(time.time()) // self.bar_seconds):
                volumes = {coin: self._signal(number, coin) for coin in self.coins}
                self._forming, self.closes[number] = number + 1, time.perf_counter()
                for coin, volume in volumes.items():
                    self.exchange.candle(number * self.bar_seconds, (*_FLAT, volume), coin)
            for coin in self.coins:
                self.exchange.quote(100, coin)
                self.exchange.candle(self._forming * self.bar_seconds, (*_FLAT, 0), coin)
