"""The edges that can be planted. Each is a rule written twice: as text, and as a signal read bar by bar.

The second form is needed because a planted move changes the prices that the next signal reads.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.generated.noise import Noise

Signal = Callable[[int, float], int]
"""Given each bar's number and close in turn, says 1 to enter long, -1 to enter short, or 0."""


@dataclass(frozen=True)
class Edge:
    hypothesis: str
    parameters: dict[str, float]
    long_entry: str | None
    short_entry: str | None
    hold: int
    new_signal: Callable[[Noise], Signal]

    @property
    def one_sided(self) -> bool:
        return self.long_entry is None or self.short_entry is None

    @property
    def rule(self) -> str:
        entries = {"long_entry": self.long_entry, "short_entry": self.short_entry, "max_bars": self.hold}
        lines = [
            f"{name} = {value}" for name, value in (self.parameters | entries).items() if value is not None
        ]
        return "\n".join([f'"""{self.hypothesis}"""', *lines, ""])


def reversal(rng: np.random.Generator) -> Edge:
    lookback, threshold = draw_bars(rng, 14, 110), draw_level(rng, 1.8, 2.5)

    def new_signal(_: Noise) -> Signal:
        zscore = _zscore(lookback)
        return lambda _, close: -side_beyond(zscore(close), threshold)

    return Edge(
        "A price stretched far from its mean has overshot, and comes back.",
        {"lookback": lookback, "threshold": threshold},
        "zscore(close, lookback) < -threshold",
        "zscore(close, lookback) > threshold",
        draw_bars(rng, 7, 26),
        new_signal,
    )


def momentum(rng: np.random.Generator) -> Edge:
    lookback, span = draw_bars(rng, 12, 110), draw_bars(rng, 20, 90)
    # A true range is near 1.4 deviations of one bar, so this asks for a move of about 1.4 to 2 deviations.
    threshold = round(draw_level(rng, 1.0, 1.4) * sqrt(lookback), 2)

    def new_signal(noise: Noise) -> Signal:
        atr, closes = _atr(noise, span), deque[float](maxlen=lookback + 1)

        def signal(bar: int, close: float) -> int:
            closes.append(close)
            distance = threshold * atr(bar, close)
            return side_beyond(close - closes[0], distance) if bar >= max(lookback, span) else 0

        return signal

    return Edge(
        "News is priced in slowly, so a large move carries on.",
        {"lookback": lookback, "span": span, "threshold": threshold},
        "close - lag(close, lookback) > threshold * atr(span)",
        "close - lag(close, lookback) < -threshold * atr(span)",
        draw_bars(rng, 9, 30),
        new_signal,
    )


def breakout(rng: np.random.Generator) -> Edge:
    lookback = draw_bars(rng, 45, 220)

    def new_signal(_: Noise) -> Signal:
        closes = deque[float](maxlen=lookback)
        highest, lowest = 0.0, float("inf")

        def signal(bar: int, close: float) -> int:
            nonlocal highest, lowest
            side = (close > highest) - (close < lowest) if bar >= lookback else 0
            leaving = closes[0] if bar >= lookback else None
            closes.append(close)
            if close > highest or leaving == highest:
                highest = max(closes)
            if close < lowest or leaving == lowest:
                lowest = min(closes)
            return side

        return signal

    return Edge(
        "Stops gather beyond a range, and push on a price that leaves it.",
        {"lookback": lookback},
        "close > lag(highest(close, lookback), 1)",
        "close < lag(lowest(close, lookback), 1)",
        draw_bars(rng, 9, 34),
        new_signal,
    )


