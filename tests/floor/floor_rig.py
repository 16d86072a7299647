"""A process daemon on its own threads, fed by a local exchange whose clock the test moves."""

import time

from fed_exchange import FedExchange
from gateway_rig import KEYS

from daemon.floor.gateway.gateway import Gateway
from daemon.floor.process import ProcessDaemon
from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.evidence import Check, Evidence
from forven_core.exchanges.fees import venue_costs
from forven_core.exchanges.fetch import fetch_market
from forven_core.exchanges.keys import key_prefix
from forven_core.store import ForwardRecord, Store
from forven_core.store.certificates import current_engine
from forven_core.store.roster import Roster
from forven_core.strategies.language import parse
from swarm.coordinator import SwarmCoordinator
from swarm.lifecycle.factory import AgentFactory
from swarm.lifecycle.proposals import GATES

HOUR = 3600
# Volume is the signal, so that a test says when to trade apart from what the price does.
RULE = """
long_entry = volume == 7
long_exit = volume == 8
short_entry = volume == 9
stop_loss = 20
take_profit = 30
"""
BUY, SELL, SHORT = 7, 8, 9
UNSTEERED = {"pheromones": False, "weights": "fixed", "age_cull_days": 3650, "max_capital_per_agent_pct": 1}
UNCHAINED = {"max_portfolio_drawdown": 1, "max_portfolio_concentration": 100, "max_portfolio_correlation": 1}
_GOOD = ForwardRecord(days=30, trades=15, total_return=0.05, max_drawdown=0.04, sharpe=2, profit_factor=1.6)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def certified(store, config, text, markets=("BTC",)):
    rule = parse(text)
    id = store.strategies.add(
        rule.source,
        rule.version,
        list(markets),
        venue_costs(store, markets, config.costs),
        origin="user",
        seen_until=None,
    ).id
    checks = [Check(name=each, value=1, threshold=0, passed=True, reason="", sealed=True) for each in GATES]
    store.evidence.put(
        Evidence(
            strategy_id=id,
            verdict="certified",
            reason="",
            checks=checks,
            data="",
            engine=current_engine(),
            look=1,
        )
    )
    return id


def promote(store, config, strategy_id, venue=None, ceiling=50_000):
    """To shadow or, given a venue, on to live, on forward records that are written for it."""
    with store.database.transaction():
        store.forward.put(strategy_id, "paper", _GOOD)
        if store.strategies.get(strategy_id).stage == "paper":
            assert promotion.advance(store, strategy_id, config, asked=True).moved
        if venue:
            store.forward.put(strategy_id, "shadow", _GOOD)
            request = promotion.advance(store, strategy_id, config, asked=True).approval
            promotion.approve(store, request.id, config, confirmation="GO LIVE", ceiling=ceiling, venue=venue)


