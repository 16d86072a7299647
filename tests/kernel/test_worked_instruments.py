"""The hand-worked cases of docs/simulator.md, on an account of 10,000."""

from dataclasses import replace

import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.errors import DataError, StrategyError
from forven_core.markets.bars import Bars, Market, Resolution, Series
from forven_core.markets.instrument import Instrument
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

HOUR = 3600
HEDGED = "hedge = 'H'\nlong_entry = volume == 0\n"
QUOTES = "bid = 99\nask = 101\n"


def market_of(rows, seconds=HOUR, steps=None, **rest):
    """A row is a price, or an open, high, low and close. Volume is the bar's number."""
    prices = np.array([np.broadcast_to(row, 4) for row in rows], float).T.copy()
    steps = np.array(steps or range(len(rows)))
    return Market("M", Bars(seconds * steps, *prices, steps.astype(float)), seconds, **rest)


def perpetual(rows, rates, seconds=HOUR):
    """`rates` are by the hour at which they settle."""
    time = (HOUR * np.array([*rates])).astype(int)
    funding = Series(time, time, np.array([*rates.values()]))
    return market_of(rows, seconds, instrument=Instrument.PERPETUAL, funding=funding)


def binary(rows, outcome):
    return market_of(rows, instrument=Instrument.BINARY, resolution=Resolution(HOUR * len(rows), outcome))


def run(text, market, fee=0.0, slippage=0.0, hedge=None, stop=None):
    market = replace(market, others={"H": hedge} if hedge else {})
    return Backtester(market, Costs(fee_bps=fee * 1e4, slippage_bps=slippage * 1e4)).run(parse(text), 0, stop)


def ends_with(amount):
    return pytest.approx(amount / 10_000 - 1, abs=5e-7)


