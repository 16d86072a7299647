"""Profits that come from the fill model or the bid-ask bounce earn nothing, and real edges are not charged for them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forven_actors.campaigns.judging import run_gauntlet
from forven_actors.operations.backtesting import backtest
from forven_core.config import Costs, GauntletConfig
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.flaws import with_bounce, with_wicks
from forven_core.markets.joins import higher_bars
from forven_core.markets.reader import read_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from gauntlet.readiness import cost_stress
from gauntlet.spread import carry_over, half_bounce, half_spread, smoothed_prices, spread_cost
from gauntlet.subject import Subject

FREE = Costs(fee_bps=0, slippage_bps=0)
EITHER_WAY = '"""Prices carry on for a while."""\nlong_entry = hour < 12\nshort_entry = hour >= 12\n'
TRAILING = EITHER_WAY + "trailing_stop = 0.5 * atr(24)"
REVERSAL = (
    '"""Sharp moves overshoot and come back."""\nz = roc(close, 1) / volatility(24)\n'
    "long_entry = z < -1\nshort_entry = z > 1\nmax_bars = 1"
)


@pytest.fixture(scope="module")
def noise():
    return noise_market("NOISE", 5, years=5)


def spread_check(market, text, costs=None):
    subject = Subject(parse(text), History([market], costs or Costs()), GauntletConfig())
    return spread_cost(subject, cost_stress(subject).value)


@pytest.mark.parametrize(
    ("wicks", "text"),
    [
        (0, TRAILING),
        (0.3, TRAILING),
        (0, EITHER_WAY + "stop_loss = 0.5 * atr(24)\nmax_bars = 4"),
        (3, EITHER_WAY + "take_profit = 0.3 * atr(24)\nmax_bars = 4"),
        (3, "bid = close - 0.3 * atr(24)\nask = close + 0.3 * atr(24)"),
    ],
)
def test_no_stop_target_or_quote_earns_money_on_a_random_walk(noise, wicks, text):
    backtester = Backtester(with_wicks(noise, wicks), FREE)
    documented, pessimistic = (backtester.with_fills(each).run(parse(text)).sharpe for each in (False, True))
    assert documented > 5
    assert pessimistic < 1.2  # 2.7 standard errors


def test_true_wicks_lose_little_to_pessimistic_fills(edge):
    market, rule = edge
    backtester, stopped = Backtester(market), parse(f"{rule}\nstop_loss = 2 * atr(24)")
    documented, pessimistic = (backtester.with_fills(each).run(stopped).sharpe for each in (False, True))
    assert documented - 0.3 < pessimistic <= documented + 0.02
    assert backtest(stopped.source, data=market).warnings == []


def test_thin_wicks_earn_no_certificate_and_the_backtest_shows_both_figures(noise, store):
    store.markets.add(with_wicks(noise, 0))
    run = backtest(TRAILING, market="NOISE", store=store)
    assert run.result.total_return > 1 > 0 > run.document()["pessimistic_return"]
    assert f"{run.pessimistic_sharpe:.2f}, against" in run.warnings[0]
    judged = run_gauntlet(TRAILING, ["NOISE"], store=store)
    assert (judged.verdict, judged.look, judged.sharpe) == ("rejected", None, run.result.sharpe)


@pytest.mark.parametrize("half_bps", [20, 50])
def test_a_bounce_is_measured_and_earns_no_certificate(noise, store, half_bps):
    market = with_bounce(noise, half_bps, np.random.default_rng(0))
    assert 0.8 * half_bps < 1e4 * half_bounce(market) < 1.05 * half_bps
    assert not spread_check(market, REVERSAL).passed
    store.markets.add(market)
    judged = run_gauntlet(REVERSAL, ["NOISE"], store=store)
    assert (judged.verdict, judged.look) == ("rejected", None)


def test_fading_rare_stray_prints_fails_on_the_spread(noise):
    bars = noise.bars
    close = bars.close * np.random.default_rng(0).choice([0.96, 1, 1.04], len(bars), p=[0.01, 0.98, 0.01])
    opens = np.append(close[0], close[:-1])
    ends = {"open": opens, "high": np.maximum(opens, close), "low": np.minimum(opens, close), "close": close}
    rule = (
        "r = roc(close, 1)\nlong_entry = r < -0.03 and lag(r, 1) < 0.02\n"
        "short_entry = r > 0.03 and lag(r, 1) > -0.02\nmax_bars = 2"
    )
    check = spread_check(replace(noise, bars=replace(bars, **ends)), rule)
    assert check.value > 100 and not check.passed


def test_the_slippage_that_a_user_gives_wins(noise):
    market = with_bounce(noise, 50, np.random.default_rng(0))
    assert "Spread failed" in spread_check(market, REVERSAL, Costs(fee_bps=1)).reason
    assert spread_check(market, REVERSAL, Costs(slippage_bps=3)).passed


def test_a_real_edge_passes_unless_a_real_spread_would_erase_it(edge):
    market, rule = edge
    assert spread_check(market, rule).passed
    bars, sides = market.bars, np.random.default_rng(0).choice([-0.01, 0.01], (2, len(market.bars)))
    traded = {"open": bars.open * (1 + sides[0]), "close": bars.close * (1 + sides[1])}
    wide = replace(market, bars=replace(bars, high=bars.high * 1.01, low=bars.low * 0.99, **traded))
    assert half_spread(wide) == pytest.approx(0.01, rel=0.15)
    assert not spread_check(wide, rule).passed


def test_liquid_markets_are_charged_no_spread(shared):
    for name in ("SPY-1d", "BTCUSDT-1h"):
        assert half_spread(read_market(shared / "data" / f"{name}.csv.gz", name)) < 2e-4
    # Roll's estimate from these daily closes is many times the true spread, and a slow rule pays none of it.
    spy = pd.read_csv(shared / "data" / "SPY-1d.csv.gz").assign(open=lambda bars: bars.close.shift()).dropna()
    ends = spy[["open", "close"]]
    closes = read_market(spy.assign(high=ends.max(axis=1), low=ends.min(axis=1)), "SPY")
    assert half_bounce(closes) > 10e-4
    slow = "long_entry = close > sma(close, 200)\nlong_exit = close < 0.95 * sma(close, 200)"
    subject = Subject(parse(slow), History([closes], Costs()), GauntletConfig())
    assert spread_cost(subject, break_even_bps=100).passed


def smoothed_days(kind):
    hours = noise_market("NOISE", 5, years=11)
    days = higher_bars(hours, 86_400)
    if kind == "averages":
        close = hours.bars.close.reshape(-1, 24).mean(axis=1)
        opens = np.append(close[0], close[:-1])
    else:
        close = (days.open + days.high + days.low + days.close) / 4
        opens = pd.Series(np.append(close[0], close[:-1])).ewm(alpha=0.5, adjust=False).mean().to_numpy()
    high, low = np.maximum(days.high, opens), np.minimum(days.low, opens)
    return replace(hours, bars=replace(days, open=opens, high=high, low=low, close=close), bar_seconds=86_400)


@pytest.mark.parametrize("kind", ["averages", "Heikin-Ashi"])
def test_momentum_in_smoothed_prices_is_held_at_no_look(store, kind):
    store.markets.add(smoothed_days(kind))
    rule = '"""Prices carry on for a while."""\nlong_entry = close > open\nshort_entry = close < open\nsize = 0.2'
    judged = run_gauntlet(rule, ["NOISE"], store=store)
    assert judged.sharpe > 2
    assert (judged.verdict, judged.look) == ("inconclusive", None)
    assert "smoothed prices: each bar of NOISE" in judged.reason


def test_an_edge_that_outlasts_the_smoothing_is_not_held():
    slow = parse("long_entry = close > sma(close, 100)\nlong_exit = not long_entry")
    subject = Subject(slow, History([smoothed_days("averages")], Costs()), GauntletConfig())
    assert smoothed_prices(subject, break_even_bps=300) == []
    assert smoothed_prices(subject, break_even_bps=15)


def test_traded_prices_are_not_taken_for_smoothed(shared):
    for name in ("SPY-1d", "BTCUSDT-1h", "SOLUSDT-1h"):
        assert carry_over(read_market(shared / "data" / f"{name}.csv.gz", name)) < 0.02
