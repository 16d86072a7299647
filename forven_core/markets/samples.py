"""Generated markets to try the product on in an empty workspace. They say nothing of any real market."""

from dataclasses import replace
from functools import cache

import numpy as np

from forven_core.errors import NotFoundError, did_you_mean
from forven_core.markets.bars import Bars, Floats, Market, Series
from forven_core.markets.generated.noise import Noise
from forven_core.markets.instrument import Instrument

SAMPLE_NAMES = ("BTC-YES", "ETH-YES", "SAMPLE-SPOT", "SAMPLE-PERP")

_SEED = 11
_YEARS = 3
_HOUR = 3600
_CORRELATION = 0.8
_ODDS_SCALE = 1.5  # of moves in log odds, to those of a coin's log price
_PULL = 1 - 0.5 ** (1 / (90 * 24))  # towards even odds, with a half-life of 90 days
_FUNDING_BARS = 8


@cache
def sample_market(name: str) -> Market:
    """Three years of hourly bars, the same every time. All four share most of their moves.

    The two binary markets have not resolved, and a weak pull towards even odds keeps them off 0 and 1.
    """
    if name not in SAMPLE_NAMES:
        hint = did_you_mean(name, SAMPLE_NAMES) or f" Choose from {', '.join(SAMPLE_NAMES)}."
        raise NotFoundError(f"There is no sample market {name[:100]!r}.{hint}")
    seed = _SEED + 1 + SAMPLE_NAMES.index(name)
    shared, own = Noise.draw(_SEED, _YEARS, _HOUR), Noise.draw(seed, _YEARS, _HOUR)
    steps = _CORRELATION**0.5 * shared.steps + (1 - _CORRELATION) ** 0.5 * own.steps
    noise = replace(shared, steps=steps)
    if name.endswith("-YES"):
        return Market(name, _binary_bars(noise), _HOUR, generated=True, instrument=Instrument.BINARY)
    market = Market(name, noise.edgeless, _HOUR, generated=True)
    if name == "SAMPLE-SPOT":
        return market
    time = noise.timestamp[_FUNDING_BARS::_FUNDING_BARS]
    rates = np.random.default_rng(seed).normal(1e-4, 1e-4, len(time))
    return replace(market, instrument=Instrument.PERPETUAL, funding=Series(time, time, rates))


def _binary_bars(noise: Noise) -> Bars:
    """The noise's prices, read as odds."""
    moves = noise.steps.sum(axis=0)
    drift, level = np.empty(len(moves)), 0.0
    for bar, move in enumerate(moves.tolist()):
        drift[bar] = pull = -_PULL * level
        level += move + pull
    bars = noise.bars(drift)

    def chance(price: Floats) -> Floats:
        return 1 / (1 + (float(bars.open[0]) / price) ** _ODDS_SCALE)

    open_, high, low, close = map(chance, (bars.open, bars.high, bars.low, bars.close))
    return Bars(bars.timestamp, open_, high, low, close, noise.dollar_volume / 1000)
