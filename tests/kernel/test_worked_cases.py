"""Small backtests whose results can be checked by hand. Volume carries the signal."""

import json
from pathlib import Path

import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

CASES = json.loads(Path(__file__).with_name("worked_cases.json").read_text())
FREE = Costs(fee_bps=0, slippage_bps=0)


def market_of(rows, hours=None):
    stamps = 3600 * np.array(hours or range(len(rows)))
    return Market("worked", Bars(stamps, *np.array(rows, dtype=float).T), 3600)


def run(text, prices, costs=FREE, hours=None):
    """On bars that each trade at one price."""
    market = market_of([[price] * 4 + [1] for price in prices], hours)
    return Backtester(market, costs).run(parse(text))


@pytest.mark.parametrize("skip", [True, False], ids=["skipping", "stepping"])
@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_worked_case(case, skip):
    market = market_of(case["bars"], case.get("hours"))
    costs = Costs(fee_bps=case["fee_bps"], slippage_bps=case["slippage_bps"])
    result = Backtester(market, costs).run(parse(case["strategy"]), skip=skip)

    bar = market.bars.count_before
    assert [
        {
            "side": trade.side,
            "entry_bar": bar(trade.entry_time),
            "entry_price": pytest.approx(trade.entry_price),
            "exit_bar": bar(trade.exit_time),
            "exit_price": pytest.approx(trade.exit_price),
        }
        for trade in result.trades
    ] == case["trades"]
    for figure in case.keys() & {"total_return", "max_drawdown"}:
        assert getattr(result, figure) == pytest.approx(case[figure], abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "long_entry = close > 0\nlong_exit = close > 0",
        "long_entry = close > 0\nshort_entry = close > 0",
        "long_entry = sma(close, 5) > 0",
        "long_entry = not sma(close, 5) < 0",
        "long_entry = close > 0\nstop_loss = sma(close, 5)",
    ],
)
def test_blocked_and_unwarmed_entries_do_not_trade(text):
    assert run(text, [100] * 5).trades == []


def test_a_ruined_account_stays_at_zero():
    result = run("long_entry = close > 0\nsize = 5", [100, 100, 70, 200, 300])
    assert result.equity.tolist() == [1, 1, 0, 0, 0]
    assert [trade.exit_reason for trade in result.trades] == ["ruin"]
    assert (result.total_return, result.max_drawdown) == (-1, 1)


def test_default_costs_are_paid_on_the_final_close():
    result = run("long_entry = close > 0", [100] * 3, costs=Costs())
    assert result.total_return == pytest.approx(0.9998 * 0.99955 / (1.0002 * 1.00045) - 1)


def test_sharpe_counts_flat_days_but_not_missing_ones():
    text = "long_entry = hour == 0\nlong_exit = hour == 2"
    result = run(text, [100, 100, 110, 110, 110, 110], hours=[0, 1, 2, 3, 29, 101])
    assert result.daily_returns == pytest.approx([0.1, 0, 0])
    assert result.sharpe == pytest.approx(np.sqrt(365 / 3))
