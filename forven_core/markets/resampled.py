"""Other histories that a market might have had. Each keeps the market's stamps and its first price."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forven_core.errors import DataError
from forven_core.markets.bars import DAY_SECONDS, Bars, Floats, Ints, Market

# Prices stay within e to this power of the first, which leaves room to square them in a float.
_MAX_LOG_LEVEL = 300.0


@dataclass(frozen=True, eq=False)
class Moves:
    """Bars as log moves from the previous close, which for the first bar is its own open."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    @classmethod
    def of(cls, bars: Bars) -> Self:
        previous = np.concatenate([bars.open[:1], bars.close[:-1]])
        open_, high, low, close = np.log(np.stack([bars.open, bars.high, bars.low, bars.close]) / previous)
        return cls(open_, high, low, close, bars.volume)

    def __getitem__(self, rows: Ints) -> "Moves":
        return Moves(self.open[rows], self.high[rows], self.low[rows], self.close[rows], self.volume[rows])

    def times(self, factor: float | Floats) -> "Moves":
        """Every move multiplied. A negative factor mirrors the bar, so that its low becomes its high."""
        one, other = self.high * factor, self.low * factor
        return Moves(
            self.open * factor,
            np.maximum(one, other),
            np.minimum(one, other),
            self.close * factor,
            self.volume,
        )

    def chained(self, timestamp: Ints, first_price: float) -> Bars:
        """Prices again, each bar starting from the close of the one before."""
        level = np.cumsum(self.close)
        if not np.all(np.abs(level) < _MAX_LOG_LEVEL):
            raise DataError("These moves compound to prices too extreme to hold. Use smaller or fewer moves.")
        previous = np.concatenate([[0.0], level[:-1]])
        open_, high, low, close = (
            first_price * np.exp(previous + move) for move in (self.open, self.high, self.low, self.close)
        )
        return Bars(timestamp, open_, high, low, close, self.volume)


def block_resampled(market: Market, rng: np.random.Generator, mean_block_bars: float) -> Market:
    """The stationary bootstrap (Politis and Romano 1994) over whole UTC days.

    A bar is always replaced by one from the same time of day, and a block is at least a day long.
    """
    if not mean_block_bars > 0:
        raise DataError(f"mean_block_bars is {mean_block_bars}. Give a positive number of bars.")
    stamps = market.bars.timestamp
    days, day = np.unique(stamps // DAY_SECONDS, return_inverse=True)
    slot = stamps % DAY_SECONDS // market.bar_seconds

    order = np.arange(len(days))
    starts_block = rng.random(len(days)) * mean_block_bars * len(days) < len(stamps)
    block_start = np.maximum.accumulate(np.where(starts_block, order, 0))
    source_day = (rng.integers(len(days), size=len(days))[block_start] + order - block_start) % len(days)

    held, wanted = day * DAY_SECONDS + slot, source_day[day] * DAY_SECONDS + slot
    rows = np.minimum(np.searchsorted(held, wanted), len(stamps) - 1)
    # Where the source day has a hole, repeating its next bar would make a trend. Any day's bar stands in.
    stand_in = np.empty_like(rows)
    stand_in[np.argsort(slot, kind="stable")] = np.argsort(slot + rng.random(len(stamps)))
    return _with_moves(market, Moves.of(market.bars)[np.where(held[rows] == wanted, rows, stand_in)])


def shuffled(market: Market, rng: np.random.Generator) -> Market:
    """The same bars in a random order: the total return is kept, and no bar says anything of the next."""
    return _with_moves(market, Moves.of(market.bars)[rng.permutation(len(market.bars))])


def random_signs(market: Market, rng: np.random.Generator) -> Market:
    """Each bar mirrored or not, at random: direction is lost, while volatility and volume stay in place.

    A fair coin would leave half the variance as drift in simple returns. Keeping a log move x with
    probability 1 / (1 + exp(x)) makes the expected simple return of every bar exactly zero. Each bar
    keeps its shape, and so whatever a target or stop inside one bar gained from it.
    """
    moves = Moves.of(market.bars)
    kept = rng.random(len(market.bars)) < 1 / (1 + np.exp(moves.close))
    return _with_moves(market, moves.times(np.where(kept, 1.0, -1.0)))


def scaled_volatility(market: Market, factor: float) -> Market:
    """Every log move multiplied by `factor`, the drift with the rest."""
    if not 0 < factor < np.inf:
        raise DataError(f"The volatility factor is {factor}. Give a positive number.")
    return _with_moves(market, Moves.of(market.bars).times(factor))


def with_gap(market: Market, bar: int, move: float) -> Market:
    """Bar number `bar` opens `move` (a fraction) from the previous close, and later prices follow."""
    bars = market.bars
    if not 0 < bar < len(bars):
        raise DataError(f"{market.name} cannot gap at bar {bar}. Choose a bar from 1 to {len(bars) - 1}.")
    if not -1 < move < np.inf:
        raise DataError(f"A gap of {move} leaves no price. Give a fraction above -1.")
    # Scaling in place of rechaining leaves earlier prices the same to the last bit, and so earlier trades.
    scale = np.ones(len(bars))
    scale[bar:] = (1 + move) * bars.close[bar - 1] / bars.open[bar]
    open_, high, low, close = (price * scale for price in (bars.open, bars.high, bars.low, bars.close))
    return replace(market, bars=replace(bars, open=open_, high=high, low=low, close=close))


def _with_moves(market: Market, moves: Moves) -> Market:
    return replace(market, bars=moves.chained(market.bars.timestamp, market.bars.open[0]))
