"""The feed and the scanner, on real ccxt objects and websockets."""

import numpy as np
import pytest
from floor_rig import BUY, HOUR, RULE, SELL, until

from daemon.floor.status import status
from forven_core.config.floor import FloorConfig
from forven_core.store.books import Books
from forven_core.store.recent import News, Recent, with_news
from forven_core.store.sources import sources
from swarm.coordinator import SwarmCoordinator
from swarm.execution.market_data import MarketData


def latest(floor, count):
    bars = Recent(floor.store).load("BTC").bars
    hours = (bars.timestamp[-count:] - floor.forming) // HOUR
    return list(zip(hours.tolist(), bars.close[-count:].tolist(), strict=True))


@pytest.mark.parametrize("account", ["binance", "hyperliquid"])
def test_paper_fills_on_bars_and_shadow_at_the_quote(open_floor, account):
    floor = open_floor(account)
    paper, shadow = floor.spawn(), floor.spawn(RULE + "max_bars = 99", "shadow")
    floor.start()
    asked = len(floor.exchange.server.asked("klines") + floor.exchange.server.asked("candleSnapshot"))
    floor.bar(101, BUY)
    assert (floor.held(paper), floor.held(shadow) > 0) == (0, True)
    floor.bar(104, SELL)
    floor.bar(104)
    prices = [
        [(t["entry_price"], t["exit_price"]) for t in Books(floor.store).trades(each)]
        for each in (paper, shadow)
    ]
    assert prices == [[pytest.approx((101 * 1.0002, 104 * 0.9998))], [pytest.approx((101.01, 103.99))]]
    assert len(floor.exchange.server.asked("klines") + floor.exchange.server.asked("candleSnapshot")) == asked
    assert floor.books.received == []
    found = status(floor.store, floor.config)
    assert (found.health, found.feeds[0].transport) == ("healthy", "websocket")


def test_shadow_makes_no_entry_on_bars_once_its_market_is_not_fed(floor):
    paper, shadow = floor.spawn(), floor.spawn(RULE + "max_bars = 99", "shadow")
    for hour, volume in enumerate((BUY, 1, SELL, 1)):
        floor.exchange.history["BTC"].bars[floor.forming + hour * HOUR] = (100.0, 100.5, 99.5, 100.0, volume)
    floor.books.time += 4 * HOUR
    floor.fetch("BTC")
    unfed = floor.config.model_copy(update={"floor": FloorConfig(feeds={"BTC": None})})
    SwarmCoordinator(floor.store, unfed).tick()
    assert [len(Books(floor.store).trades(each)) for each in (paper, shadow)] == [1, 0]


def test_bars_and_funding_are_stored_without_rewriting_the_market_each_time(floor):
    floor.spawn()
    floor.start()
    rows = floor.store.markets.info("BTC").rows
    floor.exchange.history["BTC"].funding[floor.forming + HOUR] = 0.0003
    floor.bar(101)
    floor.exchange.wait(10)
    until(lambda: len(Recent(floor.store).news("BTC").funding))
    floor.bar(102)
    assert (latest(floor, 2), floor.store.markets.info("BTC").rows) == ([(-2, 101), (-1, 102)], rows)
    floor.stop()
    market = floor.store.markets.load("BTC")
    assert (market.bars.close[-2:].tolist(), len(market.bars)) == ([101, 102], rows + 2)
    assert market.funding.value[market.funding.time == floor.forming - HOUR].tolist() == [0.0003]
    assert [len(each) for each in Recent(floor.store).news("BTC")] == [0, 0]


@pytest.mark.parametrize("forming_bar_is_sent", [True, False])
def test_polling_at_twenty_past_takes_the_last_closed_bar_only(floor, forming_bar_is_sent):
    floor.spawn()
    floor.exchange.sockets_up = False
    floor.roll(101)
    floor.books.time = floor.forming + 1200.0
    if not forming_bar_is_sent:
        del floor.exchange.history["BTC"].bars[floor.forming]
    floor.start().await_bar()
    assert latest(floor, 2) == [(-2, 100), (-1, 101)]
    assert status(floor.store, floor.config).feeds[0].transport == "polling"


def test_a_disconnect_is_backfilled_and_a_half_seen_bar_is_not_trusted(floor):
    agent = floor.spawn(stage="shadow")
    floor.start()
    floor.exchange.drop_sockets()
    floor.roll(103, BUY)  # the socket last saw this bar at 100
    floor.exchange.sockets_up = True
    floor.await_sockets()
    floor.settle()
    assert latest(floor, 1) == [(-2, 100)]
    floor.exchange.wait(3)
    floor.await_bar()
    assert (latest(floor, 1), floor.held(agent) > 0) == ([(-1, 103)], True)
    floor.stop()
    for close, volume in [(104, SELL), (105, BUY), (106, 1)]:
        floor.roll(close, volume)
    floor.exchange.wait(10)
    floor.start().await_bar()
    assert latest(floor, 4) == [(-4, 103), (-3, 104), (-2, 105), (-1, 106)]
    assert floor.held(agent) == 0  # it left, and made no entry at a price that had gone by