@pytest.mark.parametrize(("side", "paid"), [("long", 3), ("short", -3)])
@pytest.mark.parametrize("minutes", [1, 5, 15, 30, 90])
def test_three_settlements_cost_the_same_on_bars_of_any_length(minutes, side, paid):
    market = perpetual([100] * (720 // minutes), {8: 1e-4, 9: 1e-4, 10: 1e-4}, 60 * minutes)
    result = run(f"{side}_entry = volume == {450 // minutes - 1}\nmax_bars = {180 // minutes}", market)
    assert [(each.entry_time, each.exit_time) for each in result.trades] == [(7.5 * HOUR, 10.5 * HOUR)]
    assert 10_000 * result.funding_paid == pytest.approx(paid)
    assert result.total_return == ends_with(10_000 - paid)
    assert result.buy_and_hold_return == ends_with(9997)


def test_a_settlement_at_an_open_belongs_to_the_position_before_it():
    result = run("long_entry = volume == 0\nmax_bars = 1", perpetual([100] * 4, {1: 0.01, 2: 0.002}))
    assert result.total_return == ends_with(9980)


@pytest.mark.parametrize(("rate", "left"), [(0.001, 9790), (-0.001, 9800)])
def test_a_stop_inside_a_bar_takes_the_worse_side_of_a_settlement(rate, left):
    market = perpetual([100, (100, 100, 95, 100)], {1.5: rate})
    assert run("long_entry = volume == 0\nstop_loss = 2", market).total_return == ends_with(left)


def test_funding_alone_can_ruin():
    result = run(
        "long_entry = volume == 0\nsize = 10", perpetual([100] * 6, dict.fromkeys(range(2, 6), 0.03))
    )
    assert result.equity == pytest.approx([1, 0.7, 0.4, 0, 0, 0])


@pytest.mark.parametrize(
    ("text", "price"),
    [
        ("long_entry = volume == 0\nsize = 10", 92.5),
        ("short_entry = volume == 0\nsize = 10", 107.5),
        ("long_entry = volume == 0\nsize = 50", 99),
        ("short_entry = volume == 0", 200),
    ],
)
def test_a_leveraged_position_is_liquidated_at_its_maintenance_margin(text, price):
    def reaching(extreme):
        return run(text, market_of([100, (100, max(extreme, 100), min(extreme, 100), 100), 100]))

    (trade,) = reaching(price).trades
    assert (trade.exit_reason, trade.exit_price, trade.net_return) == ("ruin", pytest.approx(price), -1)
    assert reaching(price + 0.01 * np.sign(100 - price)).total_return == pytest.approx(0)


@pytest.mark.parametrize(("side", "price"), [("long", 0.5), ("long", 0.9), ("short", 0.9)])
def test_a_binary_fee_is_kalshis_formula(side, price):
    costs = Costs(fee_bps=0, slippage_bps=0, binary_fee_bps=700)
    result = Backtester(binary([price] * 3, 1), costs).run(parse(f"{side}_entry = volume == 0"))
    shares, paid = result.trades[0].quantity, price if side == "long" else 1 - price
    assert result.fees_paid == pytest.approx(0.07 * shares * price * (1 - price))
    assert shares * paid + result.fees_paid == pytest.approx(1)


@pytest.mark.parametrize(
    ("levels", "bar", "documented", "pessimistic"),
    [
        ("stop_loss = 2", (100, 100, 95, 95), 98, 95),
        ("stop_loss = 2", (100, 100, 95, 99), 98, 98),
        ("stop_loss = 2", (97, 97, 95, 95), 97, 97),
        ("take_profit = 2", (100, 105, 100, 101), 102, 101),
        ("take_profit = 2", (100, 105, 100, 105), 102, 102),
    ],
)
def test_a_pessimistic_fill_is_at_the_close_unless_that_helps(levels, bar, documented, pessimistic):
    backtester = Backtester(market_of([100, 100, bar, 100]), Costs(fee_bps=0, slippage_bps=0))
    rule = parse(f"long_entry = volume == 0\n{levels}")
    prices = [backtester.with_fills(each).run(rule).trades[0].exit_price for each in (False, True)]
    assert prices == [documented, pessimistic]


@pytest.mark.parametrize(
    ("hours", "missing"),
    [
        ([8, 16, 24, 32, 40], 0),
        ([8, 16, 32, 40], 8),
        ([0, 8, 16, 17, 18, 19], 20),
        ([24, 32, 40], 16),
        ([], 40),
    ],
)
def test_missing_funding_is_counted_for_either_leg(hours, missing):
    market = perpetual([100] * 40, dict.fromkeys(hours, 1e-4))
    assert run("long_entry = volume == 0", market).bars_missing_funding == missing
    assert run(HEDGED, market_of([100] * 40), hedge=market).bars_missing_funding == missing


@pytest.mark.parametrize(("outcome", "left"), [(0, 11_126.85), (1, 5000)])
def test_a_binary_short_buys_no_shares(outcome, left):
    result = run("short_entry = volume == 0\nsize = 0.5", binary([0.2] * 3, outcome), 0.01, 0.01)
    (trade,) = result.trades
    assert (trade.entry_price, 10_000 * trade.quantity) == pytest.approx((0.192, 6126.85))
    assert (trade.exit_reason, trade.exit_price, result.total_return) == (
        "resolution",
        outcome,
        ends_with(left),
    )
    assert result.buy_and_hold_return == pytest.approx(outcome / 0.2 - 1)
    assert result.exposure[1] == pytest.approx(-4901.48 / 9901.48)


def test_a_binary_stake_is_capped_and_its_outcome_hidden_from_a_test_that_stops_early():
    market, text = binary([0.2, 0.2, 0.3, 0.3], 1), "long_entry = volume == 0\nsize = 3"
    assert run(text, market).total_return == ends_with(50_000)
    early = run(text, market, stop=3)
    assert [early.total_return, early.buy_and_hold_return] == [ends_with(15_000)] * 2


def test_a_hedge_is_sized_and_charged_leg_by_leg():
    text = HEDGED + "size = 1.01\nhedge_ratio = 1.5\nmax_bars = 1"
    result = run(text, market_of([100, 100, 110]), 0.01, hedge=market_of([50, 50, 52]))
    assert 10_000 * result.trades[0].quantity == pytest.approx(40)
    assert 10_000 * result.fees_paid == pytest.approx(40 + 60 + 44 + 62.4)
    assert result.total_return == ends_with(9953.60)


def test_while_the_hedge_has_no_bar_entries_are_dropped_and_exits_wait():
    market, hedge = market_of([100] * 6), market_of([50] * 4, steps=[0, 2, 4, 5])
    assert not run(HEDGED, market, hedge=hedge).trades
    (trade,) = run(
        "hedge = 'H'\nlong_entry = volume == 1\nlong_exit = volume == 2", market, hedge=hedge
    ).trades
    assert (trade.entry_time, trade.exit_time) == (2 * HOUR, 4 * HOUR)


def test_a_hedged_stop_reads_both_closes_and_fills_at_the_next_open():
    market = market_of([100, (100, 100, 80, 90), 100, 100, 100])
    result = run(HEDGED + "stop_loss = 3", market, hedge=market_of([50, (50, 50, 45, 45), 52, 53, 60]))
    assert [(each.exit_time, each.exit_reason) for each in result.trades] == [(3 * HOUR, "stop_loss")]
    assert result.total_return == ends_with(10_000 - 100 * 3)


def test_a_hedge_that_resolves_ends_the_trade():
    result = run(HEDGED, market_of([100, 100, 104, 200]), hedge=binary([0.6] * 3, 0))
    assert result.trades[0].exit_reason == "resolution"
    assert result.total_return == ends_with(50 * 104 + 5000 / 0.4)


def test_a_hedge_on_other_bars_is_refused():
    with pytest.raises(DataError, match="do not open together"):
        run(HEDGED, market_of([100] * 4), hedge=market_of([50] * 2, 2 * HOUR))


def test_both_quotes_fill_in_one_bar():
    result = run(QUOTES + "size = 1.001\nlots = 2", market_of([100, (100, 102, 98, 100)]), 0.001)
    (trade,) = result.trades
    assert (trade.entry_price, trade.exit_price, 10_000 * trade.quantity) == pytest.approx((99, 101, 50))
    assert 10_000 * result.fees_paid == pytest.approx(4.95 + 5.05)
    assert result.total_return == ends_with(10_090)


def test_a_touch_is_no_fill_and_a_gap_fills_at_the_quote():
    assert not run(QUOTES, market_of([100, (100, 101, 99, 100)])).trades
    assert run(QUOTES, market_of([100, 90])).total_return == ends_with(10_000 - 100 * 9)


def test_skew_lowers_both_quotes_and_the_cap_holds():
    dip = (100, 100, 90, 100)
    result = run(QUOTES + "lots = 2\nskew = 1", market_of([100, dip, dip, dip]))
    assert (result.trades[0].entry_price, 10_000 * result.trades[0].quantity) == pytest.approx((98.75, 100))
    assert result.exposure[:3] == pytest.approx([0, 5000 / 10_050, 10_000 / 10_125])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUOTES + "stop_loss = 1", "line 3: stop_loss does not go with resting quotes"),
        (HEDGED + "bid = 99", "line 1: hedge does not go with"),
        (QUOTES + "lots = 2.5", "whole number"),
        (QUOTES + "lots = 1001", "at most 1,000"),
        ("bid = close > 1", "needs a number"),
        ("long_entry = True\nskew = 1", "does nothing without ask or bid"),
        ("long_entry = True\nhedge_ratio = 1", "does nothing without hedge"),
        ("long_entry = True\nhedge = close", "not a name in quotes"),
    ],
)
def test_lines_that_would_be_ignored_or_misread_are_refused(text, message):
    with pytest.raises(StrategyError, match=message):
        parse(text)


def test_a_hedged_strategy_says_so_and_survives_printing():
    strategy = parse('hedge = "ETH"\nhedge_ratio = -2\nlong_entry = close > hedge + other("SOL")')
    assert (strategy.hedge, strategy.others, strategy.rests_quotes) == ("ETH", ("ETH", "SOL"), False)
    assert parse(strategy.text).program == strategy.program
    assert (parse(QUOTES).hedge, parse(QUOTES).rests_quotes) == (None, True)
