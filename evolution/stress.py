"""The other histories that a dream tries its elites on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.resampled import block_resampled, scaled_volatility

SCENARIOS = ("resampled", "resampled", "resampled", "doubled volatility", "doubled costs")
_BLOCK_SECONDS = 90 * DAY_SECONDS


def scenario(
    number: int, markets: Sequence[Market], costs: Costs, seed: Sequence[int]
) -> tuple[list[Market], Costs]:
    if SCENARIOS[number] == "doubled costs":
        dearer = [
            each.terms._replace(cost_bps=each.terms.cost_bps and 2 * each.terms.cost_bps) for each in markets
        ]
        return [replace(each, terms=terms) for each, terms in zip(markets, dearer, strict=True)], costs.times(
            2
        )
    if SCENARIOS[number] == "doubled volatility":
        return [scaled_volatility(market, 2) for market in markets], costs
    block = max(1, _BLOCK_SECONDS // min(market.bar_seconds for market in markets))
    return block_resampled(markets, np.random.default_rng([*seed, number]), block), costs


def resampled_days(days: int, rng: np.random.Generator) -> Ints:
    """As many days again, drawn in blocks."""
    length = _BLOCK_SECONDS // DAY_SECONDS
    starts = rng.integers(days, size=days // length + 1)
    return np.asarray((starts[:, None] + np.arange(length)).ravel()[:days] % days)


def fragile(skill_sharpe: Floats, stressed: Floats) -> NDArray[np.bool_]:
    """Which elites lose their skill in some scenario, or half of it in most. `stressed` is (scenarios, elites)."""
    found: NDArray[np.bool_] = (stressed.min(axis=0) <= 0) | (np.median(stressed, axis=0) < skill_sharpe / 2)
    return found
