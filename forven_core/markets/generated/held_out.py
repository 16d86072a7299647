"""The edges that the search is never tuned on, so that its power there is a fair estimate for new kinds.

They have a file of their own so that the search can be worked on without reading it.
"""

from collections import deque

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats
from forven_core.markets.generated.edges import Edge, Signal, draw_bars, draw_level, side_beyond
from forven_core.markets.generated.noise import FIRST_PRICE, Noise
from forven_core.markets.generated.universe_edges import Tables, UniverseEdge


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


def held_out_c(rng: np.random.Generator) -> Edge:
    lookback, wait, side = draw_bars(rng, 36, 150), draw_bars(rng, 6, 24), int(rng.choice([-1, 1]))

    def new_signal(_: Noise) -> Signal:
        closes = deque[float](maxlen=lookback)  # negated for the short side, so that a high is a low
        floors = deque[float](maxlen=wait + 1)
        broken = False

        def signal(bar: int, close: float) -> int:
            nonlocal broken
            closes.append(side * close)
            floors.append(min(closes))
            was_broken, broken = broken, bar >= lookback + wait - 1 and side * close <= floors[0]
            return side * (was_broken and not broken)

        return signal

    return Edge(
        "A break of the range that fails leaves those who followed it trapped, and they must get out.",
        {"lookback": lookback, "wait": wait},
        "crosses_above(close, lag(lowest(close, lookback), wait))" if side > 0 else None,
        "crosses_below(close, lag(highest(close, lookback), wait))" if side < 0 else None,
        draw_bars(rng, 8, 30),
        new_signal,
    )


def held_out_d(rng: np.random.Generator) -> Edge:
    hour, lookback, side = int(rng.integers(24)), draw_bars(rng, 4, 20), int(rng.choice([-1, 1]))
    least = round(draw_level(rng, 0.2, 0.5) * 0.01 * lookback**0.5, 4)  # about 0.3 to 0.8 deviations of hours

    def new_signal(noise: Noise) -> Signal:
        due: list[bool] = (noise.timestamp % DAY_SECONDS // 3600 == hour).tolist()
        closes = deque[float](maxlen=lookback + 1)

        def signal(bar: int, close: float) -> int:
            closes.append(close)
            return side * side_beyond(close / closes[0] - 1, least) if due[bar] and bar >= lookback else 0

        return signal

    rose, fell = (f"hour == {hour} and roc(close, lookback) {test}" for test in ("> least", "< -least"))
    return Edge(
        f"Each day one session {'follows' if side > 0 else 'undoes'} the move of the hours before it.",
        {"lookback": lookback, "least": least},
        rose if side > 0 else fell,
        fell if side > 0 else rose,
        draw_bars(rng, 4, 12),
        new_signal,
    )


def held_out_e(rng: np.random.Generator) -> UniverseEdge:
    lookback, share = draw_bars(rng, 50, 250), draw_level(rng, 0.15, 0.3)

    def signal(past: Tables) -> Floats:
        rank = past.cross_rank((past.close / past.sma(past.close, lookback) - 1) / past.risk)
        return np.where(rank < share, -2.0, 0.0)

    return UniverseEdge(
        "Bad news is priced in slowly, since few can sell short, so the weakest members go on falling.",
        {"lookback": lookback, "share": share},
        "-2 * (cross_rank((close / sma(close, lookback) - 1) / risk) < share)",
        signal,
    )


def held_out_f(rng: np.random.Generator) -> UniverseEdge:
    recent, usual = draw_bars(rng, 5, 20), draw_bars(rng, 50, 150)

    def signal(past: Tables) -> Floats:
        return 3 * (past.cross_rank(past.sma(past.volume, recent) / past.sma(past.volume, usual)) - 0.5)

    return UniverseEdge(
        "Unusual volume draws attention, and attention brings buyers.",
        {"recent": recent, "usual": usual},
        "3 * (cross_rank(sma(volume, recent) / sma(volume, usual)) - 0.5)",
        signal,
    )
