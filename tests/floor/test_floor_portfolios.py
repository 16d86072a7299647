"""Portfolios and hedged rules under the floor, from paper to a local exchange."""

from contextlib import contextmanager

import pytest
from floor_rig import BUY, SELL, FloorRig, certified, promote, until
from gateway_rig import check_books

from daemon.floor import controls
from daemon.floor.parity import parity
from forven_core.promotion import RefusedError
from forven_core.promotion.decisions import UnconfirmedError
from forven_core.store.pushes import OutsideModel
from swarm.lifecycle.factory import AgentFactory

COINS = ("BTC", "ETH", "SOL")
# Volume is the signal: 1 is flat, 6 a weight of 0.5, and 0 a short of 0.1.
WEIGHTS = "weight = (volume - 1) / 10"
HEDGED = f"long_entry = volume == {BUY}\nlong_exit = volume == {SELL}\nhedge = 'ETH'\nsize = 0.4"
CAUSES = ("data", "signal", "fill", "fee", "funding")


@contextmanager
def running(home, text=WEIGHTS, stage="live", members=COINS, account="binance", **terms):
    with FloorRig(account, home, COINS) as rig:
        rig.store.markets.group("U", members)
        agent = rig.spawn(text, stage, markets=["U"], **terms)
        rig.spawn("long_entry = volume < 0", markets=["SOL"], capital=1)  # so that SOL is always fed
        yield rig.start(), agent


def bar(rig, *volumes, close=100.0):
    rig.roll(coins=())
    for coin, volume in zip(COINS, volumes, strict=False):
        rig.end_bar(close, volume, coin)
    until(lambda: all(rig.price(coin).closed_at == rig.forming for coin in COINS[: len(volumes)]))
    rig.settle()


def at_venue(rig):
    return [float(rig.books.coins(coin)) for coin in COINS]


def explained(rig, agent):
    found = parity(rig.store, agent, rig.config.floor)
    assert sum(getattr(found, cause) for cause in CAUSES) == pytest.approx(found.difference, abs=1e-12)
    return found


@pytest.mark.parametrize("text", [WEIGHTS, "long_entry = cross_rank(volume) > 0.6\nmax_bars = 1"])
def test_on_paper_it_does_as_its_backtest(forven_home, text):
    with running(forven_home, text, "paper") as (rig, agent):
        for close, volumes in ((100, (4, 0, 2)), (103, (2, 3, 2)), (101, (1, 3, 5)), (102, (1, 1, 1))):
            bar(rig, *volumes, close=close)
        until(lambda: rig.roster.get(agent).summary.until == rig.forming)
        found = explained(rig, agent)
        assert abs(found.backtest_return) > 1e-3 and found.matched_trades == found.backtest_trades > 0
        assert [getattr(found, cause) for cause in CAUSES] == pytest.approx([0] * 5, abs=1e-10)


@pytest.mark.parametrize("account", ["binance", "hyperliquid"])
def test_a_rotation_at_the_ceiling_sells_first_and_keeps_far_stops(forven_home, account):
    with running(forven_home, account=account, ceiling=10_000) as (rig, agent):
        bar(rig, 1, 1, 11)
        assert at_venue(rig) == pytest.approx([0, 0, 99.5], abs=0.03)
        bar(rig, 10, 0, 1)
        assert at_venue(rig) == pytest.approx([89.5, -9.95, 0], abs=0.1)
        assert [order.coin for order in rig.books.received if not order.trigger][:2] == ["SOL", "SOL"]
        stops = [[(stop.left, stop.trigger) for stop in rig.books.stops(coin)] for coin in COINS]
        assert stops == [[(-rig.books.coins("BTC"), 70)], [(-rig.books.coins("ETH"), 130)], []]
        assert not rig.messages("position_trimmed")
        found = explained(rig, agent)
        fees = sum(float(each.fee) for each in found.fills)
        assert found.forward_return == pytest.approx(-fees / 10_000, rel=0.01)
        check_books(rig.books, rig.gateway(account))


def test_pushed_weights_reach_the_venue_at_the_next_open_and_are_closed_when_stale(forven_home):
    with FloorRig("binance", forven_home, COINS) as rig:
        text = 'weight = pushed("forest", "2h")'
        rig.store.markets.group("U", COINS)
        rule = certified(rig.store, rig.config, text, ["U"])
        rig.store.pushes.register(OutsideModel("forest", rule, list(COINS), 1))
        agent = rig.spawn(text, "live", markets=["U"])
        rig.start()
        rig.store.pushes.add("forest", {"BTC": 0.2, "ETH": -0.1})
        rig.wait(5)
        assert at_venue(rig) == [0, 0, 0]
        for expected in ([20, -10, 0], [20, -10, 0], [0, 0, 0]):
            bar(rig, 1, 1, 1)
            assert at_venue(rig) == pytest.approx(expected, abs=0.1)
        assert explained(rig, agent).signal == pytest.approx(0, abs=1e-9)


