"""Live agents and their venue, from approval to the kill switch."""

from decimal import Decimal as D

import pytest
from exchange_books import Partial
from floor_rig import BUY, RULE, SELL, SHORT, promote, until

from daemon.floor import halting
from daemon.floor.gateway.journal import Journal
from daemon.floor.status import status
from daemon.floor.watchlist import WatchlistReader
from forven_core.errors import ForvenError
from forven_core.store.books import Books

WIDE = "long_entry = volume == 7\nlong_exit = volume == 8\n"


@pytest.mark.parametrize("account", ["binance", "hyperliquid"])
def test_from_a_certificate_to_the_kill_switch(open_floor, account):
    floor = open_floor(account)
    floor.books.cash = D(10_000)
    agent, paper = floor.spawn(capital=20_000), floor.spawn(WIDE)
    strategy = floor.roster.get(agent).strategy_id
    floor.start()
    for volume in (BUY, SELL, 1):
        floor.bar(100, volume)
    assert floor.store.forward.get(strategy, "paper").trades == 1

    promote(floor.store, floor.config, strategy)
    floor.wait(5)
    floor.bar(100, BUY)
    assert (floor.roster.get(agent).stage, floor.held(agent) > 0, floor.books.received) == (
        "shadow",
        True,
        [],
    )

    promote(floor.store, floor.config, strategy, account, ceiling=9000)
    floor.wait(5)
    floor.bar(100)
    live = floor.roster.get(agent)
    assert (live.stage, live.capital, floor.held(agent), floor.books.received) == (
        "live_graduated",
        9000,
        0,
        [],
    )

    floor.bar(100, BUY)
    assert floor.sent() == [89.54]  # 9,000 at the ask of 100.01, with room for 0.5% of slippage
    assert [(stop.size, stop.trigger) for stop in floor.books.stops("BTC")] == [(D("-89.54"), D("80.01"))]

    floor.wait(10)
    floor.quote(88)
    for _ in range(2):
        floor.wait(10)
    assert (status(floor.store, floor.config).risk[0].strikes, floor.at_venue()) == (2, 89.54)
    floor.wait(10)
    found = status(floor.store, floor.config)
    assert (found.halted, found.halt.source, found.positions) == (True, "the kill switch", [])
    assert (floor.at_venue(), floor.books.stops("BTC"), floor.held(agent)) == (0, [], 0)

    floor.books.trade_by_hand("BTC", 1)
    floor.wait(61)
    assert floor.at_venue() == 0

    floor.stop()
    floor.start()
    for volume in (SELL, BUY, 1):
        floor.bar(88, volume)
    assert (floor.at_venue(), floor.held(agent), floor.held(paper) > 0) == (0, 0, True)
    assert floor.roster.get(paper).summary.positions[0].entry_price == pytest.approx(88 * 1.0002)

    assert halting.resume(floor.store, floor.config, True, found.halt.id).high_water_reset == [account]
    floor.wait(2)
    floor.bar(88, BUY)
    for _ in range(3):
        floor.wait(10)
    assert (floor.at_venue() > 0, floor.store.control.halted()) == (True, None)
    assert floor.messages("floor.fault") == []


def test_a_target_is_taken_at_the_touch_and_a_reversal_is_followed(floor):
    agent = floor.spawn(stage="live")
    floor.start().bar(100, BUY)
    floor.quote(130.01)
    floor.settle()
    assert floor.at_venue() > 0
    floor.quote(130.03)
    floor.settle()
    assert (floor.at_venue(), Books(floor.store).trades(agent)[0]["exit_reason"]) == (0, "take_profit")
    floor.bar(130, BUY)
    floor.bar(130, SHORT)
    assert floor.at_venue() == pytest.approx(floor.held(agent), abs=0.01)
    assert floor.at_venue() < 0


def test_a_stop_that_fired_unseen_closes_the_agent_and_nothing_reopens(floor):
    agent = floor.spawn(RULE.replace("volume == 7", "volume > 1"), "live")
    floor.start().bar(100, BUY)
    floor.bar(100, BUY)
    floor.books.move("BTC", 79)
    floor.books.move("BTC", 100)
    floor.wait(2)
    assert (floor.held(agent), floor.at_venue(), len(floor.sent())) == (0, 0, 1)
    assert Books(floor.store).trades(agent)[-1]["exit_price"] == 79


def test_an_agent_with_no_stop_does_not_move_the_others_stop_away(floor):
    floor.spawn("short_entry = volume == 9\n", "live")
    floor.spawn(stage="live")
    floor.start().bar(100, SHORT)
    stops = sorted((float(stop.trigger), float(stop.size)) for stop in floor.books.stops("BTC"))
    assert stops == [(119.99, -floor.at_venue() / 2), (130, -floor.at_venue() / 2)]
    floor.quote(69)  # the other takes its profit, and the protective stop follows the price
    floor.settle()
    (stop,) = floor.books.stops("BTC")
    assert (float(stop.size), float(stop.trigger)) == (-floor.at_venue(), 89.7)


def test_a_rule_with_no_stop_has_a_far_one_that_gives_way_to_a_slow_fall_and_not_to_a_gap(floor):
    agent = floor.spawn("long_entry = volume > 1\nlong_exit = volume == 1", "live")
    floor.start().bar(100, BUY)
    for price, stop in ((100, 70), (80, 56), (60, 42)):  # all within one bar
        floor.quote(price)
        floor.wait(2)
        assert [(float(each.size), each.trigger) for each in floor.books.stops("BTC")] == [(-99.94, stop)]
    floor.stop()
    floor.books.move("BTC", 41)
    assert floor.at_venue() == 0
    floor.start().bar(41, BUY)
    assert (floor.held(agent), floor.sent()) == (0, [99.94])


