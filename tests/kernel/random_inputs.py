"""Seeded outside inputs of every kind, with holes, delays and bars of other lengths."""

from dataclasses import replace

import numpy as np
from random_cases import random_market

from forven_core.markets.bars import Series
from forven_core.markets.timeframe import timeframe_label

OUTSIDE = [
    *(
        f"other('{name}', '{column}')"
        for name in ("short", "long", "shuts")
        for column in ("open", "high", "close", "volume")
    ),
    "series('late')",
    "hours_until('events')",
    "hours_since('events')",
]


def with_outside_inputs(market, rng):
    first, last, length = *market.bars.timestamp[[0, -1]], market.bar_seconds

    def other(seconds, days_per_year=365.0):
        stamps = np.arange(first // seconds * seconds, last, seconds)
        bars = replace(random_market(int(rng.integers(999)), len(stamps)).bars, timestamp=stamps)
        return replace(
            random_market(0, 2),
            bars=bars[rng.random(len(bars)) > 0.1],
            bar_seconds=seconds,
            days_per_year=days_per_year,
        )

    def series(least_delay, most_delay):
        known_at = np.unique(rng.integers(first, last, 150))
        time = known_at - rng.integers(least_delay * length, most_delay * length, len(known_at))
        return Series(time, known_at, rng.normal(size=len(time)))

    others = {"short": other(length // 3), "long": other(5 * length), "shuts": other(2 * length, 252.0)}
    return replace(
        market, others={**market.others, **others}, series={"late": series(0, 30), "events": series(-60, 9)}
    )


def outside_expressions(market):
    plain = [*OUTSIDE, *["funding"] * bool(market.funding)]
    longer = timeframe_label(6 * market.bar_seconds)
    return [
        *plain,
        *(f"higher('{each}', {text})" for each in (longer, "1w") for text in [*plain, "ema(high, 2)"]),
    ]
