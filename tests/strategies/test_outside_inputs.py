"""Other markets, series, calendars, funding and higher timeframes, on cases small enough to read."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from forven_actors.operations.backtesting import backtest
from forven_core.errors import DataError, NotFoundError, StrategyError
from forven_core.markets.bars import COLUMNS, Bars, Market, Series
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import compile_expression, parse
from forven_core.strategies.loading import open_markets

HOUR = 3600


def market_of(prices, steps=None, seconds=HOUR, name="BTC", **rest):
    prices = np.array(prices, float)
    stamps = seconds * np.array(steps or range(len(prices)))
    return Market(name, Bars(stamps, *[prices] * 4, np.ones(len(prices))), seconds, **rest)


def series_of(*rows):
    """Rows of (hour, hour known, value)."""
    time, known_at, value = np.array(rows).T
    return Series((HOUR * time).astype(int), (HOUR * known_at).astype(int), value.astype(float))


def values(market, text):
    return Backtester(market).values(text)


def test_a_higher_bar_is_seen_only_once_it_has_closed():
    market = market_of([100] * 7 + [120], list(range(36, 44)), 900)
    assert_array_equal(values(market, 'higher("1h", close)'), [nan] * 3 + [100] * 4 + [120])


@pytest.mark.parametrize(("label", "rule"), [("4h", "4h"), ("1d", "1D"), ("1w", "W-MON")])
def test_higher_bars_equal_those_of_pandas(label, rule):
    market = noise_market("noise", 1, years=0.3)
    market = replace(market, bars=market.bars[np.random.default_rng(0).random(len(market.bars)) > 0.1])
    frame = pd.DataFrame({name: getattr(market.bars, name) for name in COLUMNS})
    frame.index = pd.to_datetime(frame["timestamp"], unit="s")
    ways = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    longer = frame.resample(rule, closed="left", label="right").agg(ways).dropna()
    for name in ways:
        expected = longer[name].rolling(3).mean().reindex(frame.index + pd.Timedelta("1h"), method="ffill")
        assert_allclose(values(market, f'higher("{label}", sma({name}, 3))'), expected)


def test_another_market_is_unknown_in_its_holes_and_after_its_end():
    market = market_of([1] * 6, others={"ETH": market_of([11, 12, 14], [1, 2, 4])})
    assert_array_equal(values(market, 'other("ETH")'), [nan, 11, 12, nan, 14, nan])


def test_longer_bars_of_another_market_wait_for_their_close():
    market = market_of([1] * 7, others={"ETH": market_of([10, 20], seconds=2 * HOUR)})
    assert_array_equal(values(market, 'other("ETH")'), [nan, 10, 10, 20, 20, nan, nan])


def test_shorter_bars_of_another_market_are_merged():
    market = market_of([1] * 3, others={"ETH": market_of([5, 3, 4, 6, 9], seconds=HOUR // 2)})
    for column, expected in {"open": [5, 4], "high": [5, 6], "close": [3, 6], "volume": [2, 2]}.items():
        assert_array_equal(values(market, f'other("ETH", "{column}")'), [*expected, nan])
    assert_array_equal(values(market, 'higher("2h", other("ETH", column="low"))'), [nan, 3, 3])


def test_a_market_that_shuts_keeps_its_price_over_a_weekend_and_no_longer():
    shares = market_of([7], seconds=24 * HOUR, days_per_year=252)
    market = market_of([1] * 7, seconds=24 * HOUR, others={"SPY": shares})
    assert_array_equal(values(market, 'other("SPY")'), [7] * 5 + [nan] * 2)
    assert_array_equal(values(replace(market, days_per_year=252), 'other("SPY")'), [7] + [nan] * 6)


def test_a_series_is_read_from_when_it_was_known_until_it_is_stale():
    late_and_old = (-1, 4, 99)
    market = market_of([1] * 9, series={"VIX": series_of((0, 1.5, 20), (1, 3, 30), late_and_old)})
    assert_array_equal(values(market, 'series("VIX")'), [nan, 20, 30, 30, 30, 30, 30, nan, nan])


def test_funding_is_the_last_settled_rate():
    market = market_of([1] * 4, funding=series_of((2, 2, 0.01), (4, 4, -0.02)))
    assert_array_equal(values(market, "funding"), [nan, 0.01, 0.01, -0.02])


def test_events_count_only_once_announced():
    planned, short_notice, surprise = (8, 2, 1), (4, 3, 1), (5, 7, 1)
    market = market_of([1] * 9, series={"FOMC": series_of(planned, short_notice, surprise)})
    assert_array_equal(values(market, 'hours_until("FOMC")'), [nan, 6, 1, 4, 3, 2, 1, nan, nan])
    assert_array_equal(values(market, 'hours_since("FOMC")'), [nan, nan, nan, 0, 1, 2, 2, 0, 1])


@pytest.mark.parametrize("count", [1, 2, 3, 4, 8, 9, 70])
def test_hours_until_equals_a_plain_search(count):
    rng = np.random.default_rng(count)
    rows = zip(rng.permutation(100)[:count], np.sort(rng.integers(0, 100, count)), [1] * count, strict=True)
    rows = list(rows)
    expected = [
        min((t - now for t, known, _ in rows if known <= now < t), default=nan) for now in range(1, 101)
    ]
    assert_array_equal(
        values(market_of([1] * 100, series={"E": series_of(*rows)}), 'hours_until("E")'), expected
    )


def test_a_strategy_says_what_it_reads():
    strategy = parse('long_entry = higher("1d", other("ETH") > series("VIX")) and hours_until("FOMC") < 9')
    assert (strategy.others, strategy.series) == (("ETH",), ("FOMC", "VIX"))
    assert pickle.loads(pickle.dumps(strategy.inputs)) == strategy.inputs
    assert not compile_expression("sma(close, 3)").inputs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('other("ETH")', "forven data import FILE --name ETH`"),
        ('series("VIX")', "--name VIX --series`"),
        ('hours_since("FOMC")', "--name FOMC --events`"),
        ("funding", "BTC has none"),
        ('higher("90m", close)', "1h bars, which do not add up to 90m"),
    ],
)
def test_a_missing_input_says_what_to_do(text, message):
    with pytest.raises(DataError, match=message):
        Backtester(market_of([1] * 3)).run(parse(f"long_entry = {text} > 0"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("other(ETH)", "not a name in quotes"),
        ('other("ETH", "hour")', "not a column"),
        ('series("VIX", 3)', "does not match"),
        ("series()", "does not match"),
        ('higher("daily", close)', "line 1: 'daily' is not a timeframe"),
        ('higher("1d", higher("1w", close))', "another higher"),
        ("other", "is a function"),
    ],
)
def test_a_bad_call_is_refused(text, message):
    with pytest.raises(StrategyError, match=message):
        parse(f"long_entry = {text} > 0")


def test_stored_inputs_stop_at_the_targets_seal(tmp_path, monkeypatch):
    monkeypatch.setenv("FORVEN_HOME", str(tmp_path))
    with Store() as store:
        seal = store.markets.add(noise_market("BTC", 1, years=0.2)).sealed_from
        longer = noise_market("ETH", 2, years=1)
        store.markets.add(longer)
        store.series.add("VIX", Series(longer.bars.timestamp, longer.bars.timestamp, longer.bars.close))
        text = 'long_entry = other("ETH") > series("VIX")\nmax_bars = 2'
        (market,) = open_markets(store, ["BTC"], parse(text))
        assert market.others["ETH"].bars.timestamp[-1] + HOUR == market.series["VIX"].known_at[-1] == seal
        assert backtest(text, market="BTC", store=store).result.trades

        with pytest.raises(NotFoundError, match="SOL"):
            backtest('long_entry = other("SOL") > 0', market="BTC", unseal=True, store=store)
        with pytest.raises(DataError, match="funding"):
            backtest("long_entry = funding > 0", market="BTC", unseal=True, store=store)
        assert store.markets.info("BTC").looks == 0