def test_a_refused_or_part_filled_entry_is_reflected_in_the_agent(floor):
    small, large = floor.spawn(stage="live", capital=5), floor.spawn("long_entry = volume == 8", "live")
    floor.start().bar(100, BUY)
    assert (floor.held(small), floor.sent()) == (0, [])
    assert "minimum" in floor.messages("position_trimmed")[0]
    floor.books.partials.extend([Partial(D("0.4")), *[Partial(D(0))] * 99])
    floor.bar(100, SELL)
    floor.wait(61)
    floor.wait(31)
    assert floor.held(large) == pytest.approx(floor.at_venue()) == 39.97
    sent = floor.sent()
    floor.bar(100, SELL)
    assert floor.sent() == sent


def test_a_leveraged_entry_is_shrunk_to_its_ceiling(floor):
    agent = floor.spawn(WIDE + "size = 3", "live", capital=1000, ceiling=2010)
    floor.start().bar(100, BUY)
    assert (floor.sent(), floor.held(agent)) == ([19.99], pytest.approx(2000 / 100.01))


@pytest.mark.parametrize("ending", ["retired", "archived"])
def test_an_agent_that_has_gone_is_closed_on_the_venue(floor, ending):
    agent = floor.spawn(stage="live")
    floor.start().bar(100, BUY)
    floor.stop()
    assert "nothing is watching" in status(floor.store, floor.config).problems[0]
    if ending == "retired":
        floor.coordinator.retire(agent)
        floor.coins = ()
    else:
        floor.store.strategies.move(floor.roster.get(agent).strategy_id, "archived", "A test.")
        floor.coins = ()
    floor.exchange.sockets_up = False
    floor.start()
    assert (floor.at_venue(), floor.books.stops("BTC")) == (0, [])


def test_an_entry_decided_before_a_crash_is_not_sent_at_another_price(floor):
    agent = floor.spawn(stage="live")
    floor.start().bar()
    floor.stop()
    floor.roll(100, BUY)
    floor.exchange.wait(5)
    floor.fetch("BTC")
    floor.coordinator.act({"BTC": (99.99, 100.01)})
    assert floor.held(agent) > 0
    floor.books.move("BTC", 102)
    floor.start()
    assert (floor.held(agent), floor.sent()) == (0, [])


def test_a_restart_sends_nothing_again(floor):
    agent = floor.spawn(stage="live")
    floor.start().bar(100, BUY)
    floor.stop()
    floor.start().bar(100, BUY)
    assert (len(floor.books.received), floor.held(agent)) == (2, pytest.approx(floor.at_venue(), abs=0.01))


def test_a_mismatch_found_on_schedule_blocks_entries(floor):
    agent = floor.spawn(stage="live")
    floor.start().wait(5)
    for volume in (BUY, SELL):
        floor.bar(100, volume)
    floor.wait(5)
    floor.books.trade_by_hand("BTC", 1)
    floor.wait(500)
    assert floor.messages("gateway.blocked") == []
    floor.wait(101)
    assert "the venue 1" in floor.messages("gateway.blocked")[0]
    floor.wait(2)
    floor.bar(100, BUY)
    assert (floor.held(agent), floor.at_venue(), floor.roster.get(agent).summary.trades) == (0, 1, 1)


def test_the_daily_halt_blocks_entries_until_the_next_day(floor):
    floor.books.cash = D(10_000)
    holder, late = floor.spawn(WIDE, "live"), floor.spawn("long_entry = volume == 9", "live")
    floor.start().bar(100, BUY)
    floor.quote(94)
    floor.wait(10)
    floor.wait(2)
    floor.bar(94, SHORT)
    found = status(floor.store, floor.config)
    assert (found.halted, found.risk[0].daily_halt, floor.held(holder) > 0, floor.held(late)) == (
        False,
        True,
        True,
        0,
    )
    floor.wait(86_400)
    assert Journal.of_all(floor.store)["binance"].state().blocks == {}


def test_the_kill_switch_needs_no_agent(floor, monkeypatch):
    floor.books.cash = D(10_000)
    floor.spawn(WIDE, "live")
    floor.start().bar(100, BUY)

    def fail(*_):
        raise ForvenError("It is down.")

    for method in ("advance", "trim", "touch", "act"):
        monkeypatch.setattr(floor.executor, method, fail)
    floor.quote(85)
    for _ in range(3):
        floor.wait(10)
    until(lambda: floor.at_venue() == 0)
    assert "It is down." in floor.messages("floor.fault")[0]


def test_no_entry_goes_while_the_kill_switch_has_no_balance_to_go_by(floor):
    floor.books.cash = D(0)
    agent = floor.spawn(stage="live")
    floor.start().wait(5)
    floor.bar(100, BUY)
    assert (floor.held(agent), floor.sent()) == (0, [])
    assert "No balance has been read" in floor.messages("gateway.blocked")[0]
    floor.books.cash = D(100_000)
    floor.wait(11)
    floor.wait(2)
    for volume in (SELL, BUY):  # it sits out the trade that it missed
        floor.bar(100, volume)
    assert floor.at_venue() > 0


def test_the_kill_switch_acts_after_a_restart_at_which_the_agents_cannot_be_read(floor, monkeypatch):
    floor.books.cash = D(10_000)
    floor.spawn(WIDE, "live")
    floor.start().bar(100, BUY)
    floor.stop()

    def fail(_):
        raise ForvenError("It is unreadable.")

    monkeypatch.setattr(WatchlistReader, "read", fail)
    floor.books.move("BTC", 85)
    floor.coins, floor.exchange.sockets_up = (), False
    floor.start()
    for _ in range(3):
        floor.wait(10)
    assert (floor.at_venue(), floor.store.control.halted().source) == (0, "the kill switch")
