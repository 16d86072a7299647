"""Black's (1976) formula for European options on a forward, with no discounting. Every argument may be an array."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from forven_core.markets.bars import Floats

CALL, PUT = 1, -1
_VOLATILITIES = (1e-4, 20.0)
_BATCH = 100_000  # the root finder keeps some thirty arrays of this length


def call_delta(forward: Any, strike: Any, years: Any, volatility: Any) -> Floats:
    return np.asarray(ndtr(_d1(forward, strike, volatility * np.sqrt(years))))


def option_price(side: Any, forward: Any, strike: Any, years: Any, volatility: Any) -> Floats:
    """`side` is CALL or PUT, and `volatility` is yearly, as a fraction."""
    deviation = volatility * np.sqrt(years)
    d1 = _d1(forward, strike, deviation)
    return np.asarray(side * (forward * ndtr(side * d1) - strike * ndtr(side * (d1 - deviation))))


def implied_volatility(price: Any, side: Any, forward: Any, strike: Any, years: Any) -> Floats:
    """NaN where no volatility gives that price."""
    from scipy.optimize.elementwise import find_root

    def excess(volatility: Floats, price: Floats, *terms: Floats) -> Floats:
        return option_price(terms[0], terms[1], terms[2], terms[3], volatility) - price

    table = np.array(np.broadcast_arrays(*map(np.atleast_1d, (price, side, forward, strike, years))), float)
    found = np.full(table.shape[1], np.nan)
    with np.errstate(all="ignore"):
        for first in range(0, len(found), _BATCH):
            rows = slice(first, first + _BATCH)
            root = find_root(excess, _VOLATILITIES, args=tuple(table[:, rows]), tolerances={"xatol": 1e-10})
            found[rows] = np.where(root.success & (root.x > _VOLATILITIES[0]), root.x, np.nan)
    return found


def _d1(forward: Any, strike: Any, deviation: Any) -> Any:
    return np.log(forward / strike) / deviation + deviation / 2
