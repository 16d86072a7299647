"""Skill: each day's return, less what the strategy's usual exposure would have earned, as known the day before.

The usual exposure is measured over five years, from the strategy's first position. A shorter span would take a slow
edge for drift. Days are along the last axis. For entries and exits on one market, cpp_ext/src/marks.hpp does the same.
"""

import numpy as np
from numpy.typing import NDArray

from forven_core.markets.bars import Floats

EXPOSURE_YEARS = 5
_DAYS_FOR_A_BETA = 20


def market_skill(returns: Floats, market: Floats, exposure: Floats, days_per_year: float) -> Floats:
    """On one market, the usual exposure is the mean of the signed share of equity held."""
    days = _trailing(_since_first(exposure != 0), days_per_year)
    skill: Floats = returns - market * _trailing(exposure, days_per_year) / np.maximum(days, 1)
    return skill


def basket_skill(returns: Floats, basket: Floats, days_per_year: float) -> Floats:
    """On a universe, it is the beta to a long basket of equal risks. Skill is 0 until that is known."""
    active = _since_first(returns != 0) & (basket != 0)
    variance = _trailing(active * basket**2, days_per_year)
    known = np.cumsum(active, axis=-1) > _DAYS_FOR_A_BETA
    beta = np.divide(
        _trailing(returns * basket, days_per_year), variance, out=np.zeros_like(variance), where=variance > 0
    )
    return np.where(known, returns - beta * basket, 0.0)


def sharpe(returns: Floats, periods_per_year: float = 1.0) -> Floats:
    """By the sample deviation. It is 0 for returns that do not vary."""
    if returns.shape[-1] < 2:
        return np.zeros(returns.shape[:-1])
    mean, deviation = returns.mean(axis=-1), returns.std(axis=-1, ddof=1)
    varies = deviation > 1e-6 * np.abs(mean) + 1e-14
    return np.asarray(
        np.where(varies, mean / np.where(varies, deviation, 1), 0.0) * np.sqrt(periods_per_year)
    )


def _since_first(happens: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_or.accumulate(happens, axis=-1)


def _trailing(values: Floats | NDArray[np.bool_], days_per_year: float) -> Floats:
    """For each day, the sum over the window that ends the day before."""
    window = round(EXPOSURE_YEARS * days_per_year)
    sums = np.zeros(values.shape)
    np.cumsum(values[..., :-1], axis=-1, out=sums[..., 1:])
    sums[..., window:] = sums[..., window:] - sums[..., :-window]
    return sums
