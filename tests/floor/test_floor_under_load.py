"""Orders go out while research is busy, and fifty markets stay within Hyperliquid's limits."""

import threading

import numpy as np
import pytest
from fed_exchange import FedExchange
from floor_rig import BUY, HOUR, RULE, until
from gateway_rig import Rig

from daemon.floor.feed import PriceFeed
from daemon.floor.watchlist import Watch
from forven_core.config.floor import FloorConfig, Source
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.store.agents import Phase
from forven_core.store.books import Books
from swarm import tools
from swarm.execution.agent import Agent

COINS = [f"C{number}" for number in range(50)]
FLAT = (100.0, 100.0, 100.0, 100.0, 1.0)


class Blocker:
    """Holds up each thread that calls it, until the `with` ends."""

    def __init__(self):
        self.reached, self._freed = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self._freed.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._freed.set()


def enter_and_leave(floor, agent):
    """The venue holds no order at the target, so only the floor's own watch can close the position."""
    floor.roll(100, BUY)
    until(lambda: floor.at_venue() > 0 and floor.books.stops("BTC"))
    floor.quote(131)
    until(lambda: floor.at_venue() == 0)
    assert (floor.held(agent), len(floor.sent())) == (0, 2)


def test_orders_go_out_and_stops_are_watched_during_a_tuning(floor, monkeypatch):
    shadow = floor.spawn(RULE + "max_bars = 99", "shadow")
    live, tuning = floor.spawn(stage="live"), floor.spawn(RULE + "max_bars = 9")
    floor.start()
    with Blocker() as blocker:

        def tune_parameters(caller):
            blocker()
            return {"strategy_id": None}

        monkeypatch.setitem(tools.TOOLS, "tune_parameters", tune_parameters)
        floor.roster.transition_phase(tuning, Phase.EVOLVING, "It is struggling.")
        floor.roll()
        assert blocker.reached.wait(30)
        enter_and_leave(floor, live)
        floor.roll(100, BUY)
        floor.exchange.wait(3)
        until(lambda: floor.roster.get(tuning).summary.until == floor.forming)  # paper goes on too
        until(lambda: floor.held(shadow) > 0)
        floor.quote(79)
        until(lambda: floor.held(shadow) == 0)
        assert Books(floor.store).trades(shadow)[-1]["exit_price"] == 78.99


def test_orders_do_not_wait_for_a_paper_agent_that_is_warming_up(floor, monkeypatch):
    live, slow, work = floor.spawn(stage="live"), floor.spawn(RULE + "max_bars = 9"), Agent.work
    floor.start()
    with Blocker() as blocker:

        def slowly(agent, job):
            if job.assignment.agent_id == slow:
                blocker()
            return work(agent, job)

        monkeypatch.setattr(Agent, "work", slowly)
        floor.roll()
        assert blocker.reached.wait(30)
        enter_and_leave(floor, live)


@pytest.fixture
def fifty(new_home):
    """Hourly markets whose stored bars and funding end three hours ago."""
    exchange = FedExchange("hyperliquid", coins=COINS)
    exchange.books.time = 1_700_035_200.0 + 600
    stamps = 1_700_035_200 - HOUR * np.arange(40)[::-1]
    old, url, watches = stamps[:-3], exchange.server.url, {}
    with Rig("hyperliquid", new_home(), direct=True, exchange=exchange) as rig:
        store = rig.store
        for coin in COINS:
            exchange.history[coin].bars = dict.fromkeys(stamps.tolist(), FLAT)
            exchange.history[coin].funding = dict.fromkeys(stamps.tolist(), 0.0)
            bars, funding = (
                Bars(old, *(np.full(len(old), each) for each in FLAT)),
                Series(old, old, old * 0.0),
            )
            store.markets.add(Market(coin, bars, HOUR, instrument=Instrument.PERPETUAL, funding=funding))
            source = Source(exchange="hyperliquid", symbol=f"{coin}/USDC:USDC", base_url=url)
            watches[coin] = Watch(source, frozenset(), reads_funding=False)
        feed = PriceFeed(store, FloorConfig(), lambda: None)
        feed.follow(watches)
        yield rig, feed, int(stamps[-1])
        feed.stop()


def test_the_feed_and_the_gateway_trade_fifty_markets_within_half_of_hyperliquids_weight(fifty):
    rig, feed, forming = fifty
    exchange = rig.exchange

    def run_until(condition):
        """Whenever the feed has nothing more to ask, ten seconds pass as the floor would spend them."""
        asked, idle, deadline = 0, 0, exchange.now + 1500

        def glance():
            nonlocal asked, idle
            asked, idle = len(exchange.weights), idle + 1 if asked == len(exchange.weights) else 0
            if idle > 3:
                for coin in COINS:
                    exchange.quote(100, coin)
                for _ in range(10):
                    exchange.wait(1)
                    rig.gateway.work()
                assert not rig.gateway.account().gaps and exchange.now < deadline
                asked, idle = len(exchange.weights), 0
            return condition()

        until(glance, 300)

    def run(seconds):
        run_until(lambda end=exchange.now + seconds: exchange.now > end)

    def all_have(field, value):
        return all(getattr(price, field) == value for price in feed.prices.values())

    def asked_of_all(kind):
        return {each["coin"] for each in exchange.server.asked(kind)} == set(COINS)

    def all_trade(quantity, stop):
        status = rig.gateway.trade([rig.target("a", quantity, stop, coin) for coin in COINS])
        assert not status.waiting and not status.refused
        assert all(rig.resting(coin) == ([(-quantity, stop)] if quantity else []) for coin in COINS)
        run(60)

    all_trade(0, None)
    run_until(lambda: all_have("closed_at", forming) and len(exchange.subscriptions) == 100)
    run_until(lambda: asked_of_all("fundingHistory") and asked_of_all("activeAssetData"))

    for coin in COINS:
        exchange.candle(forming, FLAT, coin)
        exchange.quote(101, coin)
    until(lambda: all_have("bid", 100.99))
    with exchange._turn:  # the hour passes in one moment, quotes included
        exchange.books.time = forming + HOUR + 1.0
        for coin in COINS:
            exchange.quote(100, coin)
            exchange.history[coin].funding[forming + HOUR] = 0.0001
            exchange.candle(forming + HOUR, FLAT, coin)
    until(lambda: all_have("closed_at", forming + HOUR))
    run(60)
    # While the feed asks for the hour's funding, all fifty enter, move their stops, reverse and exit.
    all_trade(1, 90)
    for coin in COINS:
        rig.books.pay_funding(coin, "0.0001")
    assert rig.gateway.reconcile().agreed
    all_trade(1, 92)
    all_trade(-1, 110)
    all_trade(0, None)
    assert not all_have("funding_rate", 0.0001)
    run_until(lambda: all_have("funding_rate", 0.0001))
    assert (len(exchange.server.asked("candleSnapshot")), exchange.sockets) == (len(COINS), 1)

    exchange.drop_sockets()
    run(80)
    all_trade(1, 90)
    all_trade(0, None)
    assert exchange.heaviest_minute() <= 600
    rig.check_books()
