"""The randomness under every generated market: fat tails, clustered volatility and no edge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS, YEAR_SECONDS
from forven_core.errors import ConfigError
from forven_core.markets.bars import Bars, Floats, Ints
from forven_core.markets.resampled import Moves

DAYS_PER_YEAR = YEAR_SECONDS // DAY_SECONDS
FIRST_PRICE = 10_000.0
MAX_BARS = 5_000_000

_FIRST_STAMP = 1_514_764_800  # 2018-01-01
_ANNUAL_VOLATILITY = 0.6
_DAILY_DOLLAR_VOLUME = 1e9
_CLUSTERS = ((1.0, 0.28), (30.0, 0.28))  # half-life in days, and deviation, of each part of log volatility
_BURST_DEVIATION = 0.38  # of the part of log volatility that lasts one bar
_STEPS_PER_BAR = 4


@dataclass(frozen=True, eq=False)
class Noise:
    """A geometric Brownian motion whose volatility changes from bar to bar. Arrays end in one value a bar."""

    timestamp: Ints
    volatility: Floats  # the clustered part, a bar
    variance: Floats  # of each step
    steps: Floats  # log moves within each bar, shaped (step, bar)
    reach: Floats  # how far each step strays above and below its ends, shaped (2, step, bar)
    dollar_volume: Floats

    @classmethod
    def draw(cls, seed: int, years: float, bar_seconds: int) -> Self:
        count = _bar_count(years, bar_seconds)
        rng = np.random.default_rng(seed)
        timestamp = _FIRST_STAMP + bar_seconds * np.arange(count, dtype=np.int64)

        # Taking the variance off a normal exponent leaves the factor with a mean square of 1.
        clustered = np.ones(count)
        for half_life_days, deviation in _CLUSTERS:
            wander = autoregression(rng, count, half_life_days * DAY_SECONDS / bar_seconds)
            clustered *= np.exp(deviation * wander - deviation**2)
        burst = np.exp(_BURST_DEVIATION * rng.standard_normal(count) - _BURST_DEVIATION**2)
        volatility = _ANNUAL_VOLATILITY * np.sqrt(bar_seconds / YEAR_SECONDS) * clustered

        variance = (volatility * burst) ** 2 / _STEPS_PER_BAR
        steps = np.sqrt(variance) * rng.standard_normal((_STEPS_PER_BAR, count)) - variance / 2
        reach = 2 * variance * rng.standard_exponential((2, _STEPS_PER_BAR, count))

        activity = clustered * burst * np.exp(0.3 * rng.standard_normal(count))
        dollar_volume = activity * _DAILY_DOLLAR_VOLUME * bar_seconds / DAY_SECONDS
        return cls(timestamp, volatility, variance, steps, reach, dollar_volume)

    @staticmethod
    def mix(shares: Sequence[tuple["Noise", float]], volatility: float) -> "Noise":
        """Daily noises, each with its share of the variance, at this volatility a day. Volume is the first's."""
        scale = volatility**2 * DAYS_PER_YEAR / _ANNUAL_VOLATILITY**2
        clustered = scale * np.sum([share * each.volatility**2 for each, share in shares], axis=0)
        variance = scale * np.sum([share * each.variance for each, share in shares], axis=0)
        shocks = sum(np.sqrt(scale * share) * (each.steps + each.variance / 2) for each, share in shares)
        first = shares[0][0]
        return replace(
            first,
            volatility=np.sqrt(clustered),
            variance=variance,
            steps=shocks - variance / 2,
            reach=first.reach * variance / first.variance,
        )

    def on(self, kept: NDArray[np.bool_], timestamp: Ints) -> "Noise":
        """Only these bars, newly stamped."""
        arrays = (self.volatility, self.variance, self.steps, self.reach, self.dollar_volume)
        return Noise(timestamp, *(each[..., kept] for each in arrays))

    @cached_property
    def edgeless(self) -> Bars:
        return self.bars(0.0)

    def bars(self, drift: float | Floats) -> Bars:
        """The bars in which each has an expected simple return of exp(drift) - 1.

        Highs and lows are those of the continuous path, drawn from the law of a Brownian bridge's extremes
        in each step. The extremes of the steps' ends alone would let a stop fill at a price already passed.
        """
        steps = self.steps + drift / _STEPS_PER_BAR
        ends = np.cumsum(steps, axis=0)
        middles = ends - steps / 2
        above, below = np.sqrt(steps**2 + self.reach) / 2
        close = ends[-1]
        high = np.maximum((middles + above).max(axis=0), np.maximum(close, 0))
        low = np.minimum((middles - below).min(axis=0), np.minimum(close, 0))
        moves = Moves(np.zeros_like(close), high, low, close, self.dollar_volume)
        bars = moves.chained(self.timestamp, FIRST_PRICE)
        return replace(bars, volume=self.dollar_volume / bars.close)


def _bar_count(years: float, bar_seconds: int) -> int:
    if not 60 <= bar_seconds <= DAY_SECONDS:
        raise ConfigError(
            f"bar_seconds is {bar_seconds}. Generated bars last from 60 to {DAY_SECONDS} seconds."
        )
    count = years * YEAR_SECONDS / bar_seconds
    if not 2 <= count <= MAX_BARS:
        raise ConfigError(f"{years} years make {count:,.0f} bars. Ask for 2 to {MAX_BARS:,} bars.")
    return round(count)


def autoregression(rng: np.random.Generator, count: int, half_life_bars: float) -> Floats:
    """A stationary first-order autoregression of unit variance, as a convolution with its decay."""
    decay = 0.5 ** (np.arange(int(10 * half_life_bars) + 1) / half_life_bars)
    size = 1 << (count + len(decay)).bit_length()
    spectrum = np.fft.rfft(rng.standard_normal(size)) * np.fft.rfft(decay / np.sqrt(np.sum(decay**2)), size)
    return np.fft.irfft(spectrum)[:count]
