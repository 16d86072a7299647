"""The edge that the search is never tuned on, so that its power there is a fair estimate for new kinds.

It has a file of its own so that the search can be worked on without reading it.
"""

from collections import deque

import numpy as np

from forven_core.markets.generated_edges import Edge, Signal, draw_bars, draw_level, side_beyond
from forven_core.markets.generated_noise import Noise


def held_out(rng: np.random.Generator) -> Edge:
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
