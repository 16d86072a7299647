"""However it is fed, and wherever it is restarted, a Trader makes its backtest's trades."""

import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from random_cases import random_market
from random_inputs import outside_expressions, with_outside_inputs
from random_instruments import KINDS, case_of, perpetual

from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.timeframe import MONTH_SECONDS
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.inputs import longer_market
from forven_core.strategies.language import parse
from forven_core.trading import Limits, Trader

CAPITAL = 5000.0
UNLIMITED = Limits(price_band=1e9, max_order=1e15, max_position=1e15, max_notional=1e15, max_drawdown=1)


def known_after(market, count):
    return market.before(int(market.bars.timestamp[0]) if not count else close_of(market, count))


def close_of(market, count):
    return market.close_time(count - 1)


def only_since(market, time):
    def later(series):
        keep = series.known_at > time
        return Series(series.time[keep], series.known_at[keep], series.value[keep])

    return replace(
        market,
        bars=market.bars[market.count_closed(time) :],
        funding=market.funding and later(market.funding),
        others={name: only_since(other, time) for name, other in market.others.items()},
        series={name: later(series) for name, series in market.series.items()},
    )


def run(strategy, market, costs, start, chunks, rng, scale=lambda: 1.0):
    trader = Trader(strategy, known_after(market, start), costs, CAPITAL, UNLIMITED)
    done, seen = [], start
    while seen < len(market.bars):
        seen = min(seen + rng.choice(chunks), len(market.bars))
        news = known_after(market, seen)
        if trader.time is not None and rng.random() < 0.5:
            news = only_since(news, trader.time)
        done.append(trader.advance(news, scale()))
        if rng.random() < 0.1:
            trader = Trader.restore(trader.state(), strategy, market)
    return [*done, trader.advance(market, scale()), trader.flatten()], trader


def assert_as_backtested(strategy, market, costs, start, chunks, rng):
    expected = Backtester(market, costs).run(strategy, start)
    done, trader = run(strategy, market, costs, start, chunks, rng)
    trades = [trade for each in done for trade in each.trades]
    assert [refusal for each in done for refusal in each.refusals] == []
    assert len(trades) == len(expected.trades)
    for made, tested in zip(trades, expected.trades, strict=True):
        assert (made.side, made.entry_time) == (tested.side, tested.entry_time)
        if tested.exit_reason != "end":
            assert (made.exit_time, made.exit_reason) == (tested.exit_time, tested.exit_reason)
        figures = made.entry_price, made.exit_price, made.quantity / CAPITAL, made.net_return
        wanted = tested.entry_price, tested.exit_price, tested.quantity, tested.net_return
        assert figures == pytest.approx(wanted, rel=1e-7, abs=1e-9)
    before_last = len(expected.equity) - 1
    equity, returns = (
        np.concatenate([getattr(each, name) for each in done]) for name in ("equity", "returns")
    )
    close = {"rtol": 1e-7, "atol": 1e-9}
    np.testing.assert_allclose(equity[:before_last] / CAPITAL, expected.equity[:-1], **close)
    np.testing.assert_allclose(np.cumprod(1 + returns[:before_last]), expected.equity[:-1], **close)
    assert trader.equity / CAPITAL == pytest.approx(expected.equity[-1], rel=1e-7, abs=1e-9)
    return len(trades)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(24))
def test_in_any_chunks_and_across_restarts(kind, seed):
    case = case_of(kind, seed)
    chunks = [1] if seed < 2 else [1, 2, 24, 90]
    start = min(case.start, 600)
    assert_as_backtested(case.strategy, case.market, case.costs, start, chunks, random.Random(seed))


def sized_by(text):
    """A trade on every bar where the expression is known, whose quantity shows its value."""
    return parse(f"long_entry = True\nmax_bars = 1\nsize = 0.01 + abs({text}) % 0.37")


def test_with_every_outside_input():
    rng = np.random.default_rng(1)
    market = with_outside_inputs(perpetual(random_market(1, 300), rng), rng)
    for text in outside_expressions(market):
        assert assert_as_backtested(sized_by(text), market, Costs(), 20, [1, 9, 70], random.Random(text)), (
            text
        )


