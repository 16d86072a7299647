"""Flaws of real price files, put into a market with no edge. Each offers a profit that nobody could collect."""

from dataclasses import replace

import numpy as np

from forven_core.markets.bars import Market
from forven_core.markets.joins import higher_bars


def with_wicks(market: Market, factor: float) -> Market:
    """Highs and lows `factor` times as far beyond the body. Thin wicks flatter stops, and long ones targets."""
    bars = market.bars
    top, bottom = np.maximum(bars.open, bars.close), np.minimum(bars.open, bars.close)
    high, low = top * (bars.high / top) ** factor, bottom * (bars.low / bottom) ** factor
    return replace(market, bars=replace(bars, high=high, low=low))


def with_bounce(market: Market, half_spread_bps: float, rng: np.random.Generator) -> Market:
    """Each close is at the bid or the ask, and the next open repeats it."""
    bars = market.bars
    close = bars.close * (1 + half_spread_bps / 1e4 * rng.choice([-1, 1], len(bars)))
    opens = np.append(bars.open[0], close[:-1])
    high, low = np.maximum.reduce([bars.high, opens, close]), np.minimum.reduce([bars.low, opens, close])
    return replace(market, bars=replace(bars, open=opens, high=high, low=low, close=close))


def misdated(market: Market, name: str, bar_seconds: int, early_seconds: int) -> Market:
    """The same prices in bars of another length, stamped too early, as by a wrong time zone."""
    bars = higher_bars(market, bar_seconds)
    bars = replace(bars, timestamp=bars.timestamp - early_seconds)
    return replace(market, name=name, bars=bars, bar_seconds=bar_seconds)