def time_of_day(rng: np.random.Generator) -> Edge:
    hour, side = int(rng.integers(24)), int(rng.choice([-1, 1]))

    def new_signal(noise: Noise) -> Signal:
        sides: list[int] = (side * (noise.timestamp % DAY_SECONDS // 3600 == hour)).tolist()
        return lambda bar, _: sides[bar]

    entry = f"hour == {hour}"
    return Edge(
        f"One region's {'buying' if side > 0 else 'selling'} arrives at the same hours each day.",
        {},
        entry if side > 0 else None,
        entry if side < 0 else None,
        int(rng.integers(3, 8)),
        new_signal,
    )


def volatility_conditioned(rng: np.random.Generator) -> Edge:
    lookback, threshold = draw_bars(rng, 12, 60), draw_level(rng, 1.4, 1.9)
    fast, slow = draw_bars(rng, 10, 30), draw_bars(rng, 120, 320)
    stormy = bool(rng.integers(2))
    ratio = draw_level(rng, 1.04, 1.16) if stormy else draw_level(rng, 0.86, 0.96)

    def new_signal(noise: Noise) -> Signal:
        zscore, fast_atr, slow_atr = _zscore(lookback), _atr(noise, fast), _atr(noise, slow)

        def signal(bar: int, close: float) -> int:
            side = side_beyond(zscore(close), threshold)
            if (fast_atr(bar, close) > ratio * slow_atr(bar, close)) != stormy or bar < slow:
                return 0
            return -side if stormy else side

        return signal

    regime = f"atr(fast) {'>' if stormy else '<'} ratio * atr(slow)"
    low = f"zscore(close, lookback) < -threshold and {regime}"
    high = f"zscore(close, lookback) > threshold and {regime}"
    return Edge(
        "Moves overshoot in a stormy market." if stormy else "Moves carry on in a calm market.",
        {"lookback": lookback, "threshold": threshold, "fast": fast, "slow": slow, "ratio": ratio},
        low if stormy else high,
        high if stormy else low,
        draw_bars(rng, 7, 22),
        new_signal,
    )


def volume_surge(rng: np.random.Generator) -> Edge:
    span, surge, lookback = draw_bars(rng, 24, 170), draw_level(rng, 2.4, 3.0), draw_bars(rng, 2, 9)

    def new_signal(noise: Noise) -> Signal:
        dollars: list[float] = noise.dollar_volume.tolist()
        volumes, closes = deque[float](), deque[float](maxlen=lookback + 1)
        total = 0.0

        def signal(bar: int, close: float) -> int:
            nonlocal total
            volume = dollars[bar] / close
            volumes.append(volume)
            closes.append(close)
            total += volume - (volumes.popleft() if bar >= span else 0.0)
            heavy = bar >= span - 1 and volume > surge * total / span
            return side_beyond(close - closes[0], 0.0) if heavy else 0

        return signal

    heavy = "volume > surge * sma(volume, span)"
    return Edge(
        "A surge of volume marks a large order, and the rest of it is still to come.",
        {"span": span, "surge": surge, "lookback": lookback},
        f"{heavy} and close > lag(close, lookback)",
        f"{heavy} and close < lag(close, lookback)",
        draw_bars(rng, 6, 22),
        new_signal,
    )


def dip_buying(rng: np.random.Generator) -> Edge:
    lookback, threshold = draw_bars(rng, 10, 130), draw_level(rng, 1.5, 2.3)

    def new_signal(_: Noise) -> Signal:
        zscore = _zscore(lookback)
        return lambda _, close: int(zscore(close) < -threshold)

    return Edge(
        "Forced sellers overshoot, and nobody is forced to buy.",
        {"lookback": lookback, "threshold": threshold},
        "zscore(close, lookback) < -threshold",
        None,
        draw_bars(rng, 5, 30),
        new_signal,
    )


def slide(rng: np.random.Generator) -> Edge:
    lookback = draw_bars(rng, 4, 60)
    fall = round(draw_level(rng, 0.8, 1.2) * 0.01 * sqrt(lookback), 4)  # about 1.3 to 1.9 deviations of hours

    def new_signal(_: Noise) -> Signal:
        closes = deque[float](maxlen=lookback + 1)

        def signal(bar: int, close: float) -> int:
            closes.append(close)
            return -(bar >= lookback and close / closes[0] - 1 < -fall)

        return signal

    return Edge(
        "A sharp fall brings margin calls, and so more selling.",
        {"lookback": lookback, "fall": fall},
        None,
        "roc(close, lookback) < -fall",
        draw_bars(rng, 5, 30),
        new_signal,
    )


def draw_bars(rng: np.random.Generator, least: int, most: int) -> int:
    """A number of bars, with every doubling as likely as any other."""
    return round(exp(rng.uniform(log(least), log(most))))


def draw_level(rng: np.random.Generator, least: float, most: float) -> float:
    return round(rng.uniform(least, most), 2)


def side_beyond(value: float, distance: float) -> int:
    return (value > distance) - (value < -distance)


def _zscore(window: int) -> Callable[[float], float]:
    """Zero until the window is full."""
    values = deque[float]()
    total = squares = 0.0

    def update(value: float) -> float:
        nonlocal total, squares
        values.append(value)
        leaving = values.popleft() if len(values) > window else 0.0
        total += value - leaving
        squares += value * value - leaving * leaving
        mean = total / window
        variance = squares / window - mean * mean
        return (value - mean) / sqrt(variance) if len(values) == window and variance > 0 else 0.0

    return update


def _atr(noise: Noise, span: int) -> Callable[[int, float], float]:
    """Wilder's average of the noise's own ranges, which a planted drift hardly changes."""
    bars = noise.edgeless
    ranges: list[float] = ((bars.high - bars.low) / bars.close).tolist()
    average = 0.0

    def update(bar: int, close: float) -> float:
        nonlocal average
        average += (ranges[bar] * close - average) / (span if bar >= span else bar + 1)
        return average

    return update