class FloorRig:
    def __init__(self, account, home, coins=("BTC",), **settings):
        self.account, self.config = account, HiveConfig(**UNSTEERED | UNCHAINED | settings)
        self.exchange = FedExchange(account, coins=coins)
        self.books, self.coins = self.exchange.books, coins
        self.books.time = (
            1_700_035_200.0  # in the past, since ccxt asks Hyperliquid for bars up to the real time
        )
        self.store, self.daemon = Store(home, clock=self.books), None
        self.roster, self.forming = Roster(self.store), int(self.books.time)
        self.books.time += 10
        self.environment = {key_prefix(account) + name: value for name, value in KEYS.items()}
        self.environment["FORVEN_EXCHANGE_URL"] = self.exchange.server.url
        for coin in coins:
            history = self.exchange.history[coin]
            history.bars = {self.forming - n * HOUR: (100.0, 100.5, 99.5, 100.0, 1.0) for n in range(100)}
            history.funding = {self.forming - n * HOUR: 0.0 for n in range(100)}
            self.fetch(coin, self.forming - 90 * HOUR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.exchange.server.stop()
        self.store.close()

    def fetch(self, coin, since=None):
        account = self.config.floor.account(self.account)
        symbol = f"{coin}/{account.currency}" + ("" if self.books.spot else f":{account.currency}")
        url = self.exchange.server.url
        fetch_market(self.store, account.exchange, symbol, since=since, name=coin, base_url=url)

    def spawn(self, text=RULE, stage="paper", capital=10_000, ceiling=50_000, markets=("BTC",)):
        strategy_id = certified(self.store, self.config, text, markets)
        agent = AgentFactory(self.store, self.config).from_stored(strategy_id, capital=capital)
        if stage != "paper":
            promote(self.store, self.config, strategy_id, self.account if stage == "live" else None, ceiling)
        return agent.id

    def gateway(self, name):
        gateway = Gateway(self.store, self.config.floor, name, self.environment)
        gateway._venue.client.exchange.sleep = lambda _: None  # the clock is the exchange's
        return gateway

    def start_daemon(self, config=None):
        self.coordinator = SwarmCoordinator(self.store, self.config)
        self.executor = self.coordinator.executor
        self.daemon = ProcessDaemon(
            self.store, config or self.config.floor, self.executor, self.coordinator, self.gateway, 0.5
        )
        self.daemon.start()

    def start(self):
        self.start_daemon()
        until(lambda: all(self.price(coin) and self.price(coin).quoted_at for coin in self.coins))
        if self.exchange.sockets_up:
            self.await_sockets()
        self.wait(5)
        return self

    def await_sockets(self):
        until(lambda: len(self.exchange.subscriptions) == 2 * len(self.coins))
        for coin in self.coins:
            self.exchange.candle(self.forming, self.exchange.history[coin].bars[self.forming], coin)
            self.quote(float(self.books.listings[coin].price), coin)

    def stop(self):
        if self.daemon:
            self.daemon.stop()
            self.daemon = None
            self.exchange.subscriptions.clear()

    def price(self, coin="BTC"):
        return self.daemon.feed.prices.get(coin)

    def settle(self):
        """Lets each loop come round until what one did has reached the others."""
        for _ in range(3):
            for loop in self.daemon.loops:
                assert loop.round().wait(60)
        self.daemon.publish()

    def wait(self, seconds):
        self.exchange.wait(seconds)
        self.settle()

    def quote(self, price, coin="BTC"):
        before = self.price(coin)
        self.exchange.quote(price, coin)
        until(
            lambda: (
                (now := self.price(coin)) is not before
                and now.streaming
                and now.bid == round(price - 0.01, 2)
            )
        )

    def roll(self, close=100.0, volume=1, coins=None):
        """Ends the forming bar at `close` and begins the next there, a few seconds into its hour."""
        self.forming += HOUR
        self.books.time = self.forming + 3.0
        for coin in self.coins if coins is None else coins:
            self.end_bar(close, volume, coin)

    def end_bar(self, close, volume, coin="BTC"):
        ended = self.forming - HOUR
        opened = self.exchange.history[coin].bars[ended][0]
        self.exchange.quote(close, coin)
        self.exchange.history[coin].funding.setdefault(self.forming, 0.0)
        if self.daemon and self.exchange.subscriptions:
            self.quote(close, coin)
        self.exchange.candle(ended, (opened, max(opened, close), min(opened, close), close, volume), coin)
        self.exchange.candle(self.forming, (close, close, close, close, 0), coin)

    def bar(self, close=100.0, volume=1):
        self.roll(close, volume)
        self.await_bar()

    def await_bar(self):
        until(lambda: all(self.price(coin).closed_at == self.forming for coin in self.coins))
        self.settle()

    def held(self, agent):
        return sum(each.quantity for each in self.roster.get(agent).summary.positions)

    def at_venue(self):
        return float(self.books.coins("BTC"))

    def sent(self):
        return [float(order.size) for order in self.books.received if not order.trigger]

    def messages(self, kind):
        return [each.message for each in self.store.events.list(kind=kind, newest_first=False)]