def test_a_late_bar_allows_an_exit_and_no_entry(floor):
    holder, waiter = floor.spawn(stage="live"), floor.spawn("long_entry = volume == 8", "live")
    floor.start().bar(100, BUY)
    assert floor.at_venue() > 0
    floor.stop()
    floor.roll(100, SELL)
    floor.exchange.wait(90)
    floor.start().await_bar()
    assert (floor.held(holder), floor.held(waiter), floor.at_venue(), len(floor.sent())) == (0, 0, 0, 2)


def test_a_stale_quote_allows_no_entry(floor):
    agent = floor.spawn(stage="live")
    floor.start()
    floor.exchange.cue("quote", *["empty"] * 99)
    floor.exchange.subscriptions[:] = [each for each in floor.exchange.subscriptions if each[2] == "kline"]
    floor.forming += HOUR
    floor.books.time = floor.forming + 3.0
    floor.exchange.candle(floor.forming - HOUR, (100, 100, 100, 100, BUY))
    floor.exchange.candle(floor.forming, (100, 100, 100, 100, 0))
    floor.await_bar()
    found = status(floor.store, floor.config)
    assert (floor.held(agent), floor.sent(), found.health, found.feeds[0].stale) == (0, [], "degraded", True)


def test_a_rule_waits_for_the_bar_of_a_market_that_it_reads(open_floor):
    floor = open_floor(coins=("BTC", "ETH"))
    agent = floor.spawn('long_entry = other("ETH") > 101', "live")
    floor.start().roll(100, coins=["BTC"])
    until(lambda: floor.price().closed_at == floor.forming)
    floor.settle()
    floor.end_bar(102, 1, "ETH")
    floor.await_bar()
    assert floor.held(agent) > 0 < floor.at_venue()


def test_a_rule_that_reads_funding_sees_the_settlement_at_its_close(floor):
    agent = floor.spawn("long_entry = funding > 0", "shadow")
    floor.start()
    floor.exchange.history["BTC"].funding[floor.forming + HOUR] = 0.0003
    floor.roll()
    floor.exchange.wait(3)
    floor.await_bar()
    assert floor.held(agent) > 0


def test_only_a_followed_market_that_an_agent_needs_is_contacted(floor):
    assert sources(floor.store, FloorConfig())["BTC"].base_url == floor.exchange.server.url
    asked = len(floor.exchange.server.requests)
    for config in (FloorConfig(), FloorConfig(feeds={"BTC": None})):
        floor.start_daemon(config)
        floor.wait(20)
        assert (status(floor.store, floor.config).health, len(floor.exchange.server.requests)) == (
            "idle",
            asked,
        )
        floor.stop()
        floor.spawn(RULE + f"max_bars = {len(config.feeds) + 1}")


def test_another_market_under_the_same_symbol_is_not_fed(floor):
    floor.spawn()
    floor.exchange.history["BTC"].bars = dict.fromkeys(floor.exchange.history["BTC"].bars, (7, 7, 7, 7, 1))
    floor.start_daemon()
    assert "binance says 7" in until(lambda: floor.price() and floor.price().problem)


def import_unfinished(floor):
    """As a file saved a moment into the forming bar would leave the market."""
    market = with_news(
        floor.store.markets.load("BTC"), News(np.array([[floor.forming, 100, 100, 100, 100, 0.5]]))
    )
    floor.store.markets.add(market)


@pytest.mark.parametrize("closed_at_start", [True, False])
def test_a_last_bar_that_was_imported_unfinished_is_completed_before_agents_go_on(floor, closed_at_start):
    import_unfinished(floor)
    floor.spawn(stage="shadow")
    if not closed_at_start:
        floor.start_daemon()
        assert "has not closed" in until(lambda: floor.price() and floor.price().problem)
        floor.stop()
        assert floor.store.markets.load("BTC").bars.volume[-1] == 0.5
    floor.roll(103, BUY)
    floor.exchange.wait(5)
    floor.start().bar(104)
    assert latest(floor, 3) == [(-3, 100), (-2, 103), (-1, 104)]
    floor.stop()
    assert floor.store.markets.load("BTC").bars.volume[-3:].tolist() == [1, BUY, 1]


def test_an_unfinished_bar_that_is_imported_later_does_not_displace_the_one_that_was_fed(floor):
    recent = Recent(floor.store)
    recent.add("BTC", News(np.array([[floor.forming, 100, 103, 100, 103, BUY]])))
    import_unfinished(floor)
    for_agents = MarketData(floor.store).feed(["BTC"], [], floor.forming + HOUR).markets["BTC"]
    assert for_agents.bars.close[-2:].tolist() == [100, 103]
    recent.fold("BTC")
    assert floor.store.markets.load("BTC").bars.close[-2:].tolist() == [100, 103]
