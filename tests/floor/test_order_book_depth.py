"""The venue's order book: shown to agents, walked by shadow fills, and a limit on live entries."""

from decimal import Decimal as D

import pytest
from exchange_books import Partial
from floor_rig import BUY, RULE, SELL, until

from forven_actors.operations.data import GetOrderBook
from forven_actors.operations.local import LocalHive
from forven_core.markets.order_book import OrderBook
from forven_core.store.books import Books
from swarm.coordinator import SwarmCoordinator

THIN = (("0.01", 40), ("0.21", 30), ("1.01", 500))


def mean_price(best, quantity, side):
    return best * (1 + side * (30 * 0.2 + (quantity - 70) * 1.0) / quantity / (100 + side * 0.01))


def test_a_book_that_ends_early_goes_on_as_thinly_and_cuts_nothing():
    book = OrderBook([], [(100 + level / 100, 1) for level in range(20)])
    assert (book.impact(1), book.impact(-5), book.impact(40)) == (0, 0, pytest.approx(0.00195, rel=0.03))
    assert (book.depth(1, 100.095), book.depth(1, 101), book.depth(-1, 99)) == (10, float("inf"), 0)


@pytest.mark.parametrize("account", ["binance", "hyperliquid"])
def test_shadow_fills_walk_the_levels_that_the_tool_shows(open_floor, account):
    floor = open_floor(account)
    floor.books.listings["BTC"].depth = THIN
    rules = [RULE, RULE + "eligible = members() > 0", "weight = 1 if volume == 7 else 0"]
    agents = [floor.spawn(text, "shadow") for text in rules]
    floor.start()
    until(lambda: floor.price().book)
    for volume in (BUY, SELL):
        floor.bar(100, volume)
    for agent in agents:
        (trade,) = Books(floor.store).trades(agent)
        expected = mean_price(100.01, trade["quantity"], 1), mean_price(99.99, trade["quantity"], -1)
        assert (trade["entry_price"], trade["exit_price"]) == pytest.approx(expected, abs=0.005)
        assert trade["entry_price"] > 100.3
    shown = SwarmCoordinator(floor.store, floor.config).use_tool(agents[0], "get_orderbook", {"levels": 2})
    assert (shown["asks"], shown["bid"], shown["modelled"]) == ([(100.01, 40), (100.21, 30)], 99.99, False)
    with LocalHive(floor.config.model_copy(update={"home": floor.store.home})) as hive:
        assert hive.run(GetOrderBook(name="BTC")).bids[2] == (98.99, 500)


def test_an_entry_is_cut_to_the_depth_within_its_limit_and_an_exit_is_not(perpetual):
    perpetual.books.listings["BTC"].depth = THIN
    (notice,) = perpetual.want("a", -150).refused
    assert perpetual.held() == {"a": -70}
    assert "The order book had only 70 within 0.50% of 100" in str(notice)
    perpetual.books.listings["BTC"].depth = (("2", 1),)
    perpetual.want("a", 0)
    perpetual.want("b", 150)
    assert (perpetual.settle().waiting, perpetual.sent(), perpetual.held()) == ({}, [-70, 70], {})
    perpetual.check_books()


def test_a_small_entry_reads_the_book_only_once_it_falls_short(rig):
    rig.want("a", 10)
    assert not rig.exchange.server.asked("depth")
    rig.exchange.wait(1)
    rig.books.listings["BTC"].depth = (("0.01", 3), ("2", 100))
    rig.books.partials.append(Partial(D("0.5")))
    rig.want("b", 20)
    assert (rig.sent(), rig.held()) == ([10, 20, 3], {"a": 10, "b": 13})


def test_a_live_agent_holds_what_the_depth_allowed(floor):
    floor.books.listings["BTC"].depth = THIN
    agent = floor.spawn(RULE, "live", capital=20_000)
    floor.start().bar(100, BUY)
    until(lambda: floor.held(agent) == pytest.approx(70))
    assert floor.sent() == [70]
    assert "order book had only 70" in floor.messages("position_trimmed")[0]
