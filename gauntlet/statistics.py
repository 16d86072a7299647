"""Sharpe-ratio statistics. Ratios are per period unless named annual, and kurtosis is raw (3 for a normal)."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.strategies.skill import sharpe

CONFIDENCE = 0.95
_NORMAL = NormalDist()
_ROUNDING = 1e-13  # returns are ratios of equities near 1, so equal ones differ by about 1e-16


class Sample(NamedTuple):
    """What the tests need to know of a series of returns."""

    sharpe: float
    periods: int
    skewness: float = 0.0
    kurtosis: float = 3.0
    dependence: float = 1.0  # how many periods tell as much as one independent period would

    @classmethod
    def of(cls, returns: Floats) -> "Sample":
        if len(returns) < 2 or returns.std() <= _ROUNDING:
            return cls(0.0, len(returns))
        standard = (returns - returns.mean()) / returns.std()
        moments = float(np.mean(standard**3)), float(np.mean(standard**4))
        return cls(float(sharpe(returns)), len(returns), *moments, dependence(returns))

    @property
    def independent_periods(self) -> float:
        return self.periods / self.dependence

    @property
    def spread(self) -> float:
        """The variance of the Sharpe ratio's estimate, times the periods (Mertens 2002)."""
        moments = 1 - self.skewness * self.sharpe + (self.kurtosis - 1) / 4 * self.sharpe**2
        return max(moments, 1e-12) * self.dependence


def block_length(returns: Floats) -> int:
    """How many periods in a row must be kept together: the cube root of their count, or more where each resembles
    the last (Andrews 1991)."""
    (first,) = _autocorrelations(returns, 1)
    memory = 2 * max(first, 0) / (1 - first**2)
    cubed = len(returns) * max(1, 1.5 * memory**2)
    return max(1, min(round(cubed ** (1 / 3)), len(returns) // 4))


def dependence(returns: Floats) -> float:
    """The variance of their mean, over what it would be if they were independent (Newey and West 1987).

    It is at least 1, so that returns which happen to alternate earn no credit.
    """
    lags = block_length(returns)
    return max(
        1.0, 1 + 2 * float((1 - np.arange(1, lags + 1) / (lags + 1)) @ _autocorrelations(returns, lags))
    )


def _autocorrelations(returns: Floats, lags: int) -> Floats:
    centred = returns - returns.mean()
    products = [centred[lag:] @ centred[:-lag] for lag in range(1, lags + 1)]
    return np.asarray(np.divide(products, max(float(centred @ centred), _ROUNDING**2)))


def probabilistic_sharpe(sample: Sample, benchmark: float = 0.0) -> float:
    """The confidence that the true ratio is above `benchmark` (Bailey and López de Prado 2012)."""
    return _NORMAL.cdf((sample.sharpe - benchmark) * math.sqrt(max(sample.periods - 1, 0) / sample.spread))


def expected_best(trials: int) -> float:
    """The expected largest of this many independent standard normal draws."""
    if trials <= 1:
        return 0.0
    near, far = (-_NORMAL.inv_cdf(1 / (trials * scale)) for scale in (1, math.e))
    return (1 - np.euler_gamma) * near + np.euler_gamma * far


def deflated_sharpe(sample: Sample, trials: int, variance: float) -> float:
    """The confidence that the ratio beats the best of `trials` worthless ones whose ratios have this variance.

    Bailey and López de Prado 2014.
    """
    return probabilistic_sharpe(sample, math.sqrt(variance) * expected_best(trials))


def minimum_track_record(sample: Sample, benchmark: float = 0.0, trials: int = 1) -> float:
    """The periods after which this ratio, as the best of `trials`, would be above `benchmark` with CONFIDENCE.

    For one trial it is that of Bailey and López de Prado 2012. It is infinite for a ratio that is no higher.
    """
    luck = expected_best(trials) * math.sqrt(sample.dependence)
    margin = _NORMAL.inv_cdf(CONFIDENCE) * math.sqrt(sample.spread) + luck
    return 1 + (margin / (sample.sharpe - benchmark)) ** 2 if sample.sharpe > benchmark else math.inf


class Haircut(NamedTuple):
    p_value: float
    adjusted_p_value: float
    sharpe: float


def haircut(sample: Sample, tests: int) -> Haircut:
    """The ratio that one test would need to be as surprising as this best of `tests` (Harvey and Liu 2015)."""
    root = math.sqrt(max(sample.independent_periods, 1))
    p_value = math.erfc(max(sample.sharpe, 0) * root / math.sqrt(2))
    adjusted = 1.0 if p_value == 1 else -math.expm1(max(tests, 1) * math.log1p(-p_value))
    return Haircut(
        p_value, adjusted, abs(_NORMAL.inv_cdf(adjusted / 2)) / root if adjusted else sample.sharpe
    )
