"""Classic rules give the trades of backtesting.py, which is handed signals made with TA-Lib."""

import backtesting
import numpy as np
import pandas as pd
import pytest
import talib

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Market
from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

pytestmark = pytest.mark.filterwarnings("ignore:Some trades remain open", "ignore:::backtesting._stats")


def crossover(frame):
    fast, slow = talib.SMA(frame.Close, 10), talib.SMA(frame.Close, 40)
    return {
        "long_entry": (fast > slow) & (fast <= slow).shift(fill_value=False),
        "short_entry": (fast < slow) & (fast >= slow).shift(fill_value=False),
    }


def oversold(frame):
    rsi = talib.RSI(frame.Close, 14)
    return {"long_entry": rsi < 35, "long_exit": rsi > 55}


def channel_with_brackets(frame):
    atr = talib.ATR(frame.High, frame.Low, frame.Close, 14)
    return {
        "long_entry": frame.Close > frame.High.rolling(20).max().shift(),
        "stop": 2 * atr,
        "target": 3 * atr,
    }


def band_short(frame):
    upper, middle, _ = talib.BBANDS(frame.Close, 20, 2, 2)
    return {
        "short_entry": frame.Close > upper,
        "short_exit": frame.Close < middle,
        "stop": 0.02 * frame.Close,
    }


RULES = {
    crossover: """
        long_entry = crosses_above(sma(close, 10), sma(close, 40))
        short_entry = crosses_below(sma(close, 10), sma(close, 40))""",
    oversold: """
        long_entry = rsi(close, 14) < 35
        long_exit = rsi(close, 14) > 55""",
    channel_with_brackets: """
        long_entry = close > lag(highest(high, 20), 1)
        stop_loss = 2 * atr(14)
        take_profit = 3 * atr(14)""",
    band_short: """
        short_entry = close > bollinger_upper(close, 20)
        short_exit = close < sma(close, 20)
        stop_loss = 0.02 * close""",
}


class Peer(backtesting.Strategy):
    signals = None

    def init(self):
        pass

    def next(self):
        signal = self.signals[len(self.data) - 1]
        held = self.position.is_long - self.position.is_short
        wanted = signal.get("long_entry", 0) - signal.get("short_entry", 0)
        if held and signal.get("long_exit" if held > 0 else "short_exit"):
            self.position.close()
        elif wanted and wanted != held:
            # The peer takes levels where we take distances, so it is told the price that it will enter at.
            stop = signal["next_open"] - wanted * signal["stop"] if "stop" in signal else None
            target = signal["next_open"] + wanted * signal["target"] if "target" in signal else None
            (self.buy if wanted > 0 else self.sell)(size=0.5, sl=stop, tp=target)


@pytest.fixture(params=["generated", "bitcoin"])
def market(request):
    if request.param == "generated":
        return noise_market("noise", 11, years=0.4)
    frame = pd.read_csv(request.getfixturevalue("shared") / "data" / "BTCUSDT-1h.csv.gz", nrows=24_000)[
        -3500:
    ]
    stamps = pd.to_datetime(frame.pop("timestamp")).dt.as_unit("s").astype("int64").to_numpy()
    return Market("BTC", Bars(stamps, *frame.to_numpy().T), 3600)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_the_same_trades(market, rule):
    bars = market.bars
    prices = {name: getattr(bars, name.lower()) for name in ("Open", "High", "Low", "Close")}
    frame = pd.DataFrame(prices, index=pd.to_datetime(bars.timestamp, unit="s"))
    signals = pd.DataFrame(rule(frame) | {"next_open": frame.Open.shift(-1).fillna(frame.Close)})
    peer = backtesting.Backtest(frame, Peer, cash=1e14, commission=0.00045, exclusive_orders=True)
    theirs = peer.run(signals=signals.to_dict("records"))["_trades"]

    result = Backtester(market, Costs(slippage_bps=0)).run(parse(RULES[rule] + "\n        size = 0.5"))
    ours = pd.DataFrame([trade for trade in result.trades if trade.exit_reason != "end"])
    assert len(ours) == len(theirs) > 20
    assert np.array_equal(ours.side == "long", theirs.Size > 0)
    assert np.array_equal(ours.entry_time, bars.timestamp[theirs.EntryBar])
    assert np.array_equal(ours.exit_time, bars.timestamp[theirs.ExitBar])
    np.testing.assert_allclose(ours.entry_price, theirs.EntryPrice, rtol=1e-10)
    np.testing.assert_allclose(ours.exit_price, theirs.ExitPrice, rtol=1e-10)
    np.testing.assert_allclose(np.cumprod(1 + ours.net_return), 1 + theirs.PnL.cumsum() / 1e14, rtol=1e-6)