def test_a_late_input_or_a_refused_bar_leaves_no_mark_on_longer_bars():
    market = noise_market("A", 1, years=0.05)
    market = replace(market, others={"B": noise_market("B", 2, years=0.05)})
    strategy = sized_by("higher('4h', ema(close, 9) + sma(other('B'), 9))")
    trader = Trader(strategy, known_after(market, 300), None, CAPITAL)
    news = known_after(market, 304)
    with pytest.raises(ForvenError, match="prices"):
        trader.advance(replace(news, bars=replace(news.bars, close=2 * news.bars.close)))
    trader.advance(replace(news, others=known_after(market, 302).others))
    made = [
        trade
        for trade in trader.advance(known_after(market, 320)).trades
        if trade.entry_time > close_of(market, 304)
    ]
    tested = Backtester(market).run(strategy, 305, 320).trades[:-1]
    assert len(made) == 14
    assert [trade.net_return for trade in made] == pytest.approx([trade.net_return for trade in tested])


def test_a_trader_keeps_only_the_end_of_its_history():
    rng = np.random.default_rng(0)
    market = with_outside_inputs(perpetual(noise_market("A", 1, years=0.5), rng), rng)
    trader = Trader(
        sized_by("higher('1d', other('short')) + series('late')"), known_after(market, 2000), None, 1
    )
    for count in range(2000, len(market.bars), 20):
        trader.advance(known_after(market, count))
        kept = trader.market
        assert len(kept.bars) < 160 and len(kept.others["short"].bars) < 3 * 160
        assert len(kept.series["late"].time) < 30 and len(kept.funding.time) < 90


def test_an_ema_is_the_same_after_a_restart():
    market = random_market(2)
    strategy = parse("long_entry = volume >= 0\nmax_bars = 1\nstop_loss = ema(close, 300) / 2\n")
    steady = Trader(strategy, known_after(market, 400), None, CAPITAL)
    steady.advance(known_after(market, 500))
    restarted = Trader.restore(steady.state(), strategy, market)
    for trader in (steady, restarted):
        trader.advance(known_after(market, 510))
    ema = Backtester(market).values("ema(close, 300)")[508]
    assert restarted.position == steady.position
    assert restarted.position.stop == pytest.approx(restarted.position.entry_price - ema / 2, rel=1e-12)


@pytest.mark.parametrize("kind", ["plain", "binary", "hedge"])
def test_scaling_entries_never_makes_a_trade_that_the_backtest_lacks(kind):
    skipped = 0
    for seed in range(8):
        case, rng = case_of(kind, seed), random.Random(seed)
        tested = Backtester(case.market, case.costs).run(case.strategy, 1).trades
        done, _ = run(
            case.strategy, case.market, case.costs, 1, [9, 40], rng, lambda rng=rng: rng.choice([0, 0.4, 1])
        )
        made = [trade.entry_time for each in done for trade in each.trades]
        withheld = [entry.time for each in done for entry in each.scaled if entry.scale == 0]
        assert sorted(made + withheld) == [trade.entry_time for trade in tested]
        skipped += len(withheld)
    assert skipped > 20


def test_a_short_bar_neither_copies_nor_sums_the_day_before_it():
    stamps = np.arange(86_000)
    prices = 100 + np.sin(stamps / 50)
    funding = Series(stamps[::3600], stamps[::3600], np.full(24, 1e-3))
    market = Market("A", Bars(stamps, *[prices] * 5), 1, funding=funding)
    market = replace(market, others={"H": replace(market, name="H")})
    trader = Trader(parse("hedge = 'H'\nlong_entry = close > 0"), market.before(85_000), None, CAPITAL)
    trader.advance(market.before(85_001))
    tracemalloc.start()
    try:
        trader.advance(market.before(85_002))
        assert tracemalloc.get_traced_memory()[1] < prices.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("traded", "signal"),
    [
        ("MONTHS", "other('DAYS') > lag(close, 1)"),
        ("MONTHS", "higher('3mo', close > open)"),
        ("DAYS", "close > other('MONTHS')"),
        ("DAYS", "higher('1w', close > sma(close, 3)) and higher('1mo', close > open)"),
    ],
)
def test_months_and_five_day_weeks_close_as_in_the_backtest(traded, signal):
    stamps = np.arange(10_000, 12_600)
    stamps = stamps[np.is_busday(stamps.astype("datetime64[D]"))] * 86_400
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, len(stamps)).cumsum())
    days = Market("DAYS", Bars(stamps, close, close, close, close, np.ones(len(close))), 86_400, 260)
    months = replace(longer_market(days, MONTH_SECONDS), name="MONTHS", days_per_year=12)
    market, other = (days, months) if traded == "DAYS" else (months, days)
    market = replace(market, others={other.name: other})
    strategy = parse(f"long_entry = {signal}; long_exit = not long_entry")
    assert len(Backtester(market, Costs()).run(strategy).trades) > 3
    assert_as_backtested(strategy, market, Costs(), 2, [1, 1, 3], random.Random(0))
