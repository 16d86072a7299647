"""What a Trader does for the floor: funding bar by bar, a ceiling, and a venue that fills less."""

from dataclasses import replace

import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from forven_core.trading import Trader

FREE, HOUR, MIDNIGHT = Costs(fee_bps=0, slippage_bps=0), 3600, 1_700_006_400


def flat_market(step, count, settlements=(), rate=0.0001):
    stamps, times = MIDNIGHT + step * np.arange(count), MIDNIGHT + np.array(settlements, np.int64)
    bars = Bars(stamps, *(np.full(count, 100.0) for _ in range(4)), np.arange(count, dtype=float))
    return Market(
        "P",
        bars,
        step,
        instrument=Instrument.PERPETUAL,
        funding=Series(times, times, np.full(len(times), rate)),
    )


@pytest.mark.parametrize("step", [60, 900, 1800])
def test_ten_thousand_held_from_half_past_seven_to_half_past_ten_pays_three(step):
    market = flat_market(step, 12 * HOUR // step, [HOUR * n for n in range(1, 12)])
    entry, leave = (int(hours * HOUR) // step - 1 for hours in (7.5, 10.5))
    rule = parse(f"long_entry = volume == {entry}\nlong_exit = volume == {leave}")
    trader = Trader(rule, market.before(MIDNIGHT + HOUR), FREE, 10_000)
    for closed in range(MIDNIGHT + HOUR, MIDNIGHT + 12 * HOUR, step):
        trader.advance(market.before(closed))
    assert trader.equity == pytest.approx(9997)
    assert Backtester(market, FREE).run(rule).funding_paid * 10_000 == pytest.approx(3)


def test_a_settlement_that_is_published_late_is_still_paid():
    market = flat_market(HOUR, 12, [5 * HOUR])
    unaware = replace(market, funding=market.funding.before(MIDNIGHT))
    trader = Trader(parse("long_entry = close > 0"), unaware.before(MIDNIGHT + HOUR), FREE, 10_000)
    for hour in range(2, 12):
        trader.advance((market if hour > 8 else unaware).before(MIDNIGHT + hour * HOUR))
    assert trader.equity == pytest.approx(9999)


def test_a_trimmed_trade_is_sat_out_and_the_next_is_whole():
    market = flat_market(HOUR, 12)
    trader = Trader(
        parse("long_entry = close > 0\nmax_bars = 3"), market.before(MIDNIGHT + HOUR), FREE, 10_000
    )
    trader.act(100, 100, max_value=5000)
    held = [trader.position.quantity]
    trader.trim(20, 100)
    held.append(trader.position.quantity)
    trader.trim(0, 100)
    for hour in (2, 3, 4):
        trader.advance(market.before(MIDNIGHT + hour * HOUR))
        trader.act(100, 100)
        held.append(trader.position.quantity)
    assert held == pytest.approx([50, 20, 0, 0, 100])
