"""Capital, halts, manual orders, quotes and stored state, on bars worked by hand."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.strategies.language import parse
from forven_core.trading import Trader

FREE = Costs(fee_bps=0, slippage_bps=0)
ALWAYS = "long_entry = close > 0\n"


def market(*bars):
    """Each bar is one price, or its open, high, low and close."""
    rows = np.array([np.broadcast_to(bar, 4) for bar in bars], float)
    return Market("M", Bars(3600 * np.arange(len(rows)), *rows.T, np.ones(len(rows))), 3600)


def trader_of(source, costs=FREE):
    return Trader(parse(source), market(100), costs, 1000)


def test_capital_moves_between_trades_and_is_no_profit_or_drawdown():
    trader = trader_of(ALWAYS + "max_bars = 2")
    trader.advance(market(100, 100))
    trader.set_capital(220)
    done = trader.advance(market(100, 100, 110, 110, 121))
    assert done.equity == pytest.approx([1100, 220, 242])
    assert done.returns == pytest.approx([0.1, 0, 0.1])
    assert done.pnl == pytest.approx([100, 0, 22])
    assert (trader.position.quantity, trader.engine.drawdown) == pytest.approx((2, 0))


def test_a_shrunk_entry_is_recorded():
    trader = trader_of(ALWAYS)
    (entry,) = trader.advance(market(100, 100), 0.25).scaled
    assert (entry.quantity, entry.scale, trader.position.quantity) == pytest.approx((10, 0.25, 2.5))
    with pytest.raises(ForvenError, match="from 0 to 1"):
        trader.advance(market(100, 100, 100), 1.5)
    assert trader.time == 7200


def test_a_refused_entry_is_reported_and_not_made():
    done = trader_of(ALWAYS + "size = 7").advance(market(100, 100, 120))
    assert ([each.check for each in done.refusals], done.fills) == (["order_size"], [])
    assert done.equity.tolist() == [1000, 1000]


def test_a_halt_lets_the_stop_fire_and_a_resume_enters_again():
    trader = trader_of(ALWAYS + "stop_loss = 5")
    trader.advance(market(100, 100))
    trader.halt()
    done = trader.advance(market(100, 100, 90, 90))
    assert [trade.exit_reason for trade in done.trades] == ["stop_loss"]
    assert [each.check for each in done.refusals] == ["kill_switch"]
    trader.resume()
    trader.advance(market(100, 100, 90, 90, 90))
    assert trader.position.quantity == pytest.approx(10)


def test_manual_orders_share_the_limits():
    trader = trader_of(ALWAYS + "size = 2")
    assert trader.engine.submit_order("buy", 45).accepted
    assert [each.check for each in trader.advance(market(100, 100)).refusals] == ["position_limit"]
    assert [(fill.side, fill.quantity) for fill in trader.flatten().fills] == [("sell", 45)]


def test_what_was_sold_by_hand_is_not_sold_again():
    trader = trader_of(ALWAYS + "stop_loss = 5")
    trader.advance(market(100, 100))
    trader.engine.submit_order("sell", 4)
    (trade,) = trader.advance(market(100, 100, 110, 90)).trades
    assert (trade.exit_price, trade.pnl, trader.position.quantity) == pytest.approx((98, -20, 0))


def test_acting_and_touching_are_not_repeated_by_the_bar():
    trader = trader_of(ALWAYS + "stop_loss = 5", Costs(fee_bps=0, slippage_bps=50))
    assert [fill.price for fill in trader.act(99, 101).fills] == [101]
    assert trader.act(99, 101).fills == trader.touch(97, 98).fills == []
    assert trader.position.stop == 96
    trader = Trader.restore(trader.state(), trader.strategy, market(100))
    (trade,) = trader.touch(95.5, 97).trades
    assert (trade.exit_price, trade.exit_reason) == (95.5, "stop_loss")
    assert trader.advance(market(100, (100, 101, 90, 92))).fills == []
    assert len(trader.act(92, 93).fills) == 1


def test_a_touch_does_not_raise_a_trailing_stop():
    trader = trader_of(ALWAYS + "trailing_stop = 5")
    trader.act(100, 100)
    trader.touch(110, 110)
    assert trader.position.stop == 95
    assert trader.advance(market(100, (100, 110, 99, 108))).fills == []
    assert trader.position.stop == 105


def test_a_stray_quote_opens_nothing():
    trader = trader_of(ALWAYS)
    assert [each.check for each in trader.act(9.9, 10).refusals] == ["price_sanity"]
    assert trader.position.quantity == 0


def test_resting_quotes_fill_once():
    trader = trader_of("bid = close - 1\nask = close + 1\nlots = 2")
    trader.act(99.9, 100.1)
    assert trader.quotes == pytest.approx((99, 101, 5))
    assert trader.touch(98.9, 99).fills == []
    assert [(fill.side, fill.price) for fill in trader.touch(98.8, 98.9).fills] == [("buy", 99)]
    assert [fill.side for fill in trader.advance(market(100, (100, 102, 98, 100))).fills] == ["sell"]
    assert trader.equity == pytest.approx(1010)


def test_a_hedged_strategy_acts_on_both_quotes():
    both = replace(market(100), others={"H": replace(market(50), name="H")})
    trader = Trader(parse(ALWAYS + "hedge = 'H'"), both, FREE, 1000)
    with pytest.raises(ForvenError, match="hedge"):
        trader.act(99, 100)
    trader.act(99, 100, hedge=(50, 51))
    assert [(leg.market, leg.quantity) for leg in trader.legs] == [("M", 5), ("H", -10)]


def test_a_ceiling_shrinks_an_entry_of_any_size_to_just_within_it():
    for ceiling in np.random.default_rng(0).uniform(1, 999, 200):
        trader = trader_of(ALWAYS, Costs())
        trader.act(99, 101.37, max_value=ceiling)
        assert ceiling - 1e-6 < trader.position.quantity * 101.37 <= ceiling


@pytest.mark.parametrize(("by_hand", "held"), [(1, 3), (3.01, 3.01)])
def test_a_ceiling_counts_what_was_bought_by_hand(by_hand, held):
    trader = trader_of(ALWAYS)
    trader.engine.submit_order("buy", by_hand)
    trader.act(100, 100, max_value=300)
    assert trader.position.quantity == pytest.approx(held)


def test_a_ceiling_covers_both_legs():
    both = replace(market(100), others={"H": replace(market(50), name="H")})
    trader = Trader(parse(ALWAYS + "hedge = 'H'"), both, FREE, 1000)
    trader.act(100, 100, hedge=(50, 50), max_value=400)
    assert [leg.quantity for leg in trader.legs] == pytest.approx([2, -4])


@pytest.mark.parametrize("restarted", [False, True])
def test_a_settlement_reported_late_is_still_paid(restarted):
    def perpetual(count, *times):
        funding = Series(np.array(times, int), np.array(times, int), np.full(len(times), 0.01))
        return replace(market(*[100] * count), instrument=Instrument.PERPETUAL, funding=funding)

    trader = Trader(parse(ALWAYS), perpetual(1), FREE, 1000)
    trader.advance(perpetual(2))
    if restarted:
        trader = Trader.restore(trader.state(), trader.strategy, perpetual(3, 7200))
    assert trader.advance(perpetual(3, 7200)).equity == pytest.approx([990])

    trader.advance(perpetual(40, 7200))
    backfilled = perpetual(41, 7200, 10_800)  # more than a day old
    if restarted:
        trader = Trader.restore(trader.state(), trader.strategy, backfilled)
    assert trader.advance(backfilled).equity == pytest.approx([990])


def test_a_state_of_version_1_opens():
    state = Path(__file__).with_name("trader_state_1.json").read_bytes()
    trader = Trader.restore(state, parse(ALWAYS + "stop_loss = 5"), market(100, 100, 110, 120))
    assert (trader.equity, trader.position.stop, trader.engine.open_orders()[0].price) == (1100, 95, 90)
    assert trader.advance(market(100, 100, 110, 120)).equity.tolist() == [1200]


def test_a_state_opens_only_with_its_own_strategy_and_bars():
    trader = trader_of(ALWAYS)
    trader.advance(market(100, 100))
    newer = json.dumps(json.loads(trader.state()) | {"version": 2}).encode()
    hedged = json.loads(trader.state())
    hedged["trader"]["books"]["engine"]["legs"][1]["quantity"] = 1
    for state, source, bars, complaint in (
        (json.dumps(hedged).encode(), ALWAYS, market(100, 100), "holds a hedge"),
        (trader.state(), ALWAYS + "size = 2", market(100, 100), "its own"),
        (trader.state(), ALWAYS, market(100), "lacks bars"),
        (trader.state()[:-9], ALWAYS, market(100, 100), "damaged"),
        (newer, ALWAYS, market(100, 100), "version 2"),
    ):
        with pytest.raises(ForvenError, match=complaint):
            Trader.restore(state, parse(source), bars)
