"""The edges that the search is never tuned on, so that its power there is a fair estimate for new kinds.

They have a file of their own so that the search can be worked on without reading it.
"""

from collections import deque

import numpy as np

from forven_core.markets.generated.edges import Edge, Signal, draw_bars, side_beyond
from forven_core.markets.generated.noise import FIRST_PRICE, Noise


def held_out_a(rng: np.random.Generator) -> Edge:
    trend, span, depth = draw_bars(rng, 120, 400), draw_bars(rng, 3, 6), int(rng.integers(20, 31))

    def new_signal(_: Noise) -> Signal:
        closes = deque[float]()
        total = gain = loss = 0.0

        def signal(bar: int, close: float) -> int:
            nonlocal total, gain, loss
            if bar:
                step, weight = close - closes[-1], 1 / min(bar, span)
                gain += (max(step, 0.0) - gain) * weight
                loss += (max(-step, 0.0) - loss) * weight
            closes.append(close)
            total += close - (closes.popleft() if bar >= trend else 0.0)
            if bar < trend - 1:
                return 0
            side = side_beyond(close - total / trend, 0.0)
            return side if side_beyond(100 * gain / (gain + loss) - 50, 50 - depth) == -side else 0

        return signal

    return Edge(
        "A sharp pullback within a long trend is brief, and the trend resumes.",
        {"trend": trend, "span": span, "depth": depth},
        "close > sma(close, trend) and rsi(close, span) < depth",
        "close < sma(close, trend) and rsi(close, span) > 100 - depth",
        draw_bars(rng, 7, 24),
        new_signal,
    )


def held_out_b(rng: np.random.Generator) -> Edge:
    lookback = draw_bars(rng, 14, 48)

    def new_signal(noise: Noise) -> Signal:
        # A bar's reach from its open is the noise's own, which a planted drift hardly changes.
        bars = noise.edgeless
        highs: list[float] = (bars.high / bars.open).tolist()
        lows: list[float] = (bars.low / bars.open).tolist()
        ranges = deque[float](maxlen=lookback)
        opened = high = low = FIRST_PRICE

        def signal(bar: int, close: float) -> int:
            nonlocal opened, high, low
            narrow = bar >= lookback and ranges[-1] == min(ranges)
            side = (close > high) - (close < low) if narrow else 0
            high, low, opened = opened * highs[bar], opened * lows[bar], close
            ranges.append(high - low)
            return side

        return signal

    narrow = "lag(high - low <= lowest(high - low, lookback), 1)"
    return Edge(
        "The narrowest bar for some time is a pause, and the way out of it sets the next move.",
        {"lookback": lookback},
        f"{narrow} and close > lag(high, 1)",
        f"{narrow} and close < lag(low, 1)",
        draw_bars(rng, 6, 20),
        new_signal,
    )
