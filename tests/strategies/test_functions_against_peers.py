"""Every function, and every operator, against TA-Lib, pandas or numpy, warm-up included."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import talib
from numpy.lib.stride_tricks import sliding_window_view

from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.functions import FUNCTIONS


def gapped_market():
    market = noise_market("noise", 21, years=0.3)
    return replace(market, bars=market.bars[np.random.default_rng(0).random(len(market.bars)) > 0.1])


MARKET = gapped_market()
BACKTESTER = Backtester(MARKET)
OPEN, HIGH, LOW, CLOSE, VOLUME = (
    pd.Series(getattr(MARKET.bars, name)) for name in ("open", "high", "low", "close", "volume")
)
HLC = (HIGH, LOW, CLOSE)
BODY, RISING = CLOSE - OPEN, (CLOSE > OPEN).astype(float)


def crossing(above, below):
    crossed = (above > below) & (above.shift() <= below.shift())
    # The first bar has no bar before it, so a crossing there is unknown unless ruled out.
    return crossed.astype(float).mask((crossed.index == 0) & (above > below))


def bars_since(condition):
    bar = pd.Series(range(len(condition)))
    return bar - bar.where(condition).ffill()


def wilder(series, n):
    seeded = pd.concat([pd.Series([series[:n].mean()], index=[n - 1]), series[n:]])
    return seeded.ewm(alpha=1 / n, adjust=False).mean().reindex(series.index)


def of_windows(reduce, n, *series):
    """Each window reduced afresh, which is more exact than the running sums of either peer."""
    windows = (sliding_window_view(each.to_numpy(), n) for each in series)
    return np.concatenate([np.full(n - 1, np.nan), [reduce(*each) for each in zip(*windows, strict=True)]])


ORACLES = {
    "abs(close - open)": lambda n: BODY.abs(),
    "sign(close - open)": lambda n: np.sign(BODY),
    "sqrt(close - open)": lambda n: talib.SQRT(BODY),
    "log(close - open)": lambda n: talib.LN(BODY),
    "exp(close / open)": lambda n: talib.EXP(CLOSE / OPEN),
    "min(close, lag(open, {n}))": lambda n: np.minimum(CLOSE, OPEN.shift(n)),
    "max(lag(open, {n}), close)": lambda n: np.maximum(CLOSE, OPEN.shift(n)),
    "floor(close - open)": lambda n: talib.FLOOR(BODY),
    "clip(close - open, -5, {n})": lambda n: BODY.clip(-5, n),
    "or_else(lag(close, {n}), open)": lambda n: CLOSE.shift(n).fillna(CLOSE - BODY),
    "lag(close, {n})": lambda n: CLOSE.shift(n),
    "change(close, {n})": lambda n: talib.MOM(CLOSE, n),
    "roc(close, {n})": lambda n: talib.ROCP(CLOSE, n),
    "sum(volume, {n})": lambda n: talib.SUM(VOLUME, n),
    "cumulative(change(close, {n}))": lambda n: CLOSE.diff(n).cumsum(),
    "average(change(close, {n}))": lambda n: CLOSE.diff(n).expanding().mean(),
    "sma(close, {n})": lambda n: talib.SMA(CLOSE, n),
    "ema(close, {n})": lambda n: talib.EMA(CLOSE, n),
    "wilder(close, {n})": lambda n: wilder(CLOSE, n),
    "wma(close, {n})": lambda n: talib.WMA(CLOSE, n),
    "dema(close, {n})": lambda n: talib.DEMA(CLOSE, n),
    "tema(close, {n})": lambda n: talib.TEMA(CLOSE, n),
    "vwap({n})": lambda n: talib.SUM(talib.TYPPRICE(*HLC) * VOLUME, n) / talib.SUM(VOLUME, n),
    "highest(high, {n})": lambda n: talib.MAX(HIGH, n),
    "lowest(low, {n})": lambda n: talib.MIN(LOW, n),
    "rank(floor(volume / 1000), {n})": lambda n: (VOLUME // 1000).rolling(n).rank(method="max", pct=True),
    "variance(close, {n})": lambda n: of_windows(np.var, n, CLOSE),
    "std(close, {n})": lambda n: talib.STDDEV(CLOSE, n),
    "mean_deviation(close, {n})": lambda n: of_windows(lambda x: abs(x - x.mean()).mean(), n, CLOSE),
    "zscore(close, {n})": lambda n: (CLOSE - CLOSE.rolling(n).mean()) / CLOSE.rolling(n).std(ddof=0),
    "slope(close, {n})": lambda n: talib.LINEARREG_SLOPE(CLOSE, n),
    "linreg(close, {n})": lambda n: talib.LINEARREG(CLOSE, n),
    "covariance(close, volume, {n})": lambda n: CLOSE.rolling(n).cov(VOLUME, ddof=0),
    "correlation(close, volume, {n})": lambda n: talib.CORREL(CLOSE, VOLUME, n),
    "beta(roc(high, 1), roc(low, 1), {n})": lambda n: talib.BETA(LOW, HIGH, n),
    "volatility({n})": lambda n: CLOSE.pct_change().rolling(n).std(ddof=0),
    "move({n}, 50)": lambda n: CLOSE.pct_change(n) / CLOSE.pct_change().rolling(50).std(ddof=0) / n**0.5,
    "typical()": lambda n: talib.TYPPRICE(*HLC),
    "true_range()": lambda n: talib.TRANGE(*HLC),
    "atr({n})": lambda n: talib.ATR(*HLC, n),
    "bollinger_upper(close, {n})": lambda n: talib.BBANDS(CLOSE, n, 2, 2)[0],
    "bollinger_lower(close, {n}, width=1.5)": lambda n: talib.BBANDS(CLOSE, n, 1.5, 1.5)[2],
    "rsi(close, {n})": lambda n: talib.RSI(CLOSE, n),
    "macd(close)": lambda n: talib.APO(CLOSE, 12, 26, talib.MA_Type.EMA),
    "macd_signal(close, n={n})": lambda n: talib.MACD(CLOSE, 12, 26, n)[1],
    "trix(close, {n})": lambda n: talib.TRIX(CLOSE, n) / 100,
    "stochastic({n})": lambda n: talib.STOCHF(*HLC, n, 1)[0],
    "williams_r({n})": lambda n: talib.WILLR(*HLC, n),
    "cci({n})": lambda n: talib.CCI(*HLC, n),
    "efficiency(close, {n})": lambda n: CLOSE.diff(n).abs() / CLOSE.diff().abs().rolling(n).sum(),
    "plus_di({n})": lambda n: talib.PLUS_DI(*HLC, n),
    "minus_di({n})": lambda n: talib.MINUS_DI(*HLC, n),
    "adx({n})": lambda n: talib.ADX(*HLC, n),
    "obv()": lambda n: (talib.OBV(CLOSE, VOLUME) - VOLUME[0]).mask(CLOSE.index == 0),
    "mfi({n})": lambda n: talib.MFI(*HLC, VOLUME, n),
    "crosses_above(close, open)": lambda n: crossing(CLOSE, OPEN),
    "crosses_below(close, open)": lambda n: crossing(OPEN, CLOSE),
    "within(close > open, {n})": lambda n: RISING.rolling(n).max().mask(RISING.rolling(n, 1).max() == 1, 1),
    "throughout(close > open, {n})": lambda n: (
        RISING.rolling(n).min().mask(RISING.rolling(n, 1).min() == 0, 0)
    ),
    "bars_since(close > open + {n})": lambda n: bars_since(CLOSE.gt(OPEN + n)),
}
# TA-Lib seeds these averages a little differently, and the difference decays.
SEEDED_DIFFERENTLY = ("macd_signal", "plus_di", "minus_di", "adx")


def test_every_function_has_an_oracle():
    assert {call.partition("(")[0] for call in ORACLES} == set(FUNCTIONS)


@pytest.mark.parametrize("call", ORACLES)
def test_a_function_equals_its_oracle(call):
    for n in (3, 14, 65):
        found, expected = BACKTESTER.values(call.format(n=n)), np.asarray(ORACLES[call](n))
        assert np.array_equal(np.isnan(found), np.isnan(expected))
        settled = 25 * max(n, 14) if call.startswith(SEEDED_DIFFERENTLY) else 0
        assert np.isfinite(expected[settled:]).sum() > 500
        np.testing.assert_allclose(found[settled:], expected[settled:], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["sma", "ema", "wilder", "wma", "dema", "tema", "sum", "highest", "lowest"])
def test_a_window_of_one_bar_is_the_bar(name):
    np.testing.assert_allclose(BACKTESTER.values(f"{name}(close, 1)"), CLOSE)


@pytest.mark.parametrize(
    "text",
    [
        "close + open * 2 - high / low",
        "-close ** 2 + 2 ** -1",
        "(close - open) % 7 + close % -3",
        "(close > open) + (close >= high) + 2 * (low < open) + 4 * (open <= low)",
        "(close == high) + 2 * (open != low)",
    ],
)
def test_operators_mean_what_they_do_in_python(text):
    frame = pd.DataFrame({"open": OPEN, "high": HIGH, "low": LOW, "close": CLOSE})
    expected = [eval(text, bar) for bar in frame.to_dict("records")]
    np.testing.assert_allclose(BACKTESTER.values(text), expected, atol=1e-9)


def test_hour_and_weekday_are_those_of_the_open_in_utc():
    times = pd.to_datetime(MARKET.bars.timestamp, unit="s")
    assert np.array_equal(BACKTESTER.values("hour"), times.hour)
    assert np.array_equal(BACKTESTER.values("weekday"), times.day_of_week)


def test_an_unknown_value_leaves_a_window_as_it_does_in_pandas():
    holed = CLOSE.where(VOLUME.quantile(0.97) > VOLUME)
    text = f"close if volume < {VOLUME.quantile(0.97)} else 1 / (close - close)"
    for name, method in {"sma": "mean", "sum": "sum", "highest": "max", "lowest": "min"}.items():
        np.testing.assert_allclose(BACKTESTER.values(f"{name}({text}, 9)"), holed.rolling(9).agg(method))


def test_a_huge_value_leaves_no_error_behind_in_a_window():
    found = BACKTESTER.values("std(1e15 if cumulative(1) == 100 else close, 20)")
    np.testing.assert_allclose(found[120:], of_windows(np.std, 20, CLOSE)[120:], rtol=1e-9)


def test_a_flat_window_has_no_spread_and_so_no_zscore():
    assert set(BACKTESTER.values("std(0.1 + 0 * close, 7)")[6:]) == {0}
    assert np.isnan(BACKTESTER.values("zscore(0.1 + 0 * close, 7)")).all()
