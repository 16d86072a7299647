"""Moves so large that the data is suspect, and those that cannot have been moves at all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forven_core.markets.bars import Bars, Floats, Ints, Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.schedule import find_gaps

SUSPICIOUS_RATIO = 1.45  # just under a three-for-two split
# A token is redenominated, or a ticker reused, while trading is halted, and by at least about tenfold.
BREAK_RATIO_ACROSS_A_GAP = 5.0
BREAK_RATIO = 100.0


class Jumps(NamedTuple):
    time: Ints
    ratio: Floats  # from the close before: to the open for a break, else to the further of open and close
    missing_bars: Ints
    is_break: NDArray[np.bool_]


def find_jumps(market: Market) -> Jumps:
    """Oldest first. A binary market has none: from 1 cent to 20 is news."""
    bars = market.bars
    to_open, to_close = bars.open[1:] / bars.close[:-1], bars.close[1:] / bars.close[:-1]
    at = np.flatnonzero((_size(to_open) >= SUSPICIOUS_RATIO) | (_size(to_close) >= SUSPICIOUS_RATIO))
    at = at[:0] if market.instrument is Instrument.BINARY else at
    to_open, to_close, is_break = to_open[at], to_close[at], np.isin(at + 1, _breaks(market))
    steps = np.rint((bars.timestamp[at + 1] - bars.timestamp[at]) / market.bar_seconds).astype(np.int64)
    ratio = np.where(is_break | (_size(to_open) > _size(to_close)), to_open, to_close)
    return Jumps(bars.timestamp[at + 1], ratio, (steps - 1).clip(min=0), is_break)


def spliced(market: Market) -> Market:
    """The market with the bars before each break restated in the units after it, as for a share split.

    The close before a break then equals the open after it, so nothing can earn it. Every other return is
    kept, and the latest prices are still those that trade.
    """
    breaks, bars = _breaks(market), market.bars
    if not len(breaks):
        return market
    steps = np.ones(len(bars))
    steps[breaks - 1] = bars.open[breaks] / bars.close[breaks - 1]
    scale = np.cumprod(steps[::-1])[::-1]
    open_, high, low, close = (price * scale for price in (bars.open, bars.high, bars.low, bars.close))
    return replace(market, bars=Bars(bars.timestamp, open_, high, low, close, bars.volume / scale))


def _breaks(market: Market) -> Ints:
    """The bars that open in other units than the one before closed in."""
    bars = market.bars
    size = _size(bars.open[1:] / bars.close[:-1])
    large = np.flatnonzero(size >= BREAK_RATIO_ACROSS_A_GAP) + 1
    if market.instrument is Instrument.BINARY or not len(large):
        return large[:0]
    after_gaps = find_gaps(bars.timestamp, market.bar_seconds, market.days_per_year)
    return large[np.isin(large, after_gaps) | (size[large - 1] >= BREAK_RATIO)]


def _size(ratio: Floats) -> Floats:
    return np.maximum(ratio, 1 / ratio)
