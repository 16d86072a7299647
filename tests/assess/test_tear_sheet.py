"""The tear sheet against empyrical, pandas and cases worked by hand."""

import empyrical
import numpy as np
import pandas as pd
import pytest

from forven_actors import Costs, backtest
from forven_core.markets.generated import noise_market
from forven_core.strategies.tear_sheet import TearSheet

DAY = 86_400
RULE = "long_entry = close > sma(close, 5)\nlong_exit = not long_entry"


def run(rule=RULE, **options):
    return backtest(rule, data=noise_market("M", 3, years=3, bar_seconds=DAY), **options)


def test_its_figures_are_empyricals_of_its_own_series():
    done = run()
    sheet, returns, yearly = done.tear_sheet, done.returns, {"annualization": 365}
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "cagr": empyrical.annual_return(returns, **yearly),
        "volatility": empyrical.annual_volatility(returns, **yearly),
        "sharpe": empyrical.sharpe_ratio(returns, **yearly),
        "sortino": empyrical.sortino_ratio(returns, **yearly),
        "calmar": empyrical.calmar_ratio(returns, **yearly),
        "max_drawdown": -empyrical.max_drawdown(returns),
    }
    assert sheet.model_dump(include=set(expected)) == pytest.approx(expected)
    assert {name: done.document()[name] for name in expected} == pytest.approx(expected)
    for span, ours in (("monthly", sheet.monthly_returns), ("yearly", sheet.yearly_returns)):
        assert list(ours.values()) == pytest.approx(list(empyrical.aggregate_returns(returns, span)))
    rolling = empyrical.roll_sharpe_ratio(returns, 365, **yearly)
    assert list(sheet.rolling_sharpe.values()) == pytest.approx(list(rolling[list(sheet.rolling_sharpe)]))
    assert list(sheet.rolling_sharpe)[-1] == sheet.end
    assert sheet.win_rate == (done.trades.net_return > 0).mean()
    assert sheet.exposure == pytest.approx(done.equity.exposure.abs().mean())


def test_drawdowns_by_hand():
    equity = pd.Series([1, 0.9, 1.2, 0.9, 0.6, 1.2, 1.5, 1.2])
    sheet = TearSheet.of(DAY * np.arange(7), equity.pct_change().to_numpy()[1:].round(12) + 1e-11, 365)
    assert [tuple(each.model_dump().values()) for each in sheet.drawdowns] == [
        (pytest.approx(0.5), "1970-01-03", "1970-01-04", "1970-01-05", 2),
        (pytest.approx(0.2), "1970-01-07", "1970-01-07", None, 0),
        (pytest.approx(0.1), "1970-01-01", "1970-01-01", "1970-01-02", 1),
    ]


@pytest.mark.parametrize("rule", [RULE, "weight = clip(zscore(close, 5), -1, 1)"])
def test_the_drag_is_what_costs_take_from_a_years_return_though_equity_dwindles(rule):
    costly, free = (run(rule, costs=Costs(fee_bps=bps, slippage_bps=bps / 2)) for bps in (60, 0))
    assert costly.tear_sheet.total_return < -0.8
    lost = 365 * (free.returns.mean() - costly.returns.mean())
    assert costly.tear_sheet.cost_drag == pytest.approx(
        {"fees": lost * 2 / 3, "slippage": lost / 3}, rel=0.02
    )


def test_one_that_never_trades_has_nothing_to_list():
    sheet = run("long_entry = close < 0").tear_sheet
    assert (sheet.drawdowns, sheet.win_rate, sheet.winning_periods, sheet.exposure) == ([], None, None, 0)