def test_changes_below_the_minimum_add_up_until_they_can_be_sent(forven_home):
    with running(forven_home, capital=1000) as (rig, agent):
        for step in range(8):  # each is worth 4, and the smallest order 10
            bar(rig, 3 + 0.04 * step, 1, 1)
            assert rig.held(agent) - at_venue(rig)[0] < 0.11
        assert len(rig.sent()) == 3
        assert not rig.messages("position_trimmed")


def test_a_late_member_is_waited_for_briefly_and_traded_when_it_comes(forven_home):
    with running(forven_home) as (rig, _):
        bar(rig, 2, 2, 2)
        listed, late = rig.exchange.history["SOL"].bars, rig.forming
        withheld = listed.pop(late)  # or polling would find it
        bar(rig, 3, 3)
        assert at_venue(rig) == pytest.approx([10, 10, 10], abs=0.1)
        rig.wait(20)
        assert at_venue(rig) == pytest.approx([20, 20, 10], abs=0.1)
        listed[late] = (*withheld[:4], 4)
        rig.end_bar(100.0, 4, "SOL")
        rig.await_bar()
        assert at_venue(rig) == pytest.approx([20, 20, 30], abs=0.1)


def test_a_new_member_is_held_at_zero_until_a_person_approves_it(forven_home):
    with running(forven_home, members=COINS[:2]) as (rig, agent):
        rig.store.markets.group("U", ["SOL"])
        rig.wait(5)
        bar(rig, 2, 2, 2)
        assert at_venue(rig) == pytest.approx([10, 10, 0], abs=0.1)
        strategy = rig.roster.get(agent).strategy_id
        with pytest.raises(UnconfirmedError, match="would also trade SOL"):
            controls.set_ceiling(rig.store, rig.config, strategy, 50_000)
        rig.stop()
        controls.promotion.set_ceiling(rig.store, strategy, 50_000, "GO LIVE", rig.config.floor)
        rig.start()
        bar(rig, 2, 2, 2)
        assert at_venue(rig) == pytest.approx([10, 10, 10], abs=0.1)


def test_an_entry_rule_on_a_universe_trades_live_in_equal_shares(forven_home):
    with running(forven_home, f"long_entry = volume == {BUY}\nlong_exit = volume == {SELL}") as (rig, agent):
        bar(rig, BUY, 1, BUY)
        assert at_venue(rig) == pytest.approx([33.3, 0, 33.3], abs=0.1)
        rig.quote(69.0, "SOL")  # through its protective stop
        rig.wait(5)
        until(lambda: [each.market for each in rig.roster.get(agent).summary.positions] == ["BTC"])
        bar(rig, SELL, 1, 1)
        assert at_venue(rig) == [0, 0, 0]
        assert explained(rig, agent).forward_return == pytest.approx(-0.31 / 3, abs=0.005)


@pytest.mark.parametrize(
    ("weight", "refused"),
    [
        ("roc(close, 5)", True),
        ("cross_rank(close) - 0.5", True),
        ("min(0.5, roc(close, 5))", True),
        ("max(roc(close, 5), 0) / volatility(20) / members()", False),
        ("ema(clip(roc(close, 5), 0, 1), 3) * (1 - cross_rank(close))", False),
        ("0.5 if close > sma(close, 9) else 0", False),
    ],
)
def test_a_weight_that_can_be_negative_cannot_go_live_on_spot(forven_home, weight, refused):
    with FloorRig("binance-spot", forven_home) as rig:
        strategy = certified(rig.store, rig.config, f"weight = {weight}")
        AgentFactory(rig.store, rig.config).from_stored(strategy)
        if refused:
            with pytest.raises(RefusedError, match="weight can be negative"):
                promote(rig.store, rig.config, strategy, "binance-spot")
        else:
            promote(rig.store, rig.config, strategy, "binance-spot")
        assert bool(rig.store.approvals.live_grant(strategy)) != refused


def test_a_hedged_rule_trades_both_legs_and_one_that_does_not_fill_unwinds_the_other(forven_home):
    with FloorRig("binance", forven_home, COINS[:2]) as rig:
        agent = rig.spawn(HEDGED, "live")
        rig.start().bar(volume=BUY)
        long, short = (rig.books.coins(coin) for coin in rig.coins)
        assert long > 15 and float(short) == pytest.approx(-float(long), abs=0.02)
        assert all(rig.books.stops(coin) for coin in rig.coins)
        rig.bar(volume=SELL)
        assert not any(rig.books.coins(coin) for coin in rig.coins)

        rig.books.listings["ETH"].at_open_interest_cap = True
        rig.bar(volume=BUY)
        assert rig.books.coins("BTC") > 15
        rig.wait(65)
        until(lambda: rig.wait(1) or not rig.books.coins("BTC"))
        assert "closed both legs" in rig.messages("position_trimmed")[0]
        sent = rig.sent()
        rig.bar(volume=BUY)  # It sits out the rest of that trade.
        assert rig.sent() == sent
        rig.books.listings["ETH"].at_open_interest_cap = False
        rig.bar(volume=SELL)
        rig.bar(volume=BUY)
        assert rig.books.coins("BTC") > 0 > rig.books.coins("ETH")
        explained(rig, agent)
        check_books(rig.books, rig.gateway("binance"))
