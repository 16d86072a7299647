"""Each cause planted alone, and its share against a value worked by hand."""

from decimal import Decimal as D

import pytest
from floor_rig import BUY, HOUR, SELL
from typer.testing import CliRunner

from daemon.floor.parity import parity
from forven_actors.cli.main import app

RULE = "long_entry = volume == 7\nlong_exit = volume == 8\n"
CAUSES = ("data", "signal", "fill", "fee", "funding")
# A tenth of a per cent a side, as the local exchange charges. It fills at the middle, so with no slippage.
COSTS = {"fee_bps": 10, "slippage_bps": 0}
WHOLE_TRADE = (10 - 0.21) / 100.1  # from 100 to 110


@pytest.fixture
def floor(open_floor):
    return open_floor(costs=COSTS)


def trade(floor, meanwhile=lambda: None):
    floor.bar(100, BUY)
    floor.bar(100)
    meanwhile()
    floor.bar(110, SELL)
    floor.bar(110)


def assert_only(floor, agent, tolerance=1e-12, **shares):
    found = parity(floor.store, agent)
    assert {name: getattr(found, name) for name in CAUSES} == pytest.approx(
        dict.fromkeys(CAUSES, 0) | shares, abs=tolerance
    )
    assert sum(getattr(found, name) for name in CAUSES) == pytest.approx(
        found.forward_return - found.backtest_return
    )
    return found


def test_paper_equals_its_backtest_and_shadow_differs_by_the_spread(floor, monkeypatch):
    paper, shadow = floor.spawn(RULE), floor.spawn(RULE + "max_bars = 99", "shadow")
    trade(floor.start())
    assert assert_only(floor, paper).forward_return == pytest.approx(WHOLE_TRADE)
    assert_only(floor, shadow, fill=(9.98 - 0.21) / (100.01 * 1.001) - WHOLE_TRADE)
    monkeypatch.setenv("FORVEN_HOME", str(floor.store.home))
    shown = (
        CliRunner()
        .invoke(app, ["parity", floor.roster.get(shadow).strategy_id], catch_exceptions=False)
        .stdout
    )
    assert ["fill", "-0.021%"] in [line.split()[:2] for line in shown.splitlines()]


def test_a_bar_that_the_feed_never_had_is_data(floor):
    agent = floor.spawn(RULE)
    floor.exchange.sockets_up = False
    floor.roll(100, BUY)
    lost = floor.forming - HOUR, floor.exchange.history["BTC"].bars.pop(floor.forming - HOUR)
    for close, volume in [(110, SELL), (110, 1)]:
        floor.roll(close, volume)
    floor.exchange.wait(10)
    floor.start().await_bar()
    floor.stop()
    assert_only(floor, agent)
    floor.exchange.candle(*lost)
    floor.fetch("BTC")
    assert_only(floor, agent, data=-WHOLE_TRADE)


def test_an_entry_skipped_in_a_halt_is_signal(floor):
    agent = floor.spawn(RULE, "live")
    floor.store.control.halt("A test.", "me")
    trade(floor.start())
    assert assert_only(floor, agent, signal=-WHOLE_TRADE).forward_trades == 0


# The order is sized at the ask and rounded down to the venue's step, which is worth this much of a signal.
ROUNDING = 3e-5


def test_a_venues_higher_fee_is_fee(floor):
    agent = floor.spawn(RULE, "live")
    floor.books.fee_rate = D("0.003")
    trade(floor.start())
    assert_only(floor, agent, ROUNDING, fee=-0.002 * 210 / 100.1)


def test_a_payment_that_the_rates_do_not_show_is_funding(floor):
    agent = floor.spawn(RULE, "live")
    trade(floor.start(), lambda: floor.books.pay_funding("BTC", "0.01"))
    found = assert_only(floor, agent, ROUNDING, funding=-1 / 100.1)
    assert [(each.kind, each.price) for each in found.fills if each.quantity] == [
        ("order", 100),
        ("order", 110),
    ]


def test_a_trade_rolled_into_the_next_saves_its_fees(floor):
    agent = floor.spawn(RULE + "max_bars = 1", "live")
    floor.start()
    for volume in (BUY, BUY, 1, 1):
        floor.bar(100, volume)
    found = assert_only(floor, agent, 1e-4, fee=0.002)
    assert (found.backtest_trades, found.matched_trades) == (2, 2)
