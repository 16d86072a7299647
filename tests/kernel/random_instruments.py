"""Seeded cases with funding, binary prices, a hedge or resting quotes."""

import random
from dataclasses import replace

import numpy as np
from random_cases import random_case, random_market, strategy_of

from forven_core.markets.bars import Resolution, Series
from forven_core.markets.instrument import Instrument

KINDS = ("plain", "perpetual", "binary", "hedge", "quotes")
PRICES = ("open", "high", "low", "close")
DISTANCES = ("stop_loss", "take_profit", "trailing_stop")


def perpetual(market, rng):
    """Settlements fall at bars' ends, inside bars and in holes, and are large enough to matter."""
    stamps, step = market.bars.timestamp, market.bar_seconds // 4
    count = int(rng.choice([80, 1500]))
    time = np.unique(stamps[0] + step * rng.integers(-8, (stamps[-1] - stamps[0]) // step + 8, count))
    funding = Series(time, time, rng.normal(0.0003, 0.002, len(time)))
    return replace(market, instrument=Instrument.PERPETUAL, funding=funding)


def binary(market, rng):
    bars = market.bars
    bars = replace(bars, **{name: getattr(bars, name) / (getattr(bars, name) + 200) for name in PRICES})
    time = int(bars.timestamp[-1] + market.bar_seconds * rng.choice([0.5, 1, 7]))
    resolution = Resolution(time, float(rng.integers(2))) if rng.random() < 0.7 else None
    return replace(market, bars=bars, instrument=Instrument.BINARY, resolution=resolution)


def any_instrument(market, rng):
    return rng.choice([lambda same, _: same, perpetual, binary])(market, rng)


def hedge_for(market, rng):
    """On the market's grid, with holes of its own. It may start later, and end sooner."""
    stamps = market.bars.timestamp
    grid = np.union1d(stamps, stamps + market.bar_seconds)
    bars = replace(random_market(int(rng.integers(10**6)), len(grid)).bars, timestamp=grid)
    bars = bars[rng.random(len(grid)) > 0.05][rng.choice([0, 90]) : rng.choice([-150, -1, None])]
    return any_instrument(replace(market, name="H", bars=bars), rng)


def quote_slots(slots, rng):
    reach = rng.choice(["0.002 * close", "0.013 * close", "0.3 * atr(5)", "0.9 * (close - lag(low, 2))"])
    optional = {
        "bid": f"close - {reach}",
        "ask": f"close + {reach}",
        "lots": rng.choice(["2", "5", "volume / 2"]),
        "skew": rng.choice(["0.0071 * close", "-0.0013 * close", "0.77 * atr(30)"]),
    }
    kept = {name: text for name, text in optional.items() if rng.random() < 0.7}
    side = rng.choice(["bid", "ask"])
    return (
        kept
        | {name: slots[name] for name in ("long_exit", "short_exit", "size") if name in slots}
        | {side: optional[side]}
    )


def case_of(kind, seed):
    case, rng, choices = random_case(seed), np.random.default_rng([seed, 1]), random.Random(f"{kind}{seed}")
    spot = case.market
    if kind != "plain":
        case.market = {"perpetual": perpetual, "binary": binary}.get(kind, any_instrument)(spot, rng)
    if case.market.instrument is Instrument.BINARY:
        case.slots |= {name: f"({case.slots[name]}) / 811" for name in DISTANCES if name in case.slots}
    if kind == "hedge":
        # Off the ticks, since a gain that exactly equals a stop would be decided by rounding.
        case.slots |= {name: f"1.0137 * ({case.slots[name]})" for name in DISTANCES if name in case.slots}
        case.slots |= {"size": "61.7"} if seed % 10 == 0 else {}
        case.market = replace(case.market, others={"H": hedge_for(spot, rng)})
        ratio = choices.choice(["1", "0.4", "-2", "0", "zscore(volume, 30)"])
        case.slots |= {"hedge": "'H'", "hedge_ratio": ratio}
    if kind == "quotes":
        case.slots = quote_slots(case.slots, choices)
    case.strategy = strategy_of(case.slots)
    return case
